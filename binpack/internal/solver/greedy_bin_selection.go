package solver

import (
	"cmp"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

const (
	// Each trial solves a knapsack. A bin gets one only if its expected ratio exceeds the best by
	// minRatioImprovement. A randomized pass runs fewer, since it is repeated many times.
	minRatioImprovement = 0.001
	maxTrials           = 24
	maxRandomizedTrials = 2
	// trialSearchWork bounds the branch and bound of one trial, which only refines a greedy solution.
	trialSearchWork = 600
	// limitDualWeight is below 1 so that a cheap bin with a binding limit is selected before the
	// bins that tie with it at the full dual.
	limitDualWeight = 0.9
	// fillRatioRecovery moves a fill ratio toward 1 at each step, since the items that caused it change.
	fillRatioRecovery = 0.4
	// maxRankNoise is the relative noise that lets a randomized pass start with a nearly best bin.
	maxRankNoise = 0.3
	// urgentBinFraction of the remaining bins is the requirement above which a self-limited item is
	// packed first. If deferred, its copies would need bins of their own.
	urgentBinFraction = 0.4
	// maxSeedPriceRatio is how far an item's price in a bin may exceed its lowest price, for the
	// bin to count as one of its cheapest.
	maxSeedPriceRatio = 1.02
)

// binCandidate estimates a bin's ratio of value to cost, before its knapsack is solved.
type binCandidate struct {
	bin           int
	maxRatio      float64 // according to the relaxation
	expectedRatio float64 // maxRatio times the bin's fill ratio and bias
	bias          float64 // from priceBias
}

// selectBin solves the knapsack of the highest-ranked bins, and returns the best bin, or noBin.
// Its contents are valid until the next call.
func (p *greedyPass) selectBin(sample sampling) (int, []ItemCount) {
	addNoise := p.randomized && len(p.patterns) == 0
	trialLimit := maxTrials
	if addNoise {
		trialLimit = 1
	} else if p.randomized {
		trialLimit = maxRandomizedTrials
	}
	urgentItems := p.findUrgentItems()
	bestBin, bestScore, bestRatio := noBin, 0.0, 0.0
	for trial, candidate := range p.rankBins(addNoise) {
		cannotImprove := candidate.expectedRatio <= bestRatio+minRatioImprovement && !p.weights.ignorePrices
		if bestBin != noBin && (trial >= trialLimit || cannotImprove) {
			break
		}
		p.fillBin(candidate.bin, urgentItems, sample)
		if len(p.knapsack.steps) == 0 {
			p.fillRatios[candidate.bin] = tolerance
			continue
		}
		cost := p.computeSelectionCost(candidate.bin)
		value := p.relaxation.sumItemValues(p.knapsack.steps)
		p.fillRatios[candidate.bin] = max(tolerance, min(1, value/cost/candidate.maxRatio))
		adjustment := p.knapsack.value - value
		score := (value + p.weights.binChoiceWeight*adjustment) / cost * candidate.bias
		if score > bestScore || bestBin == noBin {
			bestBin, bestScore = candidate.bin, score
			bestRatio = value / cost * candidate.bias
			p.bestContents = p.knapsack.appendContents(p.bestContents[:0])
		}
	}
	p.knapsack.truncate(0)
	return bestBin, p.bestContents
}

func (d *dualSolution) sumItemValues(contents []ItemCount) float64 {
	value := 0.0
	for _, entry := range contents {
		value += d.itemValues[entry.Item] * float64(entry.Count)
	}
	return value
}

// computeSelectionCost returns the cost by which the pass compares bins.
func (p *greedyPass) computeSelectionCost(bin int) float64 {
	if p.weights.ignorePrices {
		return 1
	}
	return p.computeLagrangianCost(bin, p.relaxation.limitDuals, limitDualWeight)
}

// rankBins returns the bins that the limits allow, in descending order of expectedRatio.
func (p *greedyPass) rankBins(addNoise bool) []binCandidate {
	candidates := p.binCandidates[:0]
	for b := range p.bins {
		if !p.remaining.canOpen(b) {
			continue
		}
		p.fillRatios[b] += fillRatioRecovery * (1 - p.fillRatios[b])
		maxRatio := p.estimateMaxValue(b)/p.computeSelectionCost(b) + tolerance
		bias := 1 + p.weights.priceBias*p.bins[b].logPrice
		expectedRatio := maxRatio * p.fillRatios[b] * bias
		if addNoise {
			expectedRatio *= 1 + maxRankNoise*p.random.Float64()
		}
		candidates = append(candidates, binCandidate{bin: b, maxRatio: maxRatio, expectedRatio: expectedRatio, bias: bias})
	}
	slices.SortFunc(candidates, func(a, b binCandidate) int {
		return cmp.Or(cmp.Compare(b.expectedRatio, a.expectedRatio), b.bin-a.bin)
	})
	p.work += len(p.bins) * (16 + len(p.groups))
	p.binCandidates = candidates
	return candidates
}

// estimateMaxValue returns the value of bin if the remaining items that it allows were divisible.
func (g *greedy) estimateMaxValue(bin int) float64 {
	demand := g.totalSize
	clear(demand)
	for group, allowedBins := range g.groups {
		if allowedBins.Has(bin) {
			vector.AddScaled(demand, g.remaining.groupDemand(group), 1)
		}
	}
	unitPrices := g.relaxation.binUnitPrices(bin)
	value := 0.0
	for d, capacity := range g.bins[bin].capacity {
		value += unitPrices[d] * min(capacity, demand[d])
	}
	return value*g.relaxation.valueRatios[bin] + g.relaxation.sumCounterDuals(bin)
}

// findUrgentItems returns the self-limited items that require many of the remaining bins, in
// descending order of that number.
func (g *greedy) findUrgentItems() []int {
	if g.counterCount == 0 {
		return nil
	}
	binsRequired := func(i int) float64 { return g.remaining.binsRequired[g.items[i].selfLimit.counter] }
	remainingBins := g.relaxation.fractionalBinCount * float64(g.remaining.totalCount) / float64(g.relaxation.solvedCopyCount)
	threshold := max(1, urgentBinFraction*remainingBins)
	urgent := g.urgentItems[:0]
	for _, i := range g.remaining.active {
		if g.items[i].selfLimit.isSet() && g.remaining.counts[i] > 0 && binsRequired(i) > threshold {
			urgent = append(urgent, i)
		}
	}
	slices.SortFunc(urgent, func(a, b int) int { return cmp.Or(cmp.Compare(binsRequired(b), binsRequired(a)), a-b) })
	g.work += len(g.remaining.active)/2 + 8*len(urgent)
	g.urgentItems = urgent
	return urgent
}

// fillBin solves the knapsack of bin, starting with urgentItems.
func (g *greedy) fillBin(bin int, urgentItems []int, sample sampling) {
	k := &g.knapsack
	k.reset(bin, g.adjustedValues)
	for _, i := range urgentItems {
		if count := k.countAddable(i); count > 0 && g.items[i].allowedBins.Has(bin) {
			k.push(i, count)
		}
	}
	if !g.relaxation.fewItemsPerBin {
		if len(g.remaining.active) > maxScannedItems {
			sample.windowSize /= 2 // so many items keep even a small window diverse
		}
		k.fillGreedily(sample)
		return
	}
	if seed := g.findSeedItem(bin); seed >= 0 {
		k.push(seed, 1)
	}
	fixedStepCount := len(k.steps)
	k.fillGreedily(sample)
	if len(k.steps) > fixedStepCount {
		k.search.improveBin(fixedStepCount, sample, trialSearchWork)
	}
}

// findSeedItem returns the most valuable item that fits in the knapsack and for which bin is among
// the cheapest, or -1. If it were deferred, no small items might remain to fill its bin.
func (g *greedy) findSeedItem(bin int) int {
	scanned := g.remaining.active[:min(len(g.remaining.active), maxScannedItems)]
	unitPrices := g.relaxation.binUnitPrices(bin)
	seed := -1
	for _, i := range scanned {
		isMoreValuable := seed < 0 || g.adjustedValues[i] > g.adjustedValues[seed]
		if !isMoreValuable || g.remaining.counts[i] <= 0 || !g.items[i].allowedBins.Has(bin) {
			continue
		}
		if vector.Dot(g.size(i), unitPrices) <= maxSeedPriceRatio*g.relaxation.itemDuals[i] && g.knapsack.canAdd(i) {
			seed = i
		}
	}
	g.work += len(scanned) / 2
	return seed
}
