package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const header = "unix_seconds,requests\n"

func TestTraceRates(t *testing.T) {
	for rows, expected := range map[string][]float64{
		"0,30\n30,60\n":                   {1, 1, 2, 2},
		"30,60\n0,30\n30,60\n":            {1, 1, 2, 2},
		"0,15\n15,30\n30,\n60,45\n75,0\n": {1, 2, 2, 2, 3, 0},
		"0,20\n20,80\n40,20\n":            {1, 3, 3, 1},
	} {
		var tr trace
		require.NoError(t, tr.read(strings.NewReader(header+rows)))
		assert.InDeltaSlice(t, expected, tr.load().rates, 1e-9, rows)
	}
}

func TestTracesAsUsersSaveThem(t *testing.T) {
	const plain = header + "1772409600,300000\n1772409660,150000\n"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, plain)
	require.NoError(t, w.Close())
	for name, text := range map[string]string{
		"plain":     plain,
		"zipped.gz": zipped.String(),
		"windows":   "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"mac":       strings.ReplaceAll(plain, "\n", "\r"),
		"dates":     "Time,Requests\n2026-03-02 00:00:00,300000\n2026-03-02T01:01:00+01:00,150000\n",
		"millis":    "Timestamp (ms),Requests\n1772409600000,300000\n1772409660000,150000\n",
		"joined":    header + "1772409600,300000\n" + header + "1772409660,150000",
		"sheet":     "Traffic;;\n\nRequests;Host;Unix Seconds\n300000,0;a;1.772.409.600\n;;\n150 000;a;1772409660\n",
	} {
		s := runSummary(t, small, "-scenario", "-", "-requests", writeTempFile(t, name, text), "-scale", "1")
		assert.Equal(t, 450000.0, s.Requests, name)
		assert.Equal(t, sampleStart, s.Start, name)
		assert.Equal(t, 2*time.Minute, s.End.Sub(s.Start), name)
	}
}

func TestTraceIsScaledToTheScenario(t *testing.T) {
	trace := writeTempFile(t, "trace.csv", header+"0,2\n60,4\n180,1\n")
	assert.InDelta(t, 60*5000*(0.5+1+1+0.25), runSummary(t, small, "-scenario", "-", "-requests", trace).Requests, 1e-3)
	_, stderr, _ := runWith(small, "-scenario", "-", "-requests", trace)
	assert.Contains(t, stderr, "a row every 60 s, times 75,000 for a peak of 5,000 requests a second")
	assert.Contains(t, stderr, "gaps, in which the last rate holds: 1")
}

// FuzzTrace expects either an error, or a finished report.
func FuzzTrace(f *testing.F) {
	f.Add(header + "0,1\n60,5\n90.5,\n600,1e3\n")
	f.Add("title\r\nRequests;Unix Seconds\r\n1,5;1.772.409.600\r\n0;1772409700\r\n")
	f.Add("Time,requests\r2027-01-04 13:00:00,1\r\"Jan 4, 2027 1:05 PM +01:00\",2\r")
	spec := writeTempFile(f, "scenario.yaml", editScenario("5000", "100"))
	f.Fuzz(func(t *testing.T, input string) {
		var tr trace
		if tr.read(strings.NewReader(input)) == nil {
			for _, rate := range tr.load().rates {
				if !(rate >= 0) || math.IsInf(rate, 0) {
					t.Fatalf("a rate of %v", rate)
				}
			}
		}
		stdout, stderr, code := runWith(input, "-scenario", spec, "-requests", "-", "-days", "0.01", "-o", "json", "-report", spec+".html")
		if code != 0 {
			require.Equal(t, 2, code, stderr)
			require.Empty(t, stdout)
			require.Contains(t, stderr, "simulate: standard input: ")
		}
	})
}
