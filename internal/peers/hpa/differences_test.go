package hpa

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalmetrics "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	resourcemetrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

const (
	same       = "same answer"
	bothFailed = "both refuse the metric"
)

// A repair takes the trigger of one fault out of upstream's input. Upstream must
// then give the answer that we gave to the input as it was.
type repair struct {
	fault string
	apply func(*question)
}

// A symptom recognizes a fault that no input avoids, from the two counts.
type symptom struct {
	fault   string
	matches func(q *question, ours, theirs answer) bool
}

// Each entry of these two lists has a row in docs/upstream.md.
var repairs = []repair{
	{"samples of unknown pods", func(q *question) { q.dropPods(func(*corev1.Pod) bool { return false }) }},
	{"finished pods", func(q *question) {
		q.dropPods(func(pod *corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		})
	}},
	{"request of a terminating pod", func(q *question) {
		q.dropPods(func(pod *corev1.Pod) bool { return q.perPod() && pod.DeletionTimestamp != nil })
	}},
	{"init container without usage", func(q *question) {
		q.usage = slices.Clone(q.usage)
		for i := range q.usage {
			q.usage[i].Containers = sliceutil.Filter(q.usage[i].Containers, func(c resourcemetrics.ContainerMetrics) bool {
				_, hasUsage := c.Usage[q.resource]
				return c.Name != "setup" || hasUsage
			})
		}
	}},
	{"negative series taken for an overflow", func(q *question) {
		if q.kind == externalAverage && len(q.external) == 2 && q.external[0].Value.Sign() < 0 {
			q.external = []externalmetrics.ExternalMetricValue{q.external[1], q.external[0]}
		}
	}},
	{"float tolerance edge", func(q *question) { q.slack = 1e-12 }},
}

var symptoms = []symptom{
	{"count moves against the metric", func(q *question, ours, theirs answer) bool {
		level := ours.MilliValue
		if q.target == autoscalingv2.UtilizationMetricType {
			level = int64(ours.Utilization)
		}
		return !q.wholeAverage() && ours.Replicas == q.replicas && cmp.Compare(level, q.amount)*cmp.Compare(theirs.Replicas, q.replicas) < 0
	}},
	{"no ready pod, under the target", func(q *question, ours, theirs answer) bool {
		return q.target == autoscalingv2.ValueMetricType && theirs.Replicas == 0 && ours.MilliValue < q.amount &&
			int64(ours.Replicas) == (ours.MilliValue*int64(q.replicas)+q.amount-1)/q.amount
	}},
	{"float ceiling", func(q *question, ours, theirs answer) bool {
		// Some level over some of the pods gives exactly our count, but theirs in floats.
		for pods := int64(1); pods <= int64(len(q.pods)) && !q.wholeAverage(); pods++ {
			load := int64(ours.Replicas) * q.amount
			inFloats := math.Ceil(float64(load/pods) / float64(q.amount) * float64(pods))
			if load%pods == 0 && theirs.Replicas == ours.Replicas+1 && inFloats == float64(theirs.Replicas) {
				return true
			}
		}
		return false
	}},
	{"int32 overflow", func(_ *question, ours, theirs answer) bool {
		return ours.Replicas == math.MaxInt32 && theirs.Replicas == math.MinInt32
	}},
	{"negative count", func(_ *question, ours, theirs answer) bool {
		return ours.MilliValue < 0 && ours.Replicas == 0 && theirs.Replicas < 0
	}},
	{"guess for a missing pod is truncated", func(q *question, ours, _ answer) bool {
		if q.target != autoscalingv2.UtilizationMetricType || q.amount <= 100 {
			return false
		}
		// A hundred times the amounts leave nothing to truncate.
		larger := q.times100()
		return larger.theirs().Replicas == ours.Replicas
	}},
}

// explain names the listed difference between the two answers, or returns "".
func explain(q question, ours answer) string {
	theirs := q.theirs()
	switch {
	case ours == theirs && ours.Failed:
		return bothFailed
	case ours == theirs:
		return same
	}
	for _, repair := range repairs {
		repair.apply(&q)
		if theirs = q.theirs(); ours == theirs {
			return repair.fault
		}
	}
	if q.kind == externalAverage && ours.MilliValue <= 0 && theirs.MilliValue == math.MaxInt64 && q.external[0].Value.MilliValue()+q.external[1].Value.MilliValue() < 0 && ours.Replicas == 0 {
		return "negative series taken for an overflow"
	}
	if q.wholeAverage() && !ours.Failed {
		fault, average := "status.replicas used for spec.replicas", theirs.MilliValue
		if q.statusReplicas == 0 {
			fault, q.statusReplicas = "average over no replicas", max(1, q.replicas)
			average = q.theirs().MilliValue
		}
		q.statusReplicas = q.replicas
		theirs = q.theirs()
		if theirs.MilliValue = average; ours == theirs {
			return fault
		}
	}
	if ours != (answer{theirs.Failed, ours.Replicas, theirs.Utilization, theirs.MilliValue}) {
		return ""
	}
	for _, symptom := range symptoms {
		if symptom.matches(&q, ours, theirs) {
			return symptom.fault
		}
	}
	return ""
}

