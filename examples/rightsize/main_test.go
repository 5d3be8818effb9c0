package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

// flushSize is the number of ordered samples after which a series can no longer be sorted in one pass.
const flushSize = 16

const header = "series,unix_seconds,cpu_millicores,memory_bytes\n"

func runRightsize(stdin string, args ...string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	code = cli.Run("rightsize", args, strings.NewReader(stdin), &out, &errs, run)
	return out.String(), errs.String(), code
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func formatOrderedRows(rows int) (text string) {
	for i := range rows {
		text += fmt.Sprintf("a,%d,1,1\n", 60*i)
	}
	return text
}

func Example() {
	cli.Run("rightsize", []string{"-estimator", "adaptive", "-backtest"}, nil, os.Stdout, os.Stderr, run)
	// Output:
	// SERIES   CPU   MEMORY  CPU OVERRUNS   CPU SLACK  MEMORY OVERRUNS  MEMORY SLACK
	// api      763m  739Mi   0 of 10 days   14.1%      0 of 10 days     13.5%
	// cache    109m  2192Mi  0 of 10 days   18.8%      0 of 10 days     11.3%
	// reports  25m*  1708Mi  10 of 10 days  38.4%      0 of 10 days     82.4%
	// (all)                  10 of 30 days  23.8%      0 of 30 days     35.7%
	//
	// After two days of warm-up, a day overruns if its peak is above that day's size.
	// Slack is the fraction of the size that is above the day's 95th percentile.
	//
	// * The minimum for a pod; the series needs less.
}

func TestRun_ReadsFileVariants(t *testing.T) {
	const expected = `[{"series": "a", "cpuMillicores": 587, "memoryBytes": 1238659775, "cpuReason": "Estimated", "memoryReason": "Estimated"}]`
	const row = "a,60,500,1073741824\n"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, header+row)
	require.NoError(t, w.Close())
	for name, text := range map[string]string{
		"plain":      header + row,
		"zipped.gz":  zipped.String(),
		"Windows":    "\ufeff" + strings.ReplaceAll(header+row, "\n", "\r\n"),
		"Mac":        strings.ReplaceAll(header+row, "\n", "\r"),
		"Grafana":    "sep=,\r\n" + `"Time","series","cpu_millicores","memory_bytes"` + "\r\n2027-01-04 13:00:00,a,500,1073741824",
		"title":      "The \"usage\" export\n\n" + header + ",,,\n" + row + header + row,
		"German":     "Series;Unix Seconds;CPU millicores;Memory-Bytes\na;60;500,2;1.073.741.824\n",
		"columns":    "memory_bytes\tnote\tcpu_millicores\tunix_seconds\tseries\n1.073741824e9\t\t 500 \t60.5\ta",
		"grouped":    header + `a,60,500,"1,073,741,824"`,
		"bad values": header + row + "a,120,NaN,\na,180,-5,1e300\n",
		"same time":  header + "a,60,1,1\n" + row + "a,60,2,2\n",
	} {
		stdout, stderr, code := runRightsize("", "-o", "json", "-usage", writeFile(t, name, text))
		require.Zero(t, code, "%s: %s", name, stderr)
		assert.JSONEq(t, expected, stdout, name)
		if name == "bad values" {
			assert.Contains(t, stderr, `4, first the cpu of series "a" at 120`)
		}
	}
}

func TestRun_IgnoresRowOrder(t *testing.T) {
	expected, _, _ := runRightsize("", "-o", "json", "-backtest")
	rows := strings.Split(strings.TrimSpace(string(sample)), "\n")
	rapid.Check(t, func(r *rapid.T) {
		from := rapid.IntRange(1, len(rows)-1).Draw(r, "from")
		repeated := rows[rapid.IntRange(1, len(rows)).Draw(r, "repeated"):]
		text := strings.Join(slices.Concat(rows[:from], rapid.Permutation(rows[from:]).Draw(r, "rest"), repeated), "\n")
		actual, _, _ := runRightsize("", "-o", "json", "-backtest", "-usage", writeFile(t, "usage", text))
		require.Equal(r, expected, actual)
	})

	slices.Reverse(rows[1:])
	actual, _, _ := runRightsize(strings.Join(rows, "\n"), "-o", "json", "-backtest", "-usage", "-")
	assert.Equal(t, expected, actual, "newest first, from a pipe")
}

