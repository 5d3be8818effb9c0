package nodegroup

import (
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/disruption"
	"github.com/autoscale/autoscale/nodegroup/internal/scaleup"
)

// buildPlan converts the stages' results to the public types.
func (p *pass) buildPlan(scaleUp scaleup.Result, commands []disruption.Command, emptyGroups []string) *Plan {
	return &Plan{
		ClusterUnhealthy: p.cluster.IsUnhealthy(),
		Growths:          p.cluster.NewGrowths(),
		Removals:         p.cluster.NewRemovals(),
		Cancellations:    convertEach(p.cluster.Cancellations(), func(c clusterstate.Cancellation) Cancellation { return Cancellation(c) }),
		EmptyGroups:      emptyGroups,
		Packing:          scaleUp.Packing,
		StartingNodes:    p.sim.StartingNodeNames(),
		BufferPacking:    scaleUp.BufferPacking,
		Ignored:          convertEach(p.scaleUpPlanner.ListIgnoredPods(), func(pod scaleup.IgnoredPod) Ignored { return Ignored(pod) }),
		Shrinks:          convertEach(commands, buildShrink),
		Kept:             p.listKeptNodes(),
		Groups:           p.listGroupStatuses(),
	}
}

func buildShrink(command disruption.Command) Shrink {
	nodes := convertEach(command.Removals, func(removal disruption.NodeRemoval) NodeToRemove {
		return NodeToRemove{Node: removal.Name, Group: removal.Group.ID, Reason: removal.Reason, Moves: removal.Moves}
	})
	return Shrink{NewNodes: command.NewNodes, Nodes: nodes, Saving: command.Saving, Waits: command.DelayedBy}
}

func (p *pass) listKeptNodes() []Kept {
	kept := make([]Kept, 0, len(p.cluster.Nodes))
	for _, node := range p.cluster.Nodes {
		if cause := p.disruptionPlanner.KeptBecause(node); !cause.OK() {
			kept = append(kept, Kept{Node: node.Name, Cause: cause})
		}
	}
	return kept
}

func (p *pass) listGroupStatuses() (statuses []GroupStatus) {
	launchFailures := p.state.launches.DescribeFailures(p.cluster.Now)
	for _, group := range p.cluster.Groups {
		blocked := group.CheckCanScaleUp()
		if group.NeedsCreation() && blocked.Reason != ReasonBackedOff {
			continue
		}
		var blockedPods Cause
		if failure, found := launchFailures[group.ID]; found {
			blockedPods = Cause{Reason: ReasonIneffectiveScaleUp, Subject: failure}
		}
		statuses = append(statuses, GroupStatus{
			ID: group.ID, Size: group.Size(),
			Ready: group.ReadyCount, Unready: group.UnreadyCount, Upcoming: group.UpcomingCount(), Overdue: group.FailedCount,
			Outdated: group.OutdatedCount, Driverless: group.DriverlessCount,
			Blocked: blocked, BlockedPods: blockedPods, BlockedZones: group.CheckZoneBackoffs(), CleanupBlockedBy: group.CleanupBlockedBy,
		})
	}
	return statuses
}

// convertEach returns the result of convert for each element of list, or nil if list is nil.
func convertEach[From, To any](list []From, convert func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}
