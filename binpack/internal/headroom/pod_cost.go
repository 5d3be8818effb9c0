package headroom

import (
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// attributeCostToPods divides the price of each new node of state among its pods, in proportion to their
// dominant shares. It returns the mean for a placed pod of each class.
func attributeCostToPods(state *placement.State) map[*placement.PodClass]float64 {
	bindings := sliceutil.Filter(state.Bindings(), func(binding placement.Binding) bool { return binding.Node.Template() != nil })
	totalShareByNode := map[*snapshot.NodeInfo]float64{}
	for _, binding := range bindings {
		totalShareByNode[binding.Node] += computeDominantShare(binding.Class, state.OfferFor(binding.Node))
	}
	costPerPod := map[*placement.PodClass]float64{}
	for _, binding := range bindings {
		class, offer := binding.Class, state.OfferFor(binding.Node)
		costPerPod[class] += offer.Price * computeDominantShare(class, offer) / totalShareByNode[binding.Node] / float64(class.PlacedCount())
	}
	return costPerPod
}

// computeDominantShare returns the largest fraction of any available resource of offer that a pod of class requests.
func computeDominantShare(class *placement.PodClass, offer *placement.Offer) (share float64) {
	for _, request := range class.Requests() {
		share = max(share, float64(request.Value)/float64(offer.Available().Get(request.Resource)))
	}
	return share
}

// sumPlacedPodCost returns the attributed cost of the pods that the current plan places. It measures how
// much of the minimal plan's work a trial achieves.
func (p *planner) sumPlacedPodCost() (cost float64) {
	for _, class := range p.state.Classes() {
		cost += p.costPerPod[class] * float64(class.PlacedCount())
	}
	return cost
}
