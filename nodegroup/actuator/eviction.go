package actuator

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// runEvictionRound evicts the pods in status.Evict. It aborts removal if the drain has stalled.
func (s *step) runEvictionRound(removal *nodegroup.Removal, status nodegroup.DrainStatus) {
	if pod := s.findPodExceedingMaxGrace(removal, status); pod != nil {
		s.abortStalledRemoval(removal, "termination grace period exceeds MaxGrace: "+podName(pod))
		return
	}
	// Evict even after the timeout, because a PDB may have recovered just now.
	failedPods := s.evictPods(removal, status.Evict)
	if len(failedPods) < len(status.Evict) || !s.isTimedOut(removal) {
		return
	}
	if len(failedPods) > 0 {
		s.abortStalledRemoval(removal, "eviction timed out: "+podName(failedPods[0]))
	} else if len(status.BlockedByPDB) > 0 {
		cause := nodegroup.Cause{Reason: nodegroup.ReasonBudgetSpent, Subject: podName(status.BlockedByPDB[0])}
		s.abortStalledRemoval(removal, cause.String())
	}
}

// findPodExceedingMaxGrace returns a pod that has outlasted MaxGrace because another client deleted it
// with a longer grace period, or nil.
func (s *step) findPodExceedingMaxGrace(removal *nodegroup.Removal, status nodegroup.DrainStatus) *corev1.Pod {
	if s.config.MaxGrace == 0 || !hasOutlasted(removal.Progress, s.config.MaxGrace) {
		return nil
	}
	for _, pod := range status.Terminating {
		if getGracePeriod(pod) > s.config.MaxGrace {
			return pod
		}
	}
	return nil
}

// evictPods requests the eviction of each of pods, and returns those whose eviction failed.
func (s *step) evictPods(removal *nodegroup.Removal, pods []*corev1.Pod) (failedPods []*corev1.Pod) {
	for _, pod := range pods {
		eviction := newEviction(pod, s.config.MaxGrace)
		s.cache.invalidatePDBs(eviction.Namespace)
		err := s.cluster.Evict(s.ctx, eviction)
		event := newRemovalEvent(removal)
		event.Pod = pod
		event.Err = err
		switch {
		case err == nil:
			s.recordEvent(Evicted, event)
		case apierrors.IsNotFound(err):
			// The pod is already deleted.
		case apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err):
			s.recordEvent(EvictionRefused, event)
			failedPods = append(failedPods, pod)
		default:
			s.recordError(event, "evict "+podName(pod), err)
			failedPods = append(failedPods, pod)
		}
	}
	return failedPods
}

// newEviction returns the eviction request for pod, with its grace period capped at maxGrace
// unless that is zero.
func newEviction(pod *corev1.Pod, maxGrace time.Duration) *policyv1.Eviction {
	graceSeconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if maxGrace > 0 {
		graceSeconds = min(graceSeconds, int64(maxGrace/time.Second))
	}
	return &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: kubeobj.Namespace(&pod.ObjectMeta), Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			GracePeriodSeconds: &graceSeconds,
			// The name is not enough, because a StatefulSet reuses it for the replacement pod.
			Preconditions: &metav1.Preconditions{UID: new(pod.UID)},
		},
	}
}
