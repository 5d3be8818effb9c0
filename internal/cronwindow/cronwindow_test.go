package cronwindow_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/cronwindow"
)

func newWindow(t *testing.T, start, end, zone string) cronwindow.Window {
	t.Helper()
	var window cronwindow.Window
	var err error
	window.Start, err = cronwindow.Parse(start)
	require.NoError(t, err)
	window.End, err = cronwindow.Parse(end)
	require.NoError(t, err)
	window.Location, err = time.LoadLocation(zone)
	require.NoError(t, err)
	return window
}

// listTransitions returns the UTC times at which the window opens (+) and closes (-) in 48 hours.
func listTransitions(window cronwindow.Window, from time.Time) (transitions []string) {
	isOpen := window.Contains(from)
	for now := from; now.Before(from.Add(48 * time.Hour)); now = now.Add(time.Minute) {
		if window.Contains(now) != isOpen {
			isOpen = !isOpen
			transitions = append(transitions, map[bool]string{true: "+", false: "-"}[isOpen]+now.Format("02 15:04"))
		}
	}
	return transitions
}

// In 2027, New York skips 02:00 to 03:00 on 14 March, and repeats 01:00 to 02:00 on 7 November.
func TestWindow_Contains(t *testing.T) {
	const newYork, spring, autumn = "America/New_York", "2027-03-13", "2027-11-06"
	for _, c := range []struct {
		name, start, end, zone, date string
		expected                     []string
	}{
		{"daytime in spring", "0 9 * * *", "0 17 * * *", newYork, spring, []string{"+13 14:00", "-13 22:00", "+14 13:00", "-14 21:00"}},
		{"daytime in autumn", "0 9 * * *", "0 17 * * *", newYork, autumn, []string{"+06 13:00", "-06 21:00", "+07 14:00", "-07 22:00"}},
		{"start is skipped", "30 2 * * *", "0 4 * * *", newYork, spring, []string{"+13 07:30", "-13 09:00", "+14 07:00", "-14 08:00"}},
		{"end is skipped", "0 1 * * *", "30 2 * * *", newYork, spring, []string{"+13 06:00", "-13 07:30", "+14 06:00", "-14 07:00"}},
		{"window is skipped", "30 2 * * *", "0 3 * * *", newYork, spring, []string{"+13 07:30", "-13 08:00"}},
		{"start is repeated", "30 1 * * *", "0 6 * * *", newYork, autumn, []string{"+06 05:30", "-06 10:00", "+07 05:30", "-07 11:00"}},
		{"end is repeated", "0 22 * * *", "30 1 * * *", newYork, autumn, []string{"+06 02:00", "-06 05:30", "+07 02:00", "-07 05:30"}},
		{"half-hour transition", "0 9 * * *", "0 10 * * *", "Australia/Lord_Howe", "2027-04-02", []string{"+02 22:00", "-02 23:00", "+03 22:30", "-03 23:30"}},
		{"end matches more days than start", "0 9 * * MON-FRI", "0 17 * * *", "UTC", "2027-01-08", []string{"+08 09:00", "-08 17:00"}},
		{"either day field matches", "0 9 9 * FRI", "0 17 * * *", "UTC", "2027-01-08", []string{"+08 09:00", "-08 17:00", "+09 09:00", "-09 17:00"}},
	} {
		from, err := time.Parse(time.DateOnly, c.date)
		require.NoError(t, err)
		assert.Equal(t, c.expected, listTransitions(newWindow(t, c.start, c.end, c.zone), from), c.name)
	}
}

func TestWindow_OpensWithin(t *testing.T) {
	window := newWindow(t, "5 3 * * *", "6 3 * * *", "America/New_York")
	beforeSkippedHour := time.Date(2027, time.March, 14, 1, 55, 0, 0, window.Location)
	assert.False(t, window.OpensWithin(beforeSkippedHour, 10*time.Minute-time.Second))
	assert.True(t, window.OpensWithin(beforeSkippedHour, 10*time.Minute))
	assert.True(t, window.OpensWithin(beforeSkippedHour, time.Hour), "it has closed again by then")
	assert.False(t, window.OpensWithin(beforeSkippedHour.Add(10*time.Minute), time.Hour))
}

func TestParse_RejectsInvalidExpression(t *testing.T) {
	for _, expression := range []string{"", "0 9 * *", "0 0 9 * * *", "60 9 * * *", "@every 1h", "0 0 30 2 *", "TZ=UTC 0 9 * * *", "CRON_TZ=UTC"} {
		_, err := cronwindow.Parse(expression)
		assert.Error(t, err, expression)
	}
}
