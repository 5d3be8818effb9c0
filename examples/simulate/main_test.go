package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

// small needs 100 pods of a core, on nodes of ten.
const small = `
days: 0.25
load: {low: 5000, high: 5000}
workloads:
  - {name: web, cpuMillisPerRequest: 10, cpuMillicores: 1000, memoryMiB: 2000, memoryUsedMiB: 1700, targetPercent: 50, spotPercent: 70, minReplicas: 2, maxReplicas: 500}
groups:
  - {name: steady, cpuMillicores: 10500, memoryMiB: 40000, hourlyPrice: 1, maxSize: 50}
  - {name: cheap, spot: true, cpuMillicores: 10500, memoryMiB: 40000, hourlyPrice: 0.25, maxSize: 50}
`

// editScenario returns small with each old text replaced by the one after it.
func editScenario(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(small) }

func runWith(stdin string, args ...string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	code = cli.Run("simulate", slices.Concat([]string{"-report", ""}, args), strings.NewReader(stdin), &out, &errs, run)
	return out.String(), errs.String(), code
}

func writeTempFile(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func runSummary(t *testing.T, stdin string, args ...string) (s summary) {
	stdout, stderr, code := runWith(stdin, append(args, "-o", "json")...)
	require.Zero(t, code, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &s))
	return s
}

func TestRun_SampleIsDeterministic(t *testing.T) {
	printed, _, _ := runWith("", "-print-scenario")
	require.Equal(t, string(sample), printed)
	var outputs []string
	for range 2 {
		report := filepath.Join(t.TempDir(), "report.html")
		stdout, stderr, code := runWith("", "-days", "1", "-report", report)
		require.Zero(t, code, stderr)
		assert.Contains(t, stderr, "day 1 of 1: up to ")
		page, err := os.ReadFile(report)
		require.NoError(t, err)
		outputs = append(outputs, stdout+string(page))
		for _, by := range []string{byHPA, byBalancer, byVPA, byNodeGroup, byAddonResizer} {
			assert.Contains(t, stdout, "\n"+by+" ")
		}
	}
	assert.True(t, outputs[0] == outputs[1], "the runs differ")
}

func TestRun_InvalidInput(t *testing.T) {
	trace := writeTempFile(t, "trace.csv", header+"0,1\n60,1\n")
	for _, c := range []struct{ args, input, expected string }{
		{"-scenario -", "", "the number of workloads is 0"},
		{"-scenario -", editScenario("days", "dys"), `standard input: unknown field "dys"`},
		{"-scenario -", editScenario("0.25\n", "101\n"), "days is 101: expected 0.01 to 100"},
		{"-scenario -", editScenario("high: 5000", "high: 10"), "load.high is 10: expected 5000 to"},
		{"-scenario -", editScenario("maxReplicas: 500", "maxReplicas: 1"), "workloads[0]: maxReplicas is 1: expected 2 to"},
		{"-scenario -", editScenario("cpuMillicores: 1000,", "cpuMillicores: 500m,"), "workloads.cpuMillicores"},
		{"-scenario -", editScenario("memoryMiB: 2000", "memoryMiB: 50000"), "workloads[0]: no group's nodes have"},
		{"-scenario -", editScenario("name: cheap", "name: steady"), `groups[1]: the name "steady" is taken`},
		{"-scenario -", editScenario("steady,", "steady, spot: true,"), "groups: all are spot"},
		{"-scenario -", editScenario("cheap, spot: true", "cheap"), "workloads[0]: spotPercent is 70, but no group is spot"},
		{"-scenario -", small + "spotOutages: [{after: 1h}]", "spotOutages[0]: lasts is 0s"},
		{"-scenario -", small + "spotOutages: [{after: 2d, lasts: 1h}]", `unknown unit "d"`},
		{"-scenario missing.yaml", "", "missing.yaml"},
		{"-days NaN", "", "-days is NaN"},
		{"-scale 2", "", "-scale needs -requests"},
		{"-now 2100-01-01T00:00:00Z", "", "the year of the start is 2100"},
		{"-report missing/report.html", "", "-report: stat missing"},
		{"-requests " + trace + " -report " + trace, "", "-report would overwrite"},
		{"-requests -", "minute,requests\n0,1\n", "standard input: the header lacks unix_seconds"},
		{"-requests -", header + "0,1\n", "at least two rows"},
		{"-requests -", header + "0,1\n0,1\n", "two rows with a count and different times"},
		{"-requests -", header + "0,1\n60,1\n0,2\n", "lines 2 and 4 have the same time"},
		{"-requests -", header + "0,1\n60,-1\n", `line 3: requests is "-1"`},
		{"-requests -", header + "0,1\n60,many\n", `line 3: requests is "many"`},
		{"-requests -", header + "1772409600000,1\n", "not milliseconds"},
		{"-requests -", header + "0,1\n60,1\n9000000,1\n", "from line 2 to line 4 is more than the limit of 100 days"},
		{"-requests -", header + "0,1\n1,1\n", "less than a minute"},
		{"-requests -", header + "0,0\n60,0\n", "there are no requests"},
		{"-requests -", header + `0,"` + strings.Repeat("1", 2<<20), "larger than the limit of 1 MiB"},
	} {
		stdout, stderr, code := runWith(c.input, strings.Fields(c.args)...)
		assert.Equal(t, 2, code, c.expected)
		assert.Empty(t, stdout, c.expected)
		assert.Contains(t, stderr, c.expected)
	}
}

func TestRun_UnwritableReport(t *testing.T) {
	_, stderr, code := runWith(small, "-scenario", "-", "-days", "0.01", "-report", t.TempDir())
	assert.Equal(t, 1, code, stderr)
}
