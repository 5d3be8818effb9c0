package vpa

import (
	"cmp"
	"time"

	"github.com/autoscale/autoscale/internal/validation"
)

const (
	// plateauDuration is how long CPU usage must stay level to count as sustained. It is longer
	// than most bursts at startup.
	plateauDuration = int64(10 * time.Minute)
	// plateauTolerancePercent is how far a sample may be from a plateau's level. Usage under an
	// exhausted limit is constant, but its measured rate varies with the jitter of scrape times.
	plateauTolerancePercent = 15
	// plateauSmoothing is the inverse of a sample's weight in a plateau's level.
	plateauSmoothing = 4
	// minThrottledFraction is the fraction of throttled periods at which a limit counts as
	// exhausted. The Kubernetes monitoring mixin alerts at the same value.
	minThrottledFraction = 0.25
)

// A cpuPlateau is a run of one pod's CPU samples that are all close to level, their moving average.
type cpuPlateau struct{ start, level int64 }

// recentCPU shows whether a limit is holding usage down, long before the percentiles do.
type recentCPU struct {
	// highest is the highest sample, over periods of plateauDuration.
	highest rollingMax
	// sustained is the highest plateau, over periods of a day, so that it covers a daily peak.
	sustained rollingMax
}

func (c *recentCPU) add(plateau *cpuPlateau, at, millicores int64) {
	c.highest.add(at/plateauDuration, millicores)
	var sustained int64
	deviation := max(millicores-plateau.level, plateau.level-millicores)
	if plateau.start == unsetTime || deviation*100 > plateau.level*plateauTolerancePercent {
		*plateau = cpuPlateau{start: at, level: millicores}
	} else {
		// Rounding the step up lets the level reach a constant sample.
		step := (deviation + plateauSmoothing - 1) / plateauSmoothing
		plateau.level += step * int64(cmp.Compare(millicores, plateau.level))
	}
	if at-plateau.start >= plateauDuration {
		sustained = plateau.level
	}
	c.sustained.add(at/int64(day), sustained)
}

// Throttling is a container's CPU throttling over the minutes before Time.
type Throttling struct {
	Time time.Time
	// Fraction is the fraction of CFS periods that were throttled: the rate of
	// container_cpu_cfs_throttled_periods_total over that of container_cpu_cfs_periods_total.
	// Take the rates over five minutes or more, so that a short burst does not count.
	Fraction float64
	// LimitMillicores is the container's CPU limit during that time.
	LimitMillicores int64
}

// AddThrottling records a throttling metric. It is optional: usage that stays at a limit is
// detected without it, but bursts that are throttled while mean usage is low are not. A Fraction
// of 0.25 or more counts as sustained usage at the limit.
//
// It returns [ErrStale] unless the container has a sample within two days of Time.
func (h *History) AddThrottling(id ContainerID, throttling Throttling) error {
	var c validation.Checker
	validateTime(&c, "Time", throttling.Time)
	c.InRange(nil, "Fraction", throttling.Fraction, 0, 1)
	validateAmount(&c, "LimitMillicores", throttling.LimitMillicores)
	if err := c.Err(); err != nil {
		return err
	}
	_, u, err := h.findOrAddUsage(&id)
	if err != nil {
		return err
	}
	at := throttling.Time.UnixNano()
	if u.latest == unsetTime || max(at-u.latest, u.latest-at) > maxTimeJump {
		return ErrStale
	}
	if throttling.Fraction >= minThrottledFraction {
		u.recentCPU.sustained.add(min(at, u.latest)/int64(day), throttling.LimitMillicores)
	}
	return nil
}
