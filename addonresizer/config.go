package addonresizer

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/validation"
)

const defaultMinClusterSize = 16

// An Estimator turns the cluster's size into the size that the formula is applied to.
type Estimator string

const (
	// Linear uses the cluster's size as it is.
	Linear Estimator = "linear"
	// Exponential rounds the size up to a step. Steps start at MinClusterSize and
	// grow by half: 16, 24, 36, 54, 81, 121. Whatever the offsets and the threshold,
	// no amount stays below Base + Extra*size.
	Exponential Estimator = "exponential"
)

// Config holds the optional settings. The zero value is the linear estimator with
// offsets of 20% and 10%, and no delays. Percentages run from 0 to 100.
type Config struct {
	// Estimator is Linear if empty.
	Estimator Estimator
	// MinClusterSize is the exponential estimator's first step. It is 16 if zero,
	// and cannot be 1, from which steps would not grow.
	MinClusterSize int64

	// Threshold selects the rule of Addon Resizer 1.8: an amount is accepted within
	// this percentage of the estimate, and a resize writes the estimate. It does so
	// by making both offsets default to 0, except that the exponential estimator
	// keeps its AcceptanceOffset, or one node at a step's edge would resize each
	// time that it came or went.
	Threshold *int32
	// AcceptanceOffset accepts any amount that suits a cluster this many percent
	// smaller or larger. Nil means 20.
	AcceptanceOffset *int32
	// RecommendationOffset makes a resize stop short: growing writes the amounts for
	// a cluster this many percent smaller, and shrinking for one as much larger. It
	// cannot exceed AcceptanceOffset, or a resize would itself be out of range. Nil
	// means 10, or AcceptanceOffset if that is less.
	RecommendationOffset *int32

	// ScaleUpDelay and ScaleDownDelay are how long after the last change a resize
	// in that direction must wait.
	ScaleUpDelay, ScaleDownDelay time.Duration
}

// offsets returns the two offsets with their defaults filled in.
func (c Config) offsets() (acceptance, recommendation int32) {
	switch {
	case c.AcceptanceOffset != nil:
		acceptance = *c.AcceptanceOffset
	case c.Threshold == nil || c.Estimator == Exponential:
		acceptance = 20
	}
	switch {
	case c.RecommendationOffset != nil:
		recommendation = *c.RecommendationOffset
	case c.Threshold == nil:
		recommendation = min(10, acceptance)
	}
	return acceptance, recommendation
}

func (c Config) validate(checker *validation.Checker) {
	acceptance, recommendation := c.offsets()
	checker.OneOf(nil, "Config.Estimator", cmp.Or(c.Estimator, Linear), Linear, Exponential)
	checker.AtLeast(nil, "Config.MinClusterSize", cmp.Or(c.MinClusterSize, defaultMinClusterSize), 2)
	checker.InRange(nil, "Config.Threshold", ptr.Deref(c.Threshold, 0), 0, 100)
	checker.InRange(nil, "Config.AcceptanceOffset", acceptance, 0, 100)
	checker.InRange(nil, "Config.RecommendationOffset", recommendation, 0, acceptance)
	checker.NonNegative(nil, "Config.ScaleUpDelay", c.ScaleUpDelay)
	checker.NonNegative(nil, "Config.ScaleDownDelay", c.ScaleDownDelay)
}
