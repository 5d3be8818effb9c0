package vpa_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// The tests in this file feed each decision back into the next one.

func TestRecommend_RepeatedOOMsStopAtThreeTimesHighestSample(t *testing.T) {
	for _, replicaCount := range []int{1, 50} {
		for _, estimator := range []vpa.Estimator{vpa.Percentile{}, vpa.Adaptive{}} {
			h, a := newHistory(t), autoscaler(t, "")
			size := vpa.Size{Estimate: vpa.Estimate{Target: 1238659775}}
			for now := start; now.Before(start.Add(20 * day)); now = now.Add(6 * time.Hour) {
				for i := range replicaCount {
					addSamples(t, h, id(fmt.Sprint(i), "app"), now, time.Minute, 500, gi)
				}
				require.NoError(t, h.AddOOM(id("0", "app"), vpa.OOM{Time: now, RequestBytes: size.Target}))
				size = recommendWith(t, vpa.RecommenderConfig{Estimator: estimator}, h, a).Containers[0].Memory
				require.LessOrEqual(t, size.Target, int64(3*gi), "%T with %d replicas", estimator, replicaCount)
			}
			assert.EqualValues(t, 3*gi, size.Target)
			assert.Equal(t, vpa.ReasonOOMBumpLimit, size.Reason)

			addSamples(t, h, id("0", "app"), start.Add(20*day), time.Minute, 500, 2*gi)
			require.NoError(t, h.AddOOM(id("0", "app"), vpa.OOM{Time: start.Add(20 * day), RequestBytes: size.Target}))
			assert.GreaterOrEqual(t, recommend(t, h).Memory.Target, size.Target*12/10, "a higher sample raises the limit")
		}
	}
}

func TestRecommend_RepeatedOOMsWithoutSamplesKeepGrowing(t *testing.T) {
	h, request := newHistory(t), int64(100*mi)
	for i := range 12 {
		require.NoError(t, h.AddOOM(id("a", "app"), vpa.OOM{Time: start.Add(time.Duration(i) * time.Minute), RequestBytes: request}))
		target := recommend(t, h).Memory.Target
		require.GreaterOrEqual(t, target, request*12/10)
		request = target
	}
}

// runCPULoop resizes one pod in place each minute from now, and returns for how many minutes its
// limit was below demand. Each sample is off by up to the fraction jitter.
func runCPULoop(t *testing.T, h *vpa.History, p *corev1.Pod, now time.Time, length time.Duration, demand int64, jitter float64) (throttledMinutes int) {
	random := rand.New(rand.NewPCG(1, 2))
	a := autoscaler(t, "updatePolicy: {updateMode: InPlace, minReplicas: 1}, "+policy("controlledResources: [cpu]"))
	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	require.NoError(t, err)
	for end := now.Add(length); now.Before(end); now = now.Add(time.Minute) {
		limit := p.Spec.Containers[0].Resources.Limits.Cpu().MilliValue()
		if limit < demand {
			throttledMinutes++
		}
		measured := float64(min(demand, limit)) * (1 + jitter*(2*random.Float64()-1))
		require.NoError(t, h.AddOne(id("a", "app"), vpa.CPU, now, int64(math.Round(measured))))
		recommendation, err := recommender.Recommend(h, a, []*corev1.Pod{p})
		require.NoError(t, err)
		a.Status.Recommendation = recommendation.Resources()
		plan, err := vpa.PlanUpdates(now, vpatest.Workload(a, p), vpa.UpdateConfig{})
		require.NoError(t, err)
		for _, update := range plan.Updates {
			*p = *update.Resize.Apply(p)
		}
	}
	return throttledMinutes
}

