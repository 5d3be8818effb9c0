package hpa

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/hpa/forecast"
)

// Config holds the settings that a spec has no field for. The zero value gives
// the defaults of kube-controller-manager, with every optional stage off.
type Config struct {
	// Tolerance is how far a metric may be from its target, as a fraction of
	// it, before the count changes. The spec's behavior overrides it for each
	// direction. Nil means 0.1.
	Tolerance *resource.Quantity

	// DownscaleStabilization is the scale-down window of a spec that sets none,
	// at most an hour. Nil means 5 minutes, or none if every metric has a
	// Forecast, which calibrates its own window.
	DownscaleStabilization *time.Duration

	// CPUInitializationPeriod is how long after its start a pod's CPU sample
	// counts only if it was wholly taken while the pod was ready. Nil means 5
	// minutes.
	CPUInitializationPeriod *time.Duration

	// InitialReadinessDelay tells an unready pod that was never ready from one
	// that was: the former's readiness last changed within this time of its
	// start. Nil means 30 seconds.
	InitialReadinessDelay *time.Duration

	// Cooldown is how long a workload keeps a replica after a metric was last
	// over its activation threshold. Setting it, or any metric's
	// ActivationThreshold, turns on [Autoscaler.Activate]. Nil then means 5
	// minutes.
	Cooldown *time.Duration

	// Schedules replace the spec's bounds during recurring windows.
	Schedules []Schedule

	// Metrics is empty, or has one entry for each metric of the spec, in order.
	Metrics []MetricConfig
}

// MetricConfig holds one metric's optional settings.
type MetricConfig struct {
	// Tolerance overrides every other tolerance, in both directions. Zero suits
	// a metric that counts jobs, each of which needs a replica.
	Tolerance *resource.Quantity

	// ActivationThreshold is the value that an Object or External metric must
	// exceed to keep the workload from zero. Nil means 0; see [Config.Cooldown].
	ActivationThreshold *resource.Quantity

	// Fallback turns on [Metric.FallBack].
	Fallback *Fallback

	// Windows turns on [Metric.Smooth].
	Windows *Windows

	// Forecast turns on [Metric.Predict], and excludes Windows. The metric's target
	// is then the load above which a pod leaves load unserved, and the headroom is
	// added to that. The metric must be able to exceed the target.
	Forecast *forecast.Config
}

// A Fallback gives the count to propose when a metric keeps failing. It applies
// once both FailureThreshold and After are met.
type Fallback struct {
	// Replicas is the count that Mode refers to.
	Replicas int32
	// Mode is FallbackStatic if empty.
	Mode FallbackMode
	// FailureThreshold is how many failures in a row are tolerated before it applies.
	FailureThreshold int32
	// After is how long the failures must have lasted.
	After time.Duration
}

// A FallbackMode chooses between [Fallback.Replicas] and the current count. The
// values are those of KEDA's fallback.behavior.
type FallbackMode string

// The fallback modes.
const (
	FallbackStatic                  FallbackMode = "static"
	FallbackCurrentReplicas         FallbackMode = "currentReplicas"
	FallbackCurrentReplicasIfHigher FallbackMode = "currentReplicasIfHigher"
	FallbackCurrentReplicasIfLower  FallbackMode = "currentReplicasIfLower"
)

// Windows holds the stable and panic windows of one metric. The zero value gives
// Knative's defaults.
type Windows struct {
	// Stable is the time over which load is averaged, and for which a panic
	// outlasts its burst, at most an hour. Zero means a minute.
	Stable time.Duration
	// Panic is the time over which load is averaged to detect a burst, at most
	// Stable. Zero means a tenth of Stable.
	Panic time.Duration
	// PanicThresholdPercent is the demand, as a percentage of the ready pods,
	// that starts a panic. It must be over 100. Zero means 200.
	PanicThresholdPercent int32
}
