package clusterstate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Condition is the lifecycle state of a node.
type Condition uint8

// The conditions of a node.
const (
	Ready    Condition = iota
	Starting           // not ready yet, and within the startup timeout
	Unready
	Deleted // the Node object exists, but its instance is deleted
)

// SimulatedIndex is the Index of a node that exists only in the simulation.
const SimulatedIndex = -1

// Node holds the observed facts about a node. Other packages only read its exported fields, and keep
// their own data about it in slices indexed by Index.
type Node struct {
	// Index is the node's index in Cluster.Nodes, or SimulatedIndex.
	Index int
	Name  string
	// Object is the node as it was observed. View shows it as the simulation changes it.
	Object *corev1.Node
	View   binpack.NodeView
	// Group and Instance are nil for a node of no group.
	Group     *Group
	Instance  *cloud.Instance
	Condition Condition
	Zone      string
	// Requested is the sum of its pods' requests, before the simulation moves any pod.
	Requested binpack.Amounts

	gpuCount            int64
	resourceSlices      []*resourcev1.ResourceSlice
	isBeingRemoved      bool
	isInRemovalCooldown bool
}

// IsBeingRemoved reports whether the node has an active removal.
func (n *Node) IsBeingRemoved() bool { return n.isBeingRemoved }

// IsInRemovalCooldown reports whether a removal of the node was recently rolled back.
func (n *Node) IsInRemovalCooldown() bool { return n.isInRemovalCooldown }

// CreationTime returns when the node registered.
func (n *Node) CreationTime() time.Time { return n.Object.CreationTimestamp.Time }

// Readiness returns the status of the node's Ready condition, and its last transition time. A node
// without the condition, as in a handwritten manifest, is ready.
func (n *Node) Readiness() (isReady bool, since time.Time) {
	condition := kubeobj.ReadyCondition(n.Object)
	if condition == nil {
		return true, time.Time{}
	}
	return condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
}

// isUpToDate reports whether the node, which must have a group, matches that group's next node. If the
// provider reports no revisions, the template's instance type can still show that the group has changed.
func (n *Node) isUpToDate() bool {
	if n.Group.Drifted(*n.Instance) {
		return false
	}
	if n.Group.Template == nil {
		return true
	}
	expectedType := n.Group.Template.Labels[corev1.LabelInstanceTypeStable]
	actualType := n.Object.Labels[corev1.LabelInstanceTypeStable]
	return expectedType == "" || actualType == "" || expectedType == actualType
}

func (n *Node) isReadyAndUpToDate() bool { return n.Condition == Ready && n.isUpToDate() }

// CompareOldestFirst orders nodes by creation time.
func CompareOldestFirst(a, b *Node) int { return a.CreationTime().Compare(b.CreationTime()) }

// A NodeSet is a set of observed nodes, indexed by Node.Index.
type NodeSet []bool

// NewNodeSet returns an empty set.
func (c *Cluster) NewNodeSet() NodeSet { return make(NodeSet, len(c.Nodes)) }

// Contains reports whether node is in the set. A simulated node never is.
func (s NodeSet) Contains(node *Node) bool { return node.Index != SimulatedIndex && s[node.Index] }
