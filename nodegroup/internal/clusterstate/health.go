package clusterstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// IsUnhealthy reports whether so many nodes are unready that the planner starts no action.
func (c *Cluster) IsUnhealthy() bool { return c.isUnhealthy }

// updateNodeConditions sets each node's condition and removal flags, and each group's nodes and counts.
func (c *Cluster) updateNodeConditions() {
	for _, removal := range c.removals {
		switch node := removal.Target; {
		case node == nil:
		case removal.Phase == intent.RemovalDeleted:
			node.Condition = Deleted
		case removal.IsActive():
			node.isBeingRemoved = true
		default:
			node.isInRemovalCooldown = true
		}
	}
	for _, node := range c.Nodes {
		if node.Condition == Deleted || node.Instance != nil && node.Instance.State == cloud.Deleting {
			node.Condition, node.isBeingRemoved = Deleted, false
			continue
		}
		node.Condition = c.computeCondition(node)
		if node.Group != nil {
			node.Group.addNode(node)
		}
	}
}

// computeCondition treats a node as starting until its devices appear, but only within the startup timeout.
func (c *Cluster) computeCondition(node *Node) Condition {
	isReady, _ := node.Readiness()
	isReady = isReady && !c.hasStartupTaint(node)
	if c.isWithinStartupTimeout(node) && (!isReady || node.isMissingGPUs() || node.isMissingResourceSlices() || node.isMissingExtendedResources()) {
		return Starting
	}
	if !isReady {
		return Unready
	}
	return Ready
}

func (g *Group) addNode(node *Node) {
	g.Nodes = append(g.Nodes, node)
	if !node.isBeingRemoved {
		g.remainingNodeCount++
	}
	switch {
	case node.Condition == Ready:
		g.ReadyCount++
		g.backOffIfUnderEarlyPressure(node)
	case node.Condition == Starting && !node.isBeingRemoved:
		g.upcomingCount++
	default:
		g.UnreadyCount++
		g.cluster.backOffIfStartupFailed(node)
	}
}

// IsInOutage reports whether the group alone has so many unready nodes that they would make the cluster unhealthy.
// Its nodes may then be running but unreachable, so none is removed.
func (g *Group) IsInOutage() bool { return g.isInOutage }

// localOutageFraction is the part of the unready nodes that must be in one group for an outage to be that group's.
// It is below 1, since any group may have a few unready nodes for other reasons.
const localOutageFraction = 0.75

// updateClusterHealth detects an outage, and cancels the removals that it affects. An outage that is confined to
// one of several groups does not make the cluster unhealthy.
func (c *Cluster) updateClusterHealth() {
	outageCount, totalCount := 0, 0
	outageCountByGroup := map[*Group]int{}
	for _, node := range c.Nodes {
		switch {
		case c.indicatesOutage(node):
			outageCount++
			totalCount++
			outageCountByGroup[node.Group]++
		case node.Condition == Ready || node.Condition == Starting:
			totalCount++
		}
	}
	if !c.exceedsUnreadyLimit(outageCount, totalCount) {
		return
	}
	for group, count := range outageCountByGroup {
		if len(c.Groups) > 1 && float64(count) >= localOutageFraction*float64(outageCount) {
			group.isInOutage = true
			c.cancelRemovals(group.Removals(), reason.Unhealthy)
			return
		}
	}
	c.isUnhealthy = true
	c.cancelRemovals(c.removals, reason.ClusterUnhealthy)
}

func (c *Cluster) cancelRemovals(removals []*Removal, code reason.Code) {
	for _, removal := range removals {
		c.CancelRemoval(removal, reason.Cause{Reason: code})
	}
}

// indicatesOutage reports whether node has become unready after it had started. A node that never started is a
// failure of its group. An unready node of no group may only have outlived its instance. The planner could remove
// neither while they made the cluster unhealthy.
func (c *Cluster) indicatesOutage(node *Node) bool {
	return node.Condition == Unready && node.Group != nil && !node.HasFailedToStart()
}

// HasFailedToStart reports whether the node, which must have a group, has been unready since its startup.
func (n *Node) HasFailedToStart() bool {
	_, lastTransition := n.Readiness()
	return n.Condition == Unready && !lastTransition.IsZero() &&
		timewindow.IsOpen(n.CreationTime(), n.Group.cluster.Settings.StartupTimeout, lastTransition)
}

// hasTooManyUnreadyNodes reports whether the group's unready nodes stop its growth. At the minimum size, nodes that
// never started do not, since growing is what allows their removal.
func (g *Group) hasTooManyUnreadyNodes() bool {
	c := g.cluster
	if g.size <= g.MinSize && !slices.ContainsFunc(g.Nodes, c.indicatesOutage) {
		return false
	}
	return c.exceedsUnreadyLimit(g.UnreadyCount, len(g.Nodes))
}

func (c *Cluster) exceedsUnreadyLimit(unreadyCount, totalCount int) bool {
	return unreadyCount > c.Settings.OKUnreadyCount && float64(unreadyCount)/float64(totalCount) > c.Settings.MaxUnreadyFraction
}

// getStartupBegin returns when the startup timeout of node began. Its creation time is by the API server's clock.
func (c *Cluster) getStartupBegin(node *Node) time.Time {
	if node.Instance == nil {
		return node.CreationTime()
	}
	return timewindow.Latest(node.CreationTime(), c.state.LaunchTimes[node.Instance.ID])
}

func (c *Cluster) startupDeadline(node *Node) time.Time {
	return c.getStartupBegin(node).Add(c.Settings.StartupTimeout)
}

func (c *Cluster) isWithinStartupTimeout(node *Node) bool {
	return c.IsWithin(c.Settings.StartupTimeout, c.getStartupBegin(node))
}

func (c *Cluster) hasStartupTaint(node *Node) bool {
	return slices.ContainsFunc(node.Object.Spec.Taints, func(taint corev1.Taint) bool {
		return nodetemplate.HasAnyPrefix(taint.Key, c.Settings.StartupTaints)
	})
}
