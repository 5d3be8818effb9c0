package forecast_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa/forecast"
)

func newForecaster(t require.TestingT, podCapacity float64, startup time.Duration) *forecast.Forecaster {
	forecaster, err := forecast.New(podCapacity, forecast.Config{Startup: startup})
	require.NoError(t, err)
	return forecaster
}

func recommend(t require.TestingT, forecaster *forecast.Forecaster, now time.Time, load float64, state *forecast.State) forecast.Recommendation {
	recommendation, err := forecaster.Recommend(now, load, state)
	require.NoError(t, err)
	return recommendation
}

func TestRecommend_ConstantLoadNeedsNoHeadroomAfterWarmUp(t *testing.T) {
	for load, expected := range map[float64][2]int32{0: {0, 0}, 700: {88, 70}} {
		forecaster, state := newForecaster(t, 10, time.Minute), &forecast.State{}
		var counts []int32
		for minute := range minutesPerDay + 1 {
			counts = append(counts, recommend(t, forecaster, monday.Add(time.Duration(minute)*time.Minute), load, state).Replicas)
		}
		assert.Equal(t, expected[:], counts[minutesPerDay-1:])
	}
}

func TestRecommend_BurstWithinMinuteRaisesCount(t *testing.T) {
	forecaster, state := newForecaster(t, 10, time.Minute), &forecast.State{}
	recommend(t, forecaster, monday, 100, state)
	expected := forecast.Recommendation{Replicas: 91, Reason: forecast.ReasonPresentLoad, Load: 901}
	assert.Equal(t, expected, recommend(t, forecaster, monday.Add(15*time.Second), 901, state))
}

func TestRecommend_RestoreChangesNothingForAnyLoadAndClock(t *testing.T) {
	loads := rapid.OneOf(rapid.Float64Range(0, 100), rapid.Just(0.0), rapid.Float64Range(0, forecast.MaxLoad))
	intervals := rapid.SampledFrom([]time.Duration{time.Minute, time.Second, 29 * time.Minute, 7 * time.Minute, -time.Minute, -time.Hour, 200 * time.Hour})
	rapid.Check(t, func(t *rapid.T) {
		forecaster := newForecaster(t, 3, rapid.SampledFrom([]time.Duration{0, 90 * time.Second, time.Hour}).Draw(t, "startup"))
		var original, restored forecast.State
		now, restartIndex := monday, rapid.IntRange(0, 39).Draw(t, "restart index")
		for i := range 40 {
			if i == restartIndex {
				data, err := json.Marshal(original)
				require.NoError(t, err)
				require.NoError(t, json.Unmarshal(data, &restored))
			}
			now = now.Add(intervals.Draw(t, "interval"))
			load := loads.Draw(t, "load")
			recommendation := recommend(t, forecaster, now, load, &original)
			require.GreaterOrEqual(t, float64(recommendation.Replicas), min(load/3, math.MaxInt32))
			require.False(t, math.IsNaN(recommendation.Load+recommendation.Headroom))
			if i >= restartIndex {
				require.Equal(t, recommendation, recommend(t, forecaster, now, load, &restored))
			}
		}
	})
}

func TestRecommend_RejectsInvalidInput(t *testing.T) {
	_, err := forecast.New(0, forecast.Config{Startup: 2 * time.Hour, MaxUnserved: 1})
	for _, name := range []string{"podCapacity", "Config.Startup", "Config.MaxUnserved"} {
		assert.ErrorContains(t, err, name)
	}
	_, err = newForecaster(t, 1, 0).Recommend(time.Time{}, math.NaN(), &forecast.State{})
	assert.ErrorContains(t, err, "load: Invalid")
	assert.ErrorContains(t, err, "now: Invalid")
	_, err = newForecaster(t, 1, 0).Recommend(monday, 1, nil)
	assert.ErrorContains(t, err, "state: Required")
	_, err = new(forecast.Forecaster).Recommend(monday, 1, &forecast.State{})
	assert.ErrorContains(t, err, "must come from New")
}

// The fixture holds nine days of getSeasonalLoad with 5% noise, at a startup of five minutes. Do not regenerate it.
func TestState_Version1FixtureOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/state-v1.json")
	require.NoError(t, err)
	assert.Less(t, len(fixture), 32<<10)
	var state forecast.State
	require.NoError(t, json.Unmarshal(fixture, &state))
	saved, err := json.Marshal(state)
	require.NoError(t, err)
	assert.JSONEq(t, string(fixture), string(saved))

	recommendation := recommend(t, newForecaster(t, 0.1, 5*time.Minute), monday.AddDate(0, 0, 9), 22, &state)
	assert.Equal(t, forecast.ReasonForecast, recommendation.Reason)
	assert.InDelta(t, 22, recommendation.Load, 1.5)
	assert.InDelta(t, 2, recommendation.Headroom, 1.5)

	for expected, damaged := range map[string]string{
		"version is 2, expected 1": `{"version":2,"model":7}`,
		"checksum":                 strings.Replace(string(fixture), "AAAA", "AAAB", 1),
		"model has 1 bytes":        `{"version":1,"model":"AA==","checksum":3523407757}`,
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(damaged), &state), expected)
	}
}

// BenchmarkRecommend times steps that each advance a minute, so every one updates the model.
func BenchmarkRecommend(b *testing.B) {
	random, loads := rand.New(rand.NewPCG(1, 2)), make([]float64, 7*minutesPerDay)
	for minute := range loads {
		loads[minute] = addNoise(getSeasonalLoad(minute), 0.1, random)
	}
	for _, startup := range []time.Duration{2 * time.Minute, 10 * time.Minute, forecast.MaxStartup} {
		b.Run(fmt.Sprint("startup=", startup), func(b *testing.B) {
			b.ReportAllocs()
			forecaster, state := newForecaster(b, 1, startup), &forecast.State{}
			for minute := 0; b.Loop(); minute++ {
				if _, err := forecaster.Recommend(time.Unix(int64(minute)*60, 0), loads[minute%len(loads)], state); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
