package headroom

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/scoring"
)

// Another round delays pods, so it must save at least the sum of three terms.
const (
	minSavingsFractionOfTotal    = 0.02 // of the minimal plan's cost
	minSavingsFractionOfDeferred = 0.05 // of the cost of the deferred nodes
	minSavingsNodeCount          = 2    // times the price of the most expensive node
)

// A new tier starts where an offer's eligible cost is below tierRatio times that of the tier's first offer.
// Offers that are closer than that have nearly the same pods competing for them.
const tierRatio = 0.95

// podsByOffer counts the pods of each class that the minimal plan puts on the nodes of each offer.
type podsByOffer map[*placement.Offer]map[*placement.PodClass]int

// selectFirstRound returns the subset of nodeOffers to provision now, out of at most rounds scale-ups.
//
// Unconstrained pods prefer an empty node, and a large one most. If the nodes meant for more constrained pods
// arrive at the same time, the unconstrained pods take those and leave their own empty. If the nodes arrive in
// tiers, least constrained first, only a tier's own pods are still pending when it arrives.
func (p *planner) selectFirstRound(nodeOffers []*placement.Offer, rounds int) []*placement.Offer {
	plannedPods := podsByOffer{}
	for _, binding := range p.minimalPlan.Bindings {
		if offer := p.state.OfferFor(binding.Node); offer != nil {
			if plannedPods[offer] == nil {
				plannedPods[offer] = map[*placement.PodClass]int{}
			}
			plannedPods[offer][binding.Class]++
		}
	}
	sorted, tierEnds := p.sortIntoTiers(nodeOffers, plannedPods)
	splitIndex := p.findFirstSplit(sorted, tierEnds, plannedPods, rounds)

	// A later node need not be deferred if no pod of an earlier deferred node is eligible for it.
	firstRound := slices.Clone(sorted[:splitIndex])
	var competingClasses []*placement.PodClass
	for run := range splitIntoRuns(sorted[splitIndex:]) {
		isEligible := func(class *placement.PodClass) bool { return class.EligibleOffers.Has(run[0].Index) }
		if len(competingClasses) > 0 && !slices.ContainsFunc(competingClasses, isEligible) {
			firstRound = append(firstRound, run...)
		} else {
			competingClasses = slices.AppendSeq(competingClasses, maps.Keys(plannedPods[run[0]]))
		}
	}
	return firstRound
}

// splitIntoRuns yields the maximal subslices of nodeOffers whose elements are equal.
func splitIntoRuns(nodeOffers []*placement.Offer) iter.Seq[[]*placement.Offer] {
	return func(yield func([]*placement.Offer) bool) {
		for start, end := 0, 1; start < len(nodeOffers); end++ {
			if end == len(nodeOffers) || nodeOffers[end] != nodeOffers[start] {
				if !yield(nodeOffers[start:end]) {
					return
				}
				start = end
			}
		}
	}
}

// sortIntoTiers sorts a copy of nodeOffers by descending eligible cost, and returns the end index of each tier.
// An offer's eligible cost is the mean, over its plannedPods, of the cost of all nodes that the pod could use.
func (p *planner) sortIntoTiers(nodeOffers []*placement.Offer, plannedPods podsByOffer) (sorted []*placement.Offer, tierEnds []int) {
	sorted = slices.SortedFunc(slices.Values(nodeOffers), compareByPriceDescending)
	runs := slices.Collect(splitIntoRuns(sorted))
	eligibleCost, podCounts := map[*placement.Offer]float64{}, map[*placement.Offer]float64{}
	for _, class := range p.state.Classes() {
		classEligibleCost := 0.0
		for _, run := range runs {
			if class.EligibleOffers.Has(run[0].Index) {
				classEligibleCost += run[0].Price * float64(len(run))
			}
		}
		for _, run := range runs {
			podCount := float64(plannedPods[run[0]][class])
			eligibleCost[run[0]] += classEligibleCost * podCount
			podCounts[run[0]] += podCount
		}
	}
	for offer := range eligibleCost {
		eligibleCost[offer] /= max(1, podCounts[offer])
	}
	slices.SortStableFunc(sorted, func(a, b *placement.Offer) int { return cmp.Compare(eligibleCost[b], eligibleCost[a]) })
	tierCost := eligibleCost[sorted[0]]
	for i, offer := range sorted {
		if eligibleCost[offer] < tierCost*tierRatio {
			tierEnds = append(tierEnds, i)
			tierCost = eligibleCost[offer]
		}
	}
	return sorted, append(tierEnds, len(sorted))
}

