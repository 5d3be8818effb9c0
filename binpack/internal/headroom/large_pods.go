package headroom

import (
	"math"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/placement"
)

// provisionSmallPodsFirst handles pods that no affordable plan places in one round, because some need most of
// a large node and any smaller pod takes an empty node first. It provisions one offer for all the pods that are
// eligible for it, so that the others have the next round to themselves. It reports whether that works.
func (p *planner) provisionSmallPodsFirst() bool {
	p.state.Reset(nil)
	offer, estimatedCost := p.selectOfferForSmallPods()
	if offer == nil || !p.overprovisionForAllOrders(p.restrictDemands(offer), nil, estimatedCost) || len(p.state.NewNodes()) == 0 {
		return false
	}
	// This round must leave enough of the limits for the next.
	firstRound := p.state.Copy()
	p.optimizer.PlaceRemaining(p.demands, p.effort)
	restFits := placement.AllPlaced(p.demands)
	p.state.Restore(firstRound)
	return restFits
}

// selectOfferForSmallPods returns the offer that minimizes the estimated cost of both rounds, and the estimate for
// the first round. The second uses the minimal plan's most expensive offer. It returns nil if no offer splits the pods.
func (p *planner) selectOfferForSmallPods() (best *placement.Offer, firstRoundCost float64) {
	largeOffer := findMostExpensive(p.minimalPlan.NodeOffers)
	minTotalCost := math.Inf(1)
	for _, offer := range p.state.Offers() {
		inFirstRound := func(demand *placement.Demand) bool { return demand.Offers.Has(offer.Index) }
		firstCost := p.estimateWorstCaseCost(offer, inFirstRound)
		secondCost := p.estimateWorstCaseCost(largeOffer, func(demand *placement.Demand) bool {
			return !inFirstRound(demand) && demand.Offers.Has(largeOffer.Index)
		})
		if firstCost == 0 || secondCost == 0 || !p.state.CanAddNode(offer) {
			continue
		}
		for _, demand := range p.demands {
			if !inFirstRound(demand) && !demand.Offers.Has(largeOffer.Index) {
				secondCost += p.costPerPod[demand.PodClass] * float64(demand.TargetCount)
			}
		}
		if firstCost+secondCost < minTotalCost {
			best, firstRoundCost, minTotalCost = offer, firstCost, firstCost+secondCost
		}
	}
	return best, firstRoundCost
}

// restrictDemands returns copies of p.demands that use only the offers equivalent to offer. A demand that is not
// eligible for them has a TargetCount of 0.
func (p *planner) restrictDemands(offer *placement.Offer) []*placement.Demand {
	equivalent := bitset.New(len(p.state.Offers()))
	for _, other := range p.findEquivalentOffers(offer) {
		equivalent.Add(other.Index)
	}
	demands := placement.CloneDemands(p.demands)
	for _, demand := range demands {
		demand.Offers = demand.Offers.Where(equivalent.Has)
		if demand.Offers.Empty() {
			demand.TargetCount = 0
		}
	}
	return demands
}

// estimateWorstCaseCost estimates the cost of the demands that include selects on nodes of offer, if their pods are
// spread evenly and the largest arrives last.
func (p *planner) estimateWorstCaseCost(offer *placement.Offer, include func(*placement.Demand) bool) float64 {
	var podCount, totalShare, maxShare float64
	for _, demand := range p.demands {
		if demand.TargetCount > 0 && include(demand) {
			share := computeDominantShare(demand.PodClass, offer)
			podCount += float64(demand.TargetCount)
			totalShare += share * float64(demand.TargetCount)
			maxShare = max(maxShare, share)
		}
	}
	nodeCount := podCount
	if maxShare < 1 {
		nodeCount = min(podCount, math.Ceil(totalShare/(1-maxShare)))
	}
	return nodeCount * offer.Price
}
