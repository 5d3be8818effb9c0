package vpa_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func restored(t require.TestingT, data string) *vpa.History {
	h := newHistory(t)
	require.NoError(t, h.Restore([]byte(data)))
	return h
}

// fixture returns a small history with an override and an OOM.
func fixture(t require.TestingT) *vpa.History {
	h := newHistory(t)
	require.NoError(t, h.Configure(autoscaler(t, policy("oomBumpUpRatio: 1.5"))))
	for d := range 3 {
		addSamples(t, h, id("a", "app"), start.Add(time.Duration(d)*day), time.Minute, 500+20*int64(d), gi)
	}
	require.NoError(t, h.AddOOM(id("b", "app"), vpa.OOM{Time: start.Add(day), RequestBytes: gi}))
	return h
}

func TestRestore_KeepsOpenWindowPeak(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, 23*time.Hour, 500, gi)
	viaUpstream := newHistory(t)
	require.NoError(t, viaUpstream.Import(&h.Export(web, start.Add(23*time.Hour))[0]))
	for _, h := range []*vpa.History{restored(t, save(t, h)), viaUpstream} {
		addSamples(t, h, id("a", "app"), start.Add(23*time.Hour), time.Minute, 500, 300*mi)
		assert.EqualValues(t, 1238659775, recommend(t, h).Memory.Target)

		// Nor does a change of target or of recommender discard anything.
		a := autoscaler(t, "targetRef: {kind: Deployment, name: moved}, recommenders: [{name: other}]")
		require.NoError(t, h.Configure(a))
		assert.EqualValues(t, 1238659775, recommendWith(t, vpa.RecommenderConfig{Name: "other"}, h, a).Containers[0].Memory.Target)
		assert.Greater(t, recommendWith(t, vpa.RecommenderConfig{Name: "other", Estimator: vpa.Adaptive{}}, h, a).Containers[0].Memory.Target, int64(1238659775))
	}
}

func TestRestore_AtAnyStepChangesNoDecision(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restarted, now := newHistory(t), newHistory(t), start
		amount := rapid.OneOf(rapid.Int64Range(0, 8*gi), rapid.Int64Range(-2, 5000), rapid.Int64())
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			now = now.Add(time.Duration(rapid.OneOf(rapid.Int64Range(-1e13, 1e14), rapid.Int64Range(0, 1e16)).Draw(t, "wait")))
			container := id(fmt.Sprint(rapid.IntRange(0, 11).Draw(t, "pod")), rapid.SampledFrom([]string{"app", "proxy"}).Draw(t, "container"))
			a, b := amount.Draw(t, "a"), amount.Draw(t, "b")
			sample := func(h *vpa.History) error {
				return h.Add(container, vpa.Sample{Time: now, CPUMillicores: a, MemoryBytes: b})
			}
			steps := []func(*vpa.History) error{
				sample, sample, sample,
				func(h *vpa.History) error {
					return h.AddOOM(container, vpa.OOM{Time: now, RequestBytes: a, LimitBytes: b, AtLimit: true})
				},
				func(h *vpa.History) error { h.Expire(now); return nil },
				func(h *vpa.History) error {
					return h.Configure(autoscaler(t, policy(fmt.Sprint("memoryAggregationIntervalSeconds: ", a%1e5))))
				},
			}
			step := steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")]
			require.Equal(t, step(steady), step(restarted))
			var err error
			restarted, err = vpatest.CheckRestore(restarted, vpa.HistoryConfig{})
			require.NoError(t, err)
			for _, estimator := range []vpa.Estimator{vpa.Percentile{}, vpa.Adaptive{}} {
				config := vpa.RecommenderConfig{Estimator: estimator}
				expected := recommendWith(t, config, steady, autoscaler(t, ""))
				require.Equal(t, expected, recommendWith(t, config, restarted, autoscaler(t, "")))
			}
		}
		require.Equal(t, save(t, steady), save(t, restarted))
	})
}

