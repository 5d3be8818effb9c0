package hpa

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/controller/podautoscaler"
	externalmetrics "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	resourcemetrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
)

// A question is one call of upstream's calculator.
type question struct {
	world
	kind
	resource  corev1.ResourceName
	container string
	amount    int64 // the target
	down, up  int64 // the tolerances, in thousandths
	slack     float64
}

// An answer has the count, and the values that go into the status.
type answer struct {
	Failed                bool
	Replicas, Utilization int32
	MilliValue            int64
}

// tolerances fills in a struct whose fields upstream does not export.
func tolerances(down, up float64) (t podautoscaler.Tolerances) {
	for name, value := range map[string]float64{"scaleDown": down, "scaleUp": up} {
		*(*float64)(reflect.ValueOf(&t).Elem().FieldByName(name).Addr().UnsafePointer()) = value
	}
	return t
}

func (q *question) theirs() (a answer) {
	c := podautoscaler.NewReplicaCalculator(q.metricsClient(), &podList{pods: q.pods}, 5*time.Minute, 30*time.Second)
	t := tolerances(milli(q.down).AsApproximateFloat64()+q.slack, milli(q.up).AsApproximateFloat64()+q.slack)
	ctx, all, object := context.Background(), labels.Everything(), &autoscalingv2.CrossVersionObjectReference{}
	var err error
	switch {
	case q.target == autoscalingv2.UtilizationMetricType:
		a.Replicas, a.Utilization, a.MilliValue, _, err = c.GetResourceReplicas(ctx, q.replicas, int32(q.amount), q.resource, t, namespace, all, q.container)
	case q.kind == podsAverage:
		a.Replicas, a.MilliValue, _, err = c.GetMetricReplicas(q.replicas, q.amount, "load", t, namespace, all, all)
	case q.perPod():
		a.Replicas, a.MilliValue, _, err = c.GetRawResourceReplicas(ctx, q.replicas, q.amount, q.resource, t, namespace, all, q.container)
	case q.kind == objectAverage:
		a.Replicas, a.MilliValue, _, err = c.GetObjectPerPodMetricReplicas(q.statusReplicas, q.amount, "load", t, namespace, object, all)
	case q.kind == externalAverage:
		a.Replicas, a.MilliValue, _, err = c.GetExternalPerPodMetricReplicas(q.statusReplicas, q.amount, "load", t, namespace, nil)
	case q.kind == externalValue:
		a.Replicas, a.MilliValue, _, err = c.GetExternalMetricReplicas(q.replicas, q.amount, "load", t, namespace, nil, all)
	default:
		a.Replicas, a.MilliValue, _, err = c.GetObjectMetricReplicas(q.replicas, q.amount, "load", t, namespace, object, all, all)
	}
	if err != nil {
		return answer{Failed: true}
	}
	return a
}

func (q *question) ours(t require.TestingT) answer {
	spec := autoscalingv2.HorizontalPodAutoscalerSpec{
		MaxReplicas: 1000,
		Metrics:     []autoscalingv2.MetricSpec{q.spec(q.resource, q.container, q.amount)},
		Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{
			ScaleDown: &autoscalingv2.HPAScalingRules{Tolerance: milli(q.down)},
			ScaleUp:   &autoscalingv2.HPAScalingRules{Tolerance: milli(q.up)},
		},
	}
	autoscaler, err := hpa.New(spec, hpa.Config{})
	require.NoError(t, err)
	seen := q.observe(time.Now(), spec.Metrics)
	seen.Conditions = []autoscalingv2.HorizontalPodAutoscalerCondition{{Type: autoscalingv2.ScaledToZero, Status: corev1.ConditionTrue}}
	decision, err := autoscaler.Decide(seen, nil)
	require.NoError(t, err)
	if decision.Err != nil {
		return answer{Failed: true}
	}

	status := decision.Status(autoscalingv2.HorizontalPodAutoscalerStatus{}, 0, nil).CurrentMetrics[0]
	var current autoscalingv2.MetricValueStatus
	switch q.source {
	case autoscalingv2.ResourceMetricSourceType:
		current = status.Resource.Current
	case autoscalingv2.ContainerResourceMetricSourceType:
		current = status.ContainerResource.Current
	case autoscalingv2.PodsMetricSourceType:
		current = status.Pods.Current
	case autoscalingv2.ObjectMetricSourceType:
		current = status.Object.Current
	default:
		current = status.External.Current
	}
	a := answer{Replicas: decision.Recommended}
	if q.target == autoscalingv2.ValueMetricType {
		current.AverageValue = current.Value
	}
	if a.MilliValue = current.AverageValue.MilliValue(); current.AverageUtilization != nil {
		a.Utilization = *current.AverageUtilization
	}
	return a
}

