package placement

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// OfferSpec has the fields of binpack.Offer, which documents and validates them.
type OfferSpec struct {
	Name           string
	Template       *corev1.Node
	Price          *float64
	MaxNodes       *int
	CSINode        *storagev1.CSINode
	ResourceSlices []*resourcev1.ResourceSlice
	StaticPods     []*corev1.Pod
}

// Offer is a kind of node that a packing can add. Other packages only read its fields.
type Offer struct {
	Name string
	// Index is the offer's index in State.Offers, and in every set of offers.
	Index    int
	Template *snapshot.NodeTemplate
	// Price is for one node. If the offers have no prices, Prepare sets it to a measure of the node's size.
	Price float64
	// MaxNodes is OfferSpec.MaxNodes.
	MaxNodes *int
	// LimitUsage is what one node consumes of State.Limits.
	LimitUsage []LimitUsage

	nodeCount int // in the current plan
}

// Available returns the resources that the daemon pods leave on a new node.
func (o *Offer) Available() resources.Vector { return o.Template.SampleNode().Available() }

// Zone returns the zone label of the offer's nodes, or "".
func (o *Offer) Zone() string { return o.Template.SampleNode().Zone() }

// Offers returns the offers in name order.
func (s *State) Offers() []*Offer { return s.offers }

// HasPrices reports whether the caller gave the offers prices.
func (s *State) HasPrices() bool { return s.hasPrices }

// OfferFor returns the offer of a new node, or nil for an existing node.
func (s *State) OfferFor(node *snapshot.NodeInfo) *Offer {
	if template := node.Template(); template != nil {
		return s.offers[template.Index()]
	}
	return nil
}

// ReadOffers parses specs and computes the limits. It sorts specs in place. All or none of them must have a price.
func (s *State) ReadOffers(specs []OfferSpec) error {
	if len(specs) == 0 {
		return nil
	}
	daemonSets, err := s.snapshot.ReadDaemonSets()
	if err != nil {
		return err
	}
	slices.SortFunc(specs, func(a, b OfferSpec) int { return cmp.Compare(a.Name, b.Name) })
	s.hasPrices = slices.ContainsFunc(specs, func(spec OfferSpec) bool { return spec.Price != nil })
	slab := make([]Offer, len(specs))
	s.offers = make([]*Offer, len(specs))
	for i, spec := range specs {
		if i > 0 && spec.Name == specs[i-1].Name {
			return fmt.Errorf("offer %s is listed twice", spec.Name)
		}
		template, err := s.snapshot.NewTemplate(snapshot.TemplateSpec{
			Index: i, Name: spec.Name, Node: spec.Template,
			CSINode: spec.CSINode, ResourceSlices: spec.ResourceSlices, StaticPods: spec.StaticPods,
		}, daemonSets)
		if err != nil {
			return fmt.Errorf("offer %s: %w", spec.Name, err)
		}
		slab[i] = Offer{Name: spec.Name, Index: i, Template: template, Price: ptr.Deref(spec.Price, 0), MaxNodes: spec.MaxNodes}
		s.offers[i] = &slab[i]
	}
	s.computeLimits(specs)
	return nil
}

// CloneOffers returns a new State with the options and offers of s, only for ReadPods. It is the source for CopyPods.
func (s *State) CloneOffers() *State {
	return &State{ctx: s.ctx, snapshot: s.snapshot, options: s.options, offers: s.offers}
}

// InferCSINodes gives the offers without a CSINode the drivers of the existing nodes. Prepare calls it
// if a pending pod has volumes.
func (s *State) InferCSINodes() { s.snapshot.InferCSINodes(s.listTemplates()) }

func (s *State) listTemplates() []*snapshot.NodeTemplate {
	templates := make([]*snapshot.NodeTemplate, len(s.offers))
	for i, offer := range s.offers {
		templates[i] = offer.Template
	}
	return templates
}

// devicePriceFactor multiplies the size-based price of a node with resource slices, or with an extended
// resource that no pod requests. That leaves such nodes for the pods that need them.
const devicePriceFactor = 2

// setPricesFromSize prices each offer at the fraction of all requests that a node could hold, so that
// the cheapest plan is the one with the least idle capacity.
func (s *State) setPricesFromSize() {
	index := s.snapshot.ResourceIndex()
	for _, offer := range s.offers {
		hasDevices := offer.Template.HasDevices()
		for _, i := range index.SortedByName() {
			allocatable := float64(offer.Template.SampleNode().Allocatable().Get(i))
			switch extended := index.IsExtended(i); {
			case extended && s.resourceWeights[i] == 0 && allocatable > 0:
				hasDevices = true
			case extended || i == resources.CPU || i == resources.Memory:
				offer.Price += allocatable * s.resourceWeights[i]
			}
		}
		if hasDevices {
			offer.Price *= devicePriceFactor
		}
	}
}
