package vpa_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
)

// backtestOf1000 recommends 1000 of each resource, whatever the usage.
func backtestOf1000(t *testing.T) *vpa.Backtest {
	r, err := vpa.NewRecommender(vpa.RecommenderConfig{Estimator: constant{Target: 1000}, PodMinimum: *parse[corev1.ResourceList](t, "memory: 0")})
	require.NoError(t, err)
	b, err := vpa.NewBacktest(r, vpa.HistoryConfig{})
	require.NoError(t, err)
	return b
}

func TestBacktest(t *testing.T) {
	b := backtestOf1000(t)
	// Of each day's 20 samples, the last is its peak and the others its p95.
	for d, usage := range [][2]int64{{5000, 5000}, {5000, 5000}, {600, 1000}, {800, 1001}, {2000, 2000}} {
		for i := range 20 {
			at := start.Add(7*time.Hour + time.Duration(d)*day + time.Duration(i)*time.Hour)
			require.NoError(t, b.Add("s", vpa.Sample{Time: at, CPUMillicores: 100, MemoryBytes: usage[i/19]}))
		}
	}
	assert.ErrorIs(t, b.Add("s", vpa.Sample{Time: start}), vpa.ErrStale)
	assert.ErrorContains(t, b.Add("t", vpa.Sample{Time: start, MemoryBytes: -1}), "MemoryBytes")
	scores := b.Scores()
	require.Len(t, scores, 1)
	assert.Equal(t, vpa.Score{Days: 3, Slack: 0.9, Recommended: 1000}, scores[0].CPU)
	assert.Equal(t, 2, scores[0].Memory.Overruns)
	assert.InDelta(t, (0.4+0.2+0)/3, scores[0].Memory.Slack, 1e-12)

	assert.Equal(t, scores[0], b.Finish("s"))
	assert.Equal(t, vpa.SeriesScore{Series: "s"}, b.Finish("s"))
	assert.NoError(t, b.Add("s", vpa.Sample{Time: start}), "a finished series starts afresh")
}

func TestBacktest_FindsDailyPercentile(t *testing.T) {
	b := backtestOf1000(t)
	rapid.Check(t, func(t *rapid.T) {
		amounts := rapid.SliceOfN(rapid.Int64Range(0, 1001), rapid.IntRange(1, 300).Draw(t, "least"), 400).Draw(t, "amounts")
		require.NoError(t, b.AddOne("s", vpa.CPU, start, 1))
		for i, amount := range amounts {
			require.NoError(t, b.AddOne("s", vpa.CPU, start.Add(2*day+time.Duration(i)*time.Minute), amount))
			b.Scores() // it reorders the day's samples
		}
		slices.Sort(amounts)
		p95, peak := amounts[(95*len(amounts)+99)/100-1], amounts[len(amounts)-1]
		expected := vpa.Score{Days: 1, Overruns: int(peak / 1001), Slack: max(0, float64(1000-p95)/1000), Recommended: 1000}
		require.Equal(t, expected, b.Finish("s").CPU)
	})
}

func TestBacktest_AddPodSampleScoresAllPods(t *testing.T) {
	backtest := backtestOf1000(t)
	for day := range 3 {
		at := time.Unix(int64(day)*24*3600, 0)
		require.NoError(t, backtest.AddPodSample("web", "a", vpa.CPU, at, 500))
		require.NoError(t, backtest.AddPodSample("web", "b", vpa.CPU, at, 1500))
		require.ErrorIs(t, backtest.AddPodSample("web", "a", vpa.CPU, at, 500), vpa.ErrStale)
	}
	assert.Equal(t, vpa.Score{Days: 1, Overruns: 1, Recommended: 1000}, backtest.Finish("web").CPU)
}
