package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/autoscale/autoscale/internal/cmdutil/requestfile"
)

const (
	maxTraceDays = 732
	maxTraceRows = 5_000_000
	// lastYear is the last in which hpa accepts a time.
	lastYear = 2199
)

// readTrace returns the time of the first row, and the load in each minute from then on.
func readTrace(text io.Reader) (start time.Time, loads []float64, err error) {
	rows, err := requestfile.Read(text, lastYear, maxTraceRows)
	if err != nil {
		return time.Time{}, nil, err
	}
	if len(rows) == 0 {
		return time.Time{}, nil, errors.New("no row has a number of requests")
	}
	first, last := rows[0], rows[len(rows)-1]
	if last.Seconds-first.Seconds > maxTraceDays*day.Seconds() {
		return time.Time{}, nil, fmt.Errorf("from line %d to line %d is more than the limit of %d days", first.Line, last.Line, maxTraceDays)
	}
	return time.Unix(int64(first.Seconds), 0).UTC(), resampleToMinutes(rows), nil
}

// resampleToMinutes averages the sorted rows that are nearest to each minute, and interpolates
// linearly over the minutes that have none.
func resampleToMinutes(rows []requestfile.Row) []float64 {
	origin := rows[0].Seconds
	getMinute := func(row requestfile.Row) int { return int(math.Round((row.Seconds - origin) / 60)) }
	var loads []float64
	for len(rows) > 0 {
		minute, sum, count := getMinute(rows[0]), 0.0, 0
		for count < len(rows) && getMinute(rows[count]) == minute {
			sum += rows[count].Requests
			count++
		}
		load, previousMinute := sum/float64(count), len(loads)-1
		for len(loads) < minute {
			previous := loads[previousMinute]
			loads = append(loads, previous+(load-previous)*float64(len(loads)-previousMinute)/float64(minute-previousMinute))
		}
		loads, rows = append(loads, load), rows[count:]
	}
	return loads
}
