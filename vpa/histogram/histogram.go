package histogram

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// MaxWeight is the greatest weight of one sample. It keeps every sum finite.
	MaxWeight = 1e100
	// Epsilon is the weight below which the lowest and highest buckets count
	// as empty. Keep the weights of samples well above it.
	Epsilon = 1e-4
	// MaxHalfLife is the longest half-life, other than none.
	MaxHalfLife = 10 * 365 * 24 * time.Hour

	// New samples weigh more instead of old ones less. After this many
	// half-lives everything is scaled back, long before a float could overflow.
	maxExponent = 100
	// roundoff is the share of a sum that is put down to rounding, so that a
	// tie does not depend on the order of the additions.
	roundoff = 1e-12
	// The start of 2200. Differences of times up to then fit a time.Duration.
	maxUnixSeconds = 7258118400
)

var errUninitialized = errors.New("histogram was not made by New")

// A Histogram holds weighted, decaying samples. Make it with [New] and copy it
// with [Histogram.Clone]. It is not safe for concurrent use, except that reads
// may run together.
type Histogram struct {
	buckets  *Buckets
	halfLife time.Duration
	// A sample taken at reference, in Unix nanoseconds, is stored at its own weight.
	reference int64
	total     float64
	// weights[i] belongs to bucket first+i.
	first   int
	weights []float64
}

// New returns an empty histogram. With a halfLife of zero nothing decays.
func New(buckets *Buckets, halfLife time.Duration) (Histogram, error) {
	if buckets == nil || buckets.Len() == 0 {
		return Histogram{}, errors.New("buckets: required; make it with Exponential, Linear or Edges")
	}
	if halfLife < 0 || halfLife > MaxHalfLife {
		return Histogram{}, fmt.Errorf("halfLife: %v must be from 0 to %v", halfLife, MaxHalfLife)
	}
	return Histogram{buckets: buckets, halfLife: halfLife}, nil
}

// Clone returns an independent copy.
func (h *Histogram) Clone() Histogram {
	clone := *h
	clone.weights = slices.Clone(h.weights)
	return clone
}

// Add records a sample taken between 1970 and 2199. After an error the
// histogram is unchanged.
func (h *Histogram) Add(value, weight float64, at time.Time) error {
	if err := h.check(value, weight, at); err != nil || weight == 0 {
		return err
	}
	weight = h.toStoredWeight(weight, at)
	index := h.buckets.Index(value)
	if uint(index-h.first) >= uint(len(h.weights)) {
		h.growToInclude(index, index)
	}
	h.weights[index-h.first] += weight
	h.total += weight
	return nil
}

// Subtract takes back a sample that was added with the same arguments. No
// bucket goes below zero.
func (h *Histogram) Subtract(value, weight float64, at time.Time) error {
	if err := h.check(value, weight, at); err != nil {
		return err
	}
	i := h.buckets.Index(value) - h.first
	if uint(i) >= uint(len(h.weights)) || weight == 0 {
		return nil
	}
	weight *= math.Exp2(h.halfLivesTo(at.UnixNano()))
	if h.weights[i] -= weight; h.weights[i] < max(Epsilon, weight*roundoff) {
		h.weights[i] = 0
	}
	// Subtracting from the total would lose the light samples to cancellation.
	h.total = sum(h.weights)
	return nil
}

// Merge adds all of other's samples, and leaves other unchanged. The two must
// have the same buckets and half-life.
func (h *Histogram) Merge(other *Histogram) error {
	switch {
	case h.buckets == nil || other == nil || other.buckets == nil:
		return errUninitialized
	case !h.buckets.equal(other.buckets):
		return errors.New("other has different buckets")
	case h.halfLife != other.halfLife:
		return fmt.Errorf("other has a half-life of %v, not %v", other.halfLife, h.halfLife)
	case other.total == 0:
		return nil
	}
	if h.total == 0 || other.reference > h.reference {
		h.rebase(other.reference)
	}
	factor := math.Exp2(h.halfLivesTo(other.reference))
	h.growToInclude(other.first, other.first+len(other.weights)-1)
	// The total is summed on the way, in the order of the buckets.
	offset := other.first - h.first
	total, weights := sum(h.weights[:offset]), h.weights[offset:][:len(other.weights)]
	for i, weight := range other.weights {
		weights[i] += float64(weight * factor)
		total += weights[i]
	}
	for _, weight := range h.weights[offset+len(weights):] {
		total += weight
	}
	h.total = total
	return nil
}

