package headroom

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/scoring"
)

const (
	// maxOverheadInLastRound is the fraction that headroom may add to the cost if no later round follows.
	maxOverheadInLastRound = 1.0
	// maxIncrements bounds how often addNodesUntilSchedulable adds nodes, and so the number of trials.
	maxIncrements = 30
	// An increment is padded toward minIncrementCostFraction of the plan's cost. Each increment leaves fewer
	// pods for the next, so a large scale-up would otherwise need very many.
	minIncrementCostFraction = 0.01
	// Padding adds at most as many nodes as the increment has, or 1/paddingNodeDivisor of the plan's nodes if
	// that is more. This bounds it for nodes that cost almost nothing.
	paddingNodeDivisor = 10
	// With few pods, chance has more effect and a trial is cheaper. So each random order is repeated once
	// more for each time that the pod count fits in extraTrialPodBudget, at most maxExtraTrials times.
	extraTrialPodBudget = 4000
	maxExtraTrials      = 7
)

// overprovisionForAllOrders is addNodesUntilSchedulable for the last round, which must work in the worst
// queue orders too. baseCost is the cost without headroom.
func (p *planner) overprovisionForAllOrders(demands []*placement.Demand, nodeOffers []*placement.Offer, baseCost float64) bool {
	repeatCount := 1 + min(maxExtraTrials, extraTrialPodBudget/(1+len(p.minimalPlan.Bindings)))
	orders := slices.Concat(
		[]scoring.QueueOrder{scoring.SmallestFirst, scoring.SmallestFirstWithoutSpread},
		slices.Repeat([]scoring.QueueOrder{scoring.RandomPods, scoring.RandomClasses}, repeatCount),
		// The last trial becomes the plan, less its empty nodes, and this order leaves the fewest nodes empty.
		[]scoring.QueueOrder{scoring.SmallestFirst},
	)
	maxCost := baseCost * (1 + maxOverheadInLastRound)
	if offers := p.state.Offers(); len(offers) > 0 {
		maxCost += findMostExpensive(offers).Price
	}
	return p.addNodesUntilSchedulable(demands, nodeOffers, maxCost, orders...)
}

// overprovisionCheapest runs addNodesUntilSchedulable from nodeOffers and from the cheapest homogeneous plan,
// and keeps the cheaper result. Nodes of one offer pack less tightly, but no pod can choose the wrong kind,
// so a small scale-up often needs less headroom with them.
func (p *planner) overprovisionCheapest(nodeOffers []*placement.Offer, maxCost float64) bool {
	homogeneous, homogeneousCost := p.findCheapestHomogeneousPlan()
	verified := p.addNodesUntilSchedulable(p.demands, nodeOffers, maxCost, scoring.RandomPods, scoring.RandomClasses)
	if verified {
		maxCost = p.state.Cost()
	}
	if homogeneousCost >= maxCost {
		return verified
	}
	mixedPlan := p.state.Copy()
	if p.addNodesUntilSchedulable(p.demands, homogeneous, maxCost, scoring.RandomPods, scoring.RandomClasses) {
		return true
	}
	p.state.Restore(mixedPlan)
	return verified
}

// addNodesUntilSchedulable starts from nodeOffers, and adds nodes for the pods that a trial leaves pending until
// consecutive trials in all of orders place every pod. It returns false once the cost exceeds maxCost: if the
// added nodes attract other pods, the process does not converge.
func (p *planner) addNodesUntilSchedulable(demands []*placement.Demand, nodeOffers []*placement.Offer, maxCost float64, orders ...scoring.QueueOrder) bool {
	for incrementCount, passedCount := 0, 0; passedCount < len(orders) && incrementCount < maxIncrements; {
		if p.runTrial(demands, nodeOffers, orders[passedCount]) {
			passedCount++
			continue
		}
		p.state.RemoveEmptyNodes(p.state.EmptySavepoint())
		firstAddedIndex := len(p.state.NewNodes())
		p.optimizer.PlaceRemaining(demands, p.effort)
		if !placement.AllPlaced(demands) || p.state.Cost() > maxCost {
			return false
		}
		nodeOffers = p.padIncrement(firstAddedIndex)
		passedCount = 0
		incrementCount++
	}
	p.state.Validate()
	return placement.AllPlaced(demands)
}

// padIncrement returns the current plan's nodes. If those from firstAddedIndex on cost little, it appends
// copies of them in turn, within the limits.
func (p *planner) padIncrement(firstAddedIndex int) []*placement.Offer {
	nodeOffers, limits := p.state.NodeOffers(), p.state.Limits()
	incrementCost := placement.SumPrices(nodeOffers[firstAddedIndex:])
	targetCost := minIncrementCostFraction * p.state.Cost()
	maxNodeCount := len(nodeOffers) + max(len(nodeOffers)-firstAddedIndex, len(nodeOffers)/paddingNodeDivisor)
	for i := firstAddedIndex; i < len(nodeOffers) && len(nodeOffers) < maxNodeCount; i++ {
		offer := nodeOffers[i]
		if offer.Price == 0 || incrementCost+offer.Price > targetCost || !limits.Check(offer).OK() {
			break
		}
		limits.Consume(offer, +1)
		nodeOffers = append(nodeOffers, offer)
		incrementCost += offer.Price
	}
	return nodeOffers
}
