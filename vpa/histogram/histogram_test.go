package histogram_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa/histogram"
)

var start = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func linear(t require.TestingT, halfLife time.Duration) histogram.Histogram {
	buckets, err := histogram.Linear(1, 100)
	require.NoError(t, err)
	h, err := histogram.New(buckets, halfLife)
	require.NoError(t, err)
	return h
}

func TestBuckets_InvalidLayout(t *testing.T) {
	message := func(_ *histogram.Buckets, err error) error { return err }
	for expected, err := range map[string]error{
		"firstWidth: 0":      message(histogram.Exponential(0, 2, 10)),
		"ratio: 1":           message(histogram.Exponential(1, 1, 10)),
		"maxValue: NaN":      message(histogram.Exponential(1, 2, math.NaN())),
		"width: +Inf":        message(histogram.Linear(math.Inf(1), 10)),
		"maxValue: -1":       message(histogram.Linear(1, -1)),
		"more than 1048576":  message(histogram.Linear(1, 1e18)),
		"edges has 0 values": message(histogram.Edges(nil)),
		"edges[1]: 2":        message(histogram.Edges([]float64{2, 2})),
	} {
		assert.ErrorContains(t, err, expected)
	}
	_, err := histogram.New(nil, 0)
	assert.ErrorContains(t, err, "buckets: required")
}

func TestIndex_MatchesSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		edges := rapid.SliceOfNDistinct(rapid.Float64Range(1e-300, 1e300), 1, 60, rapid.ID).Draw(t, "edges")
		slices.Sort(edges)
		buckets, err := histogram.Edges(edges)
		require.NoError(t, err)
		values := []float64{0, math.MaxFloat64, rapid.Float64Min(0).Draw(t, "value")}
		for _, edge := range edges {
			values = append(values, edge, math.Nextafter(edge, 0), math.Nextafter(edge, math.Inf(1)))
		}
		for _, value := range values {
			require.Equal(t, sort.Search(len(edges), func(i int) bool { return edges[i] > value }), buckets.Index(value), value)
		}
	})
}

func TestPercentiles(t *testing.T) {
	h := linear(t, 0)
	assert.True(t, h.Empty())
	assert.Zero(t, h.Percentile(0.5))
	for _, value := range []float64{1, 2, 3, 1e9} {
		require.NoError(t, h.Add(value, 0.1, start))
	}
	ps := []float64{-1, 0, 0.25, 0.26, 0.75, 1, 0.5, math.NaN(), 0.1, 7}
	h.Percentiles(ps)
	assert.Equal(t, []float64{2, 2, 2, 3, 4, 100, 3, 100, 2, 100}, ps)
}

func TestAdd_InvalidSampleChangesNothing(t *testing.T) {
	h := linear(t, time.Hour)
	require.NoError(t, h.Add(5, 1, start))
	before := h.Snapshot()
	for _, change := range []func(value, weight float64, at time.Time) error{h.Add, h.Subtract} {
		for _, bad := range []float64{math.NaN(), math.Inf(1), -1} {
			assert.ErrorContains(t, change(bad, 1, start), "value")
			assert.ErrorContains(t, change(5, bad, start), "weight")
		}
		assert.ErrorContains(t, change(5, 1, time.Time{}), "time")
		assert.ErrorContains(t, change(5, 1, start.AddDate(500, 0, 0)), "time")
	}
	assert.Equal(t, before, h.Snapshot())

	var zero histogram.Histogram
	assert.Error(t, zero.Add(1, 1, start))
	assert.Error(t, h.Merge(&zero))
	assert.Zero(t, zero.Percentile(1))
	other := linear(t, time.Minute)
	assert.ErrorContains(t, h.Merge(&other), "half-life")
}

func TestSubtract_KeepsSmallWeights(t *testing.T) {
	h := linear(t, time.Hour)
	require.NoError(t, h.Add(5, 1, start))
	require.NoError(t, h.Add(7, 3, start))
	later := start.Add(90*time.Hour + time.Minute)
	require.NoError(t, h.Add(50, 1, later))
	require.NoError(t, h.Subtract(50, 1, later))
	assert.Equal(t, 8.0, h.Percentile(0.5))
}

// The model keeps every sample and decays it when asked.
func TestHistogram_MatchesReferenceModel(t *testing.T) {
	type sample struct {
		value float64
		at    time.Time
	}
	rapid.Check(t, func(t *rapid.T) {
		parts := [2]histogram.Histogram{linear(t, time.Hour), linear(t, time.Hour)}
		var samples []sample
		now := start
		for range rapid.IntRange(1, 80).Draw(t, "count") {
			now = now.Add(time.Duration(rapid.IntRange(0, 600).Draw(t, "minutes")) * time.Minute)
			s := sample{rapid.Float64Range(0, 99).Draw(t, "value"), now}
			samples = append(samples, s)
			require.NoError(t, parts[rapid.IntRange(0, 1).Draw(t, "part")].Add(s.value, 1, s.at))
		}
		other := parts[1].Snapshot()
		require.NoError(t, parts[0].Merge(&parts[1]))
		require.Equal(t, other, parts[1].Snapshot(), "Merge changed its argument")

		p := rapid.Float64Range(0.01, 0.99).Draw(t, "p")
		edge := parts[0].Percentile(p)
		var below, within, total float64
		for _, s := range samples {
			weight := math.Exp2(s.at.Sub(now).Hours())
			total += weight
			if s.value < edge-1 {
				below += weight
			}
			if s.value < edge {
				within += weight
			}
		}
		const faded = 20 * histogram.Epsilon
		require.Less(t, below/total, p+faded)
		require.Greater(t, within/total, p-faded)
	})
}

func TestSnapshot_Version1Fixture(t *testing.T) {
	data, err := os.ReadFile("testdata/snapshot-v1.json")
	require.NoError(t, err)
	h := linear(t, time.Hour)
	require.NoError(t, h.Add(2, 1, start))
	require.NoError(t, h.Add(4, 1, start.Add(2*time.Hour)))
	written, err := json.Marshal(h.Snapshot())
	require.NoError(t, err)
	assert.JSONEq(t, string(data), string(written))

	buckets, err := histogram.Linear(1, 100)
	require.NoError(t, err)
	for expected, damage := range map[string]func(*histogram.Snapshot){
		"":           func(*histogram.Snapshot) {},
		"version":    func(s *histogram.Snapshot) { s.Version = 2 },
		"halfLife":   func(s *histogram.Snapshot) { s.HalfLife = -1 },
		"weights[1]": func(s *histogram.Snapshot) { s.Weights[1] = -1 },
		"total":      func(s *histogram.Snapshot) { s.Weights = nil },
		"first":      func(s *histogram.Snapshot) { s.First = 99 },
		"reference":  func(s *histogram.Snapshot) { s.Reference = time.Time{} },
	} {
		var s histogram.Snapshot
		require.NoError(t, json.Unmarshal(data, &s))
		damage(&s)
		restored, err := histogram.Restore(buckets, s)
		if expected != "" {
			assert.ErrorContains(t, err, expected)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, h.Snapshot(), restored.Snapshot())
	}
}
