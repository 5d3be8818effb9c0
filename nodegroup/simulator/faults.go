package simulator

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// InterruptionTaint is the taint with which aws-node-termination-handler announces a spot interruption.
const InterruptionTaint = "aws-node-termination-handler/spot-itn"

// Faults are the ways in which the cluster misbehaves. The zero value has none. The hooks must not
// change the cluster.
//
// Stock-outs, quotas and failing calls are set on [Cluster.Cloud]. Single incidents are
// [Cluster.Interrupt], [Cluster.SetNodeReady] and [NodeGroupAutoscaler.LoseState].
type Faults struct {
	// OnRegister is called before an instance of the group registers its node. It may modify the
	// node's labels, annotations, spec and status, so that it differs from the group's template.
	OnRegister func(group string, node *corev1.Node) Registration
	// BindDelay returns the time from the scheduler's decision for the pod until its binding reaches
	// the API server, which accepts it even if the node has been cordoned meanwhile.
	BindDelay func(pod *corev1.Pod) time.Duration
	// NodeRemovalDelay is how long a Node object remains, unreachable, after its instance has ended.
	NodeRemovalDelay time.Duration
	// ClockSkew is how far [Cluster.AutoscalerNow] is ahead of the true time. Changing it is a clock jump.
	ClockSkew time.Duration
}

// Registration says whether and how a node registers.
type Registration int

const (
	// RegisterReady registers a Ready node.
	RegisterReady Registration = iota
	// RegisterNotReady registers a node that is not Ready until [Cluster.SetNodeReady] is called.
	RegisterNotReady
	// RegisterLater registers no node. Faults.OnRegister is called again in each tick.
	RegisterLater
)

// Interrupt starts a spot interruption. The node is cordoned and gets [InterruptionTaint], and its
// instance is preempted after notice. Its group then launches another.
func (c *Cluster) Interrupt(nodeName string, notice time.Duration) error {
	n, err := c.findNode(nodeName)
	if err != nil {
		return err
	}
	interrupted := c.instanceByID[nodeName]
	if interrupted == nil {
		return fmt.Errorf("node %q has no running instance", nodeName)
	}
	if n.interrupted {
		return nil
	}
	object := n.object.DeepCopy()
	object.Spec.Unschedulable = true
	object.Spec.Taints = append(object.Spec.Taints, corev1.Taint{Key: InterruptionTaint, Effect: corev1.TaintEffectNoSchedule})
	n.interrupted = true
	c.replaceNode(n, object)
	c.After(notice, func() error {
		c.syncInstances()
		if interrupted.ended {
			return nil
		}
		return c.cloud.Preempt(nodeName)
	})
	return nil
}
