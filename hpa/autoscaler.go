package hpa

import (
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// An Autoscaler is a validated spec and Config. It holds no state and never
// changes, so it is safe for concurrent use. Make a new one when the spec changes.
type Autoscaler struct {
	metrics    []*Metric
	specBounds Bounds
	schedules  []compiledSchedule // sorted by name
	behavior   *autoscalingv2.HorizontalPodAutoscalerBehavior

	// A recommendation counts while its age is less than the window.
	upWindow, downWindow              time.Duration
	cpuInitialization, readinessDelay time.Duration

	activates bool
	cooldown  time.Duration
}

// New defaults and validates spec, and keeps no reference to it or to config. It
// rejects what [Validate] does, but never reads ScaleTargetRef.
func New(spec autoscalingv2.HorizontalPodAutoscalerSpec, config Config) (*Autoscaler, error) {
	spec = WithDefaults(spec)
	var c checker
	c.checkSpec(field.NewPath("spec"), &spec)
	c.checkConfig(&config, spec.Metrics)
	var schedules []compiledSchedule
	for i := range config.Schedules {
		schedules = append(schedules, c.compileSchedule(field.NewPath("Config", "Schedules").Index(i), &config.Schedules[i], &spec))
	}
	slices.SortFunc(schedules, func(a, b compiledSchedule) int { return strings.Compare(a.name, b.name) })
	if err := c.Err(); err != nil {
		return nil, err
	}

	a := &Autoscaler{
		specBounds:        Bounds{MinReplicas: *spec.MinReplicas, MaxReplicas: spec.MaxReplicas},
		schedules:         schedules,
		behavior:          spec.Behavior,
		downWindow:        config.getDownscaleStabilization(),
		cpuInitialization: ptr.Deref(config.CPUInitializationPeriod, defaultCPUInitializationPeriod),
		readinessDelay:    ptr.Deref(config.InitialReadinessDelay, defaultInitialReadinessDelay),
		cooldown:          ptr.Deref(config.Cooldown, defaultCooldown),
	}
	hasThreshold := func(m MetricConfig) bool { return m.ActivationThreshold != nil }
	a.activates = config.Cooldown != nil || slices.ContainsFunc(config.Metrics, hasThreshold)

	both := toNanoUnits(config.Tolerance, defaultTolerance)
	shared := tolerance{down: both, up: both}
	if behavior := spec.Behavior; behavior != nil {
		shared = tolerance{down: toNanoUnits(behavior.ScaleDown.Tolerance, both), up: toNanoUnits(behavior.ScaleUp.Tolerance, both)}
		a.upWindow = seconds(*behavior.ScaleUp.StabilizationWindowSeconds)
		if window := behavior.ScaleDown.StabilizationWindowSeconds; window != nil {
			a.downWindow = seconds(*window)
		}
	} else if a.downWindow > 0 {
		// Without behavior, Kubernetes includes the window's far edge.
		a.downWindow++
	}

	for i := range spec.Metrics {
		var settings MetricConfig
		if len(config.Metrics) > 0 {
			settings = config.Metrics[i]
		}
		if err := a.addMetric(&spec.Metrics[i], settings, shared); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Metrics returns the metrics of the spec, or the default one if it has none.
func (a *Autoscaler) Metrics() []*Metric { return slices.Clone(a.metrics) }
