package balancer

import (
	"cmp"
	"math/bits"
	"slices"
)

// The D'Hondt method hands out replicas one at a time, each to the target with
// the highest weight/(placed+1). Equivalently, a level rises from zero and each
// target holds floor(weight*level). Searching for the level takes a fixed number
// of steps, however many replicas there are.
//
// The level is a fixed-point number. Weights and counts are below 2^31, so 31
// whole bits fill any target, and with 31 fractional bits the smallest step adds
// at most one replica to each.
const (
	fractionBits = 31
	levelBits    = 31 + fractionBits
)

// apportion adds n replicas to the slots by weight, and returns how many did not fit.
func apportion(n int64, states []targetState) int64 {
	if n == 0 {
		return 0
	}
	var level uint64
	for bit := uint64(1) << (levelBits - 1); bit > 0; bit >>= 1 {
		var added int64
		for i := range states {
			added += states[i].gainAt(level | bit)
		}
		if added <= n {
			level |= bit
		}
	}
	// The next step would add too many. Its replicas go by exact rank, then by name.
	var next []*targetState
	for i := range states {
		s := &states[i]
		n -= s.assign(s.gainAt(level))
		if n > 0 && s.gainAt(level+1) > 0 {
			next = append(next, s)
		}
	}
	slices.SortStableFunc(next, func(a, b *targetState) int {
		return cmp.Compare(b.weight*(a.placed+1), a.weight*(b.placed+1))
	})
	for _, s := range next {
		n -= s.assign(min(n, 1))
	}
	return n
}

// gainAt is how many more replicas the slot holds at a level.
func (s *targetState) gainAt(level uint64) int64 {
	share, _ := bits.Mul64(uint64(s.weight)<<(64-fractionBits), level)
	return max(0, min(int64(share), s.limit)-s.placed)
}
