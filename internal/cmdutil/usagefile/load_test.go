package usagefile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/vpa"
)

func TestAddValue_EnforcesLimits(t *testing.T) {
	key := SeriesKey{Series: "a"}
	l := &loader{
		untilMillis: math.MaxInt64,
		containers:  make([]*container, maxContainers),
		previous:    &container{key: key, tracks: [2]track{{isBuffered: true}}},
		pass:        pass{bufferedCount: maxBufferedValues},
	}
	assert.ErrorContains(t, l.addValue(Value{Key: key}), "limit of 100 million values")
	assert.ErrorContains(t, l.addValue(Value{Key: SeriesKey{Series: "b"}}), "limit of 1000000 series")
}

func TestReplacePodName(t *testing.T) {
	for name, expected := range map[string]string{
		"db-0":                            "db",
		"team-1/db-0/app-2":               "team-1/db/app-2",
		"team-1/web-5d8f7c9b4d-x2x7z":     "team-1/web",
		"web-5d8f7c9b4d-x2x7z (node-1)":   "web (node-1)",
		"Usage: web-5d8f7c9b4d-x2x7z/app": "Usage: web/app",
		"quota - requests":                "quota - requests",
	} {
		assert.Equal(t, expected, replacePodName(name))
	}
}

// FuzzResponseValues compares the streaming reader of a series' values with encoding/json.
func FuzzResponseValues(f *testing.F) {
	f.Add(`[[0, "1"], [ 60.5,"2e3" ] ]`)
	f.Add(`[[1, "2],[3,4"]]`)
	f.Fuzz(func(t *testing.T, values string) {
		if !json.Valid([]byte(values)) {
			return
		}
		var actual [][2]float64
		err := new(Format).NewResponseReader(vpa.Memory)(strings.NewReader(`{"data": {"result": [{"values": `+values+`}]}}`), func(value Value) error {
			actual = append(actual, [2]float64{value.Seconds, value.Amount})
			return nil
		})
		if err != nil {
			return
		}
		var pairs [][]any
		require.NoError(t, json.Unmarshal([]byte(values), &pairs))
		require.Len(t, actual, len(pairs))
		for i, pair := range pairs {
			require.Len(t, pair, 2)
			for j, item := range pair {
				expected, err := strconv.ParseFloat(fmt.Sprint(item), 64)
				require.NoError(t, err)
				require.Zero(t, cmp.Compare(expected, actual[i][j]))
			}
		}
	})
}
