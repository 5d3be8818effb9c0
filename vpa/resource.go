package vpa

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/internal/saturate"
)

// A Resource is CPU, counted in millicores, or memory, counted in bytes.
type Resource int

// The resources that are sized.
const (
	CPU Resource = iota
	Memory

	resourceCount
)

const (
	// MaxAmount is the greatest sample and the greatest target: 100 TB.
	MaxAmount = 100_000_000_000_000
	// Unbounded is the upper bound when it is unknown.
	Unbounded = math.MaxInt64
)

// Name returns the resource's name in a corev1.ResourceList.
func (r Resource) Name() corev1.ResourceName {
	if r == CPU {
		return corev1.ResourceCPU
	}
	return corev1.ResourceMemory
}

// String returns "cpu" or "memory".
func (r Resource) String() string { return string(r.Name()) }

// Quantity returns an amount of the resource as a quantity.
func (r Resource) Quantity(amount int64) resource.Quantity {
	if r == CPU {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return *resource.NewQuantity(amount, resource.BinarySI)
}

// in returns the amount of the resource in a list, or 0 if it is absent.
func (r Resource) in(list corev1.ResourceList) int64 {
	quantity, found := list[r.Name()]
	switch {
	case !found:
		return 0
	case r == CPU:
		return saturate.Milli(quantity)
	}
	return saturate.Value(quantity)
}

func (r Resource) set(list *corev1.ResourceList, amount int64) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[r.Name()] = r.Quantity(amount)
}

// An Estimate is a target request, and the range of requests that are
// close enough to be left alone.
type Estimate struct {
	Lower  int64 `json:"lower"`
	Target int64 `json:"target"`
	Upper  int64 `json:"upper"` // may be [Unbounded]
}

func (e Estimate) each(f func(int64) int64) Estimate {
	return Estimate{f(e.Lower), f(e.Target), f(e.Upper)}
}

// within lets high win if the two cross.
func (e Estimate) within(low, high int64) Estimate {
	return Estimate{min(max(e.Lower, low), high), min(max(e.Target, low), high), min(max(e.Upper, low), high)}
}

// ordered widens the bounds to hold the target.
func (e Estimate) ordered() Estimate {
	if e.Upper >= MaxAmount {
		e.Upper = Unbounded
	}
	return Estimate{min(e.Lower, e.Target), e.Target, max(e.Upper, e.Target)}
}

// A Size is the decision on one resource of one container, with
// Lower <= Target <= Upper. A Target of zero means that there is none.
type Size struct {
	Estimate
	// Uncapped is the target before any minimum or maximum was applied.
	Uncapped int64 `json:"uncapped"`
	// Reason is what set the target, or why there is none.
	Reason Reason `json:"reason"`
}

// truncate converts to an amount, stopping at 0 and MaxAmount. NaN gives 0.
func truncate(x float64) int64 {
	if !(x > 0) {
		return 0
	}
	if x > MaxAmount {
		return MaxAmount
	}
	return int64(x)
}

// A bound is an amount and what is behind it.
type bound struct {
	amount int64
	reason Reason
}

type interval struct{ low, high bound }

// between returns the interval from low to high. A high of 0 is no bound.
func between(low int64, lowReason Reason, high int64, highReason Reason) interval {
	if high == 0 {
		high = Unbounded
	}
	return interval{bound{low, lowReason}, bound{high, highReason}}
}

// clamp lets the high end win if the ends cross.
func (i interval) clamp(b bound) bound {
	if b.amount < i.low.amount {
		b = i.low
	}
	if b.amount > i.high.amount {
		b = i.high
	}
	return b
}

func (i interval) clampAmount(amount int64) int64 {
	return min(max(amount, i.low.amount), i.high.amount)
}

func (i *interval) clampSize(s *Size) {
	if max(s.Target, i.low.amount) > i.high.amount {
		s.Reason = i.high.reason
	} else if s.Target < i.low.amount {
		s.Reason = i.low.reason
	}
	s.Estimate = s.within(i.low.amount, i.high.amount)
}

// within returns as much of i as outer allows.
func (i interval) within(outer interval) interval {
	return interval{outer.clamp(i.low), outer.clamp(i.high)}
}
