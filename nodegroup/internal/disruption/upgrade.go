package disruption

import (
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// upgrade replaces all outdated nodes of each group that has an upgrade configured. It is limited by that
// group's MaxSurge and MaxUnavailable instead of the disruption budget.
type upgrade struct{}

func (upgrade) Reason() reason.Code { return reason.Upgraded }

func (upgrade) IsCandidate(node *clusterstate.Node) bool {
	return node.Group.Settings.Upgrade && node.Group.Drifted(*node.Instance)
}

func (upgrade) AllowedOrders(node *clusterstate.Node) replacementOrders {
	group := node.Group
	replacements := group.CountReplacements()
	notYetRequestedCount := max(0, group.RestoreSize()-replacements.BaseSize)
	notYetReadyCount := max(0, group.UpcomingCount()-replacements.Waiting)
	unavailableCount := replacements.Unavailable + notYetRequestedCount + notYetReadyCount
	// Removing a node that is already unready makes no further node unavailable.
	if node.Condition == clusterstate.Ready {
		unavailableCount += group.UnreadyCount
	}
	limits := group.Settings.UpgradeLimits
	return replacementOrders{surge: replacements.Surging < limits.MaxSurge, removeFirst: unavailableCount < limits.MaxUnavailable}
}
