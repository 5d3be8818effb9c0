package nodegroup_test

import (
	"cmp"
	"maps"
	"slices"

	"github.com/autoscale/autoscale/nodegroup"
)

type (
	nodeCounts    = map[string]int
	reasonsByName = map[string]nodegroup.Reason
	phasesByName  = map[string]nodegroup.RemovalPhase
)

// planSummary converts a plan to values that are easy to compare.
type planSummary struct{ *nodegroup.Plan }

func (o planSummary) addedNodes() nodeCounts {
	grown := nodeCounts{}
	for _, growth := range o.Growths {
		grown[growth.Group] += growth.To - growth.From
	}
	return grown
}

// startedRemovals returns the reason of each removal that starts in this pass.
func (o planSummary) startedRemovals() reasonsByName {
	started := reasonsByName{}
	for _, r := range o.Removals {
		started[cmp.Or(r.Node, r.Instance)] = r.Reason
	}
	return started
}

// delayReasons returns, for each removable node, why its removal is delayed.
func (o planSummary) delayReasons() reasonsByName {
	waits := reasonsByName{}
	for _, shrink := range o.Shrinks {
		for _, removal := range shrink.Nodes {
			waits[removal.Node] = shrink.Waits.Reason
		}
	}
	return waits
}

func (o planSummary) removableNodes() []string { return slices.Sorted(maps.Keys(o.delayReasons())) }

func (o planSummary) keptReasons() reasonsByName {
	kept := reasonsByName{}
	for _, k := range o.Kept {
		kept[k.Node] = k.Cause.Reason
	}
	return kept
}

func (o planSummary) ignoredReasons() reasonsByName {
	ignored := reasonsByName{}
	for _, i := range o.Ignored {
		ignored[i.Pod.Name] = i.Reason
	}
	return ignored
}

func (o planSummary) groupStatus(id string) nodegroup.GroupStatus {
	return o.Groups[slices.IndexFunc(o.Groups, func(g nodegroup.GroupStatus) bool { return g.ID == id })]
}
