package binpack

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Cluster is a model of nodes and their pods that gives the same results as kube-scheduler's filters.
// Create one with NewCluster.
//
// It is not safe for concurrent use. Even queries, including Pack, fill its caches and modify it
// temporarily.
type Cluster struct {
	snapshot *snapshot.Snapshot
}

var errNilPod = errors.New("pod is nil")

// NewCluster builds a cluster from objects.
func NewCluster(objects Objects, config ClusterConfig) (*Cluster, error) {
	c := &Cluster{}
	snapshotConfig, err := config.toSnapshotConfig(c)
	if err != nil {
		return nil, err
	}
	c.snapshot, err = snapshot.New(snapshot.Objects(objects), snapshotConfig)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Refresh replaces every kind that objects supplies, and keeps those that it leaves nil. It takes
// as long as NewCluster if Nodes, Pods or Namespaces are among them. No Mark may be open.
func (c *Cluster) Refresh(objects Objects) error {
	return c.snapshot.Refresh(snapshot.Objects(objects))
}

// AddNode adds a node, or updates the one with the same name. Pods may be added before their node.
func (c *Cluster) AddNode(node *corev1.Node) error {
	if node == nil {
		return errors.New("node is nil")
	}
	if err := c.snapshot.Compact(); err != nil {
		return err
	}
	return c.snapshot.AddNode(node)
}

// RemoveNode removes the node called name, if there is one. Its pods stop counting, but are kept until
// they are removed too, and count again if the node is added again.
func (c *Cluster) RemoveNode(name string) {
	if node, present := c.snapshot.FindNode(name); present {
		c.snapshot.RemoveNode(node)
	}
}

// AddPod adds a pod, or updates the one with the same identity. A pod that has finished, or is neither
// bound nor nominated to a node, uses no resources, so adding it is equivalent to removing it.
func (c *Cluster) AddPod(pod *corev1.Pod) error {
	if pod == nil {
		return errNilPod
	}
	return c.snapshot.AddPod(pod)
}

// Place binds pod to the node called nodeName, regardless of spec.nodeName and of whether it fits. If
// the cluster already has the pod, it moves.
func (c *Cluster) Place(pod *corev1.Pod, nodeName string) error {
	if pod == nil {
		return errNilPod
	}
	node, err := c.snapshot.RequireNode(nodeName)
	if err != nil {
		return err
	}
	return c.snapshot.AddPodToNode(pod, node)
}

// RemovePod removes the pod that has pod's identity, if there is one.
func (c *Cluster) RemovePod(pod *corev1.Pod) {
	if pod != nil {
		c.snapshot.RemovePod(pod)
	}
}

// Revision increases with every change to the cluster, including a rollback. A Filter can use it to
// invalidate a cache.
func (c *Cluster) Revision() uint64 { return c.snapshot.Revision() }

// LowestPriority returns a lower bound on the priorities of the cluster's pods. It may be the priority
// of a pod that has been removed.
func (c *Cluster) LowestPriority() int32 { return c.snapshot.LowestPriority() }

// Mark is a savepoint to which a Cluster can return. It is immutable, and may be copied.
type Mark struct {
	transaction snapshot.Transaction
}

// Mark starts a transaction. The cluster logs its changes until Rollback or Commit ends the mark.
// Marks nest, and ending one also ends those made after it.
func (c *Cluster) Mark() Mark { return Mark{c.snapshot.Begin()} }

// Rollback undoes every change since mark, and ends it.
func (c *Cluster) Rollback(mark Mark) error { return c.snapshot.Rollback(mark.transaction) }

// Commit keeps the changes since mark, and ends it. An earlier mark can still undo them.
func (c *Cluster) Commit(mark Mark) error { return c.snapshot.Commit(mark.transaction) }
