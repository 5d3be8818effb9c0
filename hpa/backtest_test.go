package hpa_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func TestBacktest_ModelsStartupAndScoresAfterWarmUp(t *testing.T) {
	s := hpatest.Spec(1, 100, hpatest.ExternalMetric(hpatest.AverageValue("10")))
	s.Behavior = hpatest.UnlimitedBehavior()
	result, err := hpa.Backtest(s, hpa.Config{}, hpa.Trace{
		Loads: []float64{20, 50, 50, 30, 30, 10, 10}, PodCapacity: 10, Startup: 90 * time.Second, WarmUp: time.Minute,
	})
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 5, 5, 3, 3, 1, 1}, result.Replicas)
	assert.Equal(t, []int32{2, 2, 2, 2, 3, 3, 1}, result.Serving)
	assert.InDelta(t, 19.0/60, result.ReplicaHours, 1e-9)
	assert.InDelta(t, 70.0/180, result.UnservedFraction, 1e-9)
	assert.InDelta(t, 80.0/180, result.IdleFraction, 1e-9)
}

// Each count must equal that of Decide on real pods in the same state.
func TestBacktest_MatchesDecide(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		metric := rapid.SampledFrom([]autoscalingv2.MetricSpec{
			hpatest.CPU(hpatest.Utilization(60)), hpatest.ContainerCPU("app", hpatest.AverageValue("700m")), hpatest.PodsMetric(hpatest.AverageValue("800m")), hpatest.ExternalMetric(hpatest.AverageValue("900m")), hpatest.ObjectMetric(hpatest.Value("1")),
		}).Draw(t, "metric")
		s := hpatest.Spec(1, 40, metric)
		// Multiples of 1/8 are exact in thousandths.
		loads := rapid.SliceOfN(rapid.Map(rapid.IntRange(0, 160), func(n int) float64 { return float64(n) / 8 }), 1, 15).Draw(t, "loads")
		result, err := hpa.Backtest(s, hpa.Config{}, hpa.Trace{Start: noon, Loads: loads, PodCapacity: 1, Startup: 2 * time.Minute})
		require.NoError(t, err)

		autoscaler, history, replicas := newAutoscaler(t, s, hpa.Config{}), &hpa.History{}, result.Serving[0]
		for i, load := range loads {
			serving, milliLoad := int(result.Serving[i]), int64(load*1000)
			observation := hpatest.Observe(replicas, hpatest.Pods(1, milliLoad), hpatest.Pods(serving-1, 0), hpatest.Pods(int(replicas)-serving, hpatest.NoSample, hpatest.WithPhase(corev1.PodPending)))
			observation.Now = noon.Add(time.Duration(i) * time.Minute)
			if metric.Object != nil {
				milliLoad /= int64(serving)
			}
			observation.Readings[0].MilliValues = []int64{milliLoad}
			desired := decide(t, autoscaler, observation, history).Desired
			require.Equal(t, desired, result.Replicas[i], "step %d", i)
			history.RecordScale(observation.Now, replicas, desired)
			replicas = desired
		}
	})
}

func TestBacktest_RejectsInvalidTrace(t *testing.T) {
	for expected, trace := range map[string]hpa.Trace{
		"Trace.PodCapacity": {Loads: []float64{1}},
		"Trace.Loads[1]":    {Loads: []float64{1, math.NaN()}, PodCapacity: 1},
		"Trace.Loads: Req":  {PodCapacity: 1},
		"WarmUp of 1h":      {Loads: []float64{1}, PodCapacity: 1, WarmUp: time.Hour},
		"Trace.Step":        {Loads: []float64{1}, PodCapacity: 1, Step: -1},
		"Trace.Start":       {Loads: []float64{1, 1}, PodCapacity: 1, Step: math.MaxInt64},
	} {
		_, err := hpa.Backtest(hpatest.Spec(1, 9), hpa.Config{}, trace)
		assert.ErrorContains(t, err, expected)
	}
}
