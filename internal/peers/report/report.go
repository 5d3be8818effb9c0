// Package report times the benchmarks' work, and prints their Markdown tables.
package report

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Absent fills a cell that has no value.
const Absent = "–"

// Table starts a table.
func Table(out io.Writer, title string, columns ...string) {
	fmt.Fprintf(out, "\n### %s\n\n", title)
	Row(out, columns...)
	fmt.Fprintln(out, strings.Repeat("| --- ", len(columns))+"|")
}

// Row adds a row to it.
func Row(out io.Writer, cells ...string) {
	for _, cell := range cells {
		// A folder's name may hold anything.
		quoted := strconv.QuoteToGraphic(cell)
		fmt.Fprintf(out, "| %s ", strings.ReplaceAll(quoted[1:len(quoted)-1], "|", `\|`))
	}
	fmt.Fprintln(out, "|")
}

// rounded keeps three digits, or all that come before the point.
func rounded(value float64) string {
	decimals := 0
	for bound := 100.0; value < bound && decimals < 3; bound /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// Duration is in milliseconds or seconds.
func Duration(d time.Duration) string {
	if d < time.Second {
		return rounded(1000*d.Seconds()) + " ms"
	}
	return rounded(d.Seconds()) + " s"
}

// Size is in megabytes or gigabytes.
func Size(bytes uint64) string {
	if bytes < 1e9 {
		return rounded(float64(bytes)/1e6) + " MB"
	}
	return rounded(float64(bytes)/1e9) + " GB"
}

// Times is how many times value is base.
func Times[T time.Duration | uint64](value, base T) string {
	return rounded(float64(value)/float64(base)) + "×"
}

// Dollars is to the cent.
func Dollars(cost float64) string { return fmt.Sprintf("%.2f", cost) }

// Excess is by how many percent value is above base.
func Excess(value, base float64) string {
	switch {
	case math.Abs(value-base) <= 1e-9*base: // the same prices, added up in another order
		return "equal"
	case base == 0:
		return Absent
	}
	return fmt.Sprintf("%+.2f%%", 100*(value/base-1))
}

// A first run longer than shortRun stands alone. A shorter one is a warm-up, and
// is followed by minRepeats to maxRepeats more, until they add up to shortRun.
const (
	shortRun   = 2 * time.Second
	minRepeats = 3
	maxRepeats = 15
)

// Spent is what some work took.
type Spent struct {
	Time  time.Duration
	Bytes uint64
}

// Measure runs the work once, after a collection.
func Measure(work func() error) (Spent, error) {
	runtime.GC()
	before, start := Allocated(), time.Now()
	err := work()
	return Spent{time.Since(start), Allocated() - before}, err
}

// Sample returns the medians of several measurements.
func Sample(once func() (Spent, error)) (Spent, error) {
	first, err := once()
	if err != nil || first.Time > shortRun {
		return first, err
	}
	var times []time.Duration
	var sizes []uint64
	for total := time.Duration(0); len(times) < minRepeats || len(times) < maxRepeats && total < shortRun; {
		next, err := once()
		if err != nil {
			return Spent{}, err
		}
		times, sizes, total = append(times, next.Time), append(sizes, next.Bytes), total+next.Time
	}
	return Spent{median(times), median(sizes)}, nil
}

// median sorts the values.
func median[T time.Duration | uint64](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Allocated counts the bytes that the process has allocated so far.
func Allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}
