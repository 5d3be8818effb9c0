package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/lp"
	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

// minMultiplier keeps the weight of a non-empty item positive, and so its density finite.
const minMultiplier = 1e-9

// branchAndBound finds the most valuable completion of the knapsack by depth-first search. It prunes
// with the surrogate relaxation, which combines the dimensions into one weight by multipliers.
type branchAndBound struct {
	*knapsack
	// multipliers has one value for each dimension. Any give a valid bound; the LP duals give the tightest.
	multipliers []float64
	// candidates is a stack of lists, one for each depth, in descending order of density. Each
	// is the part of the previous list that still fits.
	candidates []candidate

	// The state of the current search.
	fixedStepCount int
	incumbent      []ItemCount // the best steps after the fixed ones
	incumbentValue float64
	workLimit      int

	// Reused buffers.
	program   lp.Program
	column    []lp.Entry
	unbounded []int
}

type candidate struct {
	item    int
	weight  float64 // the dot product of size and multipliers
	density float64 // value over weight
}

// improveBin replaces the steps after the first fixedStepCount, if it finds more valuable ones within maxWork.
func (b *branchAndBound) improveBin(fixedStepCount int, sample sampling, maxWork int) {
	incumbent := b.incumbent[:0] // reuses the buffer
	incumbent = append(incumbent, b.steps[fixedStepCount:]...)
	incumbentValue := b.value
	b.truncate(fixedStepCount)
	b.rankCandidates(sample)
	b.runSearch(incumbent, incumbentValue, maxWork)
}

// completeBin adds the best completion that it finds within maxWork, if that raises the value above
// minValue. It returns an upper bound on the value of any completion. rankCandidates must precede it.
func (b *branchAndBound) completeBin(minValue float64, maxWork int) float64 {
	return b.runSearch(b.incumbent[:0], minValue, maxWork)
}

// runSearch adds incumbent to the knapsack, or a completion whose total value exceeds
// incumbentValue. It returns an upper bound on the value of any completion.
func (b *branchAndBound) runSearch(incumbent []ItemCount, incumbentValue float64, maxWork int) float64 {
	b.fixedStepCount = len(b.steps)
	b.incumbent = incumbent
	b.incumbentValue = incumbentValue
	b.workLimit = b.work + maxWork

	upperBound := b.value
	if len(b.candidates) > 0 {
		upperBound += b.candidates[0].density * vector.Dot(b.multipliers, b.residual)
	}
	if b.exploreSubtree(0) {
		upperBound = b.incumbentValue
	}
	for _, step := range b.incumbent {
		b.push(step.Item, step.Count)
	}
	return upperBound
}

// rankCandidates sets candidates to a sample of the items that fit.
func (b *branchAndBound) rankCandidates(sample sampling) {
	b.updateInverseResidual()
	iterator := b.startSampling(sample)
	b.fillWindow(&iterator, sample.windowSize)
	b.computeMultipliers()
	b.candidates = b.candidates[:0]
	for _, i := range b.window {
		if b.countAvailable(i) > 0 {
			weight := vector.Dot(b.multipliers, b.size(i))
			b.candidates = append(b.candidates, candidate{item: i, weight: weight, density: b.itemValues[i] / weight})
		}
	}
	slices.SortFunc(b.candidates, func(x, y candidate) int {
		if x.density != y.density {
			return cmp.Compare(y.density, x.density)
		}
		return x.item - y.item
	})
	b.work += 16 * len(b.window)
}

// computeMultipliers solves the LP relaxation of the knapsack over the window, and uses its duals.
func (b *branchAndBound) computeMultipliers() {
	program := &b.program
	program.Reset(&b.work)
	for range b.dimensionCount {
		program.AddCapacityRow(1)
	}
	program.InitBasis()
	maxValue := 0.0
	for _, i := range b.window {
		maxValue = max(maxValue, b.itemValues[i])
	}
	for _, i := range b.window {
		b.column = b.column[:0]
		for d, size := range b.size(i) {
			b.column = append(b.column, lp.Entry{Row: d, Coefficient: size * b.inverseResidual[d]})
		}
		program.AddColumn(-b.itemValues[i]/maxValue, i, b.column...)
	}
	program.Optimize(math.MaxInt)
	b.multipliers = b.multipliers[:0]
	for d := range b.dimensionCount {
		b.multipliers = append(b.multipliers, max(-program.Dual(d), minMultiplier)*b.inverseResidual[d])
	}
}

// removeDominated removes each candidate for which an unbounded one has at least the same value
// and at most the same size. An unbounded item has no counters, and enough copies to fill the bin.
func (b *branchAndBound) removeDominated() {
	b.unbounded = b.unbounded[:0]
	for _, c := range b.candidates {
		it := &b.items[c.item]
		hasCounters := len(it.increments)+len(it.maxCounts) > 0
		if !hasCounters && float64(b.remaining.counts[c.item]) >= countFitting(b.residual, b.size(c.item)) {
			b.unbounded = append(b.unbounded, c.item)
		}
	}
	b.work += len(b.candidates) * (2 + len(b.unbounded)/4)
	b.candidates = slices.DeleteFunc(b.candidates, func(c candidate) bool {
		for _, i := range b.unbounded {
			if i == c.item {
				return false // later items have a lower density, so they cannot dominate it
			}
			if b.itemValues[i] >= b.itemValues[c.item] && countFitting(b.size(c.item), b.size(i)) >= 1 {
				return true
			}
		}
		return false
	})
}

// exploreSubtree branches on candidates[start:], and reports whether it finished within workLimit.
func (b *branchAndBound) exploreSubtree(start int) bool {
	if b.value > b.incumbentValue*(1+tolerance) {
		b.incumbentValue = b.value
		b.incumbent = append(b.incumbent[:0], b.steps[b.fixedStepCount:]...)
	}
	residualWeight := vector.Dot(b.multipliers, b.residual)
	requiredGain := b.incumbentValue*(1+tolerance) - b.value
	first := len(b.candidates)
	for _, c := range b.candidates[start:first] {
		if len(b.candidates) > first {
			// The bound for c fills the rest of the bin at the highest density that fits.
			if b.itemValues[c.item]+b.candidates[first].density*(residualWeight-c.weight) <= requiredGain {
				continue
			}
		} else if c.density*residualWeight <= requiredGain {
			break
		}
		if b.canAdd(c.item) {
			b.candidates = append(b.candidates, c)
		}
	}
	b.work += first - start + 4

	end := len(b.candidates)
	finished := true
	for index := first; finished && index < end; index++ {
		canImprove := b.value+b.candidates[index].density*residualWeight > b.incumbentValue*(1+tolerance)
		if !canImprove {
			break
		}
		if b.work > b.workLimit {
			finished = false
			break
		}
		b.push(b.candidates[index].item, 1)
		finished = b.exploreSubtree(index)
		b.truncate(len(b.steps) - 1)
	}
	b.candidates = b.candidates[:first]
	return finished
}
