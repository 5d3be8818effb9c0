package clusterstate

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

// indexResourceSlices assigns the published slices to their nodes, and derives the slices that each
// group's nodes are expected to publish.
func (c *Cluster) indexResourceSlices(published []*resourcev1.ResourceSlice) error {
	if err := kubeobj.ValidateNoNil("Observation.Objects.ResourceSlices", published); err != nil {
		return err
	}
	for _, slice := range published {
		if node := c.nodeByName[ptr.Deref(slice.Spec.NodeName, "")]; node != nil {
			node.resourceSlices = append(node.resourceSlices, slice)
		}
	}
	samplesByGroup := map[*Group][]*Node{}
	for _, node := range c.Nodes {
		node.resourceSlices = nodetemplate.FilterCompletePools(node.resourceSlices)
		switch group := node.Group; {
		case group == nil:
		case published == nil && len(group.Settings.ResourceSlices) > 0:
			return &binpack.NotSuppliedError{Kind: "ResourceSlices"}
		case len(published) > 0 && c.isDeviceSample(node):
			samplesByGroup[group] = append(samplesByGroup[group], node)
		}
	}
	for _, group := range c.Groups {
		group.expectedSlices = group.Settings.ResourceSlices
		if samples := samplesByGroup[group]; group.expectedSlices == nil && len(samples) > 0 {
			group.expectedSlices = c.inferExpectedSlices(samples)
		}
	}
	return nil
}

// isDeviceSample reports whether node shows which devices its group's nodes have. A new node without
// slices does not, since its drivers may still be starting.
func (c *Cluster) isDeviceSample(node *Node) bool {
	isReady, _ := node.Readiness()
	return isReady && node.isUpToDate() && (len(node.resourceSlices) > 0 || !c.isWithinStartupTimeout(node))
}

// inferExpectedSlices returns the slices of the drivers that at least half of samples have. The drivers
// of a new node may start one by one, so new nodes count only if all samples are new. Any driver then counts.
func (c *Cluster) inferExpectedSlices(samples []*Node) []*resourcev1.ResourceSlice {
	quorum := 1
	started := sliceutil.Filter(samples, func(node *Node) bool { return !c.isWithinStartupTimeout(node) })
	if len(started) > 0 {
		samples, quorum = started, (len(started)+1)/2
	}
	slicesByNode := make([][]*resourcev1.ResourceSlice, len(samples))
	for i, node := range samples {
		slicesByNode[i] = node.resourceSlices
	}
	return nodetemplate.SelectCommonSlices(slicesByNode, quorum)
}

// isMissingResourceSlices reports whether one of the group's drivers has not published the node's devices.
func (n *Node) isMissingResourceSlices() bool {
	if n.Group == nil || len(n.Group.expectedSlices) == 0 || !n.isUpToDate() {
		return false
	}
	for _, expected := range n.Group.expectedSlices {
		hasSameDriver := func(actual *resourcev1.ResourceSlice) bool { return actual.Spec.Driver == expected.Spec.Driver }
		if !slices.ContainsFunc(n.resourceSlices, hasSameDriver) {
			return true
		}
	}
	return false
}

// isMissingGPUs reports whether the node should have GPUs, but advertises none. The device plugin starts
// well after the node becomes ready.
func (n *Node) isMissingGPUs() bool {
	if n.gpuCount > 0 {
		return false
	}
	acceleratorLabels := [...]string{
		"cloud.google.com/gke-accelerator", "k8s.amazonaws.com/accelerator", "kubernetes.azure.com/accelerator", "cluster-api/accelerator",
	}
	for _, key := range acceleratorLabels {
		if n.Object.Labels[key] != "" {
			return true
		}
	}
	return n.Group != nil && n.Group.Template != nil && binpack.AmountsFromList(kubeobj.Allocatable(n.Group.Template)).GPUs > 0
}
