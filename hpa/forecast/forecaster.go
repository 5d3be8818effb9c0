package forecast

import (
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/validation"
)

const (
	// MaxStartup is the longest supported [Config.Startup].
	MaxStartup = time.Hour
	// MaxLoad is the highest supported load. It keeps sums of loads far within a float32.
	MaxLoad = 1e19

	defaultMaxUnserved = 0.001

	// During the first day there are too few errors to calibrate from, so the
	// capacity is at least that of a default HPA: the peak of five minutes at 80%.
	warmUpMinutes     = minutesPerDay
	warmUpUtilization = 0.8
)

// Config describes a workload's pods and its service level.
type Config struct {
	// Startup is the time from requesting a pod until it serves load, including any
	// wait for a node. It is rounded up to whole minutes, and is at most [MaxStartup].
	Startup time.Duration

	// MaxUnserved is the fraction of the total load that may exceed the serving
	// pods' capacity, averaged over weeks. It is below 1. Zero means 0.001.
	MaxUnserved float64

	// Location is the time zone of the daily and weekly cycles, so that they follow
	// daylight-saving changes. Nil means UTC.
	Location *time.Location
}

// Validate returns the errors of the fields. Their paths start with path.
func (c Config) Validate(path *field.Path) field.ErrorList {
	var checker validation.Checker
	checker.InRange(path, "Startup", c.Startup, 0, MaxStartup)
	if !validation.IsFiniteNonNegative(c.MaxUnserved) || c.MaxUnserved >= 1 {
		checker.Invalid(path, "MaxUnserved", c.MaxUnserved, "must be at least 0 and less than 1")
	}
	return checker.Errors
}

// A Forecaster is a validated Config and pod capacity. It is immutable.
type Forecaster struct {
	podCapacity float64
	maxUnserved float64
	// horizon is the number of minutes from a decision until its pods serve.
	horizon  int64
	location *time.Location
}

// New returns a Forecaster for pods that each serve podCapacity units of load.
func New(podCapacity float64, config Config) (*Forecaster, error) {
	checker := validation.Checker{Errors: config.Validate(field.NewPath("Config"))}
	if !validation.IsFiniteNonNegative(podCapacity) || podCapacity == 0 {
		checker.Invalid(nil, "podCapacity", podCapacity, "must be finite and positive")
	}
	if err := checker.Err(); err != nil {
		return nil, err
	}
	f := &Forecaster{
		podCapacity: podCapacity,
		maxUnserved: config.MaxUnserved,
		horizon:     1 + int64((config.Startup+time.Minute-1)/time.Minute),
		location:    config.Location,
	}
	if f.maxUnserved == 0 {
		f.maxUnserved = defaultMaxUnserved
	}
	return f, nil
}

// A Reason names what determined a [Recommendation].
type Reason string

const (
	// ReasonForecast means that a policy based on predicted load was the cheapest.
	ReasonForecast Reason = "Forecast"
	// ReasonRecentPeak means that a reactive policy, based on observed load, was the cheapest.
	ReasonRecentPeak Reason = "RecentPeak"
	// ReasonPresentLoad means that the present load needs more replicas than the policy requests.
	ReasonPresentLoad Reason = "PresentLoad"
	// ReasonWarmingUp means that the state has under a day of load, so the count is that of
	// an HPA with a target of 80%.
	ReasonWarmingUp Reason = "WarmingUp"
)

// A Recommendation is a replica count and its derivation.
type Recommendation struct {
	// Replicas serves Load plus Headroom.
	Replicas int32
	Reason   Reason
	// Load is the highest predicted or observed load in Window.
	Load float64
	// Window is the period over which Load is the peak.
	Window time.Duration
	// Headroom is the capacity added to Load, in the same unit.
	Headroom float64
}

// Recommend records the workload's total load at now in state, and returns the
// replica count to request. Call it in every sync, preferably at least once a minute.
//
// The first load of each minute updates the model. Later ones can only raise the count
// to what they need. Gaps of up to half an hour are interpolated; a longer gap, or a
// clock that goes back, keeps the profiles and the calibration.
func (f *Forecaster) Recommend(now time.Time, load float64, state *State) (Recommendation, error) {
	var checker validation.Checker
	checker.InRange(nil, "load", load, 0, MaxLoad)
	switch {
	case f.horizon == 0:
		return Recommendation{}, errors.New("a Forecaster must come from New")
	case state == nil:
		checker.Add(field.Required(field.NewPath("state"), ""))
	case now.Unix() < 0 || now.Unix()/60 > maxUnixMinute:
		checker.Add(field.Invalid(field.NewPath("now"), now.String(), "must be a time from 1970 to 9999"))
	}
	if err := checker.Err(); err != nil {
		return Recommendation{}, err
	}

	if state.model == nil {
		state.model = &model{}
	}
	state.model.observe(f, now.Unix()/60, f.getZoneOffsetMinutes(now), load)
	return f.recommend(state.model, load), nil
}

func (f *Forecaster) getZoneOffsetMinutes(now time.Time) int64 {
	if f.location == nil {
		return 0
	}
	_, seconds := now.In(f.location).Zone()
	return int64(seconds / 60)
}

func (f *Forecaster) recommend(m *model, load float64) Recommendation {
	latest, selected := m.recordAt(m.Minute), getPolicy(int(m.SelectedPolicy))
	peak, scale := selected.evaluate(latest)
	capacity := min(square(peak+m.Calibrations[m.SelectedPolicy].Multiple*scale), float64(latest.CapacityLimit))
	result := Recommendation{Reason: ReasonRecentPeak, Load: square(peak), Window: time.Duration(selected.window.minutes(f.horizon)) * time.Minute}
	if selected.window.isPredicted() {
		result.Reason = ReasonForecast
	}

	if recentPeak := square(float64(latest.Peaks[observed5Minutes])); m.Age <= warmUpMinutes && recentPeak/warmUpUtilization > capacity {
		capacity = recentPeak / warmUpUtilization
		result = Recommendation{Reason: ReasonWarmingUp, Load: recentPeak, Window: 5 * time.Minute}
	}
	result.Headroom = max(0, capacity-result.Load)
	result.Replicas = toInt32(f.countReplicas(capacity))

	if needed := toInt32(math.Ceil(load / f.podCapacity)); needed > result.Replicas {
		return Recommendation{Replicas: needed, Reason: ReasonPresentLoad, Load: load}
	}
	return result
}

// countReplicas rounds a capacity from the model up to whole pods. It ignores an excess
// within float32 precision, so that a constant load of exactly n pods gives n.
func (f *Forecaster) countReplicas(capacity float64) float64 {
	const float32Tolerance = 1e-6
	return math.Ceil(capacity * (1 - float32Tolerance) / f.podCapacity)
}

// toInt32 saturates, and converts NaN to 0.
func toInt32(count float64) int32 {
	if count > 0 {
		return int32(min(count, math.MaxInt32))
	}
	return 0
}

func square(x float64) float64 { return x * x }