func TestRun_ResponseMatchesCSV(t *testing.T) {
	var cpu, memory []string
	csv := header
	for row := range strings.Lines(string(sample)) {
		if fields := strings.Split(strings.TrimSpace(row), ","); fields[0] == "reports" {
			csv += "shop/web-1/" + row
			cpu, memory = append(cpu, fmt.Sprintf(`[%s, "%se-3"]`, fields[1], fields[2])), append(memory, fmt.Sprintf(`[%s, "%s"]`, fields[1], fields[3]))
		}
	}
	writeResponse := func(label string, values []string) string {
		return writeFile(t, "response", `{"status": "success", "data": {"resultType": "matrix", "result": [{"values": [[0, "NaN"], `+strings.Join(values, ",")+
			`], "metric": {"namespace": "shop", "pod": "web-1", "container": "reports", "`+label+`": "x"}}]}}`)
	}
	common := []string{"-o", "json", "-backtest", "-estimator", "adaptive"}
	expected, _, _ := runRightsize(csv, append(common, "-usage", "-")...)
	actual, _, _ := runRightsize("", append(common, "-prometheus-cpu", writeResponse("cpu", cpu), "-prometheus-memory", writeResponse("__name__", memory))...)
	assert.JSONEq(t, expected, actual)

	actual, _, _ = runRightsize("", "-prometheus-memory", writeResponse("id", memory))
	assert.Contains(t, actual, "shop/web-1/reports  no samples")
}

func TestRun_NowSkipsLaterSamples(t *testing.T) {
	stdout, _, _ := runRightsize(header+"a,0,500,1\na,61,9000,1\n", "-usage", "-", "-o", "json", "-now", "1970-01-01T00:01:00Z")
	var results []result
	require.NoError(t, json.Unmarshal([]byte(stdout), &results))
	assert.EqualValues(t, 587, results[0].CPUMillicores)
}

func TestRun_ReportsProgress(t *testing.T) {
	_, stderr, _ := runRightsize(header+strings.Repeat("a,0,1,1\n", 500_000), "-usage", "-")
	assert.Equal(t, "read 1 million values of 1 series\n", stderr)
}

func TestRun_RejectsTruncatedResponse(t *testing.T) {
	const whole = `{"data": {"result": [{"metric": {"pod": "a"}, "values": [[0, "1"], [60.5, "2"]]}], "stats": [1, null]}, "warnings": ["w"]}`
	for n := range len(whole) + 1 {
		_, stderr, code := runRightsize(whole[:n], "-prometheus-cpu", "-")
		assert.Equal(t, n == len(whole), code == 0, whole[:n])
		assert.Equal(t, n < len(whole), strings.Contains(stderr, "unexpected EOF"), stderr)
	}
}

func TestRun_RejectsInvalidInput(t *testing.T) {
	for _, c := range []struct{ flag, input, expected string }{
		{"-usage", "", "standard input: the header lacks a time column"},
		{"-usage", "series,unix_seconds,cpu,memory_bytes\na,1,1,1", "set -cpu-unit to"},
		{"-usage", "\x1f\x8b\x08\r\x00", "this is gzipped"},
		{"-usage", header, "no usable samples"},
		{"-usage", "title\n" + header + "a,1,1,1\na,2,500x,1\n", `standard input: line 4: series "a": cpu_millicores is "500x": "x" is not a unit of cpu`},
		{"-usage", header + "a,1,1\n", "line 2: 3 fields, but the header has 4"},
		{"-usage", header + "a,1,1,024,5\n", "line 2: 5 fields"},
		{"-usage", header + `a,1,"1,024",5`, "could be a decimal or thousands"},
		{"-usage", header + "a,1772323200000,1,1\n", "not in Unix seconds"},
		{"-usage", header + formatOrderedRows(flushSize) + "a,1,1,1\n", "line 18: series \"a\": time 1 is not after the one before"},
		{"-usage", header + ",1,1,1\n", "no name"},
		{"-usage", header + "a,1/4/2027 13:00,1,1\n", `line 2: series "a": unix_seconds is "1/4/2027 13:00": could have the day or the month first`},
		{"-usage", `{"status": "success"}`, "this is JSON"},
		{"-prometheus-cpu", `{"status": "error", "error": "parse error"}`, `the query failed: "parse error"`},
		{"-prometheus-cpu", `{"data": {"result": [{"value": [1, "1"]}]}}`, "expected a range query"},
		{"-prometheus-cpu", `{"data": {"result": [{"values": [[1, "1"]]}`, "unexpected EOF"},
		{"-prometheus-cpu", header, "expected a response of /api/v1/query_range"},
		{"-prometheus-cpu", `{"data": {"result": [{"values": [[1, "1", 2]]}]}}`, "is not a time and a value"},
		{"-usage", header + "a,1,1,1\n\"" + strings.Repeat("a,1,1,1\n", 200_000), "after line 2: the next row is larger than the limit of 1 MiB"},
		{"-prometheus-cpu", `{"data": {"result": [{"metric": {"a": "` + strings.Repeat("a", 65<<20), "a series is larger than the limit of 64 MiB"},
		{"-prometheus-cpu", `{"data": {"result": [{"values": [[1, "1"]]}]}} {}`, "data follows the response"},
		{"-prometheus-cpu", `{"data": {"result": [{"values": [[1, "1"]],}]}}`, "in valid JSON"},
		{"-estimator", "", `-estimator is "-"`},
	} {
		stdout, stderr, code := runRightsize(c.input, c.flag, "-")
		assert.Equal(t, 2, code, c.expected)
		assert.Contains(t, stderr, c.expected)
		assert.Empty(t, stdout)
	}
}
