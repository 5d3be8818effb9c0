package clusterstate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// ResourceNodes is the name of the limit on the number of nodes.
const ResourceNodes corev1.ResourceName = "nodes"

// Limit bounds the total capacity of the cluster's nodes in one resource. Amount is in kubeobj.Units.
type Limit struct {
	Resource corev1.ResourceName
	Amount   int64
}

// limitMargin is the distance of the cluster from a limit. It is negative if the limit is violated.
type limitMargin struct {
	resource corev1.ResourceName
	margin   int64
}

// nodeUsage returns how much node counts toward the limit. An unknown node, which is nil, counts only
// toward ResourceNodes.
func (l *limitMargin) nodeUsage(node *corev1.Node) int64 {
	switch {
	case l.resource == ResourceNodes:
		return 1
	case node == nil:
		return 0
	}
	return kubeobj.CapacityUnits(node, l.resource)
}

// computeLimitMargins counts all requested nodes toward a maximum, but only the nodes that are not being
// removed toward a minimum.
func (c *Cluster) computeLimitMargins() {
	for _, minimum := range c.Settings.MinLimits {
		limit := limitMargin{resource: minimum.Resource}
		var total int64
		for _, node := range c.Nodes {
			if node.countsTowardLimits() && !node.isBeingRemoved {
				total = saturate.Add(total, limit.nodeUsage(node.Object))
			}
		}
		limit.margin = saturate.Sub(total, minimum.Amount)
		c.minLimits = append(c.minLimits, limit)
	}

	if len(c.Settings.MaxLimits) == 0 {
		return
	}
	for _, maximum := range c.Settings.MaxLimits {
		c.maxLimits = append(c.maxLimits, limitMargin{resource: maximum.Resource, margin: maximum.Amount})
	}
	for _, node := range c.Nodes {
		if node.countsTowardLimits() {
			c.consumeLimits(node.Object, 1)
		}
	}
	for _, group := range c.Groups {
		if missingCount := group.size - len(group.Nodes); missingCount > 0 {
			c.consumeLimits(group.NextNodeTemplate(), missingCount)
		}
	}
}

// countsTowardLimits is false for an unreachable node of no group, which may have outlived its instance. Such
// Node objects accumulate if nothing deletes them, and would keep every group from growing.
func (n *Node) countsTowardLimits() bool {
	if n.Group == nil && n.Condition == Unready {
		ready := kubeobj.ReadyCondition(n.Object)
		return ready == nil || ready.Status != corev1.ConditionUnknown
	}
	return n.Condition != Deleted
}

// consumeLimits counts nodeCount copies of node toward the maximums.
func (c *Cluster) consumeLimits(node *corev1.Node, nodeCount int) {
	for i := range c.maxLimits {
		limit := &c.maxLimits[i]
		usage := saturate.Mul(limit.nodeUsage(node), int64(nodeCount))
		c.UndoLog.Set(&limit.margin, saturate.Sub(limit.margin, usage))
	}
}

// Headroom returns how many nodes the group may add, and the limit that determines that number.
func (g *Group) Headroom() (nodeCount int, limitedBy reason.Cause) {
	nodeCount, limitedBy = g.NodesUntilMaxSize(), reason.Cause{Reason: reason.GroupMaximum}
	for _, limit := range g.cluster.maxLimits {
		usage := limit.nodeUsage(g.NextNodeTemplate())
		if usage == 0 {
			continue
		}
		if allowedCount := max(0, limit.margin) / usage; allowedCount < int64(nodeCount) {
			nodeCount = int(allowedCount)
			limitedBy = reason.Cause{Reason: reason.ClusterMaximum, Subject: string(limit.resource)}
		}
	}
	return nodeCount, limitedBy
}

// ExceedsMaxLimits reports whether the cluster is above one of its maximums.
func (c *Cluster) ExceedsMaxLimits() bool {
	return slices.ContainsFunc(c.maxLimits, func(limit limitMargin) bool { return limit.margin < 0 })
}

// FitsMaxLimits reports whether the cluster's maximums allow adding all of nodeCounts.
func (c *Cluster) FitsMaxLimits(nodeCounts map[*Group]int) bool {
	for _, limit := range c.maxLimits {
		var total int64
		for group, nodeCount := range nodeCounts {
			total = saturate.Add(total, saturate.Mul(limit.nodeUsage(group.NextNodeTemplate()), int64(nodeCount)))
		}
		if total > max(0, limit.margin) {
			return false
		}
	}
	return true
}

// ComputeSnapshotLimits restates the maximums for snapshot, which does not contain every requested node.
// Each amount is the capacity in snapshot plus what may still be added.
func (c *Cluster) ComputeSnapshotLimits(snapshot *binpack.Cluster) []Limit {
	limits := make([]Limit, len(c.maxLimits))
	for i, limit := range c.maxLimits {
		amount := max(0, limit.margin)
		for view := range snapshot.Nodes() {
			amount = saturate.Add(amount, limit.nodeUsage(view.Node()))
		}
		limits[i] = Limit{Resource: limit.resource, Amount: amount}
	}
	return limits
}

// ReserveRemoval deducts node from the margins above its group's and the cluster's minimums, or returns
// the minimum that its removal would violate. A transaction can roll it back.
func (c *Cluster) ReserveRemoval(node *Node) reason.Cause {
	group := node.Group
	// The target size can be below the number of nodes.
	remainingSize := group.size - (len(group.Nodes) - group.remainingNodeCount)
	if min(group.remainingNodeCount, remainingSize) <= group.MinSize {
		return reason.Cause{Reason: reason.GroupMinimum}
	}
	for _, limit := range c.minLimits {
		if limit.nodeUsage(node.Object) > max(0, limit.margin) {
			return reason.Cause{Reason: reason.ClusterMinimum, Subject: string(limit.resource)}
		}
	}
	for i := range c.minLimits {
		limit := &c.minLimits[i]
		c.UndoLog.Set(&limit.margin, limit.margin-limit.nodeUsage(node.Object))
	}
	c.UndoLog.Set(&group.remainingNodeCount, group.remainingNodeCount-1)
	return reason.Cause{}
}
