package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleTimeline = "testdata/timeline"

// copyTimeline copies the sample timeline to a directory with the given name, and replaces each old
// text in its files by the one after it.
func copyTimeline(t *testing.T, name string, oldNew ...string) string {
	directory := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.Mkdir(directory, 0o700))
	entries, err := os.ReadDir(sampleTimeline)
	require.NoError(t, err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(sampleTimeline, entry.Name()))
		require.NoError(t, err)
		replaced := strings.NewReplacer(oldNew...).Replace(string(text))
		require.NoError(t, os.WriteFile(filepath.Join(directory, entry.Name()), []byte(replaced), 0o600))
	}
	return directory
}

func runTimelineJSON(t *testing.T, args ...string) map[string]float64 {
	stdout, stderr, code := runWith("", append(args, "-o", "json")...)
	require.Zero(t, code, stderr)
	var fields map[string]float64
	require.NoError(t, json.Unmarshal([]byte(stdout), &fields))
	return fields
}

func TestTimeline_PrintsCostAndLowerBound(t *testing.T) {
	fields := runTimelineJSON(t, "-timeline", sampleTimeline)
	assert.Equal(t, []string{"cost", "evictions", "lowerBound", "nodesLaunched", "unavailablePodHours"}, slices.Sorted(maps.Keys(fields)))
	// A node holds 3 CPUs of pods, and the six half hours have 9, 18, 15, 3, 3 and 3 CPUs.
	assert.InDelta(t, (3+6+5+1+1+1)*0.2/2, fields["lowerBound"], 0.001)
	assert.Greater(t, fields["cost"], fields["lowerBound"])
	assert.GreaterOrEqual(t, fields["nodesLaunched"], 4.0)
	assert.Positive(t, fields["unavailablePodHours"])

	savedOnWindows := copyTimeline(t, "windows", "\n", "\r\n", "{\n  \"warmup", "\ufeff{\r\n  \"warmup")
	assert.Equal(t, fields, runTimelineJSON(t, "-timeline", savedOnWindows))
}

func TestTimeline_ConsolidateReplacesNodes(t *testing.T) {
	const largeGroup = `[{"name": "large", "hourlyPrice": 0.4, "template": {"status": {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}}}},`
	directory := copyTimeline(t, "two-groups", "[\n  {\n    \"name\": \"small\"", largeGroup+`{"name": "small"`)
	assert.Less(t, runTimelineJSON(t, "-timeline", directory, "-consolidate")["cost"], runTimelineJSON(t, "-timeline", directory)["cost"])
}

func TestTimeline_Generate(t *testing.T) {
	fields := runTimelineJSON(t, "-generate", "jobs", "-scale", "0.01", "-seed", "2")
	assert.Positive(t, fields["lowerBound"])
	assert.Zero(t, fields["evictions"])
}

func TestTimeline_ReportShowsCostAgainstLowerBound(t *testing.T) {
	report := filepath.Join(t.TempDir(), "report.html")
	stdout, stderr, code := runWith("", "-timeline", copyTimeline(t, "a&b"), "-report", report)
	require.Zero(t, code, stderr)
	assert.Contains(t, stdout, "$1.70")
	page, err := os.ReadFile(report)
	require.NoError(t, err)
	for _, expected := range []string{"timeline: a&amp;b", "Cost and lower bound", "Cost by use", "$1.70"} {
		assert.Contains(t, string(page), expected)
	}
	assert.Equal(t, 6, strings.Count(string(page), "<svg "))
	assert.NotContains(t, string(page), "Decisions")
}

func TestTimeline_InvalidInput(t *testing.T) {
	withText := func(old, replacement string) []string {
		return []string{"-timeline", copyTimeline(t, "invalid", old, replacement)}
	}
	overwritten := copyTimeline(t, "overwritten")
	for expected, args := range map[string][]string{
		"missing/timeline.json":                 {"-timeline", "missing"},
		"exclude each other":                    {"-timeline", sampleTimeline, "-generate", "jobs"},
		"do not apply to a timeline":            {"-timeline", sampleTimeline, "-days", "1"},
		"-scale needs":                          {"-timeline", sampleTimeline, "-scale", "2"},
		"-report would overwrite":               {"-timeline", overwritten, "-report", filepath.Join(overwritten, "groups.json")},
		`-generate: scenario: Unsupported`:      {"-generate", "weekly"},
		`unknown field "workloads[0].rollout"`:  withText("rollouts", "rollout"),
		"workloads[0].replicas[1]: expected":    withText("[5400, 15]", "[5400]"),
		"workloads[0].spec: ":                   withText(`"2Gi"`, `"2 GB"`),
		"workloads[0].spec.containers":          withText(`"spec": {"containers"`, `"spec": {"container"`),
		"spotOutages[0]: expected":              withText(`"workloads"`, `"spotOutages": [[1]], "workloads"`),
		"Warmup: Invalid":                       withText("14400", "3600"),
		"Duration: Invalid":                     withText("14400", "900000000"),
		"at most 150000":                        withText("[5400, 15]", "[5400, 150000]"),
		"Groups[0]: Required":                   withText(`"hourlyPrice": 0.2,`, ""),
		`workload "report": RunTime`:            withText(`"runSeconds": 3600`, `"runSeconds": 0`),
		"cluster.json: has 1 nodes and 0 pods,": withText("\"apps/v1\",\n  \"kind\": \"DaemonSet\"", `"v1", "kind": "Node"`),
	} {
		stdout, stderr, code := runWith("", args...)
		assert.Equal(t, 2, code, expected)
		assert.Empty(t, stdout, expected)
		assert.Contains(t, stderr, expected)
	}
}
