package solver

import (
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

const (
	// One step packs at most 1/stepFractionDivisor of the remaining copies. A larger step would
	// make the item values inaccurate for the rest.
	stepFractionDivisor = 4

	// The relaxation is solved again when the remaining copies fall below a fraction of their
	// count at the last solve, and the work since then exceeds a multiple of that solve's work.
	// That bounds its part of the running time, and allows it more after a large change.
	smallChangeFraction  = 0.97
	smallChangeWorkRatio = 1.5
	largeChangeFraction  = 0.5
	largeChangeWorkRatio = 0.3

	noBin = -1
)

// greedy is the state that all greedy passes share.
type greedy struct {
	*solver
	// fillRatios estimate, by bin, the fraction of its upper bound that a knapsack solution reaches.
	fillRatios []float64

	// Reused buffers.
	adjustedValues                  []float64 // by item
	patterns                        []pattern
	patternContents                 []ItemCount // the storage of patterns
	urgentItems                     []int
	binCandidates                   []binCandidate
	bestContents, remainingContents []ItemCount
	commonBins                      bitset.Set
	totalSize                       []float64
}

// greedyPass packs the remaining items by repeatedly opening the bin with the most value for its price.
type greedyPass struct {
	*greedy
	weights    heuristicWeights
	randomized bool

	workAtAdjustment, copyCountAtAdjustment int // as of the last adjustValues
}

func (g *greedy) init(s *solver) {
	*g = greedy{
		solver:         s,
		fillRatios:     slices.Repeat([]float64{1}, len(s.bins)),
		adjustedValues: make([]float64, len(s.items)),
		commonBins:     bitset.New(len(s.bins)),
		totalSize:      make([]float64, s.dimensionCount),
	}
}

// pack packs the remaining items, and solves the relaxation again as they change. The result is
// valid until the next pass.
func (g *greedy) pack(weights heuristicWeights) packing {
	pass := greedyPass{greedy: g, weights: weights}
	return pass.packRemaining()
}

// packRandomized is a faster pack that adds noise to its choices, and keeps the current dual solution.
func (g *greedy) packRandomized(weights heuristicWeights) packing {
	for b := range g.fillRatios {
		g.fillRatios[b] = 1
	}
	pass := greedyPass{greedy: g, weights: weights, randomized: true}
	return pass.packRemaining()
}

// earlyFinish is an alternative end of a pass: after patternCount patterns, one bin for all other items.
type earlyFinish struct {
	patternCount int
	lastPattern  pattern
	totalCost    float64
}

func (p *greedyPass) packRemaining() packing {
	p.patterns = p.patterns[:0]
	p.patternContents = p.patternContents[:0]
	p.adjustValues()
	cost := 0.0
	finish := earlyFinish{totalCost: math.Inf(1)}
	for p.remaining.totalCount > 0 && cost < finish.totalCost && p.ctx.Err() == nil {
		if bin, contents := p.findBinForAllRemaining(); bin != noBin && cost+p.bins[bin].price < finish.totalCost {
			finish = earlyFinish{len(p.patterns), p.storePattern(bin, contents, 1), cost + p.bins[bin].price}
		}
		if !p.randomized && p.isRelaxationStale() {
			p.relaxation.solve()
			p.adjustValues()
		}
		next, found := p.selectPattern()
		if !found {
			break
		}
		p.patterns = append(p.patterns, next)
		p.remaining.applyPattern(next)
		p.remaining.compact()
		cost += p.bins[next.bin].price * float64(next.binCount)
	}
	if finish.lastPattern.binCount > 0 && (p.remaining.totalCount > 0 || finish.totalCost <= cost) {
		for _, replaced := range p.patterns[finish.patternCount:] {
			p.remaining.revertPattern(replaced)
		}
		p.remaining.applyPattern(finish.lastPattern)
		p.patterns = append(p.patterns[:finish.patternCount], finish.lastPattern)
		cost = finish.totalCost
	}
	return packing{patterns: p.patterns, cost: cost, unpackedCount: p.remaining.totalCount}
}

// selectPattern returns the next pattern, or false if no item fits in a bin that the limits allow.
func (p *greedyPass) selectPattern() (pattern, bool) {
	sample := sampling{windowSize: defaultWindowSize}
	bin, contents := p.selectBin(sample)
	if bin == noBin && len(p.remaining.active) > maxScannedItems {
		sample.exhaustive = true
		bin, contents = p.selectBin(sample)
	}
	if bin == noBin {
		return pattern{}, false
	}
	bin = p.findCheapestBin(contents, bin)
	binCount := p.remaining.maxBinsWithContents(bin, contents)
	if binCount > 1 && len(p.remaining.active) > 1 {
		maxStepBins := p.remaining.totalCount / (stepFractionDivisor * countCopies(contents))
		binCount = min(binCount, max(1, maxStepBins))
	}
	return p.storePattern(bin, contents, binCount), true
}

// storePattern returns a pattern with a copy of contents that is valid until the next pass.
func (g *greedy) storePattern(bin int, contents []ItemCount, binCount int) pattern {
	start := len(g.patternContents)
	g.patternContents = append(g.patternContents, contents...)
	return pattern{bin: bin, binCount: binCount, contents: slices.Clip(g.patternContents[start:])}
}

func (p *greedyPass) isRelaxationStale() bool {
	remainingFraction := float64(p.remaining.totalCount) / float64(p.copyCountAtAdjustment)
	workRatio := float64(p.work-p.workAtAdjustment) / float64(p.relaxation.lastSolveWork)
	return remainingFraction < smallChangeFraction && workRatio > smallChangeWorkRatio ||
		remainingFraction < largeChangeFraction && workRatio > largeChangeWorkRatio
}

// findBinForAllRemaining returns the cheapest bin that fits all remaining items, and those items, or noBin.
func (p *greedyPass) findBinForAllRemaining() (int, []ItemCount) {
	clear(p.totalSize)
	for group := range p.groups {
		vector.AddScaled(p.totalSize, p.remaining.groupDemand(group), 1)
	}
	if !slices.ContainsFunc(p.bins, func(b bin) bool { return countFitting(b.capacity, p.totalSize) >= 1 }) {
		return noBin, nil
	}
	p.remainingContents = p.remaining.appendContents(p.remainingContents[:0])
	cheapest := p.findCheapestBin(p.remainingContents, noBin)
	if cheapest == noBin || !p.satisfiesCounters(cheapest, p.remainingContents) {
		return noBin, nil
	}
	return cheapest, p.remainingContents
}

func (p *greedyPass) satisfiesCounters(bin int, contents []ItemCount) bool {
	p.knapsack.reset(bin, p.adjustedValues)
	defer p.knapsack.truncate(0)
	for _, entry := range contents {
		if p.knapsack.countAvailable(entry.Item) < entry.Count {
			return false
		}
		p.knapsack.push(entry.Item, entry.Count)
	}
	return true
}

// findCheapestBin returns the cheapest bin that allows contents and has the capacity for them.
// incumbent is such a bin or noBin, and is returned if there is no cheaper one.
func (p *greedyPass) findCheapestBin(contents []ItemCount, incumbent int) int {
	clear(p.totalSize)
	copy(p.commonBins, p.items[contents[0].Item].allowedBins)
	for _, entry := range contents {
		vector.AddScaled(p.totalSize, p.size(entry.Item), float64(entry.Count))
		p.commonBins.IntersectWith(p.items[entry.Item].allowedBins)
	}
	p.work += 2*len(contents) + len(p.bins)
	for b := range p.commonBins.All {
		if b == incumbent {
			break
		}
		isFeasible := countFitting(p.bins[b].capacity, p.totalSize) >= 1 && p.remaining.canOpen(b)
		if isFeasible && (incumbent == noBin || p.computeSelectionCost(b) < p.computeSelectionCost(incumbent)) {
			return b
		}
	}
	return incumbent
}
