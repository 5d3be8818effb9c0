package binpack

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// NodeView is read-only access to one node of a Cluster. It is valid until the cluster next changes, and
// like the cluster it is not safe for concurrent use.
type NodeView struct {
	cluster *Cluster
	node    *snapshot.NodeInfo
}

// Nodes yields the cluster's nodes in name order. During Pack, a Filter also sees the new nodes, after those.
func (c *Cluster) Nodes() iter.Seq[NodeView] {
	return func(yield func(NodeView) bool) {
		c.snapshot.AllNodes(func(node *snapshot.NodeInfo) bool { return yield(NodeView{c, node}) })
	}
}

// Node returns the node called name, if there is one. While a Mark is open, the view stays valid and
// reflects the node's changes.
func (c *Cluster) Node(name string) (NodeView, bool) {
	node, present := c.snapshot.FindNode(name)
	return NodeView{c, node}, present
}

// HasDaemonSetOf reports whether the cluster has the DaemonSet that controls pod. A new node gets a copy of
// any other per-node pod only through Offer.StaticPods.
func (c *Cluster) HasDaemonSetOf(pod *corev1.Pod) bool { return c.snapshot.HasDaemonSetOf(pod) }

// LocatePod returns the node to which the pod with the identity of pod is bound, if there is one. Unlike
// spec.nodeName, it reflects Place and Drain.
func (c *Cluster) LocatePod(pod *corev1.Pod) (NodeView, bool) {
	if pod == nil {
		return NodeView{}, false
	}
	info := c.snapshot.FindPod(c.snapshot.PodID(pod))
	if info == nil || info.Node() == nil || info.IsNominated() || !info.Node().IsPresent() {
		return NodeView{}, false
	}
	return NodeView{c, info.Node()}, true
}

// Cluster returns the cluster that the node is in.
func (v NodeView) Cluster() *Cluster { return v.cluster }

// Name returns the node's name.
func (v NodeView) Name() string { return v.node.Name() }

// Node returns the node's object, which must not be modified.
func (v NodeView) Node() *corev1.Node { return v.node.Object() }

// Label returns one of the node's labels. It is faster than reading it from Node.
func (v NodeView) Label(name string) (value string, found bool) { return v.node.Label(name) }

// Revision returns the cluster's Revision at the last change to this node or its pods.
func (v NodeView) Revision() uint64 { return v.node.Revision() }

// Allocatable returns the node's allocatable resources.
func (v NodeView) Allocatable() Amounts { return v.cluster.convertVector(v.node.Allocatable()) }

// Free returns Allocatable minus the pods' requests. It is negative for an overcommitted resource.
func (v NodeView) Free() Amounts { return v.cluster.convertVector(v.node.Available()) }

// PodCount returns how many pods the node has, and how many of them belong to DaemonSets.
func (v NodeView) PodCount() (all, daemons int) {
	return len(v.node.Pods()), v.node.DaemonSetPodCount()
}

// HasTerminatingPods reports whether one of the node's pods is being deleted. It reads no pod.
func (v NodeView) HasTerminatingPods() bool { return v.node.HasTerminatingPods() }

// Pods yields the pods on the node, in no particular order. A pod that a simulation placed is the caller's
// own object, so its spec.nodeName does not name this node.
func (v NodeView) Pods() iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for _, pod := range v.node.Pods() {
			if !yield(pod.Object()) {
				return
			}
		}
	}
}

// Requests yields the pods on the node, in no particular order, each with its requests.
func (v NodeView) Requests() iter.Seq2[*corev1.Pod, Amounts] {
	return func(yield func(*corev1.Pod, Amounts) bool) {
		for _, pod := range v.node.Pods() {
			if !yield(pod.Object(), v.cluster.convertRequests(pod.Requests())) {
				return
			}
		}
	}
}

// LocalVolume returns the name of a PersistentVolume whose data would be lost with the node, or "". The
// volume need not be in use. Those of generic ephemeral volumes are deleted with their pods, and do not count.
func (v NodeView) LocalVolume() (string, error) { return v.cluster.snapshot.FindLocalVolume(v.node) }
