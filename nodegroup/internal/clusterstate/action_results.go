package clusterstate

import (
	"maps"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// processActionResults updates backoffs, cooldowns and expected sizes from the growths and removals of
// earlier passes, and drops those that are no longer needed.
func (c *Cluster) processActionResults(growths []intent.Growth, removals []intent.Removal) {
	for id, state := range c.state.Groups {
		if c.groupByID[id] == nil && c.Now.Before(state.ExpectedSize.Until) {
			c.unobservedGroupID = max(c.unobservedGroupID, id) // max makes the choice deterministic
		}
	}
	// Growths come first, because a deletion lowers the expected size that they set.
	for _, growth := range growths {
		if isFinished := c.processGrowthResult(growth); !isFinished {
			c.earlierGrowths = append(c.earlierGrowths, growth)
		}
	}

	c.removalsByGroupID = map[string][]*Removal{}
	for _, removal := range removals {
		c.trackRemoval(removal)
	}
	for _, removal := range c.removals {
		c.syncRemoval(removal)
	}
	for _, removal := range c.removals {
		c.processRemovalResult(removal)
	}
	c.dropRemovals(func(removal *Removal) bool {
		return removal.ResultRecorded && !removal.Stalled && !c.IsWithin(finishedRemovalTTL, removal.Since)
	})
}

func (c *Cluster) processGrowthResult(growth intent.Growth) (isFinished bool) {
	group := c.groupByID[growth.Group]
	if group == nil {
		// A group that was just created may be gone from the catalog before a read lists it.
		mayAppear := growth.Phase == intent.GrowthPlanned && c.IsWithin(c.Settings.ProvisionTimeout, growth.Since) ||
			growth.Phase == intent.GrowthAccepted && c.IsWithin(maxCacheLag, growth.Since)
		if mayAppear {
			c.unobservedGroupID = growth.Group
		}
		return !mayAppear
	}
	switch growth.Phase {
	case intent.GrowthPlanned:
		if c.IsWithin(group.Settings.ProvisionTimeout, growth.Since) {
			group.plannedSize = max(group.plannedSize, growth.To)
			return false
		}
		group.backOff(c.Now, "the cloud never confirmed the resize")
	case intent.GrowthAccepted:
		group.state.ExpectedSize = ExpectedSize{Size: growth.To, Until: growth.Since.Add(maxCacheLag)}
		if growth.Reason.StartsCooldown() {
			group.state.LastScaleUp = growth.Since
		}
	case intent.GrowthRefused:
		group.backOff(c.Now, growth.Failure)
	case intent.GrowthStale:
		c.expectations.Invalidate(group.ID)
	}
	return true
}

// syncRemoval completes or cancels an active removal whose group, instance or node has changed.
func (c *Cluster) syncRemoval(removal *Removal) {
	if !removal.IsActive() {
		return
	}
	group := c.groupByID[removal.Group]
	entry, isListed := c.instanceByID[removal.Instance]
	switch {
	case group == nil:
		c.CancelRemoval(removal, reason.Cause{Reason: reason.NotAutoscaled})
	case !isListed && removal.Phase != intent.RemovalDeleting && c.IsWithin(maxCacheLag, removal.Started):
		// The read may be older than the instance.
	case !isListed || entry.instance.State == cloud.Deleting:
		removal.Advance(intent.RemovalDeleted, c.Now)
	case removal.Node == "" && entry.node != nil:
		c.CancelRemoval(removal, reason.Cause{Reason: reason.Starting})
	case removal.Node != "" && removal.Target == nil && removal.Phase == intent.RemovalWaiting:
		c.CancelRemoval(removal, reason.Cause{Reason: reason.NodeUIDChanged, Subject: removal.Node})
	case group.Frozen != "":
		c.CancelRemoval(removal, reason.Cause{Reason: reason.Frozen, Subject: group.Frozen})
	}
}

func (c *Cluster) processRemovalResult(removal *Removal) {
	if removal.IsActive() || removal.ResultRecorded {
		return
	}
	removal.ResultRecorded = removal.Phase != intent.RemovalRollingBack
	if removal.Phase == intent.RemovalDeleted {
		c.processDeletion(removal)
	} else {
		c.processRollback(removal)
	}
}

func (c *Cluster) processRollback(removal *Removal) {
	c.cancelAtomicSiblings(removal)
	group := c.groupByID[removal.Group]
	if group == nil {
		return
	}
	if removal.Node != "" {
		group.state.LastRemovalFailure = timewindow.Latest(group.state.LastRemovalFailure, removal.Since)
	}
	if removal.Surge && removal.Phase == intent.RemovalRolledBack {
		group.state.UnusedSurgeNodes++
	}
}

func (c *Cluster) processDeletion(removal *Removal) {
	if group := c.groupByID[removal.Group]; group != nil {
		group.lowerExpectedSize(1)
	}
	wasReady := removal.Node != "" && removal.Reason != reason.Unready && removal.Reason != reason.NodeRepair
	if !wasReady {
		return
	}
	// The deleted node was included in the ready counts that waiting removals require.
	for _, waiting := range c.removals {
		if waiting.Phase == intent.RemovalWaiting && waiting.RequiredReadyNodes[removal.Group] > 0 {
			waiting.RequiredReadyNodes = maps.Clone(waiting.RequiredReadyNodes) // shared with the caller's state
			waiting.RequiredReadyNodes[removal.Group]--
		}
	}
}
