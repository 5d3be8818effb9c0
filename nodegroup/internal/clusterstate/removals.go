package clusterstate

import (
	"slices"

	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Removal is a removal of this or an earlier pass, linked to its node.
type Removal struct {
	intent.Removal
	// Target is the node to remove. It is nil if that node no longer exists or never registered, or if the
	// node of that name has another UID.
	Target *Node
}

// Removals returns all removals in the order in which they were planned, recently finished ones included.
func (c *Cluster) Removals() []*Removal { return c.removals }

// Removals returns those of the cluster's removals that belong to the group.
func (g *Group) Removals() []*Removal { return g.cluster.removalsByGroupID[g.ID] }

// NewRemovals returns the removals that this pass has started.
func (c *Cluster) NewRemovals() []intent.Removal { return c.newRemovals }

// NextRemovals returns the removals to save for the next pass.
func (c *Cluster) NextRemovals() []intent.Removal {
	next := slices.Grow([]intent.Removal(nil), len(c.removals))
	for _, removal := range c.removals {
		next = append(next, removal.Removal)
	}
	return next
}

// trackRemoval adds a copy of source to the list and the index of removals.
func (c *Cluster) trackRemoval(source intent.Removal) {
	removal := &Removal{Removal: source}
	if node := c.nodeByName[removal.Node]; node != nil && node.Object.UID == removal.NodeUID {
		removal.Target = node
	}
	c.removals = append(c.removals, removal)
	c.removalsByGroupID[removal.Group] = append(c.removalsByGroupID[removal.Group], removal)
}

func (c *Cluster) dropRemovals(shouldDrop func(*Removal) bool) {
	c.removals = slices.DeleteFunc(c.removals, shouldDrop)
	for groupID, removals := range c.removalsByGroupID {
		c.removalsByGroupID[groupID] = slices.DeleteFunc(removals, shouldDrop)
	}
}

// StartNodeRemoval starts the removal of node. The caller sets the reason, moves and replacement details
// in removal, and the other fields are filled in here. A transaction does not roll it back.
func (c *Cluster) StartNodeRemoval(node *Node, removal intent.Removal) {
	removal.Node, removal.NodeUID = node.Name, node.Object.UID
	removal.Group, removal.Instance = node.Group.ID, node.Instance.ID
	removal.WasCordoned = node.Object.Spec.Unschedulable
	node.isBeingRemoved = true
	node.Group.remainingNodeCount--
	c.startRemoval(removal)
}

func (c *Cluster) startRemoval(removal intent.Removal) {
	removal.Phase = intent.RemovalPlanned
	if removal.RequiredReadyNodes != nil {
		removal.Phase = intent.RemovalWaiting
	}
	removal.Since, removal.Started = c.Now, c.Now
	c.trackRemoval(removal)
	c.newRemovals = append(c.newRemovals, removal)
}

// CancelRemoval cancels removal because of cause, if it is still cancelable, along with the other
// removals of its atomic scale-down. A transaction does not roll it back.
func (c *Cluster) CancelRemoval(removal *Removal, cause reason.Cause) {
	if !removal.IsCancelable() {
		return
	}
	phase := intent.RemovalRollingBack
	if removal.Phase == intent.RemovalWaiting || removal.Phase == intent.RemovalPlanned {
		phase = intent.RemovalRolledBack // the node is unmodified
	}
	removal.Failure = cause.String()
	removal.Advance(phase, c.Now)
	if node := removal.Target; node != nil && node.isBeingRemoved {
		node.isBeingRemoved, node.isInRemovalCooldown = false, true
		if node.Group != nil {
			node.Group.remainingNodeCount++
		}
	}
	c.cancelAtomicSiblings(removal)
}

func (c *Cluster) cancelAtomicSiblings(removal *Removal) {
	if !removal.Atomic {
		return
	}
	for _, sibling := range c.removalsByGroupID[removal.Group] {
		if sibling.Atomic && sibling.Started.Equal(removal.Started) {
			c.CancelRemoval(sibling, reason.Cause{Reason: reason.AtomicScaleDownFailed, Subject: removal.Node})
		}
	}
}

// BlockGroupsScalingToZero blocks further scale-ups of each group that has an active atomic removal.
func (c *Cluster) BlockGroupsScalingToZero() {
	for _, removal := range c.removals {
		if group := c.groupByID[removal.Group]; group != nil && removal.IsActive() && removal.Atomic {
			group.isScalingToZero = true
		}
	}
}
