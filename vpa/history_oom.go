package vpa

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// An OOM says that a container was killed or evicted for lack of memory.
type OOM struct {
	Time time.Time
	// RequestBytes is the container's request or, for an eviction, its usage.
	RequestBytes int64
	// LimitBytes is its limit, or 0. It counts only if AtLimit is set.
	LimitBytes int64
	// AtLimit says that the container is known to have reached its own limit.
	// A pod's status cannot tell that from a node that ran out of memory.
	AtLimit bool
}

// maxOOMBumpFactor limits repeated bumps to a multiple of the highest memory sample. A container
// that is killed at every size has a leak or a bad node, which more memory does not fix.
const maxOOMBumpFactor = 3

// A recordedOOM says that a container needs more than the size that failed.
type recordedOOM struct {
	at, failed, needed int64
	// isCapped says that maxOOMBumpFactor lowered needed.
	isCapped bool
}

// AddOOM records that a container needs more than it had. That counts as a
// memory peak and, however many replicas did well, keeps the target raised for
// [HistoryConfig.Windows] windows. Within that time, further OOMs raise it to at
// most three times the highest sample, if there is any sample.
//
// It returns [ErrStale] for the pod's last OOM again, and for one that is over
// a window older than the pod's last memory sample.
func (h *History) AddOOM(id ContainerID, oom OOM) error {
	var c validation.Checker
	validateTime(&c, "Time", oom.Time)
	validateAmount(&c, "RequestBytes", oom.RequestBytes)
	c.NonNegative(nil, "LimitBytes", oom.LimitBytes)
	if err := c.Err(); err != nil {
		return err
	}
	w, u, err := h.findOrAddUsage(&id)
	if err != nil {
		return err
	}
	failed := oom.RequestBytes
	if oom.AtLimit {
		failed = max(failed, min(oom.LimitBytes, MaxAmount))
	}
	return h.addRecord(w, u, &record{pod: id.Pod, at: oom.Time.UnixNano(), resource: Memory, amount: failed, isOOM: true})
}

func (h *History) addOOM(w *workloadHistory, u *Usage, rec *record) error {
	settings := h.resolveSettings(w, u.name)
	if rec.at <= u.latest-settings.retention {
		return ErrStale
	}
	pod := u.findOrAddPod(rec.pod)
	if rec.at == pod.lastOOM || rec.at < max(pod.ranges[Memory].last, pod.lastOOM)-settings.window {
		return ErrStale
	}
	pod.lastOOM, u.latest = rec.at, max(u.latest, rec.at)

	oom := recordedOOM{at: rec.at, failed: max(rec.amount, pod.peak)}
	oom.needed = min(max(saturate.Add(oom.failed, settings.oomMinBump), truncate(float64(oom.failed)*settings.oomRatio)), MaxAmount)
	// A first OOM is never capped, since samples miss the spikes that cause most kills.
	earlier, bumpLimit := h.findLargestOOM(w, u), u.oomBumpLimit()
	if limit := max(bumpLimit, earlier.needed); earlier.needed > 0 && bumpLimit > 0 && oom.needed > limit {
		oom.failed, oom.needed, oom.isCapped = min(oom.failed, limit-1), limit, true
	}
	u.recordOOM(oom)
	u.recent.recordPeak(oom.at, oom.failed)
	return h.updateWindowPeak(w, u, pod, oom.at, oom.needed)
}

// oomBumpLimit returns the size at which repeated bumps stop, or 0 if there are no memory samples.
func (u *Usage) oomBumpLimit() int64 { return maxOOMBumpFactor * u.recent.highestSample.value() }

// raiseMemoryEstimate applies the OOM to e, and returns what set the target.
func (oom recordedOOM) raiseMemoryEstimate(e *Estimate, u *Usage) Reason {
	reason := ReasonEstimated
	if oom.needed > e.Target {
		e.Target, reason = oom.needed, ReasonRecentOOM
	}
	// The estimator adds its margin to a bump, which must not take that past the limit.
	if limit := u.oomBumpLimit(); oom.needed <= limit && e.Target > limit {
		e.Target, reason = limit, ReasonOOMBumpLimit
	}
	if oom.isCapped {
		reason = ReasonOOMBumpLimit
	}
	// A request that is known to fail is out of bounds.
	e.Lower = max(e.Lower, oom.failed+1)
	return reason
}

func (u *Usage) recordOOM(oom recordedOOM) {
	supersedes := func(a, b recordedOOM) bool { return a.at >= b.at && a.needed >= b.needed }
	if !slices.ContainsFunc(u.ooms, func(o recordedOOM) bool { return supersedes(o, oom) }) {
		u.ooms = append(slices.DeleteFunc(u.ooms, func(o recordedOOM) bool { return supersedes(oom, o) }), oom)
		slices.SortFunc(u.ooms, func(a, b recordedOOM) int { return cmp.Compare(a.at, b.at) })
	}
}

// findLargestOOM returns the largest OOM that still counts, or the zero value.
func (h *History) findLargestOOM(w *workloadHistory, u *Usage) recordedOOM {
	for _, oom := range u.ooms {
		if oom.at > u.latest-h.resolveSettings(w, u.name).retention {
			return oom
		}
	}
	return recordedOOM{}
}

// PodOOMs returns, by container name, the last OOM kill that a pod's status
// shows. It is safe to add them on every pass: [History.AddOOM] drops repeats.
func PodOOMs(pod *corev1.Pod) map[string]OOM {
	if pod == nil {
		return nil
	}
	ooms := map[string]OOM{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		container, kill := findLongRunningContainer(pod, status.Name), cmp.Or(findOOMKill(status.State), findOOMKill(status.LastTerminationState))
		if container != nil && kill != nil {
			resources := effectiveResources(pod, container)
			ooms[status.Name] = OOM{Time: kill.FinishedAt.Time, RequestBytes: Memory.in(resources.Requests), LimitBytes: Memory.in(resources.Limits)}
		}
	}
	return ooms
}

func findOOMKill(state corev1.ContainerState) *corev1.ContainerStateTerminated {
	if state.Terminated != nil && state.Terminated.Reason == "OOMKilled" {
		return state.Terminated
	}
	return nil
}

// EvictionOOMs returns, by container name, the OOMs in a kubelet's event about
// a pod that it evicted for memory. Any other event has none.
func EvictionOOMs(event *corev1.Event) (map[string]OOM, error) {
	ooms := map[string]OOM{}
	if event == nil || event.Reason != "Evicted" || event.InvolvedObject.Kind != "Pod" || event.Annotations["offending_containers"] == "" {
		return ooms, nil
	}
	list := func(key string) []string { return strings.Split(event.Annotations[key], ",") }
	names, usages, starved := list("offending_containers"), list("offending_containers_usage"), list("starved_resource")
	for i, name := range names {
		// The kubelet names the resource once, however many containers offended.
		if starved[min(i, len(starved)-1)] != string(corev1.ResourceMemory) {
			continue
		}
		if len(usages) != len(names) {
			return nil, fmt.Errorf("event %s: annotations[offending_containers_usage] has %d values for %d containers", event.Name, len(usages), len(names))
		}
		usage, err := saturate.ParseQuantity(usages[i])
		if err != nil {
			return nil, fmt.Errorf("event %s: annotations[offending_containers_usage]: %w", event.Name, err)
		}
		ooms[name] = OOM{Time: event.CreationTimestamp.Time, RequestBytes: saturate.Value(usage)}
	}
	return ooms, nil
}
