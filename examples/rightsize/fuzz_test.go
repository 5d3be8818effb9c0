package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/vpa"
)

// checkAnyInput requires either a result or exit code 2.
func checkAnyInput(t *testing.T, flag, input string) {
	stdout, stderr, code := runRightsize(input, "-o", "json", "-backtest", "-estimator", "adaptive", flag, "-")
	if code != 0 {
		require.Equal(t, 2, code)
		require.Empty(t, stdout)
		require.Contains(t, stderr, "rightsize: standard input: ")
		return
	}
	var results []result
	require.NoError(t, json.Unmarshal([]byte(stdout), &results))
	require.NotEmpty(t, results)
	for _, r := range results {
		require.True(t, r.CPUMillicores >= 25 || r.CPUReason == vpa.ReasonNoSamples, r)
		require.True(t, r.MemoryBytes >= 250<<20 || r.MemoryReason == vpa.ReasonNoSamples, r)
	}
}

func FuzzCSV(f *testing.F) {
	f.Add(header + "a,0,500,1073741824\n\"b\",60.5,NaN,1e9\na,200000,1,1\na,300000,,1\n")
	f.Add("title\r\nSeries;Unix Seconds;CPU millicores;Memory-Bytes\r\na;60;500,2;1.073.741.824\r\n")
	f.Add("Time,series,cpu_millicores,memory_bytes\r2027-01-04 13:00:00,a,1,1\r13/1/2027 1:05 PM,a,2,2\r1799067600000,a,3,3\r")
	f.Add(header + formatOrderedRows(flushSize+1))
	f.Fuzz(func(t *testing.T, input string) { checkAnyInput(t, "-usage", input) })
}

func FuzzWideCSV(f *testing.F) {
	f.Add("Time,web-5d8f7c9b4d-x2x7z,db-0\n1799067600000,1 GiB,undefined\n")
	f.Add("TimeSeries ID,a,b\npod_name,db-0,db-1\n1799067600,1Mi,2Mi\n")
	f.Fuzz(func(t *testing.T, input string) { checkAnyInput(t, "-memory", input) })
}

func FuzzPrometheus(f *testing.F) {
	f.Add(`{"status": "success", "data": {"result": [{"metric": {"pod": "a"}, "values": [[0, "NaN"], [60.5, "0.5"], [300000, "2"]]}]}}`)
	f.Add(`{"status": "error", "error": "parse error"}`)
	f.Fuzz(func(t *testing.T, input string) { checkAnyInput(t, "-prometheus-cpu", input) })
}
