package vpa_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func TestAdd_InvalidSampleChangesNothing(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, time.Hour, 500, gi)
	before, later := save(t, h), start.Add(day)
	for _, pod := range []string{"a", "new"} {
		for expected, s := range map[string]vpa.Sample{
			"CPUMillicores: Invalid value: -1": {Time: later, CPUMillicores: -1},
			"MemoryBytes: Invalid value: 9223": {Time: later, MemoryBytes: math.MaxInt64},
			`Time: Invalid value: "0001`:       {},
			`Time: Invalid value: "58`:         {Time: time.Unix(start.UnixMilli(), 0)},
		} {
			assert.ErrorContains(t, h.Add(id(pod, "app"), s), expected)
		}
		assert.ErrorContains(t, h.AddOne(id(pod, "app"), 7, later, 1), "resource: Invalid value: 7")
		assert.ErrorContains(t, h.AddOOM(id(pod, "app"), vpa.OOM{Time: later, RequestBytes: -1}), "RequestBytes")
	}
	assert.ErrorIs(t, h.Add(id("a", "app"), vpa.Sample{Time: start, CPUMillicores: 9000, MemoryBytes: 9 * gi}), vpa.ErrStale)
	assert.ErrorIs(t, h.Add(id("a", "app"), vpa.Sample{Time: start.Add(59 * time.Minute), CPUMillicores: 500, MemoryBytes: gi}), vpa.ErrStale)
	assert.JSONEq(t, before, save(t, h))
}

func TestAdd_WindowStartingAtZeroKeepsPeak(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), time.Unix(0, 0), time.Minute, 500, 0)
	addSamples(t, h, id("a", "app"), time.Unix(60, 0), time.Hour, 500, gi)
	assert.EqualValues(t, 1238659775, recommend(t, h).Memory.Target)
}

func TestRecommend_OOMRaisesTarget(t *testing.T) {
	const size = 1238659775
	h := newHistory(t)
	var pods []*corev1.Pod
	for i := range 20 {
		pods = append(pods, pod(t, fmt.Sprint(i), app(fmt.Sprintf("requests: {cpu: 587m, memory: %d}, limits: {memory: %[1]d}", size))))
		addSamples(t, h, id(pods[i].Name, "app"), start, time.Hour, 500, gi)
	}
	require.NoError(t, h.AddOOM(id("0", "app"), vpa.OOM{Time: start.Add(time.Hour), RequestBytes: size}))
	a := autoscaler(t, "")
	for _, estimator := range []vpa.Estimator{vpa.Adaptive{}, vpa.Percentile{}} {
		actual := recommendWith(t, vpa.RecommenderConfig{Estimator: estimator}, h, a)
		assert.GreaterOrEqual(t, actual.Containers[0].Memory.Target, int64(size*12/10))
		a.Status.Recommendation = actual.Resources()
		assert.Contains(t, describePlan(t, start.Add(time.Hour), vpatest.Workload(a, pods...), vpa.UpdateConfig{}), "0:Evict:OutsideBounds")
	}
	assert.Equal(t, vpa.ReasonRecentOOM, recommend(t, h).Memory.Reason)

	// A smaller, later OOM takes over when the first has run its eight days.
	require.NoError(t, h.AddOOM(id("1", "app"), vpa.OOM{Time: start.Add(2 * day), RequestBytes: gi}))
	addSamples(t, h, id("2", "app"), start.Add(2*day), 7*day, 500, gi)
	assert.EqualValues(t, gi*12/10, recommend(t, h).Memory.Target)
	addSamples(t, h, id("2", "app"), start.Add(9*day), 2*day, 500, gi)
	assert.EqualValues(t, size, recommend(t, h).Memory.Target)
}

func TestAddOOM_BumpSize(t *testing.T) {
	for name, c := range map[string]struct {
		policy   string
		oom      vpa.OOM
		expected int64
	}{
		"cause unknown": {oom: vpa.OOM{RequestBytes: 256 * mi, LimitBytes: gi}, expected: 356 * mi},
		"at the limit":  {oom: vpa.OOM{RequestBytes: 256 * mi, LimitBytes: gi, AtLimit: true}, expected: 1288490188},
		"no request":    {expected: 300 * mi},
		"own ratio":     {policy: "oomBumpUpRatio: 2", oom: vpa.OOM{RequestBytes: gi}, expected: 2 * gi},
		"own minimum":   {policy: "oomMinBumpUp: 1Gi", oom: vpa.OOM{RequestBytes: 2 * gi}, expected: 3 * gi},
	} {
		h := newHistory(t)
		require.NoError(t, h.Configure(autoscaler(t, policy(c.policy))))
		for i := range 30 {
			addSamples(t, h, id(fmt.Sprint(i), "app"), start, time.Minute, 500, 200*mi)
		}
		c.oom.Time = start.Add(time.Hour)
		require.NoError(t, h.AddOOM(id("0", "app"), c.oom))
		assert.Equal(t, c.expected, recommend(t, h).Memory.Target, name)
	}
}

