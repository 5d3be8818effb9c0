package optimizer

import (
	"math"

	"github.com/autoscale/autoscale/binpack/internal/placement"
)

// relaxHostnameSpread finds the classes whose new nodes could each take more than maxSkew pods, because no
// eligible node has to stay empty. It returns copies of demands with PodsPerNewNode set for those classes,
// or nil if there are none.
func (o *Optimizer) relaxHostnameSpread(demands []*placement.Demand) (relaxed []*placement.Demand) {
	spreadOnNewNodes := classSet{}
	for _, binding := range o.state.Bindings() {
		if binding.Node.Template() != nil && binding.Class.HasSpread() {
			spreadOnNewNodes[binding.Class] = true
		}
	}
	for i, demand := range demands {
		if !spreadOnNewNodes[demand.PodClass] {
			continue
		}
		if podsPerNode := o.computePodsPerNewNode(demand); podsPerNode > 0 {
			if relaxed == nil {
				relaxed = placement.CloneDemands(demands)
			}
			relaxed[i].PodsPerNewNode = podsPerNode
		}
	}
	return relaxed
}

// computePodsPerNewNode returns how many pods of demand go on each node if the cheapest offer for them is
// filled evenly, or 0 if that is no more than maxSkew.
func (o *Optimizer) computePodsPerNewNode(demand *placement.Demand) (podsPerNode int) {
	podCount := demand.TargetCount
	maxSkew, maxPerNode := o.findHostnameSpreadBounds(demand)
	// If the plan has nodes for twice these pods at maxSkew each, other pods need those nodes anyway, and
	// the constraint costs nothing.
	hasEnoughNodes := 2*podCount < maxSkew*len(o.state.NewNodes())
	if maxSkew == 0 || maxPerNode <= maxSkew || hasEnoughNodes {
		return 0
	}
	minCost := math.Inf(1)
	for i := range demand.Offers.All {
		offer := o.state.Offers()[i]
		nodeCount := divideRoundingUp(podCount, min(maxPerNode, demand.CountPerNode(offer)))
		if cost := offer.Price * float64(nodeCount); cost < minCost {
			minCost, podsPerNode = cost, divideRoundingUp(podCount, nodeCount)
		}
	}
	if podsPerNode <= maxSkew {
		return 0
	}
	return podsPerNode
}

// findHostnameSpreadBounds returns the largest maxSkew of demand's hostname constraints, or 0 if it has none,
// and the most pods per node that minDomains and the existing eligible nodes allow.
func (o *Optimizer) findHostnameSpreadBounds(demand *placement.Demand) (maxSkew, maxPerNode int) {
	maxPerNode = demand.TargetCount
	for _, spread := range demand.SpreadConstraints() {
		if !spread.IsPerNode() {
			continue
		}
		maxSkew = max(maxSkew, spread.MaxSkew)
		maxPerNode = min(maxPerNode, max(1, demand.TargetCount/spread.MinDomains))
		for _, node := range o.state.Snapshot().ExistingNodes() {
			if !spread.IncludesNode(node) {
				continue
			}
			reachableCount := spread.CountInDomain(node)
			if demand.PassesNodePredicates(node) {
				reachableCount += node.Available().CountFitting(demand.Requests())
			}
			maxPerNode = min(maxPerNode, reachableCount+spread.MaxSkew)
		}
	}
	return maxSkew, maxPerNode
}
