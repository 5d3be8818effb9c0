package clusterstate

import (
	"slices"
	"strings"
	"time"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// ZoneDistribution returns the zone spread of a multi-zone group, or nil if the group has fewer than two
// known zones. The first call also updates the backoffs of the group's zones.
func (g *Group) ZoneDistribution() *zones.Distribution {
	if !g.isDistributionBuilt {
		g.isDistributionBuilt = true
		g.distribution = g.buildZoneDistribution()
	}
	return g.distribution
}

func (g *Group) buildZoneDistribution() *zones.Distribution {
	nodeCounts := map[string]int{}
	var startingZones []string
	for _, node := range g.Nodes {
		if node.Zone == "" {
			continue
		}
		nodeCounts[node.Zone]++
		if node.Condition == Starting && !node.isBeingRemoved {
			startingZones = append(startingZones, node.Zone)
		}
	}
	names := g.listZoneNames(nodeCounts)
	if len(names) < 2 {
		g.state.Zones = nil
		return nil
	}
	c := g.cluster
	states, launchedInOtherZone := g.state.Zones.UpdateBackoffs(names, nodeCounts, c.Settings.Backoff, c.Now)
	g.state.Zones = states
	if launchedInOtherZone {
		g.state.LastZoneProbe = time.Time{}
	}
	return zones.NewDistribution(names, nodeCounts, startingZones, states, c.Now)
}

// listZoneNames returns the group's zones, sorted. If the group has nodes, but nodeCounts shows none in the
// provider's zones, the nodes use other zone names or none. Their labels then replace the provider's list.
func (g *Group) listZoneNames(nodeCounts map[string]int) []string {
	names := sliceutil.Filter(g.Zones, func(zone string) bool { return zone != "" })
	if !slices.ContainsFunc(names, func(zone string) bool { return nodeCounts[zone] > 0 }) {
		var labeledZones []string
		hasUnlabeledNode := false
		for _, node := range g.Nodes {
			switch {
			case node.Zone == "":
				hasUnlabeledNode = hasUnlabeledNode || node.isReadyAndUpToDate()
			case !slices.Contains(labeledZones, node.Zone) && node.isUpToDate():
				labeledZones = append(labeledZones, node.Zone)
			}
		}
		if len(labeledZones) > 0 || hasUnlabeledNode {
			names = labeledZones
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// recordExpectedZoneCounts saves in which zones the upcoming nodes should launch.
func (g *Group) recordExpectedZoneCounts() {
	if g.upcomingCount == 0 && len(g.state.Zones) == 0 {
		return
	}
	if distribution := g.ZoneDistribution(); distribution != nil {
		g.state.Zones.RecordExpectedNodes(distribution, g.upcomingCount)
	}
}

// CheckZoneBackoffs returns the zones that get no nodes because they are backed off.
func (g *Group) CheckZoneBackoffs() reason.Cause {
	if len(g.state.Zones) == 0 || g.ZoneDistribution() == nil {
		return reason.Cause{}
	}
	excluded := g.state.Zones.ListExcludedZones(g.ZoneDistribution())
	if len(excluded) == 0 {
		return reason.Cause{}
	}
	return reason.Cause{Reason: reason.BackedOff, Subject: strings.Join(excluded, ", ")}
}

// HasZoneInBackoff reports whether the saved state has an active backoff for one of the group's zones.
func (g *Group) HasZoneInBackoff() bool { return g.state.Zones.HasActiveBackoff(g.cluster.Now) }

// RecordZoneProbe records that a node is requested to test the capacity of the zones with the fewest nodes.
func (g *Group) RecordZoneProbe() { g.state.LastZoneProbe = g.cluster.Now }

// IsZoneProbeRecent reports whether a recent probe found capacity in the zones with the fewest nodes.
func (g *Group) IsZoneProbeRecent() bool {
	return g.cluster.IsWithin(g.cluster.Settings.Backoff.ResetAfter, g.state.LastZoneProbe)
}
