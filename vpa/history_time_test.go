package vpa_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func recommendWithEachEstimator(t require.TestingT, h *vpa.History) (recommendations []vpa.Recommendation) {
	for _, estimator := range []vpa.Estimator{vpa.Percentile{}, vpa.Adaptive{}} {
		recommendations = append(recommendations, recommendWith(t, vpa.RecommenderConfig{Estimator: estimator}, h, autoscaler(t, "")))
	}
	return recommendations
}

func TestAdd_FutureDatedRecordChangesNothing(t *testing.T) {
	const hours = 10 * 24
	addHours := func(h *vpa.History, from, to int) {
		for hour := from; hour < to; hour++ {
			require.NoError(t, h.Add(id("a", "app"), vpa.Sample{Time: start.Add(time.Duration(hour) * time.Hour), CPUMillicores: 500, MemoryBytes: 4 * gi}))
		}
	}
	clean := newHistory(t)
	addHours(clean, 0, hours)
	assert.InEpsilon(t, 4*gi*1.15, recommend(t, clean).Memory.Target, 0.05)

	for _, ahead := range []time.Duration{3 * day, 30 * day, 3000 * day} {
		future := start.Add(hours*time.Hour + ahead)
		for name, addRecord := range map[string]func(*vpa.History) error{
			"low":       func(h *vpa.History) error { return h.Add(id("a", "app"), vpa.Sample{Time: future, MemoryBytes: mi}) },
			"high":      func(h *vpa.History) error { return h.AddOne(id("a", "app"), vpa.Memory, future, 64*gi) },
			"other pod": func(h *vpa.History) error { return h.Add(id("b", "app"), vpa.Sample{Time: future, MemoryBytes: mi}) },
			"OOM":       func(h *vpa.History) error { return h.AddOOM(id("a", "app"), vpa.OOM{Time: future, RequestBytes: gi}) },
		} {
			for _, index := range []int{0, 1, hours / 2, hours} {
				h := newHistory(t)
				addHours(h, 0, index)
				require.NoError(t, addRecord(h))
				h = restored(t, save(t, h))
				addHours(h, index, hours)
				assert.Equal(t, recommendWithEachEstimator(t, clean), recommendWithEachEstimator(t, h), "%s at index %d, %v ahead", name, index, ahead)
			}
		}
	}
}

func TestAdd_NodeWithWrongClockIsIgnored(t *testing.T) {
	h, clean := newHistory(t), newHistory(t)
	for minute := range 120 {
		now := start.Add(time.Duration(minute) * time.Minute)
		addSamples(t, clean, id("a", "app"), now, time.Minute, 500, 4*gi)
		addSamples(t, h, id("a", "app"), now, time.Minute, 500, 4*gi)
		for i := range 5 {
			addSamples(t, h, id(fmt.Sprint("skewed-", i), "app"), now.Add(30*day+time.Duration(i)*time.Second), time.Minute, 1, mi)
		}
	}
	assert.Equal(t, recommendWithEachEstimator(t, clean), recommendWithEachEstimator(t, h))
	h.Expire(start.Add(2 * time.Hour))
	assert.Equal(t, save(t, clean), save(t, h))
}

func TestAdd_SamplesCountAfterLongPause(t *testing.T) {
	resumed := start.Add(30 * day)
	for name, confirm := range map[string]func(*vpa.History){
		"by later samples": func(h *vpa.History) {
			addSamples(t, h, id("b", "app"), resumed.Add(time.Minute), 10*time.Minute, 1000, mi)
		},
		"by Expire": func(h *vpa.History) { h.Expire(resumed) },
	} {
		h := newHistory(t)
		addSamples(t, h, id("a", "app"), start, time.Hour, 500, 4*gi)
		addSamples(t, h, id("b", "app"), resumed, time.Minute, 1000, gi)
		assert.ErrorIs(t, h.Add(id("b", "app"), vpa.Sample{Time: resumed, CPUMillicores: 1000, MemoryBytes: gi}), vpa.ErrStale)
		confirm(h)
		actual := recommend(t, h)
		assert.Equal(t, [2]int64{1168, 1238659775}, [2]int64{actual.CPU.Target, actual.Memory.Target}, name)
	}
}

func TestAdd_HistoryLoadedLateCountsOnce(t *testing.T) {
	const samplesPerDay = 48
	rapid.Check(t, func(t *rapid.T) {
		samples := make([]vpa.Sample, rapid.IntRange(1, 10).Draw(t, "days")*samplesPerDay+rapid.IntRange(1, 5).Draw(t, "extra samples"))
		for i := range samples {
			samples[i] = vpa.Sample{Time: start.Add(time.Duration(i) * day / samplesPerDay), CPUMillicores: int64(100 + i*37%900), MemoryBytes: int64(300+i*i%4001) * mi}
		}
		add := func(h *vpa.History, samples []vpa.Sample) {
			for _, sample := range samples {
				if err := h.Add(id("a", "app"), sample); err != nil {
					require.ErrorIs(t, err, vpa.ErrStale)
				}
			}
		}
		inOrder, late := newHistory(t), newHistory(t)
		add(inOrder, samples)

		// Live samples start at a window boundary, so both histories have the same windows.
		firstLive := len(samples) / samplesPerDay * samplesPerDay
		switch rapid.SampledFrom([]string{"oldest first", "newest day first", "outage"}).Draw(t, "order") {
		case "oldest first":
			add(late, samples[firstLive:])
		case "newest day first":
			for _, chunk := range slices.Backward(slices.Collect(slices.Chunk(samples, samplesPerDay))) {
				add(late, chunk)
			}
		case "outage":
			add(late, samples[:firstLive-rapid.IntRange(3, 40).Draw(t, "missed samples")])
			add(late, samples[firstLive:])
		}
		for range 2 {
			late = restored(t, save(t, late))
			add(late, samples)
			require.EqualValues(t, len(samples), late.Export(web, start)[0].Status.TotalSamplesCount)
			require.Equal(t, recommend(t, inOrder), recommend(t, late))
		}
	})
}

func TestRecommend_EachResourceHasItsOwnConfidence(t *testing.T) {
	memoryOnly, both := newHistory(t), newHistory(t)
	addSamples(t, both, id("a", "app"), start, 8*day, 500, gi)
	for at := start; at.Before(start.Add(8 * day)); at = at.Add(time.Minute) {
		require.NoError(t, memoryOnly.AddOne(id("a", "app"), vpa.Memory, at, gi))
	}
	assert.Equal(t, recommend(t, both).Memory, recommend(t, memoryOnly).Memory)

	a := autoscaler(t, "updatePolicy: {minReplicas: 1}")
	a.Status.Recommendation = recommendWith(t, vpa.RecommenderConfig{}, memoryOnly, a).Resources()
	assert.Equal(t, "a:Evict:OutsideBounds", describePlan(t, start, vpatest.Workload(a, pod(t, "a", app("requests: {memory: 4Gi}"))), vpa.UpdateConfig{}))

	require.NoError(t, memoryOnly.AddOne(id("a", "app"), vpa.CPU, start.Add(8*day), 500))
	assert.EqualValues(t, vpa.Unbounded, recommend(t, memoryOnly).CPU.Upper, "memory samples give CPU no confidence")
}
