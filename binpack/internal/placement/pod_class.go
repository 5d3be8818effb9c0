package placement

import (
	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// PodClass is a set of pending pods that scheduling cannot distinguish, whatever their owners. Other
// packages only read its fields.
type PodClass struct {
	snapshot.Constraints
	// Pods is in ID order. The first PlacedCount of them are bound.
	Pods []*snapshot.PodInfo
	// Gang is "" for pods that are in no gang.
	Gang string
	// NominatedNode is the present node that the class's only pod is nominated to, or nil.
	NominatedNode *snapshot.NodeInfo
	// UnsharedVolumes counts the volumes of each pod that no other pending pod uses.
	UnsharedVolumes []snapshot.VolumeCount
	// NonHostnameTopologyKeys are the topology keys, such as the zone, on which a pod can be rejected.
	NonHostnameTopologyKeys []string

	// EligibleOffers are the offers whose empty nodes accept a pod. PossibleOffers also has those that
	// might accept one in some other plan, so a lower bound may rely on it.
	EligibleOffers, PossibleOffers bitset.Set
	// RequiresColocation is set if the pods' affinity requires another pending pod on the same node.
	RequiresColocation bool

	fitsNoExistingNode bool
	placedCount        int
}

// Classes returns the pod classes. After Prepare they are in the order in which they get existing capacity.
func (s *State) Classes() []*PodClass { return s.classes }

// PlacedCount returns the number of the class's pods that the current plan binds.
func (c *PodClass) PlacedCount() int { return c.placedCount }

// SamplePod returns a pod that represents the class. The selectors that match the other pods differ
// only in those that are irrelevant to this packing.
func (c *PodClass) SamplePod() *snapshot.PodInfo { return c.Pods[0] }

func (c *PodClass) nextPod() *snapshot.PodInfo { return c.Pods[c.placedCount] }

// FitsNoExistingNode reports whether MayFit is false for every existing node, in every plan.
func (c *PodClass) FitsNoExistingNode() bool { return c.fitsNoExistingNode }

// MayFit reports whether node has the resources for a pod and passes its node predicates. That is
// necessary for State.Filter to accept it, and much faster.
func (c *PodClass) MayFit(node *snapshot.NodeInfo) bool {
	return node.Available().Fits(c.Requests()) && c.PassesNodePredicates(node)
}

// CountPerNode returns how many of the class's pods the resources of a new node of offer can hold.
func (c *PodClass) CountPerNode(offer *Offer) int {
	return offer.Available().CountFitting(c.Requests())
}

// StartsColocatedGroup reports whether the class's hostname affinity selects its own pods and no bound
// pod, so that its first pod decides the node of all the others.
func (c *PodClass) StartsColocatedGroup() bool {
	affinity := c.HostnameAffinity()
	return c.RequiresColocation && affinity.IsEmpty() && affinity.Selects(c.SamplePod())
}
