package clusterstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

// ObservedMismatch records how a new node of Revision differed from its provider's template. It corrects that
// template while the group has no nodes.
type ObservedMismatch struct {
	nodetemplate.Mismatch
	Revision   string
	ObservedAt time.Time
}

// findMismatch compares node with the provider's template. Without one there is no mismatch.
func (g *Group) findMismatch(node *corev1.Node) nodetemplate.Mismatch {
	if g.Template == nil {
		return nodetemplate.Mismatch{}
	}
	return nodetemplate.FindMismatch(g.Template, nodetemplate.Sanitize(node, g.cluster.Settings.StartupTaints))
}

// IsUnlikeTemplate reports whether node is cordoned or under pressure, or has a taint or lacks a label, contrary
// to the provider's template.
func (g *Group) IsUnlikeTemplate(node *Node) bool {
	return findUnschedulableStatus(node.Object) != "" || !g.findMismatch(node.Object).IsZero()
}

// LearnFromUnusedNode records why a new node has rejected the pods that it was requested for, as far as that
// applies to other pods too.
func (g *Group) LearnFromUnusedNode(node *Node) {
	if status := findUnschedulableStatus(node.Object); status != "" {
		g.backOff(g.cluster.Now, "new node "+node.Name+" is unschedulable: "+status)
	}
	if mismatch := g.findMismatch(node.Object); !mismatch.IsZero() {
		g.state.ObservedMismatch = ObservedMismatch{Mismatch: mismatch, Revision: g.Revision, ObservedAt: g.cluster.Now}
	}
}

// findUnschedulableStatus returns the key of a taint with which Kubernetes keeps pods off node, or "".
func findUnschedulableStatus(node *corev1.Node) string {
	if node.Spec.Unschedulable {
		return corev1.TaintNodeUnschedulable
	}
	return findPressureTaint(node)
}

// findPressureTaint returns the key of node's taint for disk, memory or PID pressure, or "".
func findPressureTaint(node *corev1.Node) string {
	keys := [...]string{corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure}
	for _, taint := range node.Spec.Taints {
		if slices.Contains(keys[:], taint.Key) {
			return taint.Key
		}
	}
	return ""
}

// updateObservedMismatch forgets the mismatch once the revision has changed, or the newest node is free of it.
func (g *Group) updateObservedMismatch() {
	observed := &g.state.ObservedMismatch
	if observed.IsZero() {
		return
	}
	newest := g.FindNewestReadyNode()
	if observed.Revision != g.Revision || newest != nil && g.findMismatch(newest.Object).IsZero() {
		*observed = ObservedMismatch{}
	}
}

// FindNewestReadyNode returns the newest node that is ready and up to date, or nil.
func (g *Group) FindNewestReadyNode() (newest *Node) {
	for _, node := range g.Nodes {
		if (newest == nil || CompareOldestFirst(node, newest) > 0) && node.isReadyAndUpToDate() {
			newest = node
		}
	}
	return newest
}

// IsTemplateInDoubt reports whether the evidence for the group's offer is weak: a single node, or a mismatch that
// no node has confirmed for the backoff's reset time.
func (g *Group) IsTemplateInDoubt() bool {
	observed, c := &g.state.ObservedMismatch, g.cluster
	if !observed.IsZero() {
		return !c.IsWithin(c.Settings.Backoff.ResetAfter, observed.ObservedAt)
	}
	return g.ReadyCount == 1
}

// BuildProviderOffer returns Offer with the labels and taints of the provider's template, or nil if it has those.
func (g *Group) BuildProviderOffer() *binpack.Offer {
	if g.Offer() == nil {
		return nil
	}
	offer := *g.Offer()
	mismatch := g.findMismatch(offer.Template)
	if mismatch.IsZero() {
		return nil
	}
	offer.Template = mismatch.Revert(offer.Template, g.Template)
	return &offer
}
