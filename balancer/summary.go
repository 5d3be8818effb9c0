package balancer

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// backoffReset is how long a container must run before the kubelet stops
// treating its next exit as part of a crash loop.
const backoffReset = 10 * time.Minute

// A Summary counts a target's pods. Finished and terminating pods play no part.
type Summary struct {
	// Total counts the pods that are Pending or Running.
	Total int32
	// Running counts the pods in that phase, Ready or not.
	Running int32
	// Available counts the pods that have been Ready for Config.MinReady and are not stuck.
	Available int32
	// Stuck counts the pods that trigger fallback.
	Stuck int32
}

// Summarize counts one target's pods. A pod with no phase is Pending, as the API
// server would make it, and one with no creation time is new.
func Summarize(now time.Time, pods []*corev1.Pod, config Config) (Summary, error) {
	if err := config.validate(now); err != nil {
		return Summary{}, err
	}
	var summary Summary
	for i, pod := range pods {
		if pod == nil {
			return Summary{}, field.Required(field.NewPath("Pods").Index(i), "must not be nil")
		}
		if pod.DeletionTimestamp != nil {
			continue
		}
		switch pod.Status.Phase {
		case corev1.PodPending, "":
		case corev1.PodRunning:
			summary.Running++
		default:
			continue
		}
		summary.Total++
		if Stuck(now, pod, config) {
			summary.Stuck++
		} else if pod.Status.Phase == corev1.PodRunning && available(now, pod, config.MinReady) {
			summary.Available++
		}
	}
	return summary, nil
}

// Stuck reports whether a pod triggers fallback. Leave such pods out of what a
// horizontal autoscaler sees: it takes them for replicas that are about to start,
// and so adds none however busy their copies get.
func Stuck(now time.Time, pod *corev1.Pod, config Config) bool {
	if pod == nil || pod.DeletionTimestamp != nil || config.StartupTimeout == nil {
		return false
	}
	switch timeout := *config.StartupTimeout; pod.Status.Phase {
	case corev1.PodPending, "":
		return isOverdue(now, pod, timeout)
	case corev1.PodRunning:
		return config.CrashLoopFallback && isCrashLooping(now, pod, timeout) && isOverdue(now, pod, timeout)
	}
	return false
}

func isOverdue(now time.Time, pod *corev1.Pod, timeout time.Duration) bool {
	return !pod.CreationTimestamp.IsZero() && now.Sub(pod.CreationTimestamp.Time) > timeout
}

func available(now time.Time, pod *corev1.Pod, minReady time.Duration) bool {
	ready := kubeobj.TrueCondition(pod, corev1.PodReady)
	return ready != nil && (minReady == 0 || !ready.LastTransitionTime.IsZero() && now.Sub(ready.LastTransitionTime.Time) >= minReady)
}

func isCrashLooping(now time.Time, pod *corev1.Pod, timeout time.Duration) bool {
	for i := range pod.Status.ContainerStatuses {
		if isContainerCrashLooping(now, &pod.Status.ContainerStatuses[i], timeout) {
			return true
		}
	}
	for i := range pod.Status.InitContainerStatuses {
		// In a Running pod, the init containers that have not succeeded are sidecars.
		status := &pod.Status.InitContainerStatuses[i]
		succeeded := status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
		if !succeeded && isContainerCrashLooping(now, status, timeout) {
			return true
		}
	}
	return false
}

// isContainerCrashLooping holds through the whole loop of waiting, running briefly and
// exiting. Looking only for the back-off would start and stop the fallback
// copies in every iteration.
func isContainerCrashLooping(now time.Time, status *corev1.ContainerStatus, timeout time.Duration) bool {
	state, lastRun := status.State, status.LastTerminationState.Terminated
	switch {
	case state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff":
		return true
	case status.RestartCount < 2:
		return false
	case state.Running != nil && now.Sub(state.Running.StartedAt.Time) > timeout:
		return false
	case state.Terminated != nil:
		lastRun = state.Terminated
	}
	return lastRun != nil && lastRun.FinishedAt.Sub(lastRun.StartedAt.Time) < backoffReset
}
