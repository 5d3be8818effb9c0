// Package cronwindow evaluates recurring time windows that open and close on cron schedules.
//
// Windows follow the local wall clock. A boundary in the hour that daylight saving skips takes
// effect when the clock jumps past it. A boundary in the repeated hour takes effect once, the
// first time that the clock reaches it.
package cronwindow

import (
	"cmp"
	"errors"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// searchYears covers the longest interval between two leap days.
const searchYears = 8

// A Schedule is a parsed cron expression. It is immutable.
type Schedule struct{ spec *cron.SpecSchedule }

// Parse parses a standard five-field expression. As in a Kubernetes CronJob, a day matches
// if either the day of the month or the day of the week does, when both are restricted.
func Parse(expression string) (Schedule, error) {
	if strings.Contains(expression, "TZ=") {
		return Schedule{}, errors.New("the time zone is a separate setting")
	}
	parser, err := cron.TryNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom | cron.StrictDays)
	if err != nil {
		return Schedule{}, err
	}
	parsed, err := parser.WithMaxSearchYears(searchYears).Parse(strings.TrimSpace(expression))
	if err != nil {
		return Schedule{}, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return Schedule{}, errors.New("expected five fields")
	}
	spec.Location = time.UTC // see toWallClock
	return Schedule{spec}, nil
}

// Equal reports whether the two schedules match the same values in every field.
func (s Schedule) Equal(other Schedule) bool {
	a, b := s.spec, other.spec
	return a.Minute == b.Minute && a.Hour == b.Hour && a.Dom == b.Dom && a.Month == b.Month && a.Dow == b.Dow
}

// findLatest returns the last match at or before wallClock.
func (s Schedule) findLatest(wallClock time.Time) time.Time {
	return s.spec.Prev(wallClock.Truncate(time.Minute).Add(time.Second))
}

// A Window opens at each match of Start, and closes at the next match of End. If both
// match the same minute, it is closed. Both must come from [Parse].
type Window struct {
	Start, End Schedule
	// Location is the time zone of the schedules. Nil means UTC.
	Location *time.Location
}

// Contains reports whether the window is open at t.
func (w Window) Contains(t time.Time) bool {
	wallClock := w.toWallClock(t)
	return w.Start.findLatest(wallClock).After(w.End.findLatest(wallClock))
}

// OpensWithin reports whether the window opens after t, and no later than duration after it.
func (w Window) OpensWithin(t time.Time, duration time.Duration) bool {
	start := w.Start.findLatest(w.toWallClock(t.Add(duration)))
	return start.After(w.toWallClock(t)) && start.After(w.End.findLatest(start))
}

// toWallClock returns the UTC time that reads the same as the local clock at t, so that cron
// arithmetic never meets a transition. It is monotonic: during a repeated hour, it stays at
// the last instant before the clock was set back.
func (w Window) toWallClock(t time.Time) time.Time {
	local := t.In(cmp.Or(w.Location, time.UTC))
	wallClock := shiftToUTC(local)
	if zoneStart, _ := local.ZoneBounds(); !zoneStart.IsZero() {
		if beforeTransition := shiftToUTC(zoneStart.Add(-time.Nanosecond)); beforeTransition.After(wallClock) {
			return beforeTransition
		}
	}
	return wallClock
}

func shiftToUTC(local time.Time) time.Time {
	_, offsetSeconds := local.Zone()
	return local.UTC().Add(time.Duration(offsetSeconds) * time.Second)
}
