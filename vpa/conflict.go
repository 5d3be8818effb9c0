package vpa

import (
	"cmp"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// minTimeAtReplicaBound is how long replicas must stay at an HPA's minimum or maximum before the
// resource that it scales on is sized. A brief dip or spike does not qualify.
const minTimeAtReplicaBound = 30 * time.Minute

// A Conflict is a HorizontalPodAutoscaler that scales the same workload on a
// resource that is being sized. Each undoes the other's work: more replicas
// lower the usage of each, and a lower request raises utilization.
type Conflict struct {
	// HPA is the HorizontalPodAutoscaler's name.
	HPA      string
	Resource Resource
}

// Conflicts returns the autoscaler's conflicts, in order of name. One in mode Off has none.
func Conflicts(a *Autoscaler, hpas []*autoscalingv2.HorizontalPodAutoscaler) []Conflict {
	var conflicts []Conflict
	for _, hpa := range hpas {
		if !a.sharesTargetWith(hpa) {
			continue
		}
		for r := range resourceCount {
			if slices.ContainsFunc(listResourceMetrics(hpa), func(m resourceMetric) bool { return m.resource == r.Name() && a.sizesContainer(m.container, r) }) {
				conflicts = append(conflicts, Conflict{hpa.Name, r})
			}
		}
	}
	slices.SortFunc(conflicts, func(a, b Conflict) int { return cmp.Or(cmp.Compare(a.HPA, b.HPA), cmp.Compare(a.Resource, b.Resource)) })
	return conflicts
}

// sharesTargetWith reports whether the autoscaler changes the pods that hpa scales. Either may be nil.
func (a *Autoscaler) sharesTargetWith(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
	if a == nil || hpa == nil || a.Spec.updatePolicy().UpdateMode == ModeOff {
		return false
	}
	target := hpa.Spec.ScaleTargetRef
	return kubeobj.SameNamespace(&hpa.ObjectMeta, &a.ObjectMeta) && a.targets(target.APIVersion, target.Kind, target.Name)
}

// sizesContainer reports whether the policy controls r in the container or, for [AnyContainer], in any.
func (a *Autoscaler) sizesContainer(container string, r Resource) bool {
	if container != AnyContainer {
		return a.Spec.findPolicy(container).controls(r)
	}
	// The status names the containers, which the policies need not.
	if published := a.Status.Recommendation; published != nil {
		return slices.ContainsFunc(published.ContainerRecommendations, func(c ContainerResources) bool {
			return a.Spec.findPolicy(c.ContainerName).controls(r)
		})
	}
	return a.Spec.findPolicy(AnyContainer).controls(r) ||
		slices.ContainsFunc(a.Spec.containerPolicies(), func(p ContainerPolicy) bool { return p.controls(r) })
}

// A resourceMetric is an HPA's metric of type Resource or ContainerResource.
type resourceMetric struct {
	resource corev1.ResourceName
	// container is [AnyContainer] for a metric of the whole pod.
	container string
	// isUtilization says that the target is a percentage of the request.
	isUtilization bool
}

func listResourceMetrics(hpa *autoscalingv2.HorizontalPodAutoscaler) []resourceMetric {
	if len(hpa.Spec.Metrics) == 0 {
		return []resourceMetric{{corev1.ResourceCPU, AnyContainer, true}} // the API server's default
	}
	var metrics []resourceMetric
	for _, spec := range hpa.Spec.Metrics {
		// As in the HPA controller, averageValue takes precedence over the target's type.
		if m := spec.ContainerResource; m != nil {
			metrics = append(metrics, resourceMetric{m.Name, m.Container, m.Target.AverageValue == nil})
		} else if m := spec.Resource; m != nil {
			metrics = append(metrics, resourceMetric{m.Name, AnyContainer, m.Target.AverageValue == nil})
		}
	}
	return metrics
}

// hpaMetrics lists the utilization metrics whose requests must not change.
type hpaMetrics []resourceMetric

func (metrics hpaMetrics) covers(container string, r Resource) bool {
	return slices.ContainsFunc(metrics, func(m resourceMetric) bool {
		return m.resource == r.Name() && (m.container == AnyContainer || m.container == container)
	})
}

// findHPAMetrics returns the utilization metrics of the workload's HPAs that are free to scale at now.
func (w *Workload) findHPAMetrics(now time.Time) hpaMetrics {
	var metrics hpaMetrics
	for _, hpa := range w.HPAs {
		if !w.Autoscaler.sharesTargetWith(hpa) || staysAtReplicaBound(hpa, w.Pods, now) {
			continue
		}
		for _, metric := range listResourceMetrics(hpa) {
			if metric.isUtilization {
				metrics = append(metrics, metric)
			}
		}
	}
	return metrics
}

// staysAtReplicaBound counts the pods if the HPA has no status.
func staysAtReplicaBound(hpa *autoscalingv2.HorizontalPodAutoscaler, pods []*corev1.Pod, now time.Time) bool {
	status := &hpa.Status
	if status.LastScaleTime != nil && now.Sub(status.LastScaleTime.Time) < minTimeAtReplicaBound {
		return false
	}
	current := status.CurrentReplicas
	if current == 0 {
		for _, pod := range pods {
			if isLive(pod) {
				current++
			}
		}
	}
	desired := cmp.Or(status.DesiredReplicas, current)
	minReplicas := max(ptr.Deref(hpa.Spec.MinReplicas, 1), 1)
	return current > 0 && max(current, desired) <= minReplicas || min(current, desired) >= hpa.Spec.MaxReplicas && hpa.Spec.MaxReplicas > 0
}
