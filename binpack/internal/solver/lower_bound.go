package solver

import (
	"context"
	"math"
)

// Both lower bounds follow from weak duality. If no bin can contain more value than its Lagrangian
// cost, then any packing costs at least the items' total value minus the value of the limits.

const (
	// boundBudgetDivisor limits one search over all bins to a small part of the budget, since a
	// tighter bound does not improve the packing.
	boundBudgetDivisor = 30
	// A search that cannot prove a bin's value within pricingMargin of its cost is repeated with
	// these margins. A wider margin prunes more, and weakens the bound by at most that fraction.
	mediumBoundMargin = 0.004
	wideBoundMargin   = 0.02
)

// Bound returns a lower bound on the cost of packing all items of problem. It solves only the LP
// relaxation, so it is faster than Solve and can be weaker than Solution.Bound.
func Bound(ctx context.Context, problem *Problem) float64 {
	s := newSolver(ctx, problem, 0)
	if len(s.items) == 0 {
		return 0
	}
	s.remaining.reset()
	return s.unscaleBound(s.relaxation.solve())
}

// computeLowerBound returns the dual objective of the relaxation.
func (r *relaxation) computeLowerBound() float64 {
	totalValue := 0.0
	for _, i := range r.remaining.active {
		if r.remaining.counts[i] > 0 {
			totalValue += r.itemDuals[i] * float64(r.remaining.counts[i])
		}
	}
	return totalValue - r.priceLimitSlack(r.limitDuals)
}

// priceLimitSlack returns the value of the unused limits at limitDuals.
func (r *relaxation) priceLimitSlack(limitDuals []float64) float64 {
	value := 0.0
	for _, limit := range r.activeLimits {
		value += limitDuals[limit] * float64(max(0, r.remaining.limitSlack[limit]))
	}
	return value
}

// computeLowerBound returns Farley's bound: dividing each item's dual by the highest ratio of value
// to cost among its bins makes the duals feasible, even if column generation has not converged.
func (g *columnGenerator) computeLowerBound() float64 {
	valueRatios := make([]float64, len(g.bins))
	workPerSearch := g.budget / boundBudgetDivisor / len(g.bins)
	for b := range g.bins {
		if g.remaining.canOpen(b) {
			valueRatios[b] = g.boundValueRatio(b, workPerSearch)
		}
	}
	g.knapsack.truncate(0)
	totalValue := 0.0
	for i, it := range g.items {
		maxRatio := 1.0
		for b := range it.allowedBins.All {
			maxRatio = max(maxRatio, valueRatios[b])
		}
		totalValue += g.itemDuals[i] / maxRatio * float64(it.count)
	}
	return totalValue - g.relaxation.priceLimitSlack(g.limitDuals)
}

// boundValueRatio returns an upper bound on the value of any pattern of bin, divided by its cost.
func (g *columnGenerator) boundValueRatio(bin, workPerSearch int) float64 {
	cost := g.computeLagrangianCost(bin, g.limitDuals, 1)
	g.prepareSearch(bin)
	ratio := math.Inf(1)
	for _, margin := range [...]float64{pricingMargin, mediumBoundMargin, wideBoundMargin} {
		if ratio > 1+margin*(1+tolerance)+tolerance {
			g.knapsack.reset(bin, g.itemDuals)
			maxValue := g.knapsack.search.completeBin(cost*(1+margin), workPerSearch)
			ratio = min(ratio, maxValue/cost*(1+tolerance))
		}
	}
	return ratio
}

// unscaleBound converts bound to the problem's prices, allowing for rounding error and for minPrice.
func (m *model) unscaleBound(bound float64) float64 {
	bound *= 1 - tolerance
	if m.hasFreeBin {
		bound -= minPrice * float64(m.copyCount)
	}
	return max(0, bound*m.priceScale)
}
