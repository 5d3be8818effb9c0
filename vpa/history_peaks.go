package vpa

import (
	"math"
)

const (
	// recentDays spans two weeks, so that a weekly peak is still in view if it skips a week.
	recentDays = 14
	// meanDecay is what a day leaves of the weight of the samples in the mean.
	meanDecay   = 0.9
	daysPerWeek = 7
)

// RecentMemory sums up the memory samples of a container's last 14 days.
type RecentMemory struct {
	// Peak is the highest sample of any pod, or size at which one ran out of memory.
	Peak int64
	// Mean is the samples' average, in which each day weighs a tenth less than the next.
	Mean int64
	// Days is how much of that time the samples cover.
	Days float64
}

// RecentMemory returns the inputs of the [Adaptive] estimator.
func (u *Usage) RecentMemory() RecentMemory {
	var peak float32
	var daysSeen float64
	for _, dayPeak := range u.recent.peaks {
		if dayPeak > 0 {
			daysSeen++
			peak = max(peak, dayPeak)
		}
	}
	return RecentMemory{
		Peak: truncate(float64(peak)),
		Mean: truncate(u.recent.sum / u.recent.weight),
		Days: min(daysSeen, float64(u.latest-u.recent.first)/float64(day)),
	}
}

type recentMemory struct {
	// first is the time of the oldest sample ever, and today the UTC day of the newest.
	first, today int64
	sum, weight  float64
	// peaks[i] is the peak of i days before today, or 0 if that day has no samples.
	peaks [recentDays]float32
	// highestSample is over periods of a week. Unlike peaks, no OOM raises it.
	highestSample rollingMax
}

func (m *recentMemory) add(at, bytes int64) {
	m.highestSample.add(at/int64(daysPerWeek*day), bytes)
	if m.recordPeak(at, bytes) {
		m.sum += float64(bytes)
		m.weight++
	}
}

// recordPeak reports whether the time is recent.
func (m *recentMemory) recordPeak(at, bytes int64) bool {
	if m.first == unsetTime || at < m.first {
		m.first = at
	}
	age := m.today - at/int64(day)
	if age < 0 {
		m.advance(-age)
		age = 0
	}
	if age >= recentDays {
		return false
	}
	if value := float64(max(bytes, 1)); value > float64(m.peaks[age]) {
		// A float32 halves the memory, and rounded up it hides no peak.
		m.peaks[age] = float32(value)
		if float64(m.peaks[age]) < value {
			m.peaks[age] = math.Nextafter32(m.peaks[age], math.MaxFloat32)
		}
	}
	return true
}

func (m *recentMemory) advance(days int64) {
	m.today += days
	days = min(days, recentDays)
	copy(m.peaks[days:], m.peaks[:])
	clear(m.peaks[:days])
	decay := math.Pow(meanDecay, float64(days))
	if days == recentDays {
		decay = 0
	}
	m.sum *= decay
	m.weight *= decay
}

// A rollingMax is the highest value of the newest period that has one, and of the period before.
type rollingMax struct{ period, current, previous int64 }

func (m *rollingMax) add(period, value int64) {
	switch period - m.period {
	case 0:
		m.current = max(m.current, value)
	case -1:
		m.previous = max(m.previous, value)
	case 1:
		*m = rollingMax{period: period, current: value, previous: m.current}
	default:
		if period > m.period {
			*m = rollingMax{period: period, current: value}
		}
	}
}

func (m *rollingMax) value() int64 { return max(m.current, m.previous) }
