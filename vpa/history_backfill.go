package vpa

import (
	"cmp"
	"slices"
	"time"
)

const (
	// maxSampleGap is the longest interval between two samples of one range. A longer one, such
	// as an outage, stays open for samples that are loaded later.
	maxSampleGap = int64(time.Hour)
	// maxBackfillRanges and maxBackfillWindows bound the state of a pod with many gaps.
	maxBackfillRanges  = 4
	maxBackfillWindows = 16
)

// A timeRange runs from first to last inclusive, in Unix nanoseconds.
type timeRange struct{ first, last int64 }

func emptyRange() timeRange { return timeRange{unsetTime, unsetTime} }

// backfill lets a pod's samples that precede its newest range be counted exactly once.
type backfill struct {
	// ranges holds, by resource and in order of time, the earlier ranges whose samples are counted.
	ranges [resourceCount][]timeRange
	// windows holds the earlier memory windows that late samples may fall in, least recently added first.
	windows []memoryWindow
}

// sampleOrder relates a sample's time to those that a pod already has.
type sampleOrder int

const (
	orderNewest  sampleOrder = iota // after all others
	orderLate                       // before the first, or in a gap
	orderCovered                    // within a range that is already counted
)

// recordTime classifies the time of a sample, and marks it as counted.
func (p *podUsage) recordTime(r Resource, at int64) sampleOrder {
	newest := &p.ranges[r]
	switch {
	case newest.last == unsetTime:
		*newest = timeRange{at, at}
	case at-newest.last > maxSampleGap:
		earlier := p.ensureBackfill()
		earlier.insertRange(r, len(earlier.ranges[r]), *newest)
		if r == Memory {
			earlier.addWindow(p.window)
		}
		*newest = timeRange{at, at}
	case at > newest.last:
		newest.last = at
	case at >= newest.first:
		return orderCovered
	default:
		return p.ensureBackfill().recordTime(r, at)
	}
	return orderNewest
}

func (p *podUsage) ensureBackfill() *backfill {
	if p.backfill == nil {
		p.backfill = &backfill{}
	}
	return p.backfill
}

func (b *backfill) recordTime(r Resource, at int64) sampleOrder {
	ranges := b.ranges[r]
	next, _ := slices.BinarySearchFunc(ranges, at, func(times timeRange, at int64) int { return cmp.Compare(times.last, at) })
	switch {
	case next < len(ranges) && ranges[next].first <= at:
		return orderCovered
	case next > 0 && at-ranges[next-1].last <= maxSampleGap:
		ranges[next-1].last = at
	default:
		b.insertRange(r, next, timeRange{at, at})
	}
	return orderLate
}

// insertRange closes the shortest gap if there would be more than maxBackfillRanges. Of equal
// gaps it closes the earliest.
func (b *backfill) insertRange(r Resource, index int, times timeRange) {
	ranges := slices.Insert(b.ranges[r], index, times)
	if len(ranges) > maxBackfillRanges {
		gapAfter := func(i int) int64 { return ranges[i+1].first - ranges[i].last }
		shortest := 0
		for i := range len(ranges) - 1 {
			if gapAfter(i) < gapAfter(shortest) {
				shortest = i
			}
		}
		ranges[shortest].last = ranges[shortest+1].last
		ranges = slices.Delete(ranges, shortest+1, shortest+2)
	}
	b.ranges[r] = ranges
}

// addWindow replaces any window with the same end.
func (b *backfill) addWindow(window memoryWindow) {
	b.windows = slices.DeleteFunc(b.windows, func(other memoryWindow) bool { return other.end == window.end })
	if len(b.windows) >= maxBackfillWindows {
		b.windows = slices.Delete(b.windows, 0, 1)
	}
	b.windows = append(b.windows, window)
}

// updateBackfillPeak is updateWindowPeak for a sample before the pod's newest window, of the given length.
func (h *History) updateBackfillPeak(u *Usage, pod *podUsage, length, at, bytes int64) error {
	end := pod.window.end - (pod.window.end-1-at)/length*length
	for i := range pod.backfill.windows {
		if window := &pod.backfill.windows[i]; window.end == end {
			return h.raiseWindow(u, window, bytes)
		}
	}
	pod.backfill.addWindow(memoryWindow{end: end, counted: bytes})
	return u.histograms[Memory].Add(float64(bytes), peakWeight, time.Unix(0, end))
}
