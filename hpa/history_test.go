package hpa_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func TestHistory_Version1(t *testing.T) {
	s := hpatest.Spec(0, 100, hpatest.ExternalMetric(hpatest.AverageValue("1")), hpatest.ObjectMetric(hpatest.AverageValue("1")))
	s.Behavior = &behavior{ScaleUp: hpatest.Rules(0, hpatest.PodsPolicy(6, 600))}
	l := newLoop(t, s, hpa.Config{Cooldown: new(time.Minute), Metrics: []hpa.MetricConfig{
		{Windows: &hpa.Windows{}},
		{Fallback: &hpa.Fallback{Replicas: 30, FailureThreshold: 2}},
	}}, 2)
	l.sync(hpatest.Total(5), failed)
	l.sync(hpatest.Total(7), failed)

	fixture, err := os.ReadFile("testdata/history-v1.json")
	require.NoError(t, err, "%s", marshalHistory(t, l.history))
	assert.JSONEq(t, string(fixture), string(marshalHistory(t, l.history)))

	l.history = &hpa.History{}
	require.NoError(t, json.Unmarshal(fixture, l.history))
	assert.Equal(t, int32(8), l.sync(hpatest.Total(1), failed))
	assert.Equal(t, []hpa.Reason{hpa.ReasonPanicking, hpa.ReasonFallingBack, hpa.ReasonScaleUpLimit}, []hpa.Reason{l.last.Proposals[0].Reason, l.last.Proposals[1].Reason, l.last.Reason})
}

func TestHistory_RejectsCorruptJSON(t *testing.T) {
	const head = `{"version":1,"time":"2026-03-02T12:00:00Z","lastActive":"2026-03-02T12:00:00Z",`
	for data, message := range map[string]string{
		`{}`:                       "version is 0, expected 1",
		`{"version":2,"highs":{}}`: "version is 2, expected 1",
		`[]`:                       "cannot unmarshal array",
		head + `"highs":[{"time":"2026-03-02T12:00:00Z","value":-1}]}`:                                "highs[0].value",
		head + `"scales":[{"time":"2026-03-02T13:00:00Z","value":1}]}`:                                "scales[0]",
		head + `"lows":[{"time":"2026-03-02T12:00:00Z"},{"time":"2026-03-02T11:00:00Z"}]}`:            "out of order",
		head + `"metrics":[{"name":"a","failures":1}]}`:                                               "metrics[0].failingSince",
		head + `"highs":[{"time":"2026-03-02T12:00:00Z"},{"time":"2026-03-02T12:00:00Z","value":9}]}`: "highs[1].value",
	} {
		history := &hpa.History{}
		history.RecordScale(noon, 1, 2)
		before := marshalHistory(t, history)
		assert.ErrorContains(t, json.Unmarshal([]byte(data), history), message)
		assert.Equal(t, before, marshalHistory(t, history))
	}
}

// A history that is accepted can be saved again, and decides within the bounds.
func FuzzHistory(f *testing.F) {
	fixture, err := os.ReadFile("testdata/history-v1.json")
	require.NoError(f, err)
	var compact bytes.Buffer
	require.NoError(f, json.Compact(&compact, fixture))
	f.Add(compact.Bytes())
	f.Add([]byte(`{"version":1,"scaledToZero":true}`))
	f.Add([]byte(`{"version":1,"time":"2200-12-31T23:59:59+01:00","lastActive":"1970-01-01T00:00:00Z","scales":[{"time":"2200-01-01T00:00:00Z","value":-4294967295}]}`))

	s := hpatest.Spec(0, 100, hpatest.ExternalMetric(hpatest.AverageValue("1")), hpatest.ObjectMetric(hpatest.AverageValue("1")))
	s.Behavior = &behavior{}
	config := hpa.Config{Cooldown: new(time.Minute), Metrics: []hpa.MetricConfig{{Windows: &hpa.Windows{}}, {Fallback: &hpa.Fallback{Replicas: 30}}}}
	autoscaler := newAutoscaler(f, s, config)
	observation := withReadings(hpatest.Observe(4), hpatest.Total(7), failed)
	observation.Now = noon.Add(30 * time.Second)

	f.Fuzz(func(t *testing.T, data []byte) {
		history := &hpa.History{}
		if history.UnmarshalJSON(data) != nil {
			require.Equal(t, &hpa.History{}, history)
			return
		}
		again := roundTripHistory(t, history)
		d := decide(t, autoscaler, observation, history)
		require.Equal(t, d, decide(t, autoscaler, observation, again))
		require.True(t, d.Desired >= 0 && d.Desired <= s.MaxReplicas, "%v", d)
		require.Equal(t, marshalHistory(t, history), marshalHistory(t, roundTripHistory(t, again)))
	})
}

func TestHistory_ClockGoesBack(t *testing.T) {
	s := hpatest.Spec(1, 100, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	s.Behavior = &behavior{ScaleDown: hpatest.Rules(30)}
	l := newLoop(t, s, hpa.Config{}, 9)
	l.run(9)
	l.now = l.now.Add(-24 * time.Hour)
	assert.Equal(t, []int32{9, 9, 2}, l.run(2, 2, 2))
}

func TestHistory_SizeIsBounded(t *testing.T) {
	s := hpatest.Spec(1, 1000, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	s.Behavior = hpatest.UnlimitedBehavior()
	l := newLoop(t, s, hpa.Config{}, 9)
	l.period = 5 * time.Minute
	for i := range int64(500) {
		l.run(1 + i*i%997)
	}
	assert.Less(t, len(marshalHistory(t, l.history)), 1500)
}
