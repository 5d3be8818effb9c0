package disruption

import (
	"math"
	"time"

	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// roundingTolerance absorbs floating-point error: 0.1 times 30 is slightly more than 3.
const roundingTolerance = 1e-9

// longTermination is the longest grace period that Cluster Autoscaler waits for by default.
const longTermination = 10 * time.Minute

// A Budget limits how many nodes are disrupted at once. It is the one check of that kind, for all methods.
// PodDisruptionBudgets, which limit evictions, are in package drainability.
type Budget struct {
	settings *Settings
	// maxDisruptedCount is how many nodes may be unready or being removed.
	maxDisruptedCount int
	// unreadyCount counts the unready nodes of groups that were not being removed when the budget was computed.
	unreadyCount int
	active       removalCounts
}

// A Disruption is the removal of one node, as the Budget sees it.
type Disruption struct {
	Node   *clusterstate.Node
	Reason reason.Code
	// EvictionCount is the number of workload pods on the node.
	EvictionCount int
}

type removalCounts struct {
	total int
	// scaleDowns counts the empty, underutilized and unready nodes, and drains those of them with pods to evict.
	scaleDowns, drains int
}

func (c *removalCounts) add(removalReason reason.Code, evictionCount int) {
	c.total++
	if removalReason.SavesCost() && removalReason != reason.Consolidated {
		c.scaleDowns++
		if evictionCount > 0 {
			c.drains++
		}
	}
}

// newBudget computes the budget from the present nodes and removals of cluster.
func newBudget(cluster *clusterstate.Cluster, settings *Settings) *Budget {
	b := &Budget{settings: settings, maxDisruptedCount: computeMaxDisruptedCount(cluster, settings)}
	for _, node := range cluster.Nodes {
		if node.Group != nil && node.Condition == clusterstate.Unready && !node.IsBeingRemoved() {
			b.unreadyCount++
		}
	}
	for _, removal := range cluster.Removals() {
		if removal.IsActive() && removal.Node != "" {
			b.active.add(removal.Reason, countEvictions(&removal.Removal))
		}
	}
	return b
}

// countEvictions returns 0 for a drain that has only been waiting for terminating pods for longer than
// longTermination. One long grace period would otherwise use up MaxDrains for all groups.
func countEvictions(removal *intent.Removal) int {
	progress := &removal.Progress
	if progress.UnevictedPods == 0 && progress.TerminatingPods > 0 && progress.Elapsed > longTermination {
		return 0
	}
	return len(removal.Moves)
}

func computeMaxDisruptedCount(cluster *clusterstate.Cluster, settings *Settings) int {
	nodeCount := 0
	for _, group := range cluster.Groups {
		nodeCount += len(group.Nodes)
	}
	return int(math.Ceil(settings.BudgetFraction*float64(nodeCount) - roundingTolerance))
}

// Allowed reports whether the disruptions of one command may start together. If not, limit says why.
//
//   - An upgrade is always allowed, because its group has surge limits of its own.
//   - Repair, drift, expiration and consolidation stay within BudgetFraction of the nodes. Removals for
//     any reason count against that, and so do unready nodes.
//   - Empty, underutilized and unready nodes stay within MaxRemovals and MaxDrains.
//   - A group that scales down atomically may exceed both, but only while no other removal is active.
func (b *Budget) Allowed(disruptions ...Disruption) (allowed bool, limit reason.Code) {
	after := b.active
	for _, disruption := range disruptions {
		after.add(disruption.Reason, disruption.EvictionCount)
	}
	for _, disruption := range disruptions {
		if !b.isWithinBudgetFraction(disruption, after.total) {
			return false, reason.DisruptionLimit
		}
	}
	// A command that adds nothing to a count is allowed even if that count is already over its limit.
	exceedsRemovals := after.scaleDowns > max(b.settings.MaxRemovals, b.active.scaleDowns)
	exceedsDrains := after.drains > max(b.settings.MaxDrains, b.active.drains)
	if (exceedsRemovals || exceedsDrains) && !b.isSoleAtomicScaleDown(disruptions[0]) {
		return false, reason.RemovalLimit
	}
	return true, ""
}

// isWithinBudgetFraction reports whether disruption may be one of totalCount active removals.
func (b *Budget) isWithinBudgetFraction(disruption Disruption, totalCount int) bool {
	availableCount := b.maxDisruptedCount - b.unreadyCount
	switch disruption.Reason {
	case reason.NodeRepair, reason.Drifted, reason.Expired:
		// Unready nodes must not use up the budget for their own replacement.
		if disruption.Node.Condition == clusterstate.Unready {
			return totalCount <= b.maxDisruptedCount
		}
		return totalCount <= availableCount
	case reason.Consolidated:
		return totalCount <= availableCount || b.isSoleAtomicScaleDown(disruption) && availableCount > 0
	default:
		return true
	}
}

func (b *Budget) isSoleAtomicScaleDown(disruption Disruption) bool {
	return b.active.total == 0 && disruption.Node.Group.ScalesDownAtomically()
}

// Consume counts disruptions as active.
func (b *Budget) Consume(disruptions ...Disruption) {
	for _, disruption := range disruptions {
		b.active.add(disruption.Reason, disruption.EvictionCount)
	}
}
