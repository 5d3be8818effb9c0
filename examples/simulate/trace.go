package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/cmdutil/requestfile"
)

// A trace counts the requests in each step of time.
type trace struct {
	rows []requestfile.Row // in order of time
	// step is the usual time between rows, in seconds.
	step float64
}

// lastYear is the last in which vpa accepts a sample.
const lastYear = 2098

func (t *trace) read(r io.Reader) error {
	rows, err := requestfile.Read(r, lastYear, maxRows)
	if err != nil {
		return err
	}
	if len(rows) < 2 {
		return errors.New("expected at least two rows with a count and different times")
	}
	t.rows = rows
	var steps []float64
	for i, row := range rows[1:] {
		steps = append(steps, row.Seconds-rows[i].Seconds)
	}
	slices.Sort(steps)
	t.step = steps[(len(steps)-1)/2]
	switch first, last := t.rows[0], t.rows[len(t.rows)-1]; {
	case t.seconds() > (maxDays * day).Seconds():
		return fmt.Errorf("from line %d to line %d is more than the limit of %d days", first.Line, last.Line, maxDays)
	case t.step < 0.001:
		return fmt.Errorf("most rows are %g s apart: expected a millisecond or more", t.step)
	case t.seconds() < time.Minute.Seconds():
		return fmt.Errorf("from line %d to line %d is less than a minute: expected times in seconds", first.Line, last.Line)
	}
	return nil
}

func (t *trace) seconds() float64 { return t.rows[len(t.rows)-1].Seconds + t.step - t.rows[0].Seconds }

// gaps counts the places where rows are missing.
func (t *trace) gaps() (gaps int) {
	for i, row := range t.rows[1:] {
		if row.Seconds-t.rows[i].Seconds > 1.5*t.step {
			gaps++
		}
	}
	return gaps
}

// load averages the trace over each tick. A row's rate holds until the next row.
func (t *trace) load() load {
	first, width := t.rows[0].Seconds, tick.Seconds()
	rates := make([]float64, int(t.seconds()/width))
	for i, row := range t.rows {
		from, until := (row.Seconds-first)/width, t.seconds()/width
		if i+1 < len(t.rows) {
			until = (t.rows[i+1].Seconds - first) / width
		}
		for j := int(from); j < len(rates) && float64(j) < until; j++ {
			rates[j] += row.Requests / t.step * (min(until, float64(j+1)) - max(from, float64(j)))
		}
	}
	start := time.Unix(int64(first), 0).UTC()
	// A trace that counts from zero has no date, and would warm up before the library's time begins.
	if start.Year() == 1970 {
		start = sampleStart.Add(start.Sub(time.Unix(0, 0)))
	}
	return load{start, rates}
}