// Empty reports whether no bucket weighs as much as [Epsilon].
func (h *Histogram) Empty() bool {
	low, high := h.findNonEmptyRange(Epsilon)
	return low == high
}

// Percentile returns the upper edge of the first bucket at which the running
// weight reaches the fraction p of the total; for the last bucket, its start.
// An empty histogram gives 0. A p outside [0, 1] is taken for the nearer end,
// and NaN for 1.
func (h *Histogram) Percentile(p float64) float64 {
	ps := [1]float64{p}
	h.Percentiles(ps[:])
	return ps[0]
}

// Percentiles replaces each fraction in ps with its [Histogram.Percentile].
// Rising fractions take one pass over the buckets.
func (h *Histogram) Percentiles(ps []float64) {
	low, high := h.findNonEmptyRange(Epsilon)
	if low == high {
		clear(ps)
		return
	}
	weights := h.weights[low:high]
	at, running, previous := 0, weights[0], 0.0
	for i, p := range ps {
		if !(p >= previous) {
			at, running = 0, weights[0]
		}
		previous = p
		threshold := p * h.total * (1 - roundoff)
		// Four buckets at a time, whose additions do not wait for the running sum.
		for rest := weights[at+1:]; len(rest) >= 4; rest = rest[4:] {
			next := running + ((rest[0] + rest[1]) + (rest[2] + rest[3]))
			if next >= threshold {
				break
			}
			at, running = at+4, next
		}
		for !(running >= threshold) && at < len(weights)-1 {
			at++
			running += weights[at]
		}
		ps[i] = h.buckets.Start(h.first + low + at + 1)
	}
}

func (h *Histogram) check(value, weight float64, at time.Time) error {
	switch {
	case h.buckets == nil:
		return errUninitialized
	case !(value >= 0 && value <= math.MaxFloat64):
		return fmt.Errorf("value: %v must be finite and not negative", value)
	case !(weight >= 0 && weight <= MaxWeight):
		return fmt.Errorf("weight: %v must be from 0 to %v", weight, MaxWeight)
	case uint64(at.Unix()) >= maxUnixSeconds:
		return fmt.Errorf("time: %v must be from 1970 to 2199", at)
	}
	return nil
}

// toStoredWeight returns what a weight at the given time adds, moving the reference if need be.
func (h *Histogram) toStoredWeight(weight float64, at time.Time) float64 {
	exponent := h.halfLivesTo(at.UnixNano())
	if exponent > maxExponent || h.total == 0 {
		// References a whole number of half-lives apart rescale exactly.
		h.rebase(at.Round(h.halfLife).UnixNano())
		exponent = h.halfLivesTo(at.UnixNano())
	}
	// The conversion keeps a compiler from fusing this product into a sum.
	return float64(weight * math.Exp2(exponent))
}

func (h *Histogram) halfLivesTo(nanos int64) float64 {
	if h.halfLife == 0 {
		return 0
	}
	return float64(nanos-h.reference) / float64(h.halfLife)
}

// rebase moves the reference, and frees the outer buckets that have faded.
func (h *Histogram) rebase(reference int64) {
	if h.total > 0 {
		factor := math.Exp2(-h.halfLivesTo(reference))
		for i := range h.weights {
			h.weights[i] *= factor
		}
	}
	low, high := h.findNonEmptyRange(Epsilon * roundoff)
	h.first, h.weights = h.first+low, slices.Clone(h.weights[low:high])
	h.reference, h.total = reference, sum(h.weights)
}

// findNonEmptyRange returns the part of weights that is left without the outer ones below least.
func (h *Histogram) findNonEmptyRange(least float64) (low, high int) {
	high = len(h.weights)
	for low < high && h.weights[low] < least {
		low++
	}
	for low < high && h.weights[high-1] < least {
		high--
	}
	return low, high
}

// growToInclude makes room for the buckets from low to high, both included.
func (h *Histogram) growToInclude(low, high int) {
	if len(h.weights) == 0 {
		h.first, h.weights = low, make([]float64, high-low+1)
		return
	}
	// Spare room in proportion keeps a steady drift from costing quadratic time.
	extra := len(h.weights) / 16
	first, end := h.first, h.first+len(h.weights)
	if low < first {
		first = max(0, min(low, first-extra))
	}
	if high >= end {
		end = min(h.buckets.Len(), max(high+1, end+extra))
	}
	if end-first > len(h.weights) {
		weights := make([]float64, end-first)
		copy(weights[h.first-first:], h.weights)
		h.first, h.weights = first, weights
	}
}

func sum(weights []float64) (total float64) {
	for _, weight := range weights {
		total += weight
	}
	return total
}
