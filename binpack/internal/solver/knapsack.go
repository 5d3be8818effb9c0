package solver

import (
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

const (
	// defaultWindowSize is the number of items compared at each step. More cost more time than they save.
	defaultWindowSize = 96
	// maxScannedItems is the number of active items above which they are sampled instead of scanned.
	maxScannedItems = maxScannedWindows * defaultWindowSize
	// maxStepLoad is the fraction of the residual capacity that one step may fill with copies of
	// one item. Each step changes the proportions of that capacity, and so the best item.
	maxStepLoad = 0.4
	// attemptsPerStep extends the scan after each added item, so that it continues while it is productive.
	attemptsPerStep = 4
	// capacityPadding puts the packed of an exact fit below 1, and of one unit too many above 1. It
	// also prevents division by zero.
	capacityPadding = 0.5
)

// knapsack maximizes the value in one bin, choosing from the remaining items without removing them.
type knapsack struct {
	*solver
	bin        int
	itemValues []float64

	steps           []ItemCount // the additions, in order
	packedCounts    []int       // by item
	value           float64
	residual        []float64 // the unused capacity
	inverseResidual []float64 // as of the last updateInverseResidual
	counters        []int64
	counterMaxima   []int64 // by counter: the lowest maximum among the packed items
	maximaUndoLog   []int64

	window []int // the sampled items
	search branchAndBound
}

func (k *knapsack) init(s *solver) {
	*k = knapsack{
		solver:          s,
		packedCounts:    make([]int, len(s.items)),
		residual:        make([]float64, s.dimensionCount),
		inverseResidual: make([]float64, s.dimensionCount),
		counters:        make([]int64, s.counterCount),
		counterMaxima:   slices.Repeat([]int64{math.MaxInt64}, s.counterCount),
		search:          branchAndBound{knapsack: k},
	}
}

// reset starts an empty bin of type bin, with itemValues as the objective.
func (k *knapsack) reset(bin int, itemValues []float64) {
	k.truncate(0)
	k.bin = bin
	k.itemValues = itemValues
	k.value = 0
	copy(k.residual, k.bins[bin].capacity)
}

// countAvailable returns how many more copies of item i remain and satisfy the counters.
func (k *knapsack) countAvailable(i int) int {
	count := int64(k.remaining.counts[i] - k.packedCounts[i])
	if k.counterCount == 0 {
		return int(count)
	}
	it := &k.items[i]
	for _, increment := range it.increments {
		slack := k.counterMaxima[increment.Index] - k.counters[increment.Index]
		count = min(count, slack/increment.Amount)
	}
	for _, maxCount := range it.maxCounts {
		slack := maxCount.Amount - k.counters[maxCount.Index]
		if slack < 0 {
			return 0
		}
		if increment := findAmount(it.increments, maxCount.Index); increment > 0 {
			count = min(count, slack/increment)
		}
	}
	return int(count)
}

// countAddable is countAvailable, limited by the residual capacity.
func (k *knapsack) countAddable(i int) int {
	return min(k.countAvailable(i), int(countFitting(k.residual, k.size(i))))
}

// canAdd is a faster countAddable(i) > 0.
func (k *knapsack) canAdd(i int) bool {
	for d, size := range k.size(i) {
		if size > k.residual[d] {
			return false
		}
	}
	return k.countAvailable(i) > 0
}

// push adds count copies of item i as one step.
func (k *knapsack) push(i, count int) {
	k.steps = append(k.steps, ItemCount{i, count})
	k.updateTotals(i, count)
	for _, maxCount := range k.items[i].maxCounts {
		previous := k.counterMaxima[maxCount.Index]
		k.maximaUndoLog = append(k.maximaUndoLog, previous)
		k.counterMaxima[maxCount.Index] = min(previous, maxCount.Amount)
	}
}

// truncate undoes all but the first stepCount steps.
func (k *knapsack) truncate(stepCount int) {
	for len(k.steps) > stepCount {
		step := k.steps[len(k.steps)-1]
		k.steps = k.steps[:len(k.steps)-1]
		k.updateTotals(step.Item, -step.Count)
		for _, maxCount := range slices.Backward(k.items[step.Item].maxCounts) {
			last := len(k.maximaUndoLog) - 1
			k.counterMaxima[maxCount.Index] = k.maximaUndoLog[last]
			k.maximaUndoLog = k.maximaUndoLog[:last]
		}
	}
}

func (k *knapsack) updateTotals(i, count int) {
	k.packedCounts[i] += count
	k.value += k.itemValues[i] * float64(count)
	vector.AddScaled(k.residual, k.size(i), -float64(count))
	for _, increment := range k.items[i].increments {
		k.counters[increment.Index] += increment.Amount * int64(count)
	}
	k.work += 3
}

// appendContents appends the bin's contents, with one entry for each item.
func (k *knapsack) appendContents(contents []ItemCount) []ItemCount {
	start := len(contents)
	for _, step := range k.steps {
		if count := k.packedCounts[step.Item]; count > 0 {
			contents = append(contents, ItemCount{step.Item, count})
			k.packedCounts[step.Item] = 0 // skips the item's later steps; restored below
		}
	}
	for _, entry := range contents[start:] {
		k.packedCounts[entry.Item] = entry.Count
	}
	return contents
}

// updateInverseResidual must precede computeLoad whenever residual has changed.
func (k *knapsack) updateInverseResidual() {
	for d, capacity := range k.residual {
		k.inverseResidual[d] = 1 / (capacity + capacityPadding)
	}
}

// computeLoad returns the largest fraction of the residual capacity, over all dimensions, that one
// copy of item i uses. The copy fits if that is below 1.
func (k *knapsack) computeLoad(i int) float64 {
	inverse := k.inverseResidual
	packed := 0.0
	for d, size := range k.sizes[i*len(inverse):][:len(inverse)] {
		if fraction := size * inverse[d]; fraction > packed {
			packed = fraction
		}
	}
	return packed
}

// fillGreedily repeatedly adds the item with the highest ratio of value to packed. That prefers sizes
// proportional to the residual capacity, so that all dimensions are exhausted together.
func (k *knapsack) fillGreedily(sample sampling) {
	iterator := k.startSampling(sample)
	for {
		k.updateInverseResidual()
		k.fillWindow(&iterator, sample.windowSize)
		best, packed := k.selectFromWindow()
		if best >= 0 {
			stepCount := int(min(maxStepLoad/packed, math.MaxInt32))
			k.push(best, max(1, min(k.countAvailable(best), stepCount)))
			iterator.remainingAttempts += attemptsPerStep
		} else if iterator.isDone() {
			return
		}
	}
}

// selectFromWindow returns the item with the highest ratio of value to packed, or -1. It removes from
// the window the items that it finds infeasible.
func (k *knapsack) selectFromWindow() (best int, bestLoad float64) {
	best, bestLoad = -1, 1
	bestValue := 0.0
	feasible := k.window[:0]
	for _, i := range k.window {
		packed := k.computeLoad(i)
		if packed >= 1 || k.packedCounts[i] == k.remaining.counts[i] {
			continue
		}
		if value := k.itemValues[i]; value*bestLoad > bestValue*packed || best < 0 {
			// Counters are slow to check, so they are checked only for a new best item.
			if k.countAvailable(i) <= 0 {
				continue
			}
			best, bestValue, bestLoad = i, value, packed
		}
		feasible = append(feasible, i)
	}
	k.work += len(k.window) + 4
	k.window = feasible
	return best, bestLoad
}

// startSampling empties the window, and returns an iterator over the active items.
func (k *knapsack) startSampling(sample sampling) strideIterator {
	k.window = k.window[:0]
	return newStrideIterator(k.remaining.active, sample, k.remaining.totalCount)
}

// fillWindow adds items that fit and have a positive value, until the window has windowSize items.
func (k *knapsack) fillWindow(iterator *strideIterator, windowSize int) {
	for len(k.window) < windowSize && !iterator.isDone() {
		i := iterator.next()
		k.work++
		if k.remaining.counts[i] > 0 && k.itemValues[i] > 0 && k.items[i].allowedBins.Has(k.bin) && k.computeLoad(i) < 1 {
			k.window = append(k.window, i)
		}
	}
}
