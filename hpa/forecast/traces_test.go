package forecast_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa/forecast"
)

const minutesPerDay = 1440

var monday = time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC)

// getSeasonalLoad returns a load of about 50 with a daily cycle and quiet weekends.
func getSeasonalLoad(minute int) float64 {
	phase := 2 * math.Pi * float64(minute) / minutesPerDay
	load := 50 - 28*math.Cos(phase) + 10*math.Sin(2*phase)
	if minute/minutesPerDay%7 >= 5 {
		return 13 + 0.4*load
	}
	return load
}

func addNoise(load, deviation float64, random *rand.Rand) float64 {
	return max(0, load*(1+deviation*random.NormFloat64()))
}

type score struct{ unserved, idle float64 }

// replay runs days of load through a forecaster with pods of capacity 1, and scores all but the first
// week. A load of NaN repeats the last one, and is a minute without a sync.
func replay(t *testing.T, config forecast.Config, days int, getLoad func(minute int, random *rand.Rand) float64) score {
	forecaster, err := forecast.New(1, config)
	require.NoError(t, err)
	random, horizon := rand.New(rand.NewPCG(1, 2)), 1+int(config.Startup/time.Minute)
	var state forecast.State
	var counts []float64
	var load, count, total, unserved, paid float64
	for minute := range days * minutesPerDay {
		next := getLoad(minute, random)
		if !math.IsNaN(next) {
			load = next
			recommendation, err := forecaster.Recommend(monday.Add(time.Duration(minute)*time.Minute), load, &state)
			count = float64(recommendation.Replicas)
			if err != nil || count < load {
				t.Fatalf("minute %d: load %v, recommendation %+v, error %v", minute, load, recommendation, err)
			}
		}
		if minute >= 7*minutesPerDay {
			total, paid = total+load, paid+counts[minute-1]
			unserved += max(0, load-slices.Min(counts[minute-horizon:]))
		}
		counts = append(counts, count)
	}
	return score{unserved / total, (paid - total + unserved) / total}
}

// The idle limits are regression bounds, about a quarter above the measured values.
func TestRecommend_MeetsUnservedLimitOnSyntheticTraces(t *testing.T) {
	var spike float64
	for name, c := range map[string]struct {
		getLoad func(minute int, random *rand.Rand) float64
		maxIdle float64
	}{
		"smooth": {func(m int, _ *rand.Rand) float64 { return getSeasonalLoad(m) }, 0.02},
		"noise":  {func(m int, r *rand.Rand) float64 { return addNoise(getSeasonalLoad(m), 0.05, r) }, 0.13},
		"trend": {func(m int, r *rand.Rand) float64 {
			return addNoise(getSeasonalLoad(m)*math.Exp(float64(m)/14_000), 0.05, r)
		}, 0.13},
		"level shifts": {func(m int, r *rand.Rand) float64 {
			return addNoise(getSeasonalLoad(m)*[]float64{1, 1.5, 0.7}[m/4000%3], 0.05, r)
		}, 0.15},
		"daily step": {func(m int, r *rand.Rand) float64 {
			return addNoise([]float64{20, 80, 20}[m%minutesPerDay/480], 0.05, r)
		}, 0.16},
		"spikes": {func(m int, r *rand.Rand) float64 {
			spike *= 0.95
			if r.IntN(minutesPerDay/4) == 0 {
				spike += 20 * r.ExpFloat64()
			}
			return addNoise(getSeasonalLoad(m)+spike, 0.05, r)
		}, 0.7},
		"low counts": {func(m int, r *rand.Rand) float64 { return math.Floor(addNoise(getSeasonalLoad(m)/25, 0.6, r)) }, 3.1},
		"sync every five minutes": {func(m int, r *rand.Rand) float64 {
			if m%5 != 0 {
				return math.NaN()
			}
			return addNoise(getSeasonalLoad(m), 0.05, r)
		}, 0.12},
		"gaps of three hours": {func(m int, r *rand.Rand) float64 {
			if m%3000 > 2820 {
				return math.NaN()
			}
			return addNoise(getSeasonalLoad(m), 0.05, r)
		}, 0.13},
		"launch": {func(m int, r *rand.Rand) float64 {
			return addNoise(getSeasonalLoad(m)*float64(min(1, m/(5*minutesPerDay))), 0.05, r)
		}, 0.14},
	} {
		result := replay(t, forecast.Config{Startup: 5 * time.Minute}, 15, c.getLoad)
		t.Logf("%-24s unserved %.3f%%, idle %.1f%%", name, 100*result.unserved, 100*result.idle)
		assert.Less(t, result.unserved, 0.002, name)
		assert.Less(t, result.idle, c.maxIdle, name)
	}
}

func TestRecommend_FollowsMaxUnserved(t *testing.T) {
	getLoad := func(m int, r *rand.Rand) float64 { return addNoise(getSeasonalLoad(m), 0.2, r) }
	for _, limit := range []float64{0.0002, 0.02} {
		result := replay(t, forecast.Config{Startup: 2 * time.Minute, MaxUnserved: limit}, 12, getLoad)
		assert.InDelta(t, limit, result.unserved, limit/2)
	}
}

func TestRecommend_CyclesFollowLocation(t *testing.T) {
	// The load quadruples at 08:00 local time, and the clocks change on 14 March.
	newYork, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	forecaster, err := forecast.New(1, forecast.Config{Startup: 10 * time.Minute, Location: newYork})
	require.NoError(t, err)
	var state forecast.State
	var recommendation forecast.Recommendation
	end := time.Date(2027, time.March, 14, 7, 58, 0, 0, newYork)
	for now := end.AddDate(0, 0, -8); now.Before(end); now = now.Add(time.Minute) {
		recommendation, err = forecaster.Recommend(now, []float64{20, 80, 20}[now.Hour()/8], &state)
		require.NoError(t, err)
	}
	assert.GreaterOrEqual(t, recommendation.Replicas, int32(75))
}

func TestRecommend_OneWrongReadingHasNoLastingEffect(t *testing.T) {
	for _, factor := range []float64{1e3, 1e7} {
		result := replay(t, forecast.Config{Startup: 10 * time.Minute}, 12, func(m int, r *rand.Rand) float64 {
			load := addNoise(getSeasonalLoad(m), 0.05, r)
			if m == 6*minutesPerDay {
				return factor * load
			}
			return load
		})
		t.Logf("factor %g: unserved %.3f%%, idle %.1f%%", factor, 100*result.unserved, 100*result.idle)
		assert.Less(t, result.unserved, 0.002, factor)
		assert.Less(t, result.idle, 0.16, factor)
	}
}

// Each spike is a fifth higher than the last, so the lowest multiple that served the earlier ones is
// too low. It leaves 0.69% unserved, and with the margin 0.25%.
func TestRecommend_HeavyTailGetsMargin(t *testing.T) {
	result := replay(t, forecast.Config{Startup: 10 * time.Minute}, 14, func(m int, r *rand.Rand) float64 {
		const period, duration = 2000, 10
		load := addNoise(50, 0.05, r)
		if m%period >= period-duration {
			load += 50 * math.Pow(1.2, float64(m/period))
		}
		return load
	})
	t.Logf("unserved %.3f%%, idle %.1f%%", 100*result.unserved, 100*result.idle)
	assert.Less(t, result.unserved, 0.003)
}