func TestRestore_CorruptDataChangesNothing(t *testing.T) {
	good := save(t, fixture(t))
	h := newHistory(t)
	addSamples(t, h, id("c", "app"), start, time.Minute, 100, mi)
	before := save(t, h)
	for i := range good {
		flipped := []byte(good)
		flipped[i] ^= 1
		for _, damaged := range []string{good[:i], string(flipped)} {
			if other := newHistory(t); other.Restore([]byte(damaged)) == nil {
				require.Equal(t, good, save(t, other), "accepted damage at byte %d", i)
			} else {
				require.Error(t, h.Restore([]byte(damaged)))
			}
		}
	}
	assert.Equal(t, before, save(t, h))
}

func TestRestore_RejectsImpossibleValues(t *testing.T) {
	good := extractWorkloads(t, string(readFixture(t, "history-v1-complete.json")))
	for expected, workloads := range map[string]string{
		"containers[0].pods[0].window.counted: Invalid value: -1": strings.Replace(good, `"counted":`, `"counted":-1,"x":`, 1),
		`pods[0].window.end: Invalid value: "9026`:                strings.Replace(good, `"windowEnd":"2`, `"windowEnd":"9`, 1),
		`pods[1].name: Invalid value: "web-0"`:                    strings.Replace(good, `"name":"web-1"`, `"name":"web-0"`, 1),
		"ooms[0].needed: Invalid value: -":                        strings.Replace(good, `"needed":`, `"needed":-`, 1),
		"has shop/cache twice":                                    good[:len(good)-1] + "," + good[1:],
	} {
		assert.ErrorContains(t, newHistory(t).Restore(withChecksum(1, workloads)), expected)
	}
	tooLong := strings.Replace(extractWorkloads(t, save(t, fixture(t))), `"recent":"`, `"recent":"AAAA`, 1)
	assert.ErrorContains(t, newHistory(t).Restore(withChecksum(2, tooLong)), "packed fields have the wrong length")
	assert.ErrorContains(t, newHistory(t).Restore(make([]byte, 1<<30+1)), "limit of 1 GiB")
}

func TestAdd_AfterWorkloadIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*vpa.History){
		"Forget":  func(h *vpa.History) { h.Forget(web) },
		"Expire":  func(h *vpa.History) { h.Expire(start.Add(20 * day)) },
		"Restore": func(h *vpa.History) { require.NoError(t, h.Restore([]byte(save(t, h)))) },
	} {
		h := fixture(t)
		require.NoError(t, h.Configure(autoscaler(t, "")))
		replace(h)
		addSamples(t, h, id("a", "app"), start.Add(20*day), time.Hour, 1000, gi)
		assert.EqualValues(t, 1168, recommend(t, h).CPU.Target, name)
	}
}

func TestSave_OneAutoscaler(t *testing.T) {
	h := fixture(t)
	other := types.NamespacedName{Name: "other"}
	addSamples(t, h, vpa.ContainerID{Autoscaler: other.Name}, start, time.Minute, 100, mi)
	whole := save(t, h)
	one, err := h.Save(web)
	require.NoError(t, err)
	assert.Equal(t, save(t, fixture(t)), string(one))
	h.Forget(web)
	require.NoError(t, h.Restore(one))
	assert.Equal(t, whole, save(t, h))
}

func TestRestore_WithDifferentHalfLife(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, 20*day, 1000, gi)
	slower, err := vpa.NewHistory(vpa.HistoryConfig{CPUHalfLife: 2 * day})
	require.NoError(t, err)
	require.NoError(t, slower.Restore([]byte(save(t, h))))
	addSamples(t, slower, id("a", "app"), start.Add(20*day), 4*day, 500, gi)
	assert.EqualValues(t, 1168, recommend(t, slower).CPU.Target)
	addSamples(t, slower, id("a", "app"), start.Add(24*day), 2*day, 500, gi)
	assert.EqualValues(t, 587, recommend(t, slower).CPU.Target)
}

