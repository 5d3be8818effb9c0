// Package requestfile reads a CSV file of request counts over time, for the example programs.
package requestfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/cmdutil/csvfile"
)

// MaxRequests is the largest count that a row may have.
const MaxRequests = 1e15

// Row is the number of Requests at a time in Unix Seconds.
type Row struct {
	Seconds, Requests float64
	// Line is the row's line number in the file.
	Line int
}

// Read returns the rows of text in order of time, with each time once. It skips rows without a count.
// A time before 1970 or after lastYear, and more than maxRows rows, are errors.
func Read(text io.Reader, lastYear, maxRows int) ([]Row, error) {
	maxSeconds := float64(time.Date(lastYear+1, time.January, 1, 0, 0, 0, 0, time.UTC).Unix() - 1)
	var rows []Row
	err := csvfile.Read(text, []string{csvfile.Time, "requests"}, func(row *csvfile.Row) error {
		seconds, secondsErr := row.Seconds(0)
		requests, requestsErr := row.Number(1)
		switch err := cmp.Or(secondsErr, requestsErr); {
		case err != nil:
			return err
		case seconds < 0:
			return row.Refuse(0, errors.New("expected a time since 1970"))
		case seconds > maxSeconds:
			return row.Refuse(0, fmt.Errorf("that is after %d: expected seconds, not milliseconds, or name the column unix_milliseconds", lastYear))
		case math.IsNaN(requests): // an empty field is a gap
			return nil
		case requests < 0 || requests > MaxRequests:
			return row.Refuse(1, fmt.Errorf("expected 0 to %g", MaxRequests))
		case len(rows) == maxRows:
			return fmt.Errorf("more than the limit of %d rows", maxRows)
		}
		rows = append(rows, Row{seconds, requests, row.Line})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return sortAndDeduplicate(rows)
}

// sortAndDeduplicate drops repeated rows, which overlapping exports have. Two counts for one time are an error.
func sortAndDeduplicate(rows []Row) ([]Row, error) {
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(cmp.Compare(a.Seconds, b.Seconds), a.Line-b.Line) })
	rows = slices.CompactFunc(rows, func(a, b Row) bool { return a.Seconds == b.Seconds && a.Requests == b.Requests })
	for i := 1; i < len(rows); i++ {
		if rows[i].Seconds == rows[i-1].Seconds {
			return nil, fmt.Errorf("lines %d and %d have the same time and different counts: add them up, or keep one", rows[i-1].Line, rows[i].Line)
		}
	}
	return rows, nil
}
