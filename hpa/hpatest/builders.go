package hpatest

import (
	"fmt"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/hpa"
)

// Now returns the fixed time of the observations that [Observe] builds: noon UTC on a Monday.
func Now() time.Time { return time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC) }

// Spec returns a spec with the given bounds and metrics.
func Spec(minReplicas, maxReplicas int32, metrics ...autoscalingv2.MetricSpec) autoscalingv2.HorizontalPodAutoscalerSpec {
	return autoscalingv2.HorizontalPodAutoscalerSpec{MinReplicas: &minReplicas, MaxReplicas: maxReplicas, Metrics: metrics}
}

// Utilization returns a target of a percentage of the requests.
func Utilization(percent int32) autoscalingv2.MetricTarget {
	return autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent}
}

// AverageValue returns a target of a quantity for each pod.
func AverageValue(quantity string) autoscalingv2.MetricTarget {
	return autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse(quantity))}
}

// Value returns a target of a quantity for the whole workload.
func Value(quantity string) autoscalingv2.MetricTarget {
	return autoscalingv2.MetricTarget{Type: autoscalingv2.ValueMetricType, Value: new(resource.MustParse(quantity))}
}

// CPU returns a Resource metric.
func CPU(target autoscalingv2.MetricTarget) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{
		Type:     autoscalingv2.ResourceMetricSourceType,
		Resource: &autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: target},
	}
}

// ContainerCPU returns a ContainerResource metric.
func ContainerCPU(container string, target autoscalingv2.MetricTarget) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{
		Type:              autoscalingv2.ContainerResourceMetricSourceType,
		ContainerResource: &autoscalingv2.ContainerResourceMetricSource{Name: corev1.ResourceCPU, Container: container, Target: target},
	}
}

// PodsMetric returns a Pods metric named "requests".
func PodsMetric(target autoscalingv2.MetricTarget) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{
		Type: autoscalingv2.PodsMetricSourceType,
		Pods: &autoscalingv2.PodsMetricSource{Metric: autoscalingv2.MetricIdentifier{Name: "requests"}, Target: target},
	}
}

// ObjectMetric returns an Object metric named "hits", of the Ingress "shop".
func ObjectMetric(target autoscalingv2.MetricTarget) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ObjectMetricSourceType, Object: &autoscalingv2.ObjectMetricSource{
		DescribedObject: autoscalingv2.CrossVersionObjectReference{APIVersion: "networking.k8s.io/v1", Kind: "Ingress", Name: "shop"},
		Metric:          autoscalingv2.MetricIdentifier{Name: "hits"},
		Target:          target,
	}}
}

// ExternalMetric returns an External metric named "queue".
func ExternalMetric(target autoscalingv2.MetricTarget) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{
		Type:     autoscalingv2.ExternalMetricSourceType,
		External: &autoscalingv2.ExternalMetricSource{Metric: autoscalingv2.MetricIdentifier{Name: "queue"}, Target: target},
	}
}

// Rules returns one direction of a behavior.
func Rules(windowSeconds int32, policies ...autoscalingv2.HPAScalingPolicy) *autoscalingv2.HPAScalingRules {
	return &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: &windowSeconds, Policies: policies}
}

// PodsPolicy returns a policy that allows a change of podCount in each period.
func PodsPolicy(podCount, periodSeconds int32) autoscalingv2.HPAScalingPolicy {
	return autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: podCount, PeriodSeconds: periodSeconds}
}

// PercentPolicy returns a policy that allows a change of percent in each period.
func PercentPolicy(percent, periodSeconds int32) autoscalingv2.HPAScalingPolicy {
	return autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: percent, PeriodSeconds: periodSeconds}
}

// UnlimitedBehavior returns a behavior with no windows, and rates of a million pods a second.
func UnlimitedBehavior() *autoscalingv2.HorizontalPodAutoscalerBehavior {
	return &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: Rules(0, PodsPolicy(1e6, 1)), ScaleDown: Rules(0, PodsPolicy(1e6, 1))}
}

// Container returns a container with a CPU request.
func Container(name, cpuRequest string) corev1.Container {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpuRequest)}
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: requests}}
}

// NoSample is the value of pods that have no sample.
const NoSample = -1

// A PodGroup is a number of identical pods.
type PodGroup struct {
	count      int
	milliValue int64
	modifiers  []func(*corev1.Pod)
}

// Pods returns count pods whose sample is milliValue, or [NoSample]. Unless modified, each has
// one container "app" that requests one core, and has been ready for an hour. Nil modifiers are skipped.
func Pods(count int, milliValue int64, modifiers ...func(*corev1.Pod)) PodGroup {
	return PodGroup{count, milliValue, modifiers}
}

// WithPhase returns a modifier that sets a pod's phase.
func WithPhase(phase corev1.PodPhase) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Status.Phase = phase }
}

// WithReadiness returns a modifier that sets a pod's age, and the age and status of its Ready condition.
func WithReadiness(podAge, conditionAge time.Duration, status corev1.ConditionStatus) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.CreationTimestamp = metav1.NewTime(Now().Add(-podAge))
		pod.Status.StartTime = new(pod.CreationTimestamp)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(Now().Add(-conditionAge))}}
	}
}

// MarkTerminating is a modifier that sets a pod's deletion timestamp.
func MarkTerminating(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: Now()} }

// Observe returns an observation at [Now] of pods named web-0 and so on, with one reading of their samples.
func Observe(replicas int32, groups ...PodGroup) hpa.Observation {
	var pods []*corev1.Pod
	var samples []*hpa.Sample
	for _, group := range groups {
		for range group.count {
			pod := &corev1.Pod{
				Name:   fmt.Sprintf("web-%d", len(pods)),
				Spec:   corev1.PodSpec{Containers: []corev1.Container{Container("app", "1")}},
				Status: corev1.PodStatus{Phase: corev1.PodRunning},
			}
			WithReadiness(time.Hour, time.Hour, corev1.ConditionTrue)(pod)
			for _, modify := range group.modifiers {
				if modify != nil {
					modify(pod)
				}
			}
			var sample *hpa.Sample
			if group.milliValue != NoSample {
				sample = &hpa.Sample{MilliValue: group.milliValue, Time: Now(), Window: 30 * time.Second}
			}
			pods, samples = append(pods, pod), append(samples, sample)
		}
	}
	return hpa.Observation{Now: Now(), Replicas: replicas, Pods: pods, Readings: []hpa.Reading{{Samples: samples}}}
}

// Total returns the reading of an Object or External metric, from a value in whole units.
func Total(value int64) hpa.Reading { return hpa.Reading{MilliValues: []int64{value * 1000}} }
