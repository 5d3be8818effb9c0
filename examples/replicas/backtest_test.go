package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa"
)

// generateTrace returns a daily cycle in half-hour steps.
func generateTrace(days int) string {
	var text strings.Builder
	text.WriteString("unix_seconds,requests\n")
	for step := range days*48 + 1 {
		fmt.Fprintf(&text, "%d,%.0f\n", 1_800_000_000+step*1800, 1000+800*math.Sin(2*math.Pi*float64(step)/48))
	}
	return text.String()
}

func replayTrace(t *testing.T, trace string) (results []policyResult) {
	t.Helper()
	stdout, stderr, code := execute(trace, "-requests", "-", "-pod-capacity", "10", "-startup", "10m", "-o", "json")
	require.Zero(t, code, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &results))
	require.Equal(t, []string{"hpa", "predictive"}, []string{results[0].Policy, results[1].Policy})
	return results
}

func TestRequests_ScoresFollowFromReplicas(t *testing.T) {
	start, loads, err := readTrace(strings.NewReader(generateTrace(9)))
	require.NoError(t, err)
	results, prefixResults := replayTrace(t, generateTrace(9)), replayTrace(t, generateTrace(8))
	for i, result := range results {
		require.Len(t, result.Replicas, len(loads))
		assert.Equal(t, prefixResults[i].Replicas, result.Replicas[:8*minutesPerDay+1], "later load changes no count")
		var replicaMinutes, total, unserved float64
		for minute := 7 * minutesPerDay; minute < len(loads); minute++ {
			replicaMinutes, total = replicaMinutes+float64(result.Replicas[minute-1]), total+loads[minute]
			unserved += max(0, loads[minute]-10*float64(slices.Min(result.Replicas[minute-11:minute])))
		}
		assert.InDelta(t, replicaMinutes/60, result.ReplicaHours, 1e-6)
		assert.InDelta(t, unserved/total, result.UnservedFraction, 1e-12)
	}

	assert.Less(t, results[1].UnservedFraction, 0.001)
	search := hindsightSearch{t, hpa.Trace{Start: start, Loads: loads[:2*minutesPerDay], PodCapacity: 10, Startup: 10 * time.Minute}, map[hpaSettings]policyResult{}}
	assert.Less(t, results[1].IdleFraction, search.findLowestIdle(0.001)/2)
}

func TestReadTrace_ResamplesToMinutes(t *testing.T) {
	for name, text := range map[string]string{
		"long steps":           "unix_seconds,requests\n60,10\n240,40\n",
		"unsorted, repeated":   "unix_seconds,requests\n240,40\n60,10\n240,40\n",
		"gap and jitter":       "unix_seconds,requests\n60,10\n119,20\n180,\n241,40\n",
		"short steps":          "unix_seconds,requests\n60,5\n75,15\n240,40\n",
		"saved by spreadsheet": "Traffic\r\n\r\nRequests;Time\r\n10,0;1970-01-01 00:01:00\r\n40,0;1970-01-01 00:04:00\r\n",
	} {
		start, loads, err := readTrace(strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, int64(60), start.Unix(), name)
		assert.Equal(t, []float64{10, 20, 30, 40}, loads, name)
	}
}

func TestRequests_WritesReport(t *testing.T) {
	for _, trace := range []string{generateTrace(2), "unix_seconds,requests\n0,0\n"} {
		directory := t.TempDir()
		input, report := filepath.Join(directory, "<b>.csv"), filepath.Join(directory, "report.html")
		require.NoError(t, os.WriteFile(input, []byte(trace), 0o600))
		stdout, stderr, code := execute("", "-requests", input, "-pod-capacity", "10", "-warm-up", "0", "-report", report)
		require.Zero(t, code, stderr)
		assert.Contains(t, stdout, "predictive")
		page, err := os.ReadFile(report)
		require.NoError(t, err)
		assert.Equal(t, 3, strings.Count(string(page), "<svg"))
		assert.Contains(t, string(page), "&lt;b&gt;.csv")

		_, stderr, _ = execute("", "-requests", input, "-pod-capacity", "10", "-report", input)
		assert.Contains(t, stderr, "-report would overwrite")
	}
}

func TestRequests_RejectsInvalidInput(t *testing.T) {
	for expected, c := range map[string]struct{ rows, flags string }{
		"-pod-capacity: Invalid":          {"0,1", "-pod-capacity=0"},
		"-max-unserved: Invalid":          {"0,1", "-max-unserved=5"},
		"-startup: Invalid":               {"0,1", "-startup=-1m"},
		"-cluster cannot be used":         {"0,1", "-cluster=a"},
		"-pod-capacity needs -requests":   {"0,1", "-requests="},
		"a shorter -warm-up":              {"0,1\n86400,1", ""},
		"no row has":                      {"", ""},
		`line 2: requests is "-1"`:        {"0,-1", ""},
		"lines 2 and 3 have the same":     {"0,1\n0,2", ""},
		"more than the limit of 732 days": {"0,1\n1800000000,2", ""},
	} {
		args := append([]string{"-requests=-", "-pod-capacity=1"}, strings.Fields(c.flags)...)
		stdout, stderr, code := execute("unix_seconds,requests\n"+c.rows, args...)
		assert.Equal(t, 2, code, expected)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, expected)
	}
}
