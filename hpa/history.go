package hpa

import (
	"slices"
	"time"

	"github.com/autoscale/autoscale/hpa/forecast"
)

// A History is what one autoscaler remembers between syncs. The zero value is
// ready to use. Keep one for each autoscaler, across edits to its spec; it drops
// what no spec could need. It round-trips through JSON, and a restored History
// gives the same decisions.
//
// A new History takes the count that it first sees as a recommendation, so that a
// restart without state scales down only after a whole window. Where a nil
// *History is passed, a new one is used and discarded.
//
// A History is not safe for concurrent use, and copies of it share memory.
type History struct {
	// Times are Unix nanoseconds, as a monotonic reading would not survive JSON.
	now     int64
	started bool

	// highs falls and lows rises: each keeps only the recommendations that no
	// later one matches or beats, so the first in a window is its extreme.
	highs, lows timeline
	// scales holds each recorded change in the count.
	scales timeline

	scaledToZero bool
	lastActive   int64
	metrics      []metricState
}

// metricState is what the optional stages remember of one metric.
type metricState struct {
	key string

	failures     int32
	failingSince int64

	loads     timeline
	panicking bool
	lastBurst int64
	panicPeak int32

	forecast forecast.State
}

type point struct{ at, value int64 }

// A timeline is in order of time.
type timeline []point

// RecordScale notes that the workload was scaled. Call it only after the write has
// succeeded: rate policies count what is recorded, and a workload scales up from zero
// only if the autoscaler put it there. Equal counts record nothing.
//
// Pass the sync's [Observation.Now]. With a later time, a policy whose period equals
// the time between syncs would still count this scale in the next one.
func (h *History) RecordScale(now time.Time, from, to int32) {
	if from == to {
		return
	}
	h = h.advance(now, from)
	h.scales = append(h.scales, point{h.now, int64(to) - int64(from)})
	h.scaledToZero = to == 0
}

// advance moves the history to now, and returns it or a new one for nil. A time
// out of range, which only a stage called alone lets through, is no movement.
func (h *History) advance(now time.Time, current int32) *History {
	if h == nil {
		h = &History{}
	}
	before := h.now
	if inRange(now) {
		h.now = now.UnixNano()
	}
	switch {
	case !h.started:
		h.started, h.lastActive = true, h.now
		h.recommend(max(0, current))
	case h.now < before:
		h.rewind()
	case h.now > before:
		h.highs.dropBefore(h.now - int64(maxWindow))
		h.lows.dropBefore(h.now - int64(maxWindow))
		h.scales.dropBefore(h.now - int64(maxPeriod))
	}
	return h
}

// rewind handles a clock that went back, as on a failover. What is now in the
// future counts as just past, so it neither vanishes nor outlasts its window.
func (h *History) rewind() {
	timelines := []timeline{h.highs, h.lows, h.scales}
	h.lastActive = min(h.lastActive, h.now)
	for i := range h.metrics {
		state := &h.metrics[i]
		state.failingSince, state.lastBurst = min(state.failingSince, h.now), min(state.lastBurst, h.now)
		timelines = append(timelines, state.loads)
	}
	for _, points := range timelines {
		for i := range points {
			points[i].at = min(points[i].at, h.now)
		}
	}
}

func (h *History) recommend(replicas int32) {
	latest := point{h.now, int64(replicas)}
	h.highs.pushHigh(latest)
	h.lows.pushLow(latest)
}

// pushHigh appends latest to a falling timeline, and drops the points that are not above it.
func (t *timeline) pushHigh(latest point) {
	points := *t
	for len(points) > 0 && points[len(points)-1].value <= latest.value {
		points = points[:len(points)-1]
	}
	*t = append(points, latest) //nolint:gocritic // points is a prefix of *t
}

// pushLow appends latest to a rising timeline, and drops the points that are not below it.
func (t *timeline) pushLow(latest point) {
	points := *t
	for len(points) > 0 && points[len(points)-1].value >= latest.value {
		points = points[:len(points)-1]
	}
	*t = append(points, latest) //nolint:gocritic // points is a prefix of *t
}

// getChangeWithin returns the net change that was recorded in the last period.
func (h *History) getChangeWithin(period time.Duration) int64 {
	return h.scales.after(h.now - int64(period)).sum().clampToInt64()
}

func (h *History) getMetricState(m *Metric) *metricState {
	for i := range h.metrics {
		if h.metrics[i].key == m.key {
			return &h.metrics[i]
		}
	}
	h.metrics = append(h.metrics, metricState{key: m.key})
	return &h.metrics[len(h.metrics)-1]
}

// pruneMetrics forgets the metrics that have left the spec.
func (h *History) pruneMetrics(metrics []*Metric) {
	h.metrics = slices.DeleteFunc(h.metrics, func(state metricState) bool {
		return !slices.ContainsFunc(metrics, func(m *Metric) bool { return m.key == state.key })
	})
}

// after returns the points that are later than cutoff. Unlike the library's search, it is inlined.
func (t timeline) after(cutoff int64) timeline {
	first := 0
	for end := len(t); first < end; {
		if middle := (first + end) >> 1; t[middle].at <= cutoff {
			first = middle + 1
		} else {
			end = middle
		}
	}
	return t[first:]
}

// since returns the first count that is later than cutoff, or else fallback.
func (t timeline) since(cutoff int64, fallback int32) int32 {
	if recent := t.after(cutoff); len(recent) > 0 {
		return int32(recent[0].value)
	}
	return fallback
}

func (t *timeline) dropBefore(cutoff int64) {
	for len(*t) > 0 && (*t)[0].at < cutoff {
		*t = (*t)[1:]
	}
}

func (t timeline) sum() (total int128) {
	for _, p := range t {
		total = total.add(toInt128(p.value))
	}
	return total
}
