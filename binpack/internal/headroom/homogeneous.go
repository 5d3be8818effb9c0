package headroom

import (
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/scoring"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// findCheapestHomogeneousPlan returns the cheapest list of nodes of one offer whose total resources cover the pods
// on the minimal plan's new nodes. cost is +Inf if there is none, or if those pods have topology rules beyond
// the hostname. It resets the state.
func (p *planner) findCheapestHomogeneousPlan() (nodeOffers []*placement.Offer, cost float64) {
	isOnNewNode := map[*placement.PodClass]bool{}
	totalRequests := make([]float64, p.state.Snapshot().ResourceIndex().Len())
	for _, binding := range p.minimalPlan.Bindings {
		if binding.Node.Template() != nil {
			isOnNewNode[binding.Class] = true
			for _, request := range binding.Class.Requests() {
				totalRequests[request.Resource] += float64(request.Value)
			}
		}
	}
	p.state.Reset(nil)
	limits := p.state.Limits()
	var best *placement.Offer
	bestCount, cost := 0, math.Inf(1)
	for _, offer := range p.state.Offers() {
		nodeCount := 1.0
		for i, total := range totalRequests {
			if total > 0 {
				nodeCount = max(nodeCount, math.Ceil(total/float64(max(1, offer.Available().Get(i)))))
			}
		}
		if nodeCount > float64(len(p.minimalPlan.Bindings)) || !limits.AllowsNodes(offer, int(nodeCount)) {
			continue
		}
		excludesOffer := func(class *placement.PodClass) bool {
			return isOnNewNode[class] && (len(class.NonHostnameTopologyKeys) > 0 || !class.EligibleOffers.Has(offer.Index))
		}
		if nodeCount*offer.Price < cost && !slices.ContainsFunc(p.state.Classes(), excludesOffer) {
			best, bestCount, cost = offer, int(nodeCount), nodeCount*offer.Price
		}
	}
	return slices.Repeat([]*placement.Offer{best}, bestCount), cost
}

// balanceAcrossZones redistributes nodeOffers among equivalent offers so that each zone has about the same cost,
// if a trial then places more. kube-scheduler spreads workloads over zones, so the smallest zone fills up first.
func (p *planner) balanceAcrossZones(nodeOffers []*placement.Offer) []*placement.Offer {
	equivalentOffers := map[*placement.Offer][]*placement.Offer{}
	costByZone := map[string]float64{}
	p.state.Reset(nil)
	for _, offer := range slices.SortedStableFunc(slices.Values(nodeOffers), compareByPriceDescending) {
		if equivalentOffers[offer] == nil {
			equivalentOffers[offer] = p.findEquivalentOffers(offer)
		}
		var best *placement.Offer
		for _, candidate := range equivalentOffers[offer] {
			if p.state.CanAddNode(candidate) && (best == nil || costByZone[candidate.Zone()] < costByZone[best.Zone()]) {
				best = candidate
			}
		}
		if best == nil {
			return nodeOffers
		}
		p.state.AddNode(best)
		costByZone[best.Zone()] += best.Price
	}
	if len(costByZone) < 2 {
		return nodeOffers
	}
	balanced := p.state.NodeOffers()
	p.scheduler.ScheduleAll(p.demands, scoring.RandomPods)
	placedIfBalanced := p.sumPlacedPodCost()
	p.runTrial(p.demands, nodeOffers, scoring.RandomPods)
	if p.sumPlacedPodCost() >= placedIfBalanced {
		return nodeOffers
	}
	return balanced
}

// findEquivalentOffers returns the offers with the price, available resources and eligible classes of offer,
// including offer itself.
func (p *planner) findEquivalentOffers(offer *placement.Offer) []*placement.Offer {
	return sliceutil.Filter(p.state.Offers(), func(other *placement.Offer) bool {
		distinguishes := func(class *placement.PodClass) bool {
			return class.EligibleOffers.Has(offer.Index) != class.EligibleOffers.Has(other.Index)
		}
		return offer.Price == other.Price && slices.Equal(offer.Available(), other.Available()) && !slices.ContainsFunc(p.state.Classes(), distinguishes)
	})
}
