package addonresizer

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/saturate"
)

// A Reason says why a container is resized or left alone.
type Reason string

const (
	// ReasonWithinRange means that every amount is near enough.
	ReasonWithinRange Reason = "WithinRange"
	// ReasonEmptyCluster means that the size is zero, which is more often a cache
	// that has not synced than the truth. Nothing is resized.
	ReasonEmptyCluster Reason = "EmptyCluster"
	// ReasonMissingResource means that a request or limit is not set. No delay applies.
	ReasonMissingResource Reason = "MissingResource"
	// ReasonScaleUp means that an amount is too low.
	ReasonScaleUp Reason = "ScaleUp"
	// ReasonScaleDown means that an amount is too high.
	ReasonScaleDown Reason = "ScaleDown"
	// ReasonScaleUpDelayed means that an amount is too low, but the last change is too recent.
	ReasonScaleUpDelayed Reason = "ScaleUpDelayed"
	// ReasonScaleDownDelayed means that an amount is too high, but the last change is too recent.
	ReasonScaleDownDelayed Reason = "ScaleDownDelayed"
)

// A Decision says whether to resize a container, and to what.
type Decision struct {
	// Resize says whether to write Resources now.
	Resize bool
	// Resources replaces the container's. Managed requests equal their limits, and
	// all else is copied. It is empty unless a resize is due or delayed.
	Resources corev1.ResourceRequirements
	Reason    Reason
	// Cause is the first resource that was missing or out of range. It sets the
	// direction for them all.
	Cause corev1.ResourceName
	// NotBefore is when a delayed resize falls due.
	NotBefore time.Time
}

// Decide says whether a container with the current resources should be resized
// for a cluster of the given size. The delays run from lastChange, which is when
// the caller last wrote a resize, or else when it started. A zero lastChange
// delays nothing.
func Decide(now, lastChange time.Time, size int64, formula Formula, current corev1.ResourceRequirements, config Config) (Decision, error) {
	decision, err := Review(size, formula, current, config)
	if err != nil {
		return Decision{}, err
	}
	return Delay(now, lastChange, decision, config), nil
}

// Review is [Decide] without the delays.
func Review(size int64, formula Formula, current corev1.ResourceRequirements, config Config) (Decision, error) {
	terms, err := parseTerms(size, formula, config)
	if err != nil {
		return Decision{}, err
	}
	if size == 0 {
		return Decision{Reason: ReasonEmptyCluster}, nil
	}
	reason, cause := findFirstViolation(terms, size, current, config)
	if reason == ReasonWithinRange {
		return Decision{Reason: reason}, nil
	}
	_, recommendation := config.offsets()
	target, larger := config.offsetSizes(size, recommendation)
	switch {
	case reason == ReasonScaleDown:
		target = larger
	case config.Estimator == Exponential:
		target = config.step(size) // the step of a smaller cluster can be below size
	}
	amounts, resources := estimate(terms, target), current.DeepCopy()
	resources.Limits, resources.Requests = merge(resources.Limits, amounts), merge(resources.Requests, amounts)
	return Decision{Resize: true, Resources: *resources, Reason: reason, Cause: cause}, nil
}

// Delay holds back a decision of [Review] that comes too soon after lastChange.
func Delay(now, lastChange time.Time, decision Decision, config Config) Decision {
	var delay time.Duration
	var delayed Reason
	switch decision.Reason {
	case ReasonScaleUp:
		delay, delayed = config.ScaleUpDelay, ReasonScaleUpDelayed
	case ReasonScaleDown:
		delay, delayed = config.ScaleDownDelay, ReasonScaleDownDelayed
	}
	if due := lastChange.Add(delay); delay > 0 && !lastChange.IsZero() && now.Before(due) {
		decision.Resize, decision.Reason, decision.NotBefore = false, delayed, due
	}
	return decision
}

// findFirstViolation looks in the same order as the resizer whose rule is in use: by
// resource under the threshold rule, and otherwise at all limits before any request.
func findFirstViolation(terms []term, size int64, current corev1.ResourceRequirements, config Config) (Reason, corev1.ResourceName) {
	acceptance, _ := config.offsets()
	smaller, larger := config.offsetSizes(size, acceptance)
	reason, cause := ReasonWithinRange, corev1.ResourceName("")
	for i := range terms {
		t := &terms[i]
		accepted := acceptedRange{low: t.at(smaller), high: t.at(larger), threshold: config.Threshold}
		if config.Estimator == Exponential {
			accepted.minimum = t.at(size)
		}
		if config.Threshold != nil {
			accepted.estimate = t.at(config.step(size))
		}
		if violation := accepted.evaluate(t, current.Limits); violation != ReasonWithinRange {
			return violation, t.name
		}
		if violation := accepted.evaluate(t, current.Requests); violation != ReasonWithinRange && reason == ReasonWithinRange {
			reason, cause = violation, t.name
			if config.Threshold != nil {
				break
			}
		}
	}
	return reason, cause
}

// An acceptedRange is low to high, and whatever is within the threshold of the estimate.
type acceptedRange struct {
	low, high, estimate int64
	threshold           *int32
	// minimum overrides both: a lower amount is never accepted.
	minimum int64
}

func (r acceptedRange) evaluate(t *term, list corev1.ResourceList) Reason {
	quantity, set := list[t.name]
	if !set {
		return ReasonMissingResource
	}
	amount := saturate.Scaled(quantity, t.unit)
	if amount < r.minimum {
		return ReasonScaleUp
	}
	if r.threshold != nil && r.estimate > 0 {
		percent, threshold := saturate.MulDivFloor(amount, 100, r.estimate), int64(*r.threshold)
		if percent >= 100-threshold && percent <= 100+threshold {
			return ReasonWithinRange
		}
	}
	switch {
	case amount < r.low:
		return ReasonScaleUp
	case amount > r.high:
		return ReasonScaleDown
	}
	return ReasonWithinRange
}

func merge(list, amounts corev1.ResourceList) corev1.ResourceList {
	if list == nil {
		return maps.Clone(amounts)
	}
	maps.Copy(list, amounts)
	return list
}
