package disruption

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

func TestBudget_AllowedByReason(t *testing.T) {
	group := &clusterstate.Group{Group: &cloud.Group{Can: cloud.Capabilities{Delete: true}}}
	readyNode := &clusterstate.Node{Group: group}
	unreadyNode := &clusterstate.Node{Group: group, Condition: clusterstate.Unready}
	atomicNode := &clusterstate.Node{Group: &clusterstate.Group{Group: &cloud.Group{}}}
	// The budget below allows 3 disrupted nodes, of which 1 is unready, and 2 removals with 1 drain.
	for name, test := range map[string]struct {
		active        removalCounts
		disruption    Disruption
		nodeCount     int
		expectedLimit reason.Code
	}{
		"drift within the budget":    {removalCounts{total: 1}, Disruption{readyNode, reason.Drifted, 1}, 1, ""},
		"drift over the budget":      {removalCounts{total: 2}, Disruption{readyNode, reason.Drifted, 1}, 1, reason.DisruptionLimit},
		"repair of an unready node":  {removalCounts{total: 2}, Disruption{unreadyNode, reason.NodeRepair, 1}, 1, ""},
		"upgrade":                    {removalCounts{total: 9}, Disruption{readyNode, reason.Upgraded, 1}, 1, ""},
		"consolidation of too many":  {removalCounts{}, Disruption{readyNode, reason.Consolidated, 1}, 3, reason.DisruptionLimit},
		"empty node over the budget": {removalCounts{total: 9}, Disruption{readyNode, reason.Empty, 0}, 2, ""},
		"over MaxRemovals":           {removalCounts{}, Disruption{readyNode, reason.Empty, 0}, 3, reason.RemovalLimit},
		"over MaxDrains":             {removalCounts{}, Disruption{readyNode, reason.Underused, 1}, 2, reason.RemovalLimit},
		"sole atomic scale-down":     {removalCounts{}, Disruption{atomicNode, reason.Underused, 1}, 9, ""},
		"atomic beside another":      {removalCounts{total: 1}, Disruption{atomicNode, reason.Underused, 1}, 9, reason.RemovalLimit},
	} {
		budget := &Budget{settings: &Settings{MaxRemovals: 2, MaxDrains: 1}, maxDisruptedCount: 3, unreadyCount: 1, active: test.active}
		allowed, limit := budget.Allowed(slices.Repeat([]Disruption{test.disruption}, test.nodeCount)...)
		assert.Equal(t, test.expectedLimit, limit, name)
		assert.Equal(t, test.expectedLimit == "", allowed, name)
	}
}
