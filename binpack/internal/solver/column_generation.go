package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/lp"
)

const (
	// A fractional solution rounds well if bins contain few copies, or if each item spans many bins.
	maxCopiesPerBinToRound = 10
	minBinsPerItemToRound  = 8
	// pricingBudgetPercent of the remaining budget is for pricing. The rest is for the later stages.
	pricingBudgetPercent = 75
	// pricingMargin is the fraction by which a pattern's value must exceed its cost. Smaller gains
	// only prolong convergence.
	pricingMargin = 2e-4
	// minProgress is the relative decrease of the objective, at an effort of 1, below which a round has stalled.
	minProgress = 2 * pricingMargin
	// Pricing starts with cheap searches. Each consecutive stalled round quadruples their work,
	// and the round after maxStalledRounds ends column generation.
	basePricingWork  = 200
	maxStalledRounds = 2
	// emptyBinWorkFactor gives more work to a search from an empty bin, whose tree is deeper.
	emptyBinWorkFactor = 2
	// maxRemovedCopies keeps a perturbed pattern close to the original, so that its search is short.
	maxRemovedCopies = 3
	// maxDrawsPerItem bounds the time to perturb a pattern with very many copies.
	maxDrawsPerItem = 64
	// integralityTolerance makes a value just below an integer round down to that integer.
	integralityTolerance = 1e-6
	// minFractionToRoundUp is below one half, since an LP pattern is usually better than what the
	// greedy pass builds from the same items.
	minFractionToRoundUp = 0.25
)

// columnGenerator solves the Gilmore-Gomory LP, which has a row for each item and a column for each
// pattern. Unlike relaxation, it accounts for the capacity that indivisible items waste.
type columnGenerator struct {
	*solver
	master     lp.Program // the restricted master problem; row i is item i
	patterns   []pattern  // by column ID
	itemDuals  []float64
	limitDuals []float64

	// Reused buffers.
	column        []lp.Entry
	basicPatterns []pattern
}

// shouldGenerateColumns reports whether a fractional solution would round well, based on
// incumbent, and the budget covers one pivot for each item. A pivot is quadratic in the items.
func (s *solver) shouldGenerateColumns(incumbent packing) bool {
	binCount, itemCount := 0, len(s.items)
	for _, p := range incumbent.patterns {
		binCount += p.binCount
	}
	roundsWell := s.copyCount <= maxCopiesPerBinToRound*binCount || binCount >= minBinsPerItemToRound*itemCount
	return roundsWell && s.work+itemCount*itemCount*itemCount <= s.budget
}

// generateColumns returns the rounded solution of the LP, and a lower bound. The items that the
// solution does not cover are in s.remaining afterwards.
func (s *solver) generateColumns(incumbent packing) (fixed []pattern, bound float64) {
	s.remaining.reset()
	g := newColumnGenerator(s, incumbent.patterns)
	workLimit := s.work + (s.budget-s.work)*pricingBudgetPercent/100
	stalledRounds := 0
	for {
		previousObjective := g.master.Objective()
		g.master.Optimize(s.budget)
		g.readDuals()
		if g.master.Objective() < previousObjective*(1-minProgress/max(1, s.effort)) {
			stalledRounds = 0
		} else {
			stalledRounds++
		}
		if !s.canContinue(workLimit) || stalledRounds > maxStalledRounds {
			break
		}
		g.addImprovingColumns(basePricingWork << (2 * stalledRounds))
	}
	bound = g.computeLowerBound()
	return g.roundSolution(), bound
}

func newColumnGenerator(s *solver, initialPatterns []pattern) *columnGenerator {
	g := &columnGenerator{solver: s, itemDuals: make([]float64, len(s.items)), limitDuals: make([]float64, len(s.limits))}
	g.master.Reset(&s.work)
	for _, it := range s.items {
		g.master.AddDemandRow(float64(it.count), unpackedPenalty)
	}
	s.relaxation.addLimitRows(&g.master)
	g.master.InitBasis()
	for _, p := range initialPatterns {
		g.addColumn(p.bin, p.contents)
	}
	for i := range s.items {
		g.addSingleItemColumn(i)
	}
	return g
}

func (g *columnGenerator) addColumn(bin int, contents []ItemCount) {
	g.column = g.column[:0]
	for _, entry := range contents {
		g.column = append(g.column, lp.Entry{Row: entry.Item, Coefficient: float64(entry.Count)})
	}
	g.column = g.relaxation.appendLimitEntries(g.column, bin)
	g.master.AddColumn(g.bins[bin].price, len(g.patterns), g.column...)
	g.patterns = append(g.patterns, pattern{bin: bin, contents: contents})
}

