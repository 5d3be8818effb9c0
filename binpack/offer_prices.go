package binpack

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/pricing"
)

// hasMixedPrices reports whether some of offers have a price and others have none.
func hasMixedPrices(offers []Offer) bool {
	return slices.ContainsFunc(offers, func(offer Offer) bool { return (offer.Price == nil) != (offers[0].Price == nil) })
}

// estimateMissingPrices gives each of specs that has no price an estimate from its size.
func estimateMissingPrices(specs []placement.OfferSpec) {
	nodeTypes := make([]pricing.NodeType, len(specs))
	for i, spec := range specs {
		size := AmountsFromList(kubeobj.Allocatable(spec.Template))
		nodeTypes[i] = pricing.NodeType{MilliCPU: size.MilliCPU, Memory: size.Memory, GPUs: size.GPUs, Price: spec.Price}
	}
	for i, price := range pricing.FillPrices(nodeTypes) {
		specs[i].Price = &price
	}
}

// excludeEstimates removes the estimated prices of offers from Cost, and clears a LowerBound that depends on them.
func (p *Packing) excludeEstimates(offers []Offer) {
	if !hasMixedPrices(offers) {
		return
	}
	priceByOffer := make(map[string]float64, len(offers))
	for _, offer := range offers {
		priceByOffer[offer.Name] = ptr.Deref(offer.Price, 0)
	}
	p.Cost, p.LowerBound = 0, 0
	for _, node := range p.NewNodes {
		p.Cost += priceByOffer[node.Offer]
	}
}
