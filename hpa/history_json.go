package hpa

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/hpa/forecast"
	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/internal/versioned"
)

const historyVersion = 1

type savedHistory struct {
	Version      int           `json:"version"`
	Time         time.Time     `json:"time,omitzero"`
	Highs        []savedPoint  `json:"highs,omitempty"`
	Lows         []savedPoint  `json:"lows,omitempty"`
	Scales       []savedPoint  `json:"scales,omitempty"`
	ScaledToZero bool          `json:"scaledToZero,omitempty"`
	LastActive   time.Time     `json:"lastActive,omitzero"`
	Metrics      []savedMetric `json:"metrics,omitempty"`
}

type savedMetric struct {
	Name         string         `json:"name"`
	Failures     int32          `json:"failures,omitempty"`
	FailingSince time.Time      `json:"failingSince,omitzero"`
	Loads        []savedPoint   `json:"loads,omitempty"`
	LastBurst    time.Time      `json:"lastBurst,omitzero"`
	PanicPeak    int32          `json:"panicPeak,omitempty"`
	Forecast     forecast.State `json:"forecast,omitzero"`
}

type savedPoint struct {
	Time  time.Time `json:"time"`
	Value int64     `json:"value"`
}

// MarshalJSON writes the history with a version number.
func (h History) MarshalJSON() ([]byte, error) {
	saved := savedHistory{
		Version: historyVersion, Time: saveTime(h.started, h.now),
		Highs: h.highs.save(), Lows: h.lows.save(), Scales: h.scales.save(),
		ScaledToZero: h.scaledToZero, LastActive: saveTime(h.started, h.lastActive),
	}
	for _, state := range h.metrics {
		saved.Metrics = append(saved.Metrics, savedMetric{
			Name: state.key, Failures: state.failures, FailingSince: saveTime(state.failures > 0, state.failingSince),
			Loads: state.loads.save(), LastBurst: saveTime(state.panicking, state.lastBurst), PanicPeak: state.panicPeak,
			Forecast: state.forecast,
		})
	}
	return json.Marshal(saved)
}

func (t timeline) save() []savedPoint {
	saved := make([]savedPoint, len(t))
	for i, p := range t {
		saved[i] = savedPoint{saveTime(true, p.at), p.value}
	}
	return saved
}

func saveTime(set bool, at int64) time.Time {
	if !set {
		return time.Time{}
	}
	return time.Unix(0, at).UTC()
}

// UnmarshalJSON replaces the history with a saved one. After an error, such as an
// unknown version, the history is as it was.
func (h *History) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var saved savedHistory
	if err := versioned.Unmarshal(data, &saved, &saved.Version, historyVersion); err != nil {
		return fmt.Errorf("hpa history: %w", err)
	}

	r := restorer{latest: saved.Time}
	restored := History{
		started:      !saved.Time.IsZero(),
		highs:        r.restoreTimeline(field.NewPath("highs"), saved.Highs, 0, math.MaxInt32),
		lows:         r.restoreTimeline(field.NewPath("lows"), saved.Lows, 0, math.MaxInt32),
		scales:       r.restoreTimeline(field.NewPath("scales"), saved.Scales, -math.MaxUint32, math.MaxUint32),
		scaledToZero: saved.ScaledToZero,
	}
	r.checkMonotonic(field.NewPath("highs"), restored.highs, -1)
	r.checkMonotonic(field.NewPath("lows"), restored.lows, 1)
	restored.now = r.restoreTime(restored.started, field.NewPath("time"), saved.Time)
	restored.lastActive = r.restoreTime(restored.started, field.NewPath("lastActive"), saved.LastActive)
	for i, metric := range saved.Metrics {
		path, panicking := field.NewPath("metrics").Index(i), !metric.LastBurst.IsZero()
		r.AtLeast(path, "failures", metric.Failures, 0)
		r.AtLeast(path, "panicPeak", metric.PanicPeak, 0)
		restored.metrics = append(restored.metrics, metricState{
			key: metric.Name, failures: metric.Failures, panicking: panicking, panicPeak: metric.PanicPeak, forecast: metric.Forecast,
			failingSince: r.restoreTime(metric.Failures > 0, path.Child("failingSince"), metric.FailingSince),
			lastBurst:    r.restoreTime(panicking, path.Child("lastBurst"), metric.LastBurst),
			loads:        r.restoreTimeline(path.Child("loads"), metric.Loads, 0, math.MaxInt64),
		})
	}
	if len(r.Errors) > 0 {
		return fmt.Errorf("hpa history: %w", r.Errors[0])
	}
	*h = restored
	return nil
}

type restorer struct {
	validation.Checker
	latest time.Time
}

func (r *restorer) restoreTime(set bool, path *field.Path, t time.Time) int64 {
	switch {
	case !set:
		return 0
	case !inRange(t):
		r.Add(field.Invalid(path, t.String(), yearRange))
	case t.After(r.latest):
		r.Add(field.Invalid(path, t.String(), "is later than the history's time"))
	}
	return t.UnixNano()
}

// checkMonotonic checks that each value moves in a direction, 1 or -1. Otherwise the first
// in a window would not be its extreme, and the count could leave the window early.
func (r *restorer) checkMonotonic(path *field.Path, points timeline, direction int) {
	for i := 1; i < len(points); i++ {
		if cmp.Compare(points[i].value, points[i-1].value) != direction {
			r.Add(field.Invalid(path.Index(i).Child("value"), points[i].value, "is out of order"))
		}
	}
}

func (r *restorer) restoreTimeline(path *field.Path, saved []savedPoint, low, high int64) timeline {
	var points timeline
	for i, p := range saved {
		path := path.Index(i)
		r.InRange(path, "value", p.Value, low, high)
		if i > 0 && p.Time.Before(saved[i-1].Time) {
			r.Add(field.Invalid(path.Child("time"), p.Time.String(), "is out of order"))
		}
		points = append(points, point{r.restoreTime(true, path.Child("time"), p.Time), p.Value})
	}
	return points
}
