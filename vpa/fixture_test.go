package vpa_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// The version 1 fixtures were written by the first release. Never regenerate them.
func readFixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

func TestRestore_Version1GivesSameRecommendations(t *testing.T) {
	h := restored(t, string(readFixture(t, "history-v1-complete.json")))
	assert.ErrorIs(t, h.Add(id("web-0", "app"), vpa.Sample{Time: start.Add(day)}), vpa.ErrStale)

	memoryOnly := autoscaler(t, "")
	memoryOnly.Name = "cache"
	memory := recommendWith(t, vpa.RecommenderConfig{}, h, memoryOnly).Containers[0].Memory
	assert.InEpsilon(t, 1+1.0/3, float64(memory.Upper)/float64(memory.Target), 0.05, "three days of memory samples give bounds")

	var expected map[string]vpa.Recommendation
	require.NoError(t, json.Unmarshal(readFixture(t, "history-v1-recommendations.json"), &expected))
	for name, estimator := range map[string]vpa.Estimator{"Percentile": vpa.Percentile{}, "Adaptive": vpa.Adaptive{}} {
		assert.Equal(t, expected[name], recommendWith(t, vpa.RecommenderConfig{Estimator: estimator}, h, autoscaler(t, "")), name)
	}
}

// newCompleteHistory returns a history that needs every key of version 2.
func newCompleteHistory(t *testing.T) *vpa.History {
	h := newHistory(t)
	require.NoError(t, h.Configure(autoscaler(t, policy("oomBumpUpRatio: 2, oomMinBumpUp: 0, memoryAggregationIntervalSeconds: 43200, memoryAggregationIntervalCount: 20"))))
	addSamples(t, h, id("a", "app"), start, time.Minute, 500, gi)
	addSamples(t, h, id("a", "app"), start.Add(day), time.Minute, 600, gi)
	for i, request := range []int64{gi, 2 * gi} {
		require.NoError(t, h.AddOOM(id("a", "app"), vpa.OOM{Time: start.Add(day + time.Duration(i)*time.Hour), RequestBytes: request}))
	}
	require.NoError(t, h.AddOOM(id("b", "app"), vpa.OOM{Time: start.Add(30 * day), RequestBytes: gi}))
	addSamples(t, h, id("a", "app"), start.Add(2*day), time.Minute, 600, gi)
	return h
}

func TestRestore_Version2OpensWhole(t *testing.T) {
	data, h := string(readFixture(t, "history-v2.json")), newCompleteHistory(t)
	assert.JSONEq(t, data, save(t, h))
	assert.Equal(t, save(t, h), save(t, restored(t, data)))
	assert.ErrorContains(t, h.Restore([]byte(`{"workloads": 7, "version": 3}`)), "version is 3, expected 2")
}

func TestRefusals_Version1OpensWhole(t *testing.T) {
	data := readFixture(t, "refusals-v1-complete.json")
	p := pod(t, "p", "resources: {requests: {cpu: 1, memory: 1Gi}}, "+app("requests: {cpu: 100m, memory: 100Mi}"))
	p.UID = "6f1c2a9e"
	w := vpatest.Workload(autoscaler(t, "updatePolicy: {updateMode: InPlace, minReplicas: 1}", "containerName: app, target: {cpu: 2, memory: 2Gi}"), p)
	require.NoError(t, json.Unmarshal(data, &w.Refusals))

	plan, err := vpa.PlanUpdates(start.Add(day), w, vpa.UpdateConfig{})
	require.NoError(t, err)
	assert.Equal(t, []vpa.Kept{{Pod: p, Reason: vpa.ReasonResizeRefused}}, plan.Kept)
	written, err := json.Marshal(plan.Refusals)
	require.NoError(t, err)
	assert.JSONEq(t, string(data), string(written))
}
