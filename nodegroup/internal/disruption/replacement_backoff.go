package disruption

import (
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// getReplacementBackoffKey returns the key in DrainBackoffs for the current revision of group. A colon is invalid
// in the name of a node or a namespace.
func getReplacementBackoffKey(group *clusterstate.Group) string {
	return "replacement:" + group.ID + ":" + group.Revision
}

// recordSurgeResult updates the replacement backoff of the group of removal, whose surge node is ready. drainCause
// is the result of its simulated drain. A surge node that other pods have filled is no failure.
func (p *Planner) recordSurgeResult(removal *clusterstate.Removal, drainCause reason.Cause) {
	group := removal.Target.Group
	if !removal.Surge || group == nil {
		return
	}
	if drainCause.OK() {
		delete(p.state.DrainBackoffs, getReplacementBackoffKey(group))
	} else if newest := group.FindNewestReadyNode(); newest != nil && p.sim.IsUnused(newest) {
		p.startDrainBackoff(getReplacementBackoffKey(group), "new node "+newest.Name+" did not take the pods of "+removal.Node)
	}
}

// checkReplacementBackoff returns why no new node may be requested to replace node. An unready one has no
// capacity to lose, so it is exempt.
func (p *Planner) checkReplacementBackoff(node *clusterstate.Node) reason.Cause {
	entry := p.state.DrainBackoffs[getReplacementBackoffKey(node.Group)]
	if node.Condition == clusterstate.Ready && entry.IsActive(p.cluster.Now) {
		return reason.Cause{Reason: reason.BackedOff, Subject: entry.Failure}
	}
	return reason.Cause{}
}
