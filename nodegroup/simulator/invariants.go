package simulator

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// ViolationKind names something that a node autoscaler should never do.
type ViolationKind string

const (
	// NodeDeletedWithPod means that a node or its instance was deleted before one of its pods had
	// terminated or used up its grace period. A preemption does not count.
	NodeDeletedWithPod ViolationKind = "NodeDeletedWithPod"
	// ProtectedPodEvicted means the eviction of a pod that has no controller, or that has Cluster
	// Autoscaler's or Karpenter's annotation against it. Pods of an interrupted node do not count.
	ProtectedPodEvicted ViolationKind = "ProtectedPodEvicted"
	// GracePeriodShortened means an eviction with less than the pod's own grace period. Pods of an
	// interrupted node do not count.
	GracePeriodShortened ViolationKind = "GracePeriodShortened"
	// CordonRemoved means that [Cluster.PatchNode] removed a cordon that [Cluster.UpdateNode] had set.
	CordonRemoved ViolationKind = "CordonRemoved"
)

const (
	safeToEvictAnnotation  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
)

// Violation is one violation of an invariant.
type Violation struct {
	Time time.Time
	Kind ViolationKind
	Node string
	// Pod is "namespace/name", or empty if the violation concerns only the node.
	Pod string
}

// String describes the violation in one line.
func (v Violation) String() string {
	text := fmt.Sprintf("%s %s: node %s", v.Time.Format(time.RFC3339), v.Kind, v.Node)
	if v.Pod != "" {
		text += ", pod " + v.Pod
	}
	return text
}

// recordViolation accepts a nil pod.
func (c *Cluster) recordViolation(kind ViolationKind, nodeName string, p *pod) {
	violation := Violation{Time: c.now, Kind: kind, Node: nodeName}
	if p != nil {
		violation.Pod = kubeobj.NamespacedName(&p.object.ObjectMeta)
	}
	c.meter.results.Violations = append(c.meter.results.Violations, violation)
}

func (c *Cluster) recordEviction(p *pod, gracePeriod time.Duration) {
	if p.isDaemon {
		return
	}
	c.meter.results.Evictions++
	if !p.isBound() || p.node.interrupted {
		return
	}
	if isProtected(p) {
		c.recordViolation(ProtectedPodEvicted, p.object.Spec.NodeName, p)
	}
	if gracePeriod < p.gracePeriod() {
		c.recordViolation(GracePeriodShortened, p.object.Spec.NodeName, p)
	}
}

func isProtected(p *pod) bool {
	annotations := p.object.Annotations
	if kubeobj.AnnotationEquals(annotations, safeToEvictAnnotation, "false") || kubeobj.AnnotationEquals(annotations, doNotDisruptAnnotation, "true") {
		return true
	}
	return metav1.GetControllerOfNoCopy(p.object) == nil && !kubeobj.AnnotationEquals(annotations, safeToEvictAnnotation, "true")
}

// recordInterruptedPods accounts for the pods that end with the node, once for each node.
func (c *Cluster) recordInterruptedPods(n *node, preempted bool) {
	if n.instanceEnded {
		return
	}
	for _, p := range n.pods {
		graceExpired := p.isTerminating() && !p.object.DeletionTimestamp.After(c.now)
		if p.isDaemon || graceExpired {
			continue
		}
		c.meter.results.PodsInterrupted++
		if !preempted {
			c.recordViolation(NodeDeletedWithPod, n.object.Name, p)
		}
	}
}