// TestCalculator draws a case of every kind in each check, so RAPID_CHECKS=11112
// gives 100,008 cases. With -v it logs how often each difference came up.
func TestCalculator(t *testing.T) {
	tally := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		// Upstream reads the clock, which stands still in a bubble.
		rapid.SyncTest(t, func(t *rapid.T) {
			for _, kind := range kinds {
				q := drawQuestion(t, kind)
				ours := q.ours(t)
				outcome := explain(q, ours)
				require.NotEmpty(t, outcome, "%v: ours %+v, upstream's %+v", kind, ours, q.theirs())
				tally[outcome]++
			}
		})
	})
	logTally(t, tally)
}

func logTally(t *testing.T, tally map[string]int) {
	t.Helper()
	total := 0
	for outcome, count := range tally {
		t.Logf("%7d %s", count, outcome)
		total += count
	}
	t.Logf("%7d in all", total)
	require.Greater(t, tally[same], total/2, "most cases should be plain agreements")
}

func rarely(t *rapid.T, label string) bool {
	// rapid favors the ends of a range.
	return rapid.IntRange(0, 11).Draw(t, label) == 6
}

func drawQuestion(t *rapid.T, kind kind) question {
	tolerance := rapid.SampledFrom([]int64{100, 100, 0, 50, 140, 300, 990})
	q := question{
		kind:     kind,
		resource: rapid.SampledFrom([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}).Draw(t, "resource"),
		down:     tolerance.Draw(t, "down"),
		up:       tolerance.Draw(t, "up"),
	}
	if kind.source == autoscalingv2.ContainerResourceMetricSourceType {
		q.container = rapid.SampledFrom([]string{"app", "app", "proxy"}).Draw(t, "container")
	}
	q.amount = rapid.OneOf(rapid.SampledFrom([]int64{50, 80, 100, 150}), rapid.Int64Range(1, 250)).Draw(t, "target")
	// Loads are drawn in hundredths of the target, to land on the edges often.
	perPod := q.amount * 10
	if kind.target != autoscalingv2.UtilizationMetricType {
		q.amount *= 10
	}
	load := rapid.OneOf(rapid.Int64Range(0, 400), rapid.Int64Range(80, 120), rapid.SampledFrom([]int64{56, 70, 86, 90, 110, 112, 114, 130})).Draw(t, "load")

	count := rapid.OneOf(rapid.IntRange(1, 12), rapid.IntRange(0, 50)).Draw(t, "pods")
	q.replicas, q.statusReplicas = int32(count), int32(count)
	if rarely(t, "rollout") || rarely(t, "just scaled") {
		q.replicas = max(0, q.replicas+rapid.Int32Range(-5, 5).Draw(t, "change"))
	}
	q.drawPods(t, count, perPod*load/100)

	whole := q.amount * load / 100
	if kind.target == autoscalingv2.AverageValueMetricType {
		whole *= int64(max(1, q.replicas))
	}
	if rarely(t, "extreme") {
		whole = rapid.SampledFrom([]int64{-5000, 3e15}).Draw(t, "value")
	}
	if !rarely(t, "no value") {
		part := rapid.Int64Range(-100, 1000).Draw(t, "part")
		q.setWhole(whole).external = []externalmetrics.ExternalMetricValue{{Value: *milli(whole - part)}, {Value: *milli(part)}}
	}
	return q
}

func sidecar(requests corev1.ResourceList) corev1.Container {
	return corev1.Container{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Resources: corev1.ResourceRequirements{Requests: requests}}
}

