package vpa

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// hasTargetBelow reports whether some target is now below the request that was tried.
func (s *podResources) hasTargetBelow(tried func(container string, r Resource, p *containerResource) int64) bool {
	for r := range resourceCount {
		if p := &s.podLevel[r]; p.hasTarget() && p.size.Target < tried(podLevelName, r, p) {
			return true
		}
		for i := range s.containers {
			if p := &s.containers[i].resources[r]; p.hasTarget() && !p.usesPodLevel && p.size.Target < tried(s.containers[i].spec.Name, r, p) {
				return true
			}
		}
	}
	return false
}

// getResizeState returns "" if no resize is unfinished, Resizing if one is in progress, or why it is stuck.
func (p *planner) getResizeState(pod *corev1.Pod) Reason {
	condition, expected, timeout := kubeobj.TrueCondition(pod, corev1.PodResizePending), corev1.PodReasonDeferred, p.config.DeferredTimeout
	if condition == nil {
		condition, expected, timeout = kubeobj.TrueCondition(pod, corev1.PodResizeInProgress), "", p.config.InProgressTimeout
	}
	switch {
	case condition == nil:
		return ""
	case condition.Reason == corev1.PodReasonInfeasible:
		return ReasonResizeInfeasible
	case condition.Reason != expected:
		return ReasonResizeFailed
	case !condition.LastTransitionTime.IsZero() && p.now.Sub(condition.LastTransitionTime.Time) > timeout:
		return ReasonResizeTimedOut
	}
	return ReasonResizing
}

// findInPlaceBlocker returns why the pod cannot be resized in place now, or "".
func (p *planner) findInPlaceBlocker(s *podResources, resize Resize) Reason {
	state := p.getResizeState(s.pod)
	// With no eviction to fall back on, a smaller size replaces one that the node has no capacity for.
	retry := state != "" && p.policy.UpdateMode == ModeInPlace && kubeobj.TrueCondition(s.pod, corev1.PodResizePending) != nil &&
		s.hasTargetBelow(func(_ string, _ Resource, p *containerResource) int64 { return p.specRequest })
	rejected, wasRejected := p.workload.Refusals.Pods[podKey(s.pod)]
	switch {
	case state != "" && !retry:
		return state
	case wasRejected && !s.hasTargetBelow(func(container string, r Resource, _ *containerResource) int64 { return r.in(rejected[container]) }):
		return ReasonResizeRefused
	case s.pod.Spec.OS != nil && s.pod.Spec.OS.Name == corev1.Windows:
		return ReasonWindows
	case computeQOSClass(s.pod, Resize{}) != computeQOSClass(s.pod, resize):
		return ReasonQOSChange
	}
	return ""
}

// computeQOSClass returns the pod's quality-of-service class after a resize.
func computeQOSClass(pod *corev1.Pod, resize Resize) corev1.PodQOSClass {
	guaranteed, bestEffort := true, true
	note := func(resources *corev1.ResourceRequirements) {
		for r := range resourceCount {
			limit := r.in(resources.Limits)
			request := cmp.Or(r.in(resources.Requests), limit)
			guaranteed, bestEffort = guaranteed && limit > 0 && request == limit, bestEffort && request == 0
		}
	}
	if own := cmp.Or(resize.PodResources, pod.Spec.Resources); own != nil && len(own.Requests)+len(own.Limits) > 0 {
		note(own)
	} else {
		for _, containers := range [...][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range containers {
				note(cmp.Or(resize.findResources(containers[i].Name), &containers[i].Resources))
			}
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

func (r Resize) findResources(container string) *corev1.ResourceRequirements {
	for i := range r.Containers {
		if r.Containers[i].Name == container {
			return &r.Containers[i].Resources
		}
	}
	return nil
}
