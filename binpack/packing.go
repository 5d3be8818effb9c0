package binpack

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Packing is a plan for a set of pods. Each of them is in either Placements or Unplaced, unless
// Config.PlacementsOnly is set.
type Packing struct {
	// NewNodes are the nodes to provision. Each has at least one pod.
	NewNodes []NewNode
	// Placements are onto existing and new nodes. Once all new nodes exist with their DaemonSet pods,
	// kube-scheduler's filters accept the placements one by one in this order.
	Placements []Placement
	// Unplaced is sorted by pod identity.
	Unplaced []Unplaced
	// Cost is the sum of the new nodes' prices. It includes nothing for a node whose offer has no price.
	Cost float64
	// LowerBound is proven: no plan that places the same pods costs less. It is 0 if an offer has no price.
	LowerBound float64
	// SchedulerVerified is set only with Config.Rounds. It reports that a model of kube-scheduler's scoring
	// made the placements. If limits or cost rule that out, it is false and the packing is the minimal one.
	SchedulerVerified bool
}

// Placement assigns a pod to the node called Node.
type Placement struct {
	Pod  *corev1.Pod
	Node string
}

// Unplaced is a pod that the plan leaves pending. Equivalent pods share their Cause.
type Unplaced struct {
	Pod   *corev1.Pod
	Cause *Cause
}

// NewNode is a node to provision. Its methods return copies, and are safe for concurrent use. They return nil
// unless this package created the NewNode.
type NewNode struct {
	// Name is derived from the offer's, and is not that of any node in the cluster.
	Name  string
	Offer string
	// Pods are the pending pods that are placed on it.
	Pods []*corev1.Pod

	template *snapshot.NodeTemplate
}

// Node returns the node as it was simulated: the offer's template, with its own name and hostname.
func (n NewNode) Node() *corev1.Node {
	if n.template == nil {
		return nil
	}
	return n.template.NewNodeObject(n.Name)
}

// DaemonPods returns the DaemonSet and static pods that were counted on the node, bound to it.
func (n NewNode) DaemonPods() []*corev1.Pod {
	if n.template == nil {
		return nil
	}
	return n.template.NewDaemonPods(n.Name)
}

// CSINode returns the drivers and attach limits that were assumed for the node, or nil.
func (n NewNode) CSINode() *storagev1.CSINode {
	if n.template == nil {
		return nil
	}
	return n.template.NewCSINode(n.Name)
}

// ResourceSlices returns the devices that were assumed for the node, as it would publish them.
func (n NewNode) ResourceSlices() []*resourcev1.ResourceSlice {
	if n.template == nil {
		return nil
	}
	return n.template.NewResourceSlices(n.Name)
}

// Apply adds packing's new nodes with their DaemonSet pods, and places its pods without running the filters
// again. On an error the cluster is unchanged.
func (c *Cluster) Apply(packing *Packing) error {
	if packing == nil {
		return errors.New("packing is nil")
	}
	mark := c.Mark()
	if err := c.applyPacking(packing); err != nil {
		return errors.Join(err, c.Rollback(mark))
	}
	return c.Commit(mark)
}

func (c *Cluster) applyPacking(packing *Packing) error {
	for _, node := range packing.NewNodes {
		if node.template == nil {
			return fmt.Errorf("new node %s does not come from Pack", node.Name)
		}
		if _, present := c.snapshot.FindNode(node.Name); present {
			return fmt.Errorf("node %s is in the cluster already", node.Name)
		}
		if err := c.snapshot.AddUpcomingNode(node.Node(), node.CSINode(), node.ResourceSlices()); err != nil {
			return err
		}
		for _, pod := range node.DaemonPods() {
			if err := c.AddPod(pod); err != nil {
				return err
			}
		}
	}
	for _, placed := range packing.Placements {
		if err := c.Place(placed.Pod, placed.Node); err != nil {
			return err
		}
	}
	return nil
}

// newPacking returns the NewNodes and Placements of state's current plan.
func newPacking(state *placement.State) *Packing {
	packing, bindings := &Packing{}, state.Bindings()
	if len(bindings) > 0 {
		packing.Placements = make([]Placement, len(bindings))
	}
	for i, binding := range bindings {
		packing.Placements[i] = Placement{binding.Pod.Object(), binding.Node.Name()}
	}
	podSlab := make([]*corev1.Pod, 0, len(bindings))
	for _, node := range state.NewNodes() {
		start := len(podSlab)
		for _, pod := range placement.PlacedPods(node) {
			podSlab = append(podSlab, pod.Object())
		}
		packing.NewNodes = append(packing.NewNodes, NewNode{node.Name(), state.OfferFor(node).Name, slices.Clip(podSlab[start:]), node.Template()})
	}
	return packing
}
