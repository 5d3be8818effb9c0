package simulator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Scheduler chooses nodes for pending pods. kubescheduler.ClusterScheduler implements it with the
// real scheduler's plugins.
type Scheduler interface {
	// Schedule returns a placement for each pod of pending that fits. objects has the nodes and their
	// pods, and pending is in queue order. It is called only after the cluster has changed.
	Schedule(ctx context.Context, objects binpack.Objects, pending []*corev1.Pod) ([]binpack.Placement, error)
}

// Bind binds a pending pod to a node without running any filter. The pod occupies the node at once,
// and the binding reaches the API server after delay.
func (c *Cluster) Bind(namespace, name, nodeName string, delay time.Duration) error {
	p, err := c.findPod(namespace, name)
	if err != nil {
		return err
	}
	n, err := c.findNode(nodeName)
	if err != nil {
		return err
	}
	if p.node != nil {
		return fmt.Errorf("pod %q is already assigned to node %q", name, p.node.object.Name)
	}
	c.bindPod(p, n, delay)
	return nil
}

// BindingsInFlight returns the node name for each pod whose binding has not yet reached the API server.
func (c *Cluster) BindingsInFlight() map[types.UID]string {
	nodeNames := map[types.UID]string{}
	for _, p := range c.listPendingPods() {
		if p.node != nil {
			nodeNames[p.object.UID] = p.node.object.Name
		}
	}
	return nodeNames
}

// schedulePods tries each pending pod once, in order of priority and then of age.
func (c *Cluster) schedulePods(ctx context.Context) error {
	var queue []*pod
	for _, p := range c.listPendingPods() {
		if len(p.object.Spec.SchedulingGates) > 0 {
			c.markPodUnscheduled(p, corev1.PodReasonSchedulingGated)
		} else if p.node == nil {
			queue = append(queue, p)
		}
	}
	if len(queue) == 0 {
		return nil
	}
	slices.SortStableFunc(queue, func(a, b *pod) int {
		return cmp.Compare(corev1helpers.PodPriority(b.object), corev1helpers.PodPriority(a.object))
	})
	if c.config.Scheduler == nil {
		c.runBuiltInScheduler(queue)
	} else if err := c.runCustomScheduler(ctx, queue); err != nil {
		return fmt.Errorf("Config.Scheduler: %w", err)
	}
	for _, p := range queue {
		if p.node == nil && !p.removed {
			c.markPodUnscheduled(p, corev1.PodReasonUnschedulable)
		}
	}
	return nil
}

func (c *Cluster) runBuiltInScheduler(queue []*pod) {
	for _, p := range queue {
		if selected := c.scheduler.SelectNode(p.class); selected != nil {
			c.bindPod(p, c.nodeByName[selected.Name()], c.drawBindDelay(p))
		}
	}
}

func (c *Cluster) runCustomScheduler(ctx context.Context, queue []*pod) error {
	if c.scheduledSequence == c.sequence {
		return nil
	}
	c.scheduledSequence = c.sequence
	objects := c.Objects()
	objects.Pods = sliceutil.Filter(objects.Pods, func(object *corev1.Pod) bool { return object.Spec.NodeName != "" })
	for _, p := range c.listPendingPods() {
		if p.node != nil {
			objects.Pods = append(objects.Pods, withNodeName(p.object, p.node, c.now))
		}
	}
	placements, err := c.config.Scheduler.Schedule(ctx, objects, listPodObjects(queue))
	if err != nil {
		return err
	}
	for index, placement := range placements {
		if placement.Pod == nil {
			return fmt.Errorf("placement %d has no pod", index)
		}
		p, err := c.findPod(placement.Pod.Namespace, placement.Pod.Name)
		if err == nil {
			err = c.Bind(p.object.Namespace, p.object.Name, placement.Node, c.drawBindDelay(p))
		}
		if err != nil {
			return fmt.Errorf("placement %d: %w", index, err)
		}
	}
	return nil
}

func (c *Cluster) drawBindDelay(p *pod) time.Duration {
	if c.Faults.BindDelay == nil {
		return 0
	}
	return c.Faults.BindDelay(p.object)
}

func (c *Cluster) markPodUnscheduled(p *pod, reason string) {
	if condition := kubeobj.Condition(p.object, corev1.PodScheduled); condition == nil || condition.Reason != reason {
		c.replacePod(p, withCondition(p.object, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason}, c.now))
	}
}

func (c *Cluster) bindPod(p *pod, n *node, delay time.Duration) {
	p.node, n.pods = n, append(n.pods, p)
	if p.isDaemon {
		n.daemonCount++
	}
	c.scheduler.AddPod(p.class, n.usage, false)
	if delay <= 0 {
		c.completeBinding(p)
		return
	}
	c.startTimer(delay, func() {
		if p.node == n {
			c.completeBinding(p)
		}
	})
}

func (c *Cluster) completeBinding(p *pod) {
	p.boundAt = c.now
	c.meter.recordWait(p, c.now)
	c.replacePod(p, withNodeName(p.object, p.node, c.now))
	c.syncPodWithKubelet(p)
	// The timer keeps a controller from recreating a pod without end if the pod is deleted at once.
	c.startTimer(0, func() { c.enforceNoExecuteTaints(p) })
}

func withNodeName(object *corev1.Pod, n *node, now time.Time) *corev1.Pod {
	object = withCondition(object, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, now)
	object.Spec.NodeName, object.Status.StartTime = n.object.Name, new(metav1.NewTime(now))
	return object
}

func (c *Cluster) unassignPod(p *pod) {
	if p.node == nil {
		return
	}
	if p.isDaemon {
		p.node.daemonCount--
	}
	c.scheduler.RemovePod(p.class, p.node.usage, p.isTerminating())
	p.node.pods = deleteItem(p.node.pods, p)
	p.node = nil
}