func TestAddOOM_LateOOMCounts(t *testing.T) {
	oom := vpa.OOM{Time: start.Add(day - 10*time.Second), RequestBytes: gi}
	for _, pod := range []string{"a", "deleted"} {
		h := newHistory(t)
		addSamples(t, h, id("a", "app"), start, day+2*time.Minute, 500, 300*mi)
		require.NoError(t, h.AddOOM(id(pod, "app"), oom))
		assert.GreaterOrEqual(t, recommend(t, h).Memory.Target, int64(gi*12/10))
	}
}

func TestAddOOM_RepeatCountsOnce(t *testing.T) {
	p := pod(t, "a", app("requests: {memory: 1Gi}, limits: {memory: 2Gi}"))
	p.Status = *parse[corev1.PodStatus](t, `containerStatuses: [{name: app, state: {waiting: {}},
		lastState: {terminated: {reason: OOMKilled, finishedAt: "2026-03-01T00:00:00Z"}}}]`)
	oom := vpa.PodOOMs(p)["app"]
	assert.True(t, start.Equal(oom.Time))
	assert.Equal(t, vpa.OOM{Time: oom.Time, RequestBytes: gi, LimitBytes: 2 * gi}, oom)

	h := newHistory(t)
	require.NoError(t, h.AddOOM(id("a", "app"), oom))
	oom.RequestBytes = 4 * gi // resized since
	assert.ErrorIs(t, h.AddOOM(id("a", "app"), oom), vpa.ErrStale)
	addSamples(t, h, id("b", "app"), start.Add(9*day), time.Minute, 500, gi)
	h.Expire(start.Add(9 * day))
	assert.ErrorIs(t, h.AddOOM(id("a", "app"), oom), vpa.ErrStale, "even once the pod is forgotten")
}

func TestEvictionOOMs(t *testing.T) {
	event := &corev1.Event{Reason: "Evicted", InvolvedObject: corev1.ObjectReference{Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{
		CreationTimestamp: metav1.NewTime(start),
		Annotations:       map[string]string{"offending_containers": "a,b", "offending_containers_usage": "1Gi,2Gi", "starved_resource": "memory"},
	}}
	ooms, err := vpa.EvictionOOMs(event)
	require.NoError(t, err)
	assert.Equal(t, map[string]vpa.OOM{"a": {Time: start, RequestBytes: gi}, "b": {Time: start, RequestBytes: 2 * gi}}, ooms)
	event.Annotations["offending_containers_usage"] = "1Gi"
	_, err = vpa.EvictionOOMs(event)
	assert.ErrorContains(t, err, "1 values for 2 containers")
	event.Annotations["starved_resource"] = "ephemeral-storage"
	ooms, err = vpa.EvictionOOMs(event)
	require.NoError(t, err)
	assert.Empty(t, ooms)
}

func TestExpire(t *testing.T) {
	h, empty := newHistory(t), save(t, newHistory(t))
	for i := range 20 {
		addSamples(t, h, id(fmt.Sprint("gone-", i), "app"), start, time.Minute, 500, gi)
	}
	addSamples(t, h, id("a", "app"), start.Add(8*day), time.Minute, 500, gi)
	h.Expire(start.Add(8 * day))
	before := recommend(t, h)
	h.Expire(start.Add(16*day - time.Second))
	assert.Equal(t, before, recommend(t, h))
	assert.NotContains(t, save(t, h), "gone-")
	assert.ErrorIs(t, h.Add(id("a", "app"), vpa.Sample{Time: start.Add(8 * day)}), vpa.ErrStale)
	h.Expire(start.Add(16 * day))
	assert.JSONEq(t, empty, save(t, h))

	require.NoError(t, h.Configure(autoscaler(t, policy("memoryAggregationIntervalSeconds: 3600, memoryAggregationIntervalCount: 2"))))
	addSamples(t, h, id("a", "app"), start, time.Minute, 500, gi)
	h.Expire(start.Add(2 * time.Hour))
	assert.Empty(t, h.Export(web, start))
	h.Forget(web)
	assert.JSONEq(t, empty, save(t, h))
}