func (q *question) drawPods(t *rapid.T, count int, usage int64) {
	now, template := time.Now(), drawPodSpec(t, q.container == "proxy")
	troubled := rapid.IntRange(0, 4).Draw(t, "troubled pods")
	if rarely(t, "all troubled") {
		troubled = count
	}
	spread := rapid.SampledFrom([]int64{0, 0, 7, 500}).Draw(t, "spread")
	for i := range count {
		pod := readyPod(i, now)
		pod.Spec = *template.DeepCopy()
		q.pods = append(q.pods, pod)
		if i >= troubled {
			q.sample(pod, usage+spread*int64(i%3), now)
			continue
		}
		trouble(t, pod, now)
		if rapid.IntRange(0, 3).Draw(t, "sampled") > 0 {
			q.sample(pod, rapid.Int64Range(0, 3000).Draw(t, "usage"), now.Add(-drawAge(t)))
			if rarely(t, "partial sample") {
				delete(q.usage[len(q.usage)-1].Containers[0].Usage, q.resource)
			}
			hasInitContainer := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == "setup" })
			if hasInitContainer && rarely(t, "init container without usage") {
				usage := &q.usage[len(q.usage)-1]
				usage.Containers = append(usage.Containers, resourcemetrics.ContainerMetrics{Name: "setup"})
			}
		}
	}
	if rarely(t, "stray sample") {
		q.sample(readyPod(count, now), rapid.Int64Range(0, 3000).Draw(t, "usage"), now)
	}
}

func drawPodSpec(t *rapid.T, withSidecar bool) corev1.PodSpec {
	request := rapid.Map(rapid.OneOf(rapid.Just[int64](1000), rapid.Just[int64](1000), rapid.Int64Range(0, 2000)), both)
	container := func(name string) corev1.Container {
		return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: request.Draw(t, name)}}
	}
	spec := corev1.PodSpec{Containers: []corev1.Container{container("app")}}
	if rarely(t, "second container") {
		spec.Containers = append(spec.Containers, container("logs"))
	}
	if withSidecar || rapid.Bool().Draw(t, "sidecar") {
		spec.InitContainers = append(spec.InitContainers, sidecar(request.Draw(t, "proxy")))
	}
	if rapid.Bool().Draw(t, "init container") {
		setup := container("setup")
		setup.Resources.Requests = both(rapid.Int64Range(0, 4000).Draw(t, "setup"))
		spec.InitContainers = rapid.Permutation(append(spec.InitContainers, setup)).Draw(t, "order")
	}
	if rapid.IntRange(0, 3).Draw(t, "pod level") == 3 {
		spec.Resources = &corev1.ResourceRequirements{Requests: request.Draw(t, "pod")}
		delete(spec.Resources.Requests, rapid.SampledFrom([]corev1.ResourceName{"", corev1.ResourceCPU, corev1.ResourceMemory}).Draw(t, "unset"))
	}
	if rapid.Bool().Draw(t, "overhead") {
		spec.Overhead = both(120)
	}
	return spec
}

func drawAge(t *rapid.T) time.Duration {
	return time.Second * rapid.SampledFrom([]time.Duration{0, 1, 29, 30, 31, 60, 269, 270, 271, 299, 300, 301, 3600}).Draw(t, "age")
}

func trouble(t *rapid.T, pod *corev1.Pod, now time.Time) {
	status, ready := &pod.Status, &pod.Status.Conditions[readyCondition]
	status.StartTime.Time, ready.LastTransitionTime.Time = now.Add(-drawAge(t)), now.Add(-drawAge(t))
	ready.Status = rapid.SampledFrom([]corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown}).Draw(t, "ready")
	switch what := rapid.SampledFrom([]string{"", "Pending", "", "Succeeded", "Failed", "Unknown", "deleted", "no start", "no conditions"}).Draw(t, "trouble"); what {
	case "":
	case "deleted":
		pod.DeletionTimestamp = &metav1.Time{Time: now}
	case "no start":
		status.StartTime = nil
	case "no conditions":
		status.Conditions = nil
	default:
		status.Phase = corev1.PodPhase(what)
	}
	if rarely(t, "no request") {
		pod.Spec.Containers[0].Resources.Requests = nil
	} else if rarely(t, "older template") {
		pod.Spec = drawPodSpec(t, false)
	}
}
