package vpa

import (
	"cmp"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/validation"
)

// An Estimator turns usage into an estimate. It is asked only about resources
// that have samples. The [Recommender] puts the result in order and applies
// OOMs, floors, rounding and policy to it. [Percentile] and [Adaptive] are safe
// for concurrent use; your own must be if its Recommender is shared.
type Estimator interface {
	Estimate(usage *Usage, r Resource) Estimate
}

// A ContainerEstimator is an [Estimator] that also learns which container it sizes. A
// [Recommender] calls EstimateContainer instead of Estimate.
type ContainerEstimator interface {
	Estimator
	EstimateContainer(container Container, usage *Usage, r Resource) Estimate
}

// A Container describes what a [ContainerEstimator] sizes. The estimator must not change it.
type Container struct {
	Autoscaler *Autoscaler
	Name       string
	// Requests and Limits are those in effect in the newest pod that has the container. They are
	// nil if no such pod was supplied.
	Requests, Limits corev1.ResourceList
}

func describeContainer(a *Autoscaler, name string, pods []*corev1.Pod) Container {
	container := Container{Autoscaler: a, Name: name}
	var newest *corev1.Pod
	for _, pod := range pods {
		spec := findLongRunningContainer(pod, name)
		if spec == nil {
			continue
		}
		if newest == nil || cmp.Or(pod.CreationTimestamp.Compare(newest.CreationTimestamp.Time), comparePods(pod, newest)) > 0 {
			resources := effectiveResources(pod, spec)
			newest, container.Requests, container.Limits = pod, resources.Requests, resources.Limits
		}
	}
	return container
}

// Percentile is upstream's estimator: percentiles of the decayed history, plus
// a margin, with bounds that narrow as the history grows. Its zero value means
// upstream's defaults.
type Percentile struct {
	CPU, Memory Percentiles
	// Margin is the fraction added to each percentile. The default is 0.15.
	Margin *float64
	// ConfidenceInterval is the length of history at which the upper bound is
	// twice its percentile. The default is a day.
	ConfidenceInterval time.Duration
}

// Percentiles are fractions from 0 to 1. Zero means the default: 0.5, 0.9 and 0.95.
type Percentiles struct{ Lower, Target, Upper float64 }

// Estimate implements [Estimator].
func (p Percentile) Estimate(usage *Usage, r Resource) Estimate {
	configured := &p.CPU
	if r == Memory {
		configured = &p.Memory
	}
	values := [...]float64{0.5, 0.9, 0.95}
	if *configured != (Percentiles{}) {
		values = [...]float64{cmp.Or(configured.Lower, values[0]), cmp.Or(configured.Target, values[1]), cmp.Or(configured.Upper, values[2])}
	}
	// The divisions go first, to run during the scan.
	confidence := usage.ResourceConfidence(r, cmp.Or(p.ConfidenceInterval, day))
	confidenceFactor := 1 + 0.001/confidence
	narrow, widen := 1/(confidenceFactor*confidenceFactor), 1+1/confidence
	usage.Percentiles(r, values[:])
	margin := ptr.Deref(p.Margin, 0.15)
	for i := range values {
		amount := truncate(values[i])
		values[i] = float64(amount + truncate(float64(amount)*margin))
	}
	return Estimate{Lower: truncate(values[0] * narrow), Target: truncate(values[1]), Upper: truncate(values[2] * widen)}
}

func (p Percentile) validate() field.ErrorList {
	var c validation.Checker
	c.Add(withFieldPrefix("CPU", p.CPU.validate())...)
	c.Add(withFieldPrefix("Memory", p.Memory.validate())...)
	c.NonNegative(nil, "Margin", ptr.Deref(p.Margin, 0))
	c.NonNegative(nil, "ConfidenceInterval", p.ConfidenceInterval)
	return c.Errors
}

func (p Percentiles) validate() field.ErrorList {
	var c validation.Checker
	c.InRange(nil, "Lower", p.Lower, 0, 1)
	c.InRange(nil, "Target", p.Target, 0, 1)
	c.InRange(nil, "Upper", p.Upper, 0, 1)
	return c.Errors
}

// Adaptive sizes memory to the highest peak of the last 14 days, plus headroom
// that fits the container:
//
//	target = peak × (1 + (Headroom + BurstHeadroom × burstiness) / √days)
//
// Burstiness is 1 − mean/peak: 0 for flat usage, and near 1 for rare spikes. Days
// runs from 1 to 14. On two public traces it overran on less than half as many
// days as [Percentile]. It asks for more, and takes 14 days to give memory back.
type Adaptive struct {
	// Headroom defaults to 0.28, and BurstHeadroom to 0.25.
	Headroom, BurstHeadroom *float64
	// CPU is estimated by percentile, since going over slows a container and does not kill it.
	CPU Percentile
}

// Estimate implements [Estimator].
func (a Adaptive) Estimate(usage *Usage, r Resource) Estimate {
	if r == CPU {
		return a.CPU.Estimate(usage, r)
	}
	recent := usage.RecentMemory()
	peak := float64(max(recent.Peak, 1))
	burstiness := max(0, 1-float64(recent.Mean)/peak)
	// The conversion keeps a compiler from fusing the product into the sum.
	fraction := ptr.Deref(a.Headroom, 0.28) + float64(ptr.Deref(a.BurstHeadroom, 0.25)*burstiness)
	headroom := peak * fraction / math.Sqrt(max(recent.Days, 1))
	return Estimate{
		Lower:  truncate(peak + headroom/2),
		Target: truncate(peak + headroom),
		Upper:  truncate((peak + headroom) * (1 + 1/recent.Days)),
	}
}

func (a Adaptive) validate() field.ErrorList {
	var c validation.Checker
	c.NonNegative(nil, "Headroom", ptr.Deref(a.Headroom, 0))
	c.NonNegative(nil, "BurstHeadroom", ptr.Deref(a.BurstHeadroom, 0))
	c.Add(withFieldPrefix("CPU", a.CPU.validate())...)
	return c.Errors
}
