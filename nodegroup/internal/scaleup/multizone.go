package scaleup

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

// canTargetZones reports whether group can be scaled up until a node launches in a particular zone.
func canTargetZones(group *clusterstate.Group) bool {
	if group.Settings.ZeroOrMaxNodeScaling || group.NeedsCreation() {
		return false
	}
	distribution := group.ZoneDistribution()
	return distribution != nil && distribution.ZoneCount() > 1
}

// scaleUpToReachZones scales up the multi-zone ones of groups until the provider reaches the zones that the
// remaining pods of req need.
func (p *Planner) scaleUpToReachZones(req *request, groups []*clusterstate.Group) error {
	if len(req.remainingPods) == 0 {
		return nil
	}
	groups = sliceutil.Filter(groups, canTargetZones)
	if len(groups) == 0 {
		return nil
	}
	packing, err := p.packAcrossZones(req.remainingPods, groups, simulation.PackOptions{Rounds: req.rounds})
	if err != nil {
		return err
	}
	surplusCounts := p.countSurplusNodes(packing.NewNodes)
	totalCounts := p.cluster.CountByGroup(packing.NewNodes)
	for group := range totalCounts {
		totalCounts[group] += surplusCounts[group]
	}
	// Each group's offers assume that it gets all that the cluster's limits allow. If the groups had to
	// share that, none might reach its zone, so they are then tried one at a time.
	if len(groups) > 1 && !p.cluster.FitsMaxLimits(totalCounts) {
		for _, group := range groups {
			if err := p.scaleUpToReachZones(req, []*clusterstate.Group{group}); err != nil {
				return err
			}
		}
		return nil
	}
	p.acceptPacking(req, packing)
	for _, group := range groups {
		growWithinLimits(group, surplusCounts[group], req.reason)
	}
	return nil
}

// packAcrossZones offers, in each zone of groups, as many nodes as that zone is certain to get within the limits.
func (p *Planner) packAcrossZones(pods []*corev1.Pod, groups []*clusterstate.Group, options simulation.PackOptions) (*binpack.Packing, error) {
	var offers simulation.OfferSet
	for _, group := range groups {
		headroom, _ := group.Headroom()
		offers.AddZones(group, group.ZoneDistribution().CountGuaranteedNodes(group.UpcomingCount(), headroom, group.Size()))
	}
	return p.sim.PackWithOffers(pods, &offers, options)
}

// countSurplusNodes returns how many nodes each group must add, besides newNodes, to reach their zones.
func (p *Planner) countSurplusNodes(newNodes []binpack.NewNode) map[*clusterstate.Group]int {
	requiredByGroup := map[*clusterstate.Group]map[string]int{}
	for _, newNode := range newNodes {
		group := p.cluster.GroupByID(newNode.Offer)
		if requiredByGroup[group] == nil {
			requiredByGroup[group] = map[string]int{}
		}
		requiredByGroup[group][zones.FromNode(newNode.Node())]++
	}
	surplusCounts := map[*clusterstate.Group]int{}
	for group, requiredByZone := range requiredByGroup {
		surplusCounts[group] = group.ZoneDistribution().CountSurplusNodes(group.UpcomingCount(), requiredByZone)
	}
	return surplusCounts
}

// probeZoneCapacity adds one node to each group in which a pod needs a zone that is over the skew limit. The
// other zones may have fewer nodes because they are out of capacity, which shows only when a launch skips them.
func (p *Planner) probeZoneCapacity(req *request) error {
	if len(req.remainingPods) == 0 {
		return nil
	}
	var skewedZoneOffers, nextZoneOffers simulation.OfferSet
	for _, group := range p.cluster.Groups {
		if !canTargetZones(group) || group.UpcomingCount() > 0 || group.IsZoneProbeRecent() {
			continue
		}
		distribution := group.ZoneDistribution()
		skewedZones := distribution.ListZonesOverSkewLimit(group.Size())
		if len(skewedZones) == 0 || !group.CheckCanScaleUp().OK() {
			continue
		}
		for _, zone := range skewedZones {
			skewedZoneOffers.AddZones(group, map[string]int{zone: 1})
		}
		nextZoneOffers.AddZones(group, map[string]int{distribution.PredictNextZone(0): len(req.remainingPods)})
	}
	if skewedZoneOffers.IsEmpty() {
		return nil
	}

	// A pod that fits in the next zone is pending for another reason than its zone.
	inNextZone, err := p.sim.PackWithOffers(req.remainingPods, &nextZoneOffers, simulation.PackOptions{})
	if err != nil {
		return err
	}
	inSkewedZones, err := p.sim.PackWithOffers(simulation.ListPods(inNextZone.Unplaced), &skewedZoneOffers, simulation.PackOptions{})
	if err != nil {
		return err
	}
	counts := p.cluster.CountByGroup(inSkewedZones.NewNodes)
	for _, group := range p.cluster.Groups {
		if counts[group] > 0 {
			growWithinLimits(group, 1, req.reason)
			group.RecordZoneProbe()
		}
	}
	return nil
}
