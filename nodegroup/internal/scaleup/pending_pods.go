package scaleup

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

const scaleUpDelayAnnotation = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"

// PendingPods holds the pods that need capacity.
type PendingPods struct {
	// Eligible may trigger a scale-up.
	Eligible []*corev1.Pod
	// NotYetEligible only reserve free capacity.
	NotYetEligible []*corev1.Pod
	// Buffers holds the result of NewBufferPods.
	Buffers []*corev1.Pod
}

// All returns the pods of all three lists.
func (p PendingPods) All() []*corev1.Pod {
	return slices.Concat(p.Eligible, p.NotYetEligible, p.Buffers)
}

// IgnoredPod is a pending pod that triggers no scale-up in this pass.
type IgnoredPod struct {
	Pod    *corev1.Pod
	Reason reason.Code
}

// ListPendingPods classifies the pending ones of pods, and marks their nominated nodes as needed.
func (p *Planner) ListPendingPods(pods []*corev1.Pod) (pending PendingPods) {
	isBatchComplete := p.settings.BatchWindow == 0
	for _, pod := range pods {
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || kubeobj.Finished(pod) {
			continue
		}
		ignoredBecause := p.checkEligibility(pod)
		if node := p.cluster.NodeByName(pod.Status.NominatedNodeName); node != nil && ignoredBecause != reason.Expendable {
			p.sim.MarkNeeded(node)
		}
		if ignoredBecause == "" {
			pending.Eligible = append(pending.Eligible, pod)
			isBatchComplete = isBatchComplete || !p.isWithinBatchWindow(pod)
			continue
		}
		p.ignoredPods = append(p.ignoredPods, IgnoredPod{Pod: pod, Reason: ignoredBecause})
		if ignoredBecause != reason.Expendable && ignoredBecause != reason.DaemonPod {
			pending.NotYetEligible = append(pending.NotYetEligible, pod)
		}
	}
	if !isBatchComplete {
		p.ignorePods(pending.Eligible, reason.ScaleUpDelay)
		pending.NotYetEligible = append(pending.NotYetEligible, pending.Eligible...)
		pending.Eligible = nil
	}
	return pending
}

// isWithinBatchWindow is false for a pod from well into the future, which would delay the batch until a slow clock
// had caught up.
func (p *Planner) isWithinBatchWindow(pod *corev1.Pod) bool {
	return p.cluster.Now.Sub(pod.CreationTimestamp.Time).Abs() < p.settings.BatchWindow
}

// checkEligibility returns why pod triggers no scale-up, or "".
func (p *Planner) checkEligibility(pod *corev1.Pod) reason.Code {
	switch {
	case p.sim.IsExpendable(pod):
		return reason.Expendable
	case kubeobj.IsDaemonPod(pod):
		return reason.DaemonPod
	case !p.settings.IncludeUnmarkedPods && len(pod.Spec.SchedulingGates) > 0:
		return reason.Gated
	case !p.settings.IncludeUnmarkedPods && !isMarkedUnschedulable(pod):
		return reason.NotMarkedUnschedulable
	case p.isWithinScaleUpDelay(pod):
		return reason.ScaleUpDelay
	case p.cluster.IsUnhealthy():
		return reason.ClusterUnhealthy
	}
	return ""
}

func isMarkedUnschedulable(pod *corev1.Pod) bool {
	condition := kubeobj.Condition(pod, corev1.PodScheduled)
	return condition != nil && condition.Status == corev1.ConditionFalse && condition.Reason == corev1.PodReasonUnschedulable
}

// isWithinScaleUpDelay applies the longer of PodDelay and the pod's annotation, if that is a valid duration.
func (p *Planner) isWithinScaleUpDelay(pod *corev1.Pod) bool {
	delay := p.settings.PodDelay
	if text, found := pod.Annotations[scaleUpDelayAnnotation]; found {
		if annotated, err := time.ParseDuration(text); err == nil {
			delay = max(delay, annotated)
		}
	}
	return delay > 0 && p.cluster.IsWithin(delay, pod.CreationTimestamp.Time)
}

func (p *Planner) ignorePods(pods []*corev1.Pod, ignoredBecause reason.Code) {
	for _, pod := range pods {
		p.ignoredPods = append(p.ignoredPods, IgnoredPod{Pod: pod, Reason: ignoredBecause})
	}
}

// ListIgnoredPods returns the pods that this pass has ignored, sorted by namespace and name.
func (p *Planner) ListIgnoredPods() []IgnoredPod {
	// The keys are copied out, because a comparison that dereferences the pods misses the CPU cache.
	type sortEntry struct {
		namespace, name string
		ignored         IgnoredPod
	}
	entries := make([]sortEntry, len(p.ignoredPods))
	for i, ignored := range p.ignoredPods {
		entries[i] = sortEntry{kubeobj.Namespace(&ignored.Pod.ObjectMeta), ignored.Pod.Name, ignored}
	}
	slices.SortFunc(entries, func(a, b sortEntry) int {
		if a.namespace != b.namespace {
			return strings.Compare(a.namespace, b.namespace)
		}
		return strings.Compare(a.name, b.name)
	})
	for i := range entries {
		p.ignoredPods[i] = entries[i].ignored
	}
	return p.ignoredPods
}
