package binpack

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/validation"
)

// Offer is a kind of node that can be provisioned, such as a node group.
type Offer struct {
	// Name must be unique.
	Name string
	// Template is a new node as it is once ready: labels, taints, allocatable and capacity. Its name and
	// hostname label are replaced.
	Template *corev1.Node
	// Price is for one node, in any unit. With no price on any offer, Pack minimizes idle capacity, and
	// reports no cost. If only some have one, the others compete at an estimate from their size.
	Price *float64
	// MaxNodes is the maximum number of new nodes. Nil is no limit.
	MaxNodes *int
	// CSINode gives a new node's CSI drivers and their attach limits. Without it, each driver has its
	// lowest limit among the cluster's nodes of the same instance type, or else among all of them.
	CSINode *storagev1.CSINode
	// ResourceSlices are a new node's devices; their node and pool names are replaced. Nil means those
	// of the cluster's node with the fewest devices among those that have some, and that have all of
	// the template's labels, which must include an instance type.
	ResourceSlices []*resourcev1.ResourceSlice
	// StaticPods run on every such node, in addition to the pods of DaemonSets.
	StaticPods []*corev1.Pod
}

func (o *Offer) validate() error {
	var check validation.Checker
	if o.Template == nil {
		check.Add(field.Required(field.NewPath("Template"), ""))
	}
	if o.Price != nil {
		check.NonNegative(nil, "Price", *o.Price)
	}
	if o.MaxNodes != nil {
		check.NonNegative(nil, "MaxNodes", *o.MaxNodes)
	}
	return errors.Join(check.Err(), kubeobj.ValidateNoNil("StaticPods", o.StaticPods), kubeobj.ValidateNoNil("ResourceSlices", o.ResourceSlices))
}

// convertOffers validates each of offers on its own, and returns them in a new slice.
func convertOffers(offers []Offer) ([]placement.OfferSpec, error) {
	specs := make([]placement.OfferSpec, len(offers))
	for i := range offers {
		offer := &offers[i]
		if offer.Name == "" {
			return nil, fmt.Errorf("offers[%d].Name: required", i)
		}
		if err := offer.validate(); err != nil {
			return nil, fmt.Errorf("offer %s: %w", offer.Name, err)
		}
		specs[i] = placement.OfferSpec(*offer)
	}
	return specs, nil
}

// readOffers validates offers and adds them to state.
func readOffers(state *placement.State, offers []Offer) error {
	specs, err := convertOffers(offers)
	if err != nil {
		return err
	}
	if hasMixedPrices(offers) {
		estimateMissingPrices(specs)
	}
	return state.ReadOffers(specs)
}

// Expect adds upcoming nodes, which are requested but have not registered: MaxNodes of each offer, with
// their DaemonSet pods. They are named as Pack would name them. On an error the cluster is unchanged.
func (c *Cluster) Expect(offers []Offer) ([]NewNode, error) {
	var upcoming Packing
	err := c.snapshot.WithRollback(func() error {
		state := placement.New(context.Background(), c.snapshot, placement.Options{})
		if err := readOffers(state, offers); err != nil {
			return err
		}
		state.InferCSINodes()
		for _, offer := range state.Offers() {
			if offer.MaxNodes == nil || *offer.MaxNodes > MaxPods {
				return fmt.Errorf("offer %s: MaxNodes: required, and at most %d", offer.Name, MaxPods)
			}
			for range *offer.MaxNodes {
				node := state.AddNode(offer)
				upcoming.NewNodes = append(upcoming.NewNodes, NewNode{Name: node.Name(), Offer: offer.Name, template: offer.Template})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := c.Apply(&upcoming); err != nil {
		return nil, err
	}
	return upcoming.NewNodes, nil
}
