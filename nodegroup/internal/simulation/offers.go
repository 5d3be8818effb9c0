package simulation

import (
	"cmp"
	"maps"
	"slices"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
)

// An OfferSet is the input of a packing, with an offer for each group or for each of its zones. The zero
// value is empty.
type OfferSet struct {
	offers []binpack.Offer
	// groupIDByOffer maps the name of a zone's offer to the ID of its group.
	groupIDByOffer map[string]string
}

// AddGroup offers up to maxNodes of the next node of group, which must have an offer.
func (o *OfferSet) AddGroup(group *clusterstate.Group, maxNodes int) {
	o.AddOffer(group.Offer(), maxNodes)
}

// AddOffer offers up to maxNodes nodes of offer.
func (o *OfferSet) AddOffer(offer *binpack.Offer, maxNodes int) {
	limited := *offer
	limited.MaxNodes = &maxNodes
	o.offers = append(o.offers, limited)
}

// AddZones offers nodes of a multi-zone group in each zone of maxNodesByZone.
func (o *OfferSet) AddZones(group *clusterstate.Group, maxNodesByZone map[string]int) {
	if o.groupIDByOffer == nil {
		o.groupIDByOffer = map[string]string{}
	}
	for zone, maxNodes := range maxNodesByZone {
		if zoneOffer := group.OfferInZone(zone); zoneOffer != nil {
			offer := *zoneOffer
			offer.Name, offer.MaxNodes = group.ID+"@"+zone, &maxNodes
			o.offers = append(o.offers, offer)
			o.groupIDByOffer[offer.Name] = group.ID
		}
	}
}

// IsEmpty reports whether the set has no offer.
func (o *OfferSet) IsEmpty() bool { return len(o.offers) == 0 }

// restoreGroupIDs sets the Offer of each of newNodes to the ID of its group.
func (o *OfferSet) restoreGroupIDs(newNodes []binpack.NewNode) {
	for i := range newNodes {
		newNodes[i].Offer = cmp.Or(o.groupIDByOffer[newNodes[i].Offer], newNodes[i].Offer)
	}
}

// listOffers offers each of groups up to its maximum size.
func listOffers(groups []*clusterstate.Group) []binpack.Offer {
	set := OfferSet{offers: make([]binpack.Offer, 0, len(groups))}
	for _, group := range groups {
		set.AddGroup(group, group.NodesUntilMaxSize())
	}
	return set.offers
}

// packWithinGroupLimit calls pack with the offers of groups. If the result would create more groups than
// allowed, it calls pack again with only those catalog entries that received the most pods.
func (s *Simulation) packWithinGroupLimit(groups []*clusterstate.Group, pack func([]binpack.Offer) (*binpack.Packing, error)) (*binpack.Packing, error) {
	creatableCount := s.cluster.CountCreatableGroups()
	if creatableCount == 0 {
		groups = sliceutil.Filter(groups, func(group *clusterstate.Group) bool { return !group.NeedsCreation() })
	}
	packing, err := pack(listOffers(groups))
	if err != nil {
		return nil, err
	}
	podCounts := map[*clusterstate.Group]int{}
	for _, newNode := range packing.NewNodes {
		if group := s.cluster.GroupByID(newNode.Offer); group.NeedsCreation() {
			podCounts[group] += len(newNode.Pods)
		}
	}
	if len(podCounts) <= creatableCount {
		return packing, nil
	}
	mostUsed := slices.SortedFunc(maps.Keys(podCounts), func(a, b *clusterstate.Group) int {
		return cmp.Or(podCounts[b]-podCounts[a], cmp.Compare(a.ID, b.ID))
	})[:creatableCount]
	groups = sliceutil.Filter(groups, func(group *clusterstate.Group) bool {
		return !group.NeedsCreation() || slices.Contains(mostUsed, group)
	})
	return pack(listOffers(groups))
}