func (q *question) wholeAverage() bool { return q.kind == objectAverage || q.kind == externalAverage }

// dropPods removes some pods, and every sample that then has no pod.
func (q *question) dropPods(drop func(*corev1.Pod) bool) {
	q.pods = sliceutil.Filter(q.pods, func(pod *corev1.Pod) bool { return !drop(pod) })
	hasPod := func(name string) bool {
		return slices.ContainsFunc(q.pods, func(pod *corev1.Pod) bool { return pod.Name == name })
	}
	q.usage = sliceutil.Filter(q.usage, func(m resourcemetrics.PodMetrics) bool { return hasPod(m.Name) })
	q.custom = sliceutil.Filter(q.custom, func(m custommetrics.MetricValue) bool { return hasPod(m.DescribedObject.Name) })
}

func (q question) times100() question {
	grow := func(list corev1.ResourceList) {
		for name, amount := range list {
			list[name] = *milli(amount.MilliValue() * 100)
		}
	}
	q.pods, q.usage = slices.Clone(q.pods), slices.Clone(q.usage)
	for i := range q.pods {
		q.pods[i] = q.pods[i].DeepCopy()
		spec := &q.pods[i].Spec
		for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
			grow(container.Resources.Requests)
		}
		if grow(spec.Overhead); spec.Resources != nil {
			grow(spec.Resources.Requests)
		}
	}
	for i := range q.usage {
		q.usage[i] = *q.usage[i].DeepCopy()
		for _, container := range q.usage[i].Containers {
			grow(container.Usage)
		}
	}
	return q
}

// TestKnownFaults runs the examples of docs/upstream.md on both sides.
func TestKnownFaults(t *testing.T) {
	now := time.Now()
	changed := func(w *world, change func(i int, pod *corev1.Pod)) *world {
		for i, pod := range w.pods {
			change(i, pod)
		}
		return w
	}
	unready := func(_ int, pod *corev1.Pod) { pod.Status.Conditions[readyCondition].Status = corev1.ConditionFalse }
	request := func(amount int64) func(int, *corev1.Pod) {
		return func(_ int, pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = both(amount) }
	}
	unsampled := func(w *world, count int) *world {
		for range count {
			w.pods = append(w.pods, readyPod(len(w.pods), now))
		}
		return w
	}
	succeeded := changed(unsampled(steadyWorld(4, 4, 1000, now), 4), func(i int, pod *corev1.Pod) {
		if i >= 4 {
			pod.Status.Phase = corev1.PodSucceeded
		}
	})
	stray := steadyWorld(4, 4, 200, now)
	stray.sample(readyPod(4, now), 0, now)
	const gibibyte = 1000 << 30

	for name, c := range map[string]struct {
		world        *world
		kind         kind
		amount, up   int64
		theirs, ours int32
	}{
		"float ceiling":   {steadyWorld(25, 25, 560, now), utilization, 50, 100, 29, 28},
		"tolerance edge":  {steadyWorld(10, 10, 1360, now), utilization, 100, 360, 14, 10},
		"surge":           {steadyWorld(4, 6, 700, now), utilization, 80, 100, 6, 4},
		"succeeded pods":  {succeeded, utilization, 50, 100, 4, 8},
		"stray sample":    {stray, podsAverage, 100, 100, 7, 8},
		"overload":        {changed(steadyWorld(4, 4, 0, now), unready).setWhole(200_000), externalValue, 100_000, 100, 0, 4},
		"none ready":      {changed(steadyWorld(4, 4, 0, now), unready).setWhole(50_000), externalValue, 100_000, 100, 0, 2},
		"status leak":     {steadyWorld(10, 11, 0, now).setWhole(100_000), externalAverage, 10_000, 100, 11, 10},
		"negative sum":    {steadyWorld(4, 4, 0, now).setWhole(-20_000), externalAverage, 10_000, 100, math.MaxInt32, 0},
		"negative":        {steadyWorld(4, 4, 0, now).setWhole(-20_000), objectAverage, 10_000, 100, -2, 0},
		"int32 overflow":  {steadyWorld(4, 4, 0, now).setWhole(300_000_000_000), objectAverage, 100, 100, overflowed(3e9), math.MaxInt32},
		"int64 overflow":  {changed(steadyWorld(1000, 1000, 96*gibibyte, now), request(128*gibibyte)), utilization, 50, 100, -1180, 1500},
		"truncated guess": {changed(unsampled(steadyWorld(10, 1, 4, now), 9), request(5)), utilization, 150, 100, 9, 10},
	} {
		t.Run(name, func(t *testing.T) {
			q := question{world: *c.world, kind: c.kind, resource: corev1.ResourceMemory, amount: c.amount, down: 100, up: c.up}
			assert.Equal(t, c.theirs, q.theirs().Replicas, "upstream")
			assert.Equal(t, c.ours, q.ours(t).Replicas, "ours")
		})
	}
}

// overflowed is -2147483648 on amd64. Go leaves the result to the processor.
//
//go:noinline
func overflowed(count float64) int32 { return int32(count) }