func TestRecommend_ThrottledContainerRecoversWithinTwoHours(t *testing.T) {
	for _, c := range []struct {
		resources  string
		pastUsage  int64
		pastLength time.Duration
	}{
		{"requests: {cpu: 25m}, limits: {cpu: 50m}", 10, 7 * day},
		{"requests: {cpu: 50m}, limits: {cpu: 50m}", 10, 7 * day},
		{"requests: {cpu: 50m}, limits: {cpu: 50m}", 50, 7 * day},
		{"requests: {cpu: 50m}, limits: {cpu: 50m}", 0, 0},
	} {
		h, p := newHistory(t), pod(t, "a", app(c.resources))
		addSamples(t, h, id("a", "app"), start, c.pastLength, c.pastUsage, mi)
		now := start.Add(c.pastLength)
		assert.Less(t, runCPULoop(t, h, p, now, 2*day, 1000, 0), 70, c)
		assert.Equal(t, "1168m", p.Spec.Containers[0].Resources.Requests.Cpu().String(), "the percentiles take over: %v", c)

		assert.Zero(t, runCPULoop(t, h, p, now.Add(2*day), 5*day, 10, 0))
		assert.Equal(t, int64(25), p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue(), c)
	}
}

func TestRecommend_ThrottlingIsDetectedInNoisySamples(t *testing.T) {
	for _, jitter := range []float64{0.05, 0.1} {
		h, p := newHistory(t), pod(t, "a", app("requests: {cpu: 25m}, limits: {cpu: 50m}"))
		addSamples(t, h, id("a", "app"), start, 7*day, 10, mi)
		assert.Less(t, runCPULoop(t, h, p, start.Add(7*day), day, 1000, jitter), 120, jitter)
	}
}

func TestRecommend_CPUThrottling(t *testing.T) {
	const limited = "requests: {cpu: 100m}, limits: {cpu: 200m}"
	for name, c := range map[string]struct {
		spec, resources   string
		timeAtLimit       time.Duration
		throttledFraction float64
		expected          string
	}{
		"sustained":      {resources: limited, timeAtLimit: 11 * time.Minute, expected: "200 CPUThrottling"},
		"short burst":    {resources: limited, timeAtLimit: 5 * time.Minute, expected: "25 PodMinimum"},
		"no limit":       {resources: "requests: {cpu: 100m}", timeAtLimit: 11 * time.Minute, expected: "25 PodMinimum"},
		"fixed limit":    {spec: policy("controlledValues: RequestsOnly"), resources: limited, timeAtLimit: 11 * time.Minute, expected: "25 PodMinimum"},
		"maxAllowed":     {spec: policy("maxAllowed: {cpu: 150m}"), resources: limited, timeAtLimit: 11 * time.Minute, expected: "150 MaxAllowed"},
		"metric":         {resources: limited, throttledFraction: 0.5, expected: "200 CPUThrottling"},
		"metric too low": {resources: limited, throttledFraction: 0.1, expected: "25 PodMinimum"},
	} {
		h := newHistory(t)
		addSamples(t, h, id("a", "app"), start, c.timeAtLimit, 200, mi)
		addSamples(t, h, id("a", "app"), start.Add(c.timeAtLimit), 5*time.Hour, 10, mi)
		require.NoError(t, h.AddThrottling(id("a", "app"), vpa.Throttling{Time: start.Add(5 * time.Hour), Fraction: c.throttledFraction, LimitMillicores: 200}))
		size := recommendWith(t, vpa.RecommenderConfig{}, h, autoscaler(t, c.spec), pod(t, "a", app(c.resources))).Containers[0].CPU
		assert.Equal(t, c.expected, fmt.Sprint(size.Target, " ", size.Reason), name)
	}
	assert.ErrorContains(t, newHistory(t).AddThrottling(id("a", "app"), vpa.Throttling{Time: start, Fraction: 30}), "Fraction: Invalid value: 30")
	assert.ErrorIs(t, newHistory(t).AddThrottling(id("a", "app"), vpa.Throttling{Time: start, Fraction: 1}), vpa.ErrStale)
}

