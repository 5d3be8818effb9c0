package solver

import (
	"math"
	"math/rand/v2"
)

// heuristicWeights say how far a greedy pass deviates from the relaxation's item values. With those
// alone it packs the easy items first, and ends with items that do not combine. No setting is best
// for all problems.
type heuristicWeights struct {
	wasteWeight      float64 // of the excess of an item's standaloneCost over its value
	constraintWeight float64 // of an item's excludedBinFraction
	binChoiceWeight  float64 // of the two adjustments above in the choice of a bin, as well as of its items
	priceBias        float64 // toward expensive bins, which leave fewer partial remainders
	// ignorePrices maximizes the value in each bin, so that the limits allow more items.
	ignorePrices bool
}

const (
	// defaultConstraintWeight packs constrained items first, without outweighing a good fit.
	defaultConstraintWeight = 0.15
	// maxWasteWeight and maxPriceBias bound the random weights. Each is multiplied by two uniform
	// variates, so that most draws are small.
	maxWasteWeight = 3
	maxPriceBias   = 0.15
	// maxValueNoise bounds the relative noise on item values, which diversifies a randomized pass.
	maxValueNoise = 0.7
	// minValueFraction of standaloneCost keeps every value positive; the knapsack skips other items.
	minValueFraction = 1e-4
	// largeItemBonus packs large items first, while small ones remain to fill the gaps.
	largeItemBonus = 0.04
)

func defaultWeights() heuristicWeights {
	return heuristicWeights{wasteWeight: 1, constraintWeight: defaultConstraintWeight, binChoiceWeight: 1}
}

func drawWeights(random *rand.Rand) heuristicWeights {
	return heuristicWeights{
		wasteWeight:      maxWasteWeight * random.Float64() * random.Float64(),
		constraintWeight: random.Float64() * random.Float64(),
		binChoiceWeight:  random.Float64(),
		priceBias:        maxPriceBias * random.Float64() * random.Float64(),
	}
}

// adjustValues derives adjustedValues from the relaxation's item values and the pass's weights.
func (p *greedyPass) adjustValues() {
	p.workAtAdjustment = p.work
	p.copyCountAtAdjustment = p.remaining.totalCount
	maxValue := tolerance
	for _, i := range p.remaining.active {
		maxValue = max(maxValue, p.relaxation.itemValues[i])
	}
	noise := 0.0
	if p.randomized {
		noise = maxValueNoise * p.random.Float64() * p.random.Float64()
	}
	for _, i := range p.remaining.active {
		it, value := &p.items[i], p.relaxation.itemValues[i]
		waste := min(max(0, it.standaloneCost-value), value)
		adjusted := value + p.weights.wasteWeight*waste + minValueFraction*it.standaloneCost
		adjusted *= 1 + largeItemBonus*math.Sqrt(value/maxValue) + p.weights.constraintWeight*it.excludedBinFraction
		if p.randomized {
			adjusted *= 1 + noise*p.random.Float64()
		}
		p.adjustedValues[i] = adjusted
	}
	p.work += 4 * len(p.remaining.active)
}
