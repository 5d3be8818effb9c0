package hpa_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

// queueLoop scales on one replica for each unit of load, with nothing to hinder it.
func queueLoop(t *testing.T, config hpa.Config, replicas int32, others ...autoscalingv2.MetricSpec) *loop {
	t.Helper()
	s := hpatest.Spec(0, 1000, append([]autoscalingv2.MetricSpec{hpatest.ExternalMetric(hpatest.AverageValue("1"))}, others...)...)
	s.Behavior = hpatest.UnlimitedBehavior()
	return newLoop(t, s, config, replicas)
}

func only(settings hpa.MetricConfig) hpa.Config {
	return hpa.Config{Metrics: []hpa.MetricConfig{settings}}
}

func TestFallBack_Modes(t *testing.T) {
	for mode, expected := range map[hpa.FallbackMode][2]int32{
		"":                                  {10, 10},
		hpa.FallbackStatic:                  {10, 10},
		hpa.FallbackCurrentReplicas:         {2, 20},
		hpa.FallbackCurrentReplicasIfHigher: {10, 20},
		hpa.FallbackCurrentReplicasIfLower:  {2, 10},
	} {
		config := only(hpa.MetricConfig{Fallback: &hpa.Fallback{Replicas: 10, Mode: mode}})
		assert.Equal(t, expected, [2]int32{queueLoop(t, config, 2).sync(failed), queueLoop(t, config, 20).sync(failed)}, mode)
	}
}

func TestFallBack_Thresholds(t *testing.T) {
	loads := []int64{failedLoad, failedLoad, 2, failedLoad, failedLoad, failedLoad, failedLoad, 3}
	counted := queueLoop(t, only(hpa.MetricConfig{Fallback: &hpa.Fallback{Replicas: 10, FailureThreshold: 2}}), 2)
	assert.Equal(t, []int32{2, 2, 2, 2, 2, 10, 10, 3}, counted.run(loads...))
	timed := queueLoop(t, only(hpa.MetricConfig{Fallback: &hpa.Fallback{Replicas: 10, After: 45 * time.Second}}), 2)
	assert.Equal(t, []int32{2, 2, 2, 2, 2, 2, 10, 3}, timed.run(loads...))
}

func TestFallBack_PodMetricStaysAtZero(t *testing.T) {
	l := queueLoop(t, hpa.Config{Metrics: []hpa.MetricConfig{{}, {Fallback: &hpa.Fallback{Replicas: 10}}}}, 0, hpatest.CPU(hpatest.Utilization(50)))
	l.history.RecordScale(noon, 1, 0)
	assert.Equal(t, int32(0), l.sync(hpatest.Total(0), failed))
	assert.Equal(t, int32(2), l.sync(hpatest.Total(2), failed))
	assert.Equal(t, int32(10), l.sync(hpatest.Total(2), failed))
}

func TestHistory_MetricStateSurvivesSpecChange(t *testing.T) {
	settings := hpa.MetricConfig{Fallback: &hpa.Fallback{Replicas: 10, FailureThreshold: 1}}
	l := queueLoop(t, only(settings), 2)
	l.sync(failed)
	l.autoscaler = newAutoscaler(t, hpatest.Spec(1, 99, hpatest.ObjectMetric(hpatest.AverageValue("1")), hpatest.ExternalMetric(hpatest.AverageValue("5"))), hpa.Config{Metrics: []hpa.MetricConfig{settings, settings}})
	l.sync(failed, failed)
	assert.Equal(t, []hpa.Reason{hpa.ReasonFailedGetObjectMetric, hpa.ReasonFallingBack}, []hpa.Reason{l.last.Proposals[0].Reason, l.last.Proposals[1].Reason})

	l.autoscaler = newAutoscaler(t, hpatest.Spec(1, 99, hpatest.ObjectMetric(hpatest.AverageValue("1"))), hpa.Config{})
	l.sync(failed)
	assert.NotContains(t, string(marshalHistory(t, l.history)), "metrics")
}