// addSingleItemColumn adds the cheapest pattern per copy that contains only item i. It bounds the
// item's dual from the first round on.
func (g *columnGenerator) addSingleItemColumn(i int) {
	bestBin, bestCount := noBin, 0
	for b := range g.items[i].allowedBins.All {
		g.knapsack.reset(b, g.itemDuals)
		count := g.knapsack.countAddable(i)
		if count <= 0 || !g.remaining.canOpen(b) {
			continue
		}
		if bestBin == noBin || g.bins[b].price*float64(bestCount) < g.bins[bestBin].price*float64(count) {
			bestBin, bestCount = b, count
		}
	}
	if bestBin != noBin {
		g.addColumn(bestBin, []ItemCount{{i, bestCount}})
	}
}

func (g *columnGenerator) readDuals() {
	for i := range g.itemDuals {
		g.itemDuals[i] = g.master.Dual(i)
		if g.itemDuals[i] < tolerance {
			g.itemDuals[i] = 0
		}
	}
	g.relaxation.readLimitDuals(&g.master, g.limitDuals)
}

// addImprovingColumns searches each bin for patterns with a negative reduced cost. Basic patterns
// have a reduced cost of zero, so most improving ones differ from one of those in a few items.
func (g *columnGenerator) addImprovingColumns(searchWork int) {
	g.basicPatterns = g.basicPatterns[:0]
	for id := range g.master.Solution {
		g.basicPatterns = append(g.basicPatterns, g.patterns[id])
	}
	k := &g.knapsack
	for b := range g.bins {
		if !g.remaining.canOpen(b) {
			continue
		}
		minValue := g.computeLagrangianCost(b, g.limitDuals, 1) * (1 + pricingMargin)
		k.reset(b, g.itemDuals)
		k.fillGreedily(sampling{windowSize: len(g.items)})
		g.addKnapsackIfAbove(minValue)

		g.prepareSearch(b)
		maxValue := k.search.completeBin(minValue, emptyBinWorkFactor*searchWork)
		g.addKnapsackIfAbove(minValue)

		for _, p := range g.basicPatterns {
			if p.bin == b && maxValue > minValue && countCopies(p.contents) > 1 {
				g.perturbPattern(p)
				k.search.completeBin(minValue, searchWork)
				g.addKnapsackIfAbove(minValue)
			}
		}
	}
	k.truncate(0)
}

// addKnapsackIfAbove adds the knapsack's contents as a column if their value exceeds minValue.
func (g *columnGenerator) addKnapsackIfAbove(minValue float64) {
	if g.knapsack.value > minValue {
		g.addColumn(g.knapsack.bin, g.knapsack.appendContents(nil))
	}
}

// prepareSearch resets the knapsack to an empty bin, with all undominated items as candidates.
func (g *columnGenerator) prepareSearch(bin int) {
	g.knapsack.reset(bin, g.itemDuals)
	g.knapsack.search.rankCandidates(sampling{windowSize: len(g.items)})
	g.knapsack.search.removeDominated()
}

// perturbPattern resets the knapsack to p without a few copies, which it chooses by selection sampling.
func (g *columnGenerator) perturbPattern(p pattern) {
	g.knapsack.reset(p.bin, g.itemDuals)
	unvisitedCount := countCopies(p.contents)
	removalCount := min(unvisitedCount-1, 1+g.random.IntN(maxRemovedCopies))
	for _, entry := range p.contents {
		keptCount := entry.Count
		for range min(entry.Count, maxDrawsPerItem) {
			if removalCount <= 0 {
				break
			}
			if g.random.IntN(unvisitedCount) < removalCount {
				keptCount--
				removalCount--
			}
			unvisitedCount--
		}
		if keptCount > 0 {
			g.knapsack.push(entry.Item, keptCount)
		}
	}
}

// roundSolution applies the integer part of each basic pattern, and then one more bin of those
// with the largest fractional parts, as far as the remaining items allow.
func (g *columnGenerator) roundSolution() []pattern {
	var fixed []pattern
	fixPattern := func(id, binCount int) {
		p := g.patterns[id]
		p.binCount = min(binCount, g.remaining.maxBinsWithContents(p.bin, p.contents))
		if p.binCount > 0 {
			g.remaining.applyPattern(p)
			fixed = append(fixed, p)
		}
	}
	type remainder struct {
		id       int
		fraction float64
	}
	var remainders []remainder
	for id, binCount := range g.master.Solution {
		integerPart := math.Floor(binCount + integralityTolerance)
		fixPattern(id, int(integerPart))
		remainders = append(remainders, remainder{id, binCount - integerPart})
	}
	slices.SortStableFunc(remainders, func(a, b remainder) int { return cmp.Compare(b.fraction, a.fraction) })
	for _, r := range remainders {
		if r.fraction > minFractionToRoundUp {
			fixPattern(r.id, 1)
		}
	}
	g.remaining.compact()
	return fixed
}
