package nodegroup

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
)

// Plan is what one pass decided, and why.
type Plan struct {
	// ClusterUnhealthy means that too many nodes are unready, so that no new action is started.
	ClusterUnhealthy bool

	// Growths and Removals are the scale-ups and scale-downs that this pass started. They are in the next
	// State too.
	Growths  []Growth
	Removals []Removal
	// Cancellations and EmptyGroups are idempotent, so they are not in the State. Each plan lists them
	// for as long as they are due.
	Cancellations []Cancellation
	// EmptyGroups were created from the catalog and have been empty for long enough to be deleted.
	EmptyGroups []string

	// Packing has a placement or a cause for each eligible pending pod, and the nodes to add for them.
	// Upcoming nodes have synthetic names. A deferred pod gets its node in a later round.
	Packing *binpack.Packing
	// StartingNodes maps the synthetic name of each upcoming node that has registered to its real name.
	StartingNodes map[string]string
	// BufferPacking is like Packing, for the synthetic pods of the capacity buffers. It is nil if there are none.
	BufferPacking *binpack.Packing
	// Ignored lists the pending pods that trigger no scale-up, sorted by name.
	Ignored []Ignored

	// Shrinks are the scale-downs and consolidations that the pass found possible, whether or not they
	// start now. Each is valid once Packing and the shrinks before it are carried out.
	Shrinks []Shrink
	// Kept lists the unremovable nodes, sorted by name. It excludes nodes that are being removed.
	Kept []Kept
	// Groups is sorted by ID. A catalog entry is listed only while it is scaling up or backed off.
	Groups []GroupStatus
}

// Cancellation lowers the target size of Group by Count nodes that the cloud has failed to deliver.
type Cancellation struct {
	Group string
	Count int
}

// Ignored is a pending pod that triggers no scale-up in this pass.
type Ignored struct {
	Pod    *corev1.Pod
	Reason Reason
}

// Shrink is a scale-down or consolidation: a set of unneeded nodes, with the nodes that replace them.
type Shrink struct {
	// NewNodes become ready first. Nodes are then drained in order.
	NewNodes []binpack.NewNode
	Nodes    []NodeToRemove
	// Saving is the hourly price of Nodes minus that of NewNodes, as far as prices are known.
	Saving float64
	// Waits says why the shrink does not start in this pass. It is zero if it does.
	Waits Cause
}

// NodeToRemove is a node that can be removed, with a destination for each of its pods.
type NodeToRemove struct {
	Node, Group string
	Reason      Reason
	// Moves are in an order in which the scheduler's filters accept them, with the node cordoned.
	Moves []binpack.Placement
}

// Kept is an unremovable node, with the cause.
type Kept struct {
	Node  string
	Cause Cause
}

// GroupStatus is the state of a group at the end of the pass.
type GroupStatus struct {
	ID string
	// Size is the target size, including the growths and deletions that the cloud does not show yet.
	Size int
	// Ready and Unready count nodes. Upcoming counts those that are requested or still starting, and
	// Overdue the capacity that has failed to provision or register.
	Ready, Unready, Upcoming, Overdue int
	// Outdated counts the drifted instances: those of another revision than the group's.
	Outdated int
	// Driverless counts the newest nodes whose extended resources or devices have not appeared in time.
	// They are included in Ready.
	Driverless int
	// Blocked says why the group cannot scale up.
	Blocked Cause
	// BlockedZones names the zones that are backed off, because their nodes launched in other zones.
	BlockedZones Cause
	// BlockedPods says why the group does not scale up for some pods: its new nodes did not take them.
	BlockedPods Cause
	// CleanupBlockedBy says why the group's unregistered instances are not deleted.
	CleanupBlockedBy Cause
}
