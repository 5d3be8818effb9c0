package actuator

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/intent"
)

// maxTimerIncrement is the most that one step adds to a removal's timer. It bounds the effect of a clock
// jump, so each timeout whose early expiry could kill a pod includes it as a margin.
const maxTimerIncrement = time.Minute

// advanceTimers adds the time since the previous step to each removal that can time out.
func (s *step) advanceTimers() {
	now := s.now()
	for removal := range s.allRemovals() {
		switch removal.Phase {
		case nodegroup.RemovalTainting, nodegroup.RemovalEvicting, nodegroup.RemovalDeleting:
			if removal.Since.After(now) {
				removal.Since = now
			}
			progress := &removal.Progress
			interval := now.Sub(cmp.Or(progress.UpdatedAt, removal.Since))
			progress.Elapsed += min(max(interval, 0), maxTimerIncrement)
			progress.UpdatedAt = now
		}
	}
}

// recordProgress restarts the timer of removal if a pod was evicted or has terminated since the last check.
func (s *step) recordProgress(removal *nodegroup.Removal, status nodegroup.DrainStatus) {
	unevictedCount, terminating := countUnevictedPods(status), listTerminatingPods(status)
	if unevictedCount == removal.Progress.UnevictedPods && len(terminating) == removal.Progress.TerminatingPods {
		return
	}
	removal.Progress = intent.Progress{UnevictedPods: unevictedCount, TerminatingPods: len(terminating), UpdatedAt: s.now()}
	for _, pod := range terminating {
		removal.Progress.GracePeriod = max(removal.Progress.GracePeriod, getGracePeriod(pod))
	}
	s.dirty = true
}

func countUnevictedPods(status nodegroup.DrainStatus) int {
	return len(status.Evict) + len(status.BlockedByPDB)
}

// listTerminatingPods includes the overdue pods, which only seem so if the actuator's clock is ahead.
func listTerminatingPods(status nodegroup.DrainStatus) []*corev1.Pod {
	return slices.Concat(status.Terminating, status.Overdue)
}

// getGracePeriod returns the grace period of pod's deletion, or else that of its spec.
func getGracePeriod(pod *corev1.Pod) time.Duration {
	seconds := ptr.Deref(cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second // the cap prevents an overflow
}

// isDrained reports whether all pods are evicted, and each has terminated or outlasted its grace period
// on the removal's own timer. A pod on an unreachable node is never deleted.
func isDrained(progress intent.Progress) bool {
	return progress.UnevictedPods == 0 && (progress.TerminatingPods == 0 || hasOutlasted(progress, progress.GracePeriod))
}

// hasOutlasted reports whether the terminating pods have certainly had gracePeriod.
func hasOutlasted(progress intent.Progress, gracePeriod time.Duration) bool {
	return progress.Elapsed-terminationMargin-maxTimerIncrement > gracePeriod
}

// isTimedOut reports whether removal has made no progress for its timeout. That begins after the grace
// periods, because a StatefulSet creates a replacement pod only when the old one has terminated.
func (s *step) isTimedOut(removal *nodegroup.Removal) bool {
	timeout := s.config.EvictionTimeout
	if removal.Phase == nodegroup.RemovalEvicting && (removal.Reason.Replaces() || removal.Atomic) {
		timeout = s.config.ReplacementTimeout
	}
	return removal.Progress.Elapsed-removal.Progress.GracePeriod > timeout
}

// isDeletionTimedOut reports whether removal, in RemovalDeleting, may send no further delete request.
func isDeletionTimedOut(removal *nodegroup.Removal) bool {
	return removal.Progress.Elapsed >= deletionTimeout
}

// mayDeletionBeInFlight reports whether a delete request of removal, in RemovalDeleting, may still take effect.
func mayDeletionBeInFlight(removal *nodegroup.Removal) bool {
	return removal.Progress.Elapsed <= deletionTimeout+inFlightWriteTimeout+maxTimerIncrement
}
