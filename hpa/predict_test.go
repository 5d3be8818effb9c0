package hpa_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/forecast"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func newForecastConfig() hpa.Config {
	return hpa.Config{Metrics: []hpa.MetricConfig{{Forecast: &forecast.Config{Startup: 10 * time.Minute}}}}
}

func TestPredict_BeatsReactiveScalingForEveryMetricSource(t *testing.T) {
	trace := hpa.Trace{PodCapacity: 1, Startup: 10 * time.Minute, WarmUp: 48 * time.Hour}
	for minute := range 4 * 1440 {
		trace.Loads = append(trace.Loads, 100+80*math.Sin(2*math.Pi*float64(minute)/1440))
	}
	reactive, err := hpa.Backtest(hpatest.Spec(1, 1000, hpatest.CPU(hpatest.Utilization(90))), hpa.Config{}, trace)
	require.NoError(t, err)
	for _, metric := range []autoscalingv2.MetricSpec{hpatest.CPU(hpatest.Utilization(100)), hpatest.PodsMetric(hpatest.AverageValue("1")), hpatest.ExternalMetric(hpatest.AverageValue("1")), hpatest.ObjectMetric(hpatest.Value("1"))} {
		result, err := hpa.Backtest(hpatest.Spec(1, 1000, metric), newForecastConfig(), trace)
		require.NoError(t, err)
		assert.Less(t, result.UnservedFraction, min(0.001, reactive.UnservedFraction), metric.Type)
		assert.Less(t, result.IdleFraction, reactive.IdleFraction/2, metric.Type)
	}
}

func TestPredict_StateIsSavedInHistory(t *testing.T) {
	l := newLoop(t, hpatest.Spec(1, 100, hpatest.ExternalMetric(hpatest.AverageValue("1"))), newForecastConfig(), 40)
	l.period = time.Minute
	assert.Equal(t, []int32{50, 50, 50}, l.run(40, 8, 8), "the peak outlives the restarts")
	assert.Equal(t, hpa.ReasonWarmingUp, l.last.Reason)
}

func TestPredict_UnmeasuredPodsLimitScaleDown(t *testing.T) {
	autoscaler := newAutoscaler(t, hpatest.Spec(1, 100, hpatest.CPU(hpatest.Utilization(100))), newForecastConfig())
	decision := decide(t, autoscaler, hpatest.Observe(10, hpatest.Pods(2, 100), hpatest.Pods(8, hpatest.NoSample)), nil)
	assert.Equal(t, int32(9), decision.Desired)
	assert.Equal(t, hpa.ReasonUnmeasuredPods, decision.Reason)
}

func TestNew_RejectsInvalidForecast(t *testing.T) {
	config := hpa.Config{Metrics: []hpa.MetricConfig{{Forecast: &forecast.Config{MaxUnserved: 5}, Windows: &hpa.Windows{}}}}
	_, err := hpa.New(hpatest.Spec(1, 9), config)
	assert.ErrorContains(t, err, "Config.Metrics[0].Forecast.MaxUnserved")
	assert.ErrorContains(t, err, "Windows is set too")
}