func TestRestore_PeaksDecayAtNewHalfLife(t *testing.T) {
	for _, halfLife := range []time.Duration{time.Second, time.Hour} {
		quick, err := vpa.NewHistory(vpa.HistoryConfig{MemoryHalfLife: halfLife})
		require.NoError(t, err)
		addSamples(t, quick, id("a", "app"), start, time.Minute, 500, gi)
		h := restored(t, save(t, quick))
		assert.EqualValues(t, 1238659775, recommend(t, h).Memory.Target)
		addSamples(t, h, id("a", "app"), start.Add(day), 4*day, 500, 300*mi)
		assert.EqualValues(t, 380258472, recommend(t, h).Memory.Target)
	}
}

func TestImport_InvalidCheckpointChangesNothing(t *testing.T) {
	h := fixture(t)
	before := save(t, h)
	for expected, damage := range map[string]func(*vpa.UpstreamCheckpoint){
		`status.version: Unsupported value: "v2"`:                func(c *vpa.UpstreamCheckpoint) { c.Status.Version = "v2" },
		"spec.containerName":                                     func(c *vpa.UpstreamCheckpoint) { c.Spec.ContainerName = "" },
		"status.totalSamplesCount: Invalid value: -1":            func(c *vpa.UpstreamCheckpoint) { c.Status.TotalSamplesCount = -1 },
		"status.firstSampleStart":                                func(c *vpa.UpstreamCheckpoint) { c.Status.FirstSampleStart = metav1.Time{} },
		"status.cpuHistogram.bucketWeights has bucket 176":       func(c *vpa.UpstreamCheckpoint) { c.Status.CPUHistogram.BucketWeights[176] = 1 },
		"status.memoryHistogram.bucketWeights has bucket -1":     func(c *vpa.UpstreamCheckpoint) { c.Status.MemoryHistogram.BucketWeights[-1] = 1 },
		"status.memoryHistogram.totalWeight: Invalid value: NaN": func(c *vpa.UpstreamCheckpoint) { c.Status.MemoryHistogram.TotalWeight = math.NaN() },
		"status.cpuHistogram.referenceTimestamp is over a year": func(c *vpa.UpstreamCheckpoint) {
			c.Status.CPUHistogram.ReferenceTimestamp.Time = start.AddDate(30, 0, 0)
		},
		"status.memoryHistogram.referenceTimestamp": func(c *vpa.UpstreamCheckpoint) { c.Status.MemoryHistogram.ReferenceTimestamp = metav1.Time{} },
	} {
		checkpoint := h.Export(web, start)[0]
		damage(&checkpoint)
		assert.ErrorContains(t, h.Import(&checkpoint), expected)
	}
	assert.Equal(t, before, save(t, h))
}

func TestRefusals_BlockResizeUntilTargetFalls(t *testing.T) {
	data, err := os.ReadFile("testdata/refusals-v1.json")
	require.NoError(t, err)
	w := vpatest.Workload(autoscaler(t, "updatePolicy: {updateMode: InPlace, minReplicas: 1}", oneCoreRecommendation), pod(t, "a", app("requests: {cpu: 100m}")))
	plan, err := vpa.PlanUpdates(start, w, vpa.UpdateConfig{})
	require.NoError(t, err)
	plan.Refusals.Add(plan.Updates[0])
	written, err := json.Marshal(plan.Refusals)
	require.NoError(t, err)
	assert.JSONEq(t, string(data), string(written))

	require.NoError(t, json.Unmarshal(data, &w.Refusals))
	assert.Equal(t, "a:ResizeRefused", describePlan(t, start, w, vpa.UpdateConfig{}))
	w.Autoscaler.Spec.UpdatePolicy.UpdateMode = vpa.ModeInPlaceOrRecreate
	assert.Equal(t, "a:Evict:OutsideBounds:ResizeRefused", describePlan(t, start, w, vpa.UpdateConfig{}))
	w.Autoscaler.Status = autoscaler(t, "", "containerName: app, target: {cpu: 900m}, lowerBound: {cpu: 500m}").Status
	assert.Equal(t, "a:ResizeInPlace:OutsideBounds", describePlan(t, start, w, vpa.UpdateConfig{}))

	w.Pods = nil
	plan, err = vpa.PlanUpdates(start, w, vpa.UpdateConfig{})
	require.NoError(t, err)
	assert.Empty(t, plan.Refusals.Pods)
}
