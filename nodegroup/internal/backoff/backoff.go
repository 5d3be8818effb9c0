// Package backoff computes the exponential backoff that follows a failed scale-up. Package clusterstate
// applies it to groups and device drivers, package zones to zones, and package launches to pods.
package backoff

import (
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

// A Backoff is a period in which something that failed is not retried. The zero value means no failure.
type Backoff struct {
	Since, Until time.Time
	// Failure describes what started the backoff.
	Failure string
}

// IsActive reports whether now is before the end of the backoff.
func (b Backoff) IsActive(now time.Time) bool { return now.Before(b.Until) }

// ClampStart moves a backoff that starts after now to start at now.
func (b *Backoff) ClampStart(now time.Time) {
	if b.Since.After(now) {
		b.Since, b.Until = now, now.Add(b.Until.Sub(b.Since))
	}
}

// A Policy sets the lengths of successive backoffs.
type Policy struct {
	// Initial is the length of the first backoff. Each further one is twice as long, up to Max.
	Initial, Max time.Duration
	// ResetAfter is the time from the start of a backoff after which the next has the Initial length again.
	ResetAfter time.Duration
}

// Next returns the backoff for a failure at failedAt, given the previous backoff.
func (p Policy) Next(previous Backoff, failedAt time.Time, failure string) Backoff {
	length := p.Initial
	if timewindow.IsOpen(previous.Since, p.ResetAfter, failedAt) {
		// Capping before doubling prevents an overflow.
		length = max(p.Initial, 2*min(previous.Until.Sub(previous.Since), p.Max/2))
	}
	return Backoff{Since: failedAt, Until: failedAt.Add(length), Failure: failure}
}

// AfterFailures returns the backoff for the last of failureCount consecutive failures that each cost money. It
// doubles up to ResetAfter instead of Max.
func (p Policy) AfterFailures(failureCount int, failedAt time.Time, failure string) Backoff {
	length, maxLength := p.Initial, max(p.Max, p.ResetAfter)
	for count := 1; count < failureCount && length < maxLength; count++ {
		length += min(length, maxLength-length)
	}
	return Backoff{Since: failedAt, Until: failedAt.Add(length), Failure: failure}
}

// Prune returns the zero Backoff if b has ended and no longer affects the length of the next, and else b.
func (p Policy) Prune(b Backoff, now time.Time) Backoff {
	if b.IsActive(now) || timewindow.IsOpen(b.Since, p.ResetAfter, now) {
		return b
	}
	return Backoff{}
}
