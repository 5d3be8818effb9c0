package optimizer

import (
	"bytes"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// downsizeNodes replaces each new node of plan, which is the current one, by the cheapest offer that can hold
// its pods in the same topology domains.
func (o *Optimizer) downsizeNodes(plan placement.Plan) {
	var topologyKeys []string
	for _, class := range o.state.Classes() {
		topologyKeys = append(topologyKeys, class.NonHostnameTopologyKeys...)
	}
	slices.Sort(topologyKeys)
	topologyKeys = slices.Compact(topologyKeys)

	classesByNode := map[*snapshot.NodeInfo][]*placement.PodClass{}
	for _, binding := range plan.Bindings {
		if classes := classesByNode[binding.Node]; len(classes) == 0 || classes[len(classes)-1] != binding.Class {
			classesByNode[binding.Node] = append(classes, binding.Class)
		}
	}

	limits := o.state.Limits()
	plan.NodeOffers = slices.Clone(plan.NodeOffers)
	for i, node := range plan.Nodes {
		limits.Consume(plan.NodeOffers[i], -1)
		plan.NodeOffers[i] = o.findCheapestReplacement(node, classesByNode[node], topologyKeys, limits)
		limits.Consume(plan.NodeOffers[i], +1)
	}
	o.state.Restore(plan)
}

// findCheapestReplacement returns the cheapest offer within limits that is eligible for classes, can hold the
// pods of newNode, and has its values for topologyKeys. That may be newNode's own offer.
func (o *Optimizer) findCheapestReplacement(newNode *snapshot.NodeInfo, classes []*placement.PodClass, topologyKeys []string, limits placement.Limits) *placement.Offer {
	current := o.state.OfferFor(newNode)
	var used resources.Requests
	for i, available := range newNode.Available() {
		if value := current.Available().Get(i) - available; value > 0 {
			used = append(used, resources.Request{Resource: i, Value: value})
		}
	}
	var nodeDomains, offerDomains intern.Key
	newNode.AddDomainsToKey(&nodeDomains, topologyKeys)

	best := current
	for _, offer := range o.state.Offers() {
		if offer.Price >= best.Price || !offer.Available().Fits(used) || !limits.Check(offer).OK() || !o.coversAllocatedDevices(offer, newNode) {
			continue
		}
		offerDomains.Reset()
		offer.Template.SampleNode().AddDomainsToKey(&offerDomains, topologyKeys)
		isIneligible := func(class *placement.PodClass) bool { return !class.EligibleOffers.Has(offer.Index) }
		if bytes.Equal(nodeDomains, offerDomains) && !slices.ContainsFunc(classes, isIneligible) {
			best = offer
		}
	}
	return best
}
