package usagefile

import (
	"cmp"
	"slices"
)

// flushSize is how many ordered points are sent to the sink together. A history then looks up their
// series once, and most disorder is detected before any point is sent.
const flushSize = 16

// A point has its time in Unix milliseconds.
type point struct{ millis, amount int64 }

// A track orders one resource of one container by time. Of several values at one time, the highest counts.
type track struct {
	// points have not been flushed. A buffered track keeps them all until the end of the input.
	points                 []point
	last                   point
	isBuffered, hasFlushed bool
}

// appendIfOrdered reports whether the point is in order, and if so adds it.
func (t *track) appendIfOrdered(p point) bool {
	if p.millis <= t.last.millis && (t.hasFlushed || t.points != nil) {
		return p.millis == t.last.millis && p.amount <= t.last.amount
	}
	if t.points == nil {
		t.points = make([]point, 0, flushSize)
	}
	t.points, t.last = append(t.points, p), p
	return true
}

// flush removes and returns the points, in order.
func (t *track) flush() []point {
	points := t.points
	t.points, t.hasFlushed = nil, true
	if !t.isBuffered {
		return points
	}
	slices.SortFunc(points, func(p, q point) int {
		if p.millis != q.millis {
			return cmp.Compare(p.millis, q.millis)
		}
		return cmp.Compare(q.amount, p.amount)
	})
	return slices.CompactFunc(points, func(p, q point) bool { return p.millis == q.millis })
}