func TestActivate(t *testing.T) {
	config := only(hpa.MetricConfig{ActivationThreshold: parseQuantity("5")})
	config.Cooldown = new(45 * time.Second)
	for name, c := range map[string]struct {
		loads    []int64
		expected []int32
	}{
		"cooldown keeps a replica":        {[]int64{8, 0, 0, 0}, []int32{8, 1, 1, 0}},
		"threshold overrules the target":  {[]int64{8, 4, 4, 4, 5, 6}, []int32{8, 4, 4, 0, 0, 6}},
		"a new history waits":             {[]int64{0, 0, 0, 0}, []int32{1, 1, 1, 0}},
		"a failure restarts the cooldown": {[]int64{8, 0, failedLoad, 0, 0, 0}, []int32{8, 1, 1, 1, 1, 0}},
		"a failure does not wake":         {[]int64{0, 0, 0, 0, failedLoad, 0}, []int32{1, 1, 1, 0, 0, 0}},
	} {
		assert.Equal(t, c.expected, queueLoop(t, config, 2).run(c.loads...), name)
	}

	slow := hpatest.Spec(0, 9, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	assert.Equal(t, []int32{2, 2, 2, 0}, newLoop(t, slow, config, 2).run(0, 0, 0, 0), "the scale-down window does not delay zero")
	slow.MinReplicas = new(int32(1))
	assert.Equal(t, []int32{3, 3, 3, 3}, newLoop(t, slow, config, 2).run(3, 3, 3, 3), "a minimum turns it off")
}

func TestActivate_CooldownRestartsWithoutReadings(t *testing.T) {
	config := hpa.Config{Cooldown: new(45 * time.Second)}
	for name, unwatched := range map[string]func(*loop){
		"minReplicas was 1": func(l *loop) {
			sleeper := l.autoscaler
			l.autoscaler = newAutoscaler(t, hpatest.Spec(1, 9, hpatest.ExternalMetric(hpatest.AverageValue("1"))), config)
			l.run(2)
			l.autoscaler = sleeper
		},
		"paused": func(l *loop) {
			l.replicas = 0
			l.run(2)
			l.replicas = 1
		},
		"pods not known": func(l *loop) {
			decide(t, l.autoscaler, hpa.Observation{Now: l.now, Replicas: 2, PodsErr: errDown, Readings: []hpa.Reading{hpatest.Total(2)}}, l.history)
			l.now = l.now.Add(l.period)
		},
	} {
		l := queueLoop(t, config, 2)
		l.run(2)
		l.now = l.now.Add(time.Hour)
		unwatched(l)
		assert.Equal(t, []int32{1, 1, 0}, l.run(0, 0, 0), name)
	}
}

func TestSmooth(t *testing.T) {
	run := func(replicas int32, loads ...int64) []int32 {
		l := queueLoop(t, only(hpa.MetricConfig{Windows: &hpa.Windows{Stable: 4 * time.Second, Panic: time.Second}}), replicas)
		l.period = time.Second
		return l.run(loads...)
	}
	calm := slices.Repeat([]int64{8}, 6)
	assert.Equal(t, []int32{9, 10, 11, 12}, run(8, append(calm, 12, 12, 12, 12)...)[6:], "a mild rise follows the mean")
	assert.Equal(t, []int32{7, 6, 5, 4}, run(8, append(calm, 4, 4, 4, 4)...)[6:], "so does a fall")
	assert.Equal(t, []int32{16, 20, 20, 20, 20, 8}, run(8, append(calm, 16, 20, 8, 8, 8, 8)...)[6:], "a burst holds its peak for a stable window")
	assert.Equal(t, []int32{8, 8, 8, 8, 8, 1}, run(8, 1, 1, 1, 1, 1, 1), "a new history starts in a panic")
	assert.Equal(t, []int32{8, 6}, run(8, append(calm, failedLoad, 2)...)[6:], "a failure is no load of zero")
}

func TestSmooth_UnmeasuredPodsLimitScaleDown(t *testing.T) {
	s := hpatest.Spec(1, 99, hpatest.CPU(hpatest.Utilization(50)))
	s.Behavior = hpatest.UnlimitedBehavior()
	d := decide(t, newAutoscaler(t, s, only(hpa.MetricConfig{Windows: &hpa.Windows{}})), hpatest.Observe(4, hpatest.Pods(1, 600), hpatest.Pods(3, hpatest.NoSample)), nil)
	assert.Equal(t, int32(4), d.Desired)
}