// findFirstSplit chooses up to rounds-1 of tierEnds at which another round saves the most, and returns the
// first of them, or len(nodeOffers) if no round saves enough.
func (p *planner) findFirstSplit(nodeOffers []*placement.Offer, tierEnds []int, plannedPods podsByOffer, rounds int) int {
	baseMinSavings := minSavingsFractionOfTotal*p.minimalCost + minSavingsNodeCount*findMostExpensive(nodeOffers).Price
	tierEnds = mergeCheapTiers(nodeOffers, tierEnds, baseMinSavings)
	if len(tierEnds) == 1 {
		return len(nodeOffers)
	}
	// placedSeparately[i] is the pod cost that tiers 0 to i place if each has a round of its own.
	placedSeparately := make([]float64, len(tierEnds))
	tierStart, sum := 0, 0.0
	for i, tierEnd := range tierEnds {
		sum += p.measureTierAlone(nodeOffers[tierStart:tierEnd], plannedPods)
		placedSeparately[i], tierStart = sum, tierEnd
	}
	// measureLoss returns how much less tiers 0 to lastTier place if they share one round.
	measureLoss := func(lastTier int) float64 {
		if lastTier == 0 {
			return 0
		}
		p.runTrial(p.demands, nodeOffers[:tierEnds[lastTier]], scoring.RandomPods)
		return placedSeparately[lastTier] - p.sumPlacedPodCost()
	}

	type split struct {
		index   int
		savings float64
	}
	var splits []split
	// Backward, because the loss only decreases toward the first tier, and soon leaves nothing to save.
	deferredCost, loss := 0.0, measureLoss(len(tierEnds)-1)
	for tier := len(tierEnds) - 1; tier > 0; tier-- {
		for _, offer := range nodeOffers[tierEnds[tier-1]:tierEnds[tier]] {
			deferredCost += offer.Price
		}
		minSavings := baseMinSavings + minSavingsFractionOfDeferred*deferredCost
		if loss <= minSavings {
			break
		}
		lossWithoutTier := measureLoss(tier - 1)
		if savings := loss - lossWithoutTier; savings > minSavings {
			splits = append(splits, split{tierEnds[tier-1], savings})
		}
		loss = lossWithoutTier
	}
	slices.SortStableFunc(splits, func(a, b split) int { return cmp.Compare(b.savings, a.savings) })
	firstIndex := len(nodeOffers)
	for _, chosen := range splits[:min(len(splits), rounds-1)] {
		firstIndex = min(firstIndex, chosen.index)
	}
	return firstIndex
}

// mergeCheapTiers merges each tier that costs less than minCost into the next, or a last one into the previous.
func mergeCheapTiers(nodeOffers []*placement.Offer, tierEnds []int, minCost float64) (mergedEnds []int) {
	tierStart, cost := 0, 0.0
	for _, tierEnd := range tierEnds {
		for _, offer := range nodeOffers[tierStart:tierEnd] {
			cost += offer.Price
		}
		tierStart = tierEnd
		if cost >= minCost {
			mergedEnds, cost = append(mergedEnds, tierEnd), 0
		}
	}
	return append(mergedEnds[:max(0, len(mergedEnds)-1)], len(nodeOffers))
}

// measureTierAlone returns the pod cost that a trial places on tier if only its plannedPods are pending.
func (p *planner) measureTierAlone(tier []*placement.Offer, plannedPods podsByOffer) float64 {
	podCounts := map[*placement.PodClass]int{}
	for run := range splitIntoRuns(tier) {
		for class, count := range plannedPods[run[0]] {
			podCounts[class] += count
		}
	}
	demands := p.state.NewDemands(func(class *placement.PodClass) int { return podCounts[class] })
	p.runTrial(demands, tier, scoring.RandomPods)
	return p.sumPlacedPodCost()
}
