// Package timewindow holds the comparisons behind the planner's timeouts and cooldowns.
package timewindow

import "time"

// IsOpen reports whether less than length has elapsed between start and now. A window whose start is
// the zero time was never opened.
func IsOpen(start time.Time, length time.Duration, now time.Time) bool {
	return !start.IsZero() && now.Sub(start) < length
}

// Clamp sets *stored to latest if it is after that. A stored time in the future comes from a wrong clock.
func Clamp(stored *time.Time, latest time.Time) {
	if stored.After(latest) {
		*stored = latest
	}
}

// ClampValues is Clamp for each value of times.
func ClampValues(times map[string]time.Time, latest time.Time) {
	for key, stored := range times {
		if stored.After(latest) {
			times[key] = latest
		}
	}
}

// Latest returns the later of a and b.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
