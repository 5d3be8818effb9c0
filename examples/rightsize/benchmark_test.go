package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

var benchmarkSeries = flag.Int("series", 250, "number of series in the benchmarks, each of 4,000 rows")

const steps = 4000

// generateCSV goes by time unless shuffled, so that no row has the series of the one before.
func generateCSV(series, steps int, shuffled bool) []byte {
	random, data := rand.New(rand.NewPCG(1, 2)), []byte(header)
	order := random.Perm(series * steps)
	if !shuffled {
		slices.Sort(order)
	}
	for _, row := range order {
		i, step := row%series, row/series
		data = fmt.Appendf(data, "team-%d/service-%d/app,%d,%d,%d\n", i%50, i, 1772323200+300*step, 20+i%2500+random.IntN(500), (100+i%2500)<<20+random.IntN(50<<20))
	}
	return data
}

func generateResponse() []byte {
	random, data := rand.New(rand.NewPCG(1, 2)), []byte(`{"status":"success","data":{"resultType":"matrix","result":[`)
	for i := range *benchmarkSeries {
		data = fmt.Appendf(data, `{"metric":{"pod":"web-%d","container":"app"},"values":[`, i)
		for step := range steps {
			data = fmt.Appendf(data, `[%d,"%v"],`, 1772323200+300*step, random.Float64())
		}
		data = append(data[:len(data)-1], "]},"...)
	}
	return append(data[:len(data)-1], "]}}"...)
}

// compareWithBaseline times the whole program, and in turn a library that only reads the same input.
func compareWithBaseline(b *testing.B, data []byte, onlyRead func([]byte), args ...string) {
	var program, reading time.Duration
	for b.Loop() {
		start := time.Now()
		require.Zero(b, cli.Run("rightsize", args, bytes.NewReader(data), io.Discard, io.Discard, run))
		end := time.Now()
		onlyRead(data)
		program, reading = program+end.Sub(start), reading+time.Since(end)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(program.Seconds()/float64(b.N), "s")
	b.ReportMetric(reading.Seconds()/float64(b.N), "only-reading-s")
}

func BenchmarkCSV(b *testing.B) {
	onlyRead := func(data []byte) {
		rows := csv.NewReader(bytes.NewReader(data))
		rows.ReuseRecord = true
		for err := error(nil); err == nil; {
			_, err = rows.Read()
		}
	}
	for _, c := range []struct {
		name               string
		steps              int
		shuffled, backtest bool
	}{{"recommend", steps, false, false}, {"backtest", steps, false, true}, {"shuffled", steps, true, false}, {"short-series", 10, false, false}} {
		b.Run(c.name, func(b *testing.B) {
			compareWithBaseline(b, generateCSV(*benchmarkSeries*steps/c.steps, c.steps, c.shuffled), onlyRead, "-usage", "-", fmt.Sprint("-backtest=", c.backtest))
		})
	}
}

func BenchmarkPrometheus(b *testing.B) {
	compareWithBaseline(b, generateResponse(), func(data []byte) { require.True(b, json.Valid(data)) }, "-prometheus-cpu", "-")
}