func TestHPAOnUtilization_ResourceIsLeftAlone(t *testing.T) {
	const (
		target      = "{kind: Deployment, name: web}"
		utilization = "target: {type: Utilization, averageUtilization: 50}"
		onCPU       = "metrics: [{resource: {name: cpu, " + utilization + "}}]"
	)
	h, now := newHistory(t), start.Add(day)
	addSamples(t, h, id("a", "app"), start, day, 500, gi)
	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		spec, status   string
		sinceLastScale time.Duration
		isLeftAlone    bool
	}{
		"between bounds":   {spec: "maxReplicas: 9, " + onCPU, isLeftAlone: true},
		"default metric":   {spec: "maxReplicas: 9", isLeftAlone: true},
		"this container":   {spec: "maxReplicas: 9, metrics: [{containerResource: {name: cpu, container: app, " + utilization + "}}]", isLeftAlone: true},
		"other container":  {spec: "maxReplicas: 9, metrics: [{containerResource: {name: cpu, container: proxy, " + utilization + "}}]"},
		"average value":    {spec: "maxReplicas: 9, metrics: [{resource: {name: cpu, target: {type: AverageValue, averageValue: 1}}}]"},
		"at minimum":       {spec: "minReplicas: 2, maxReplicas: 9, " + onCPU},
		"at maximum":       {spec: "maxReplicas: 2, " + onCPU, status: "currentReplicas: 2, desiredReplicas: 2", sinceLastScale: time.Hour},
		"just at maximum":  {spec: "maxReplicas: 2, " + onCPU, sinceLastScale: 5 * time.Minute, isLeftAlone: true},
		"leaving minimum":  {spec: "minReplicas: 2, maxReplicas: 9, " + onCPU, status: "currentReplicas: 2, desiredReplicas: 4", isLeftAlone: true},
		"status over pods": {spec: "minReplicas: 2, maxReplicas: 9, " + onCPU, status: "currentReplicas: 5, desiredReplicas: 5", isLeftAlone: true},
	} {
		a := autoscaler(t, "targetRef: "+target)
		resources := app("requests: {cpu: 4, memory: 1238659775}")
		w := vpatest.Workload(a, pod(t, "a", resources), pod(t, "b", resources))
		hpa := parse[autoscalingv2.HorizontalPodAutoscaler](t, "metadata: {namespace: shop}, spec: {scaleTargetRef: "+target+", "+c.spec+"}, status: {"+c.status+"}")
		if c.sinceLastScale > 0 {
			hpa.Status.LastScaleTime = new(metav1.NewTime(now.Add(-c.sinceLastScale)))
		}
		w.HPAs = append(w.HPAs, hpa)
		expectedSize, expectedPlan := "587 Estimated", "a:Evict:OutsideBounds b:EvictionTolerance"
		if c.isLeftAlone {
			expectedSize, expectedPlan = "0 HorizontallyScaled", "a:HorizontallyScaled b:HorizontallyScaled"
		}
		actual := recommender.RecommendAll(h, []vpa.Workload{w})[0].Containers[0]
		assert.Equal(t, expectedSize, fmt.Sprint(actual.CPU.Target, " ", actual.CPU.Reason), name)
		assert.EqualValues(t, 1238659775, actual.Memory.Target, name)

		// The updater also protects against a recommender that does not know the HPAs.
		a.Status.Recommendation = recommendWith(t, vpa.RecommenderConfig{}, h, a).Resources()
		assert.Equal(t, expectedPlan, describePlan(t, now, w, vpa.UpdateConfig{}), name)
	}
}

func TestHPAOnUtilization_ReplicasDoNotDrift(t *testing.T) {
	const totalMillicores, targetPercent, maxReplicas = 5000, 50, 100
	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	require.NoError(t, err)
	runLoop := func(hpas ...*autoscalingv2.HorizontalPodAutoscaler) (replicas, request int64) {
		h := newHistory(t)
		replicas, request = 10, 1000
		for now := start; now.Before(start.Add(20 * day)); now = now.Add(6 * time.Hour) {
			require.NoError(t, h.AddOne(id("a", "app"), vpa.CPU, now, totalMillicores/replicas))
			for _, hpa := range hpas {
				hpa.Status.CurrentReplicas = int32(replicas)
			}
			for _, c := range recommender.RecommendAll(h, []vpa.Workload{{Autoscaler: vpatest.Autoscaler("web"), HPAs: hpas}})[0].Containers {
				request = c.CPU.Target
			}
			replicas = min(maxReplicas, totalMillicores*100/(request*targetPercent))
		}
		return replicas, request
	}
	replicas, _ := runLoop()
	assert.Greater(t, replicas, int64(50), "the loop drifts if the recommender does not know the HPA")
	replicas, request := runLoop(parse[autoscalingv2.HorizontalPodAutoscaler](t, "metadata: {namespace: shop}, spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 100}"))
	assert.Equal(t, [2]int64{10, 1000}, [2]int64{replicas, request})
}
