package solver

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

// compactionRatio amortizes compact: it runs once one in this many active items is exhausted.
const compactionRatio = 8

// remainingItems is the residual problem: the copies that are in no bin, and the unused limits.
type remainingItems struct {
	*model
	counts     []int // by item
	totalCount int
	// active lists the items with a positive count, and exhaustedCount others that compact has not removed.
	active         []int
	isActive       []bool // by item
	exhaustedCount int

	demand       []float64 // the total size, dimensionCount values for each group
	binsRequired []float64 // by counter: the bins needed by the items that have it as their selfLimit
	limitSlack   []int64   // by limit
}

func (r *remainingItems) init(m *model) {
	*r = remainingItems{
		model:        m,
		counts:       make([]int, len(m.items)),
		isActive:     make([]bool, len(m.items)),
		demand:       make([]float64, len(m.groups)*m.dimensionCount),
		binsRequired: make([]float64, m.counterCount),
		limitSlack:   slices.Clone(m.limits),
	}
}

// clearItems removes all items. It does not change limitSlack.
func (r *remainingItems) clearItems() {
	for _, i := range r.active {
		r.counts[i] = 0
		r.isActive[i] = false
		if limit := r.items[i].selfLimit; limit.isSet() {
			r.binsRequired[limit.counter] = 0
		}
	}
	r.active = r.active[:0]
	r.totalCount = 0
	r.exhaustedCount = 0
	clear(r.demand)
}

// reset restores the state in which no bin is open.
func (r *remainingItems) reset() {
	r.clearItems()
	copy(r.limitSlack, r.limits)
	for i := range r.items {
		r.addCopies(i, r.items[i].count)
	}
}

// addCopies adds count copies of item i. A negative count removes copies.
func (r *remainingItems) addCopies(i, count int) {
	it := &r.items[i]
	r.counts[i] += count
	r.totalCount += count
	if !r.isActive[i] {
		r.isActive[i] = true
		r.active = append(r.active, i)
	} else if r.counts[i] == 0 {
		r.exhaustedCount++
	}
	vector.AddScaled(r.groupDemand(it.group), r.size(i), float64(count))
	if it.selfLimit.isSet() {
		r.binsRequired[it.selfLimit.counter] += float64(count) / float64(it.selfLimit.maxCopies)
	}
}

func (r *remainingItems) groupDemand(group int) []float64 {
	return r.demand[group*r.dimensionCount:][:r.dimensionCount]
}

// applyPattern removes the copies in p, and consumes the limits of its bins.
func (r *remainingItems) applyPattern(p pattern) {
	for _, entry := range p.contents {
		r.addCopies(entry.Item, -entry.Count*p.binCount)
	}
	r.consumeLimits(p.bin, p.binCount)
}

// revertPattern is the inverse of applyPattern.
func (r *remainingItems) revertPattern(p pattern) {
	p.binCount = -p.binCount
	r.applyPattern(p)
}

// consumeLimits subtracts the limit usage of binCount bins. A negative binCount releases it.
func (r *remainingItems) consumeLimits(bin, binCount int) {
	for _, usage := range r.bins[bin].limitUsage {
		r.limitSlack[usage.Index] -= usage.Amount * int64(binCount)
	}
}

// compact removes the exhausted items from active, if there are enough of them.
func (r *remainingItems) compact() {
	if r.exhaustedCount*compactionRatio < len(r.active) {
		return
	}
	r.active = slices.DeleteFunc(r.active, func(i int) bool {
		r.isActive[i] = r.counts[i] > 0
		return !r.isActive[i]
	})
	r.exhaustedCount = 0
}

// appendContents appends each item that has remaining copies, with their count.
func (r *remainingItems) appendContents(contents []ItemCount) []ItemCount {
	for _, i := range r.active {
		if r.counts[i] > 0 {
			contents = append(contents, ItemCount{i, r.counts[i]})
		}
	}
	return contents
}

// maxBinsWithinLimits returns how many more bins of type bin the limits allow.
func (r *remainingItems) maxBinsWithinLimits(bin int) int {
	binCount := int64(r.copyCount)
	for _, usage := range r.bins[bin].limitUsage {
		binCount = min(binCount, r.limitSlack[usage.Index]/usage.Amount)
	}
	return int(max(binCount, 0))
}

// canOpen reports whether the limits allow another bin of type bin.
func (r *remainingItems) canOpen(bin int) bool { return r.maxBinsWithinLimits(bin) > 0 }

// maxBinsWithContents returns how many bins with these contents the limits and the remaining copies allow.
func (r *remainingItems) maxBinsWithContents(bin int, contents []ItemCount) int {
	binCount := r.maxBinsWithinLimits(bin)
	for _, entry := range contents {
		binCount = min(binCount, r.counts[entry.Item]/entry.Count)
	}
	return binCount
}
