package simulator

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/simulator/internal/scheduler"
)

type node struct {
	object *corev1.Node
	usage  *scheduler.Node
	// pods include those whose binding is in flight.
	pods        []*pod
	daemonCount int

	instanceEnded, interrupted bool
	// cordonedByUpdate is set while the node has a cordon from UpdateNode.
	cordonedByUpdate bool
}

// isRunning reports whether the node's kubelet starts and stops pods.
func (n *node) isRunning() bool { return !n.instanceEnded && kubeobj.IsNodeReady(n.object) }

// AddNode adds a copy of a node that belongs to no group and costs nothing. Without a Ready
// condition, it is Ready.
func (c *Cluster) AddNode(object *corev1.Node) error {
	if object == nil || object.Name == "" {
		return errors.New("node: required, with a name")
	}
	if c.nodeByName[object.Name] != nil {
		return apierrors.NewAlreadyExists(corev1.Resource("nodes"), object.Name)
	}
	object = object.DeepCopy()
	if object.Labels[corev1.LabelHostname] == "" {
		metav1.SetMetaDataLabel(&object.ObjectMeta, corev1.LabelHostname, object.Name)
	}
	if kubeobj.ReadyCondition(object) == nil {
		setReadyCondition(object, corev1.ConditionTrue, c.now)
	}
	c.createNode(object)
	return nil
}

// UpdateNode applies edit to a deep copy of the node and stores it, as an administrator would.
func (c *Cluster) UpdateNode(name string, edit func(*corev1.Node)) error {
	n, err := c.findNode(name)
	if err != nil {
		return err
	}
	object := n.object.DeepCopy()
	edit(object)
	if object.Name != name {
		return fmt.Errorf("node %q: metadata.name is immutable", name)
	}
	if object.Spec.Unschedulable != n.object.Spec.Unschedulable {
		n.cordonedByUpdate = object.Spec.Unschedulable
	}
	c.replaceNode(n, object)
	return nil
}

// SetNodeReady makes a node Ready or unreachable. The pods of an unreachable node become unready, are
// deleted once their toleration expires (5 minutes by default), and do not finish terminating.
func (c *Cluster) SetNodeReady(name string, ready bool) error {
	n, err := c.findNode(name)
	if err != nil || kubeobj.IsNodeReady(n.object) == ready {
		return err
	}
	status := corev1.ConditionUnknown
	if ready {
		status = corev1.ConditionTrue
	}
	c.setNodeCondition(n, status)
	return nil
}

// DeleteNode deletes a Node object and its pods. Its instance keeps running without a node.
func (c *Cluster) DeleteNode(name string) error {
	n, err := c.findNode(name)
	if err != nil {
		return err
	}
	c.recordInterruptedPods(n, false)
	c.removeNode(n)
	return nil
}

func (c *Cluster) findNode(name string) (*node, error) {
	if n := c.nodeByName[name]; n != nil {
		return n, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
}

// createNode stores the object with a new UID. An existing node of that name keeps its pods.
func (c *Cluster) createNode(object *corev1.Node) {
	object.UID, object.CreationTimestamp = c.newUID(), metav1.NewTime(c.now)
	if n := c.nodeByName[object.Name]; n != nil {
		n.cordonedByUpdate = false
		c.replaceNode(n, object)
		return
	}
	setTaintTimes(object, c.now)
	n := &node{object: object, usage: c.scheduler.AddNode(object)}
	c.nodes, c.nodeByName[object.Name] = append(c.nodes, n), n
	c.publish(Event{New: object})
	c.queueDaemonSets()
}

func (c *Cluster) replaceNode(n *node, object *corev1.Node) {
	setTaintTimes(object, c.now)
	old, wasRunning := n.object, kubeobj.IsNodeReady(n.object)
	n.object = object
	c.scheduler.UpdateNode(n.usage, object)
	c.publish(Event{Old: old, New: object})
	c.queueDaemonSets()
	for _, p := range slices.Clone(n.pods) {
		if !p.isBound() {
			continue
		}
		if n.isRunning() != wasRunning {
			c.syncPodWithKubelet(p)
		}
		c.enforceNoExecuteTaints(p)
	}
}

// removeNode deletes the node's pods, and returns those whose binding is in flight to the queue.
func (c *Cluster) removeNode(n *node) {
	for _, p := range slices.Clone(n.pods) {
		if p.isBound() {
			c.removePod(p)
		} else {
			c.unassignPod(p)
		}
	}
	c.scheduler.RemoveNode(n.usage)
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
	delete(c.nodeByName, n.object.Name)
	c.publish(Event{Old: n.object})
	c.queueDaemonSets()
}

func (c *Cluster) setNodeCondition(n *node, status corev1.ConditionStatus) {
	object := n.object.DeepCopy()
	setReadyCondition(object, status, c.now)
	c.replaceNode(n, object)
}

// setReadyCondition sets the Ready condition, and the taints that the node lifecycle controller derives from it.
func setReadyCondition(object *corev1.Node, status corev1.ConditionStatus, now time.Time) {
	others := slices.DeleteFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	object.Status.Conditions = slices.Insert(others, 0, corev1.NodeCondition{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(now)})
	object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, isReadinessTaint)
	if status == corev1.ConditionTrue {
		return
	}
	key := corev1.TaintNodeUnreachable
	if status == corev1.ConditionFalse {
		key = corev1.TaintNodeNotReady
	}
	object.Spec.Taints = append(object.Spec.Taints,
		corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule},
		corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute})
}

func isReadinessTaint(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
}

// setTaintTimes defaults the TimeAdded of NoExecute taints, from which tolerations expire.
func setTaintTimes(object *corev1.Node, now time.Time) {
	for index, taint := range object.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute && taint.TimeAdded == nil {
			object.Spec.Taints[index].TimeAdded = new(metav1.NewTime(now))
		}
	}
}
