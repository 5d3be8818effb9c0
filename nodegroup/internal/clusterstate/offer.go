package clusterstate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

// maxTemplateSampleNodes is how many nodes must share a label or taint for it to be part of the template.
// More samples would rarely drop another one.
const maxTemplateSampleNodes = 8

// Offer describes the group's next node, or is nil if that is unknown. Callers must not modify it.
func (g *Group) Offer() *binpack.Offer {
	if g.isOfferBuilt {
		return g.offer
	}
	g.isOfferBuilt = true
	if distribution := g.ZoneDistribution(); distribution != nil {
		g.offer = g.OfferInZone(distribution.PredictNextZone(g.upcomingCount))
	} else {
		g.offer = g.buildOffer("")
	}
	return g.offer
}

// OfferInZone is Offer for one zone of a multi-zone group.
func (g *Group) OfferInZone(zone string) *binpack.Offer {
	if offer, isCached := g.offerByZone[zone]; isCached {
		return offer
	}
	offer := g.buildOffer(zone)
	if offer != nil {
		offer.Template.Labels = zones.Relabel(offer.Template.Labels, zone)
	}
	if g.offerByZone == nil {
		g.offerByZone = map[string]*binpack.Offer{}
	}
	g.offerByZone[zone] = offer
	return offer
}

// NextNodeTemplate returns the template of Offer, or nil.
func (g *Group) NextNodeTemplate() *corev1.Node {
	if offer := g.Offer(); offer != nil {
		return offer.Template
	}
	return nil
}

// buildOffer copies existing nodes of the current revision, preferably in zone. A group without any uses
// its provider's template, corrected by what its earlier nodes have shown.
func (g *Group) buildOffer(zone string) *binpack.Offer {
	offer := &binpack.Offer{Name: g.ID, Price: g.HourlyPrice, ResourceSlices: g.expectedSlices}
	samples := g.selectSampleNodes(zone)
	switch hasTemplate := nodetemplate.IsUsable(g.Template); {
	case hasTemplate && g.Settings.PreferTemplate:
		offer.Template = g.buildProviderTemplate()
		samples = g.Nodes
	case len(samples) > 0:
		offer.Template = g.buildSampledTemplate(samples)
	case hasTemplate:
		offer.Template = g.buildProviderTemplate()
		offer.Template.Status.Allocatable = g.state.ObservedAllocatable.Correct(g.Template)
	default:
		return nil
	}
	if len(samples) > 0 {
		// A node may lack a daemon pod that has yet to be created.
		offer.StaticPods = nodetemplate.ListStaticPods(slices.MaxFunc(samples, compareDaemonCounts).View)
	}
	if g.excludeGPUs {
		offer.Template.Status.Allocatable = nodetemplate.WithoutGPUs(offer.Template)
	}
	if g.excludeResourceSlices {
		offer.ResourceSlices = []*resourcev1.ResourceSlice{} // nil would make binpack copy a node's slices
	}
	return offer
}

func compareDaemonCounts(a, b *Node) int {
	_, countA := a.View.PodCount()
	_, countB := b.View.PodCount()
	return cmp.Compare(countA, countB)
}

// buildProviderTemplate returns a copy of the provider's template, with the labels and taints of a started node.
func (g *Group) buildProviderTemplate() *corev1.Node {
	template := nodetemplate.Sanitize(g.Template, g.cluster.Settings.StartupTaints)
	template.Labels = nodetemplate.WithKubeletLabels(template.Labels, g.inferKubeletLabel)
	return g.state.ObservedMismatch.Apply(template)
}

// buildSampledTemplate returns a node with what samples have in common, and the group's expected resources.
func (g *Group) buildSampledTemplate(samples []*Node) *corev1.Node {
	objects := make([]*corev1.Node, len(samples))
	for i, sample := range samples {
		objects[i] = sample.Object
	}
	template := nodetemplate.FromSamples(objects, g.cluster.Settings.StartupTaints)
	if g.Template != nil {
		nodetemplate.RestoreLabels(template, g.Template, objects)
	}
	template.Labels = nodetemplate.WithKubeletLabels(template.Labels, g.inferKubeletLabel)
	if g.expectedResources != nil {
		template.Status.Allocatable = nodetemplate.WithExtendedResources(template, g.expectedResources)
	}
	// The next node may advertise the GPUs that the sample lacks, unless they are published in slices.
	if !g.excludeGPUs && len(g.expectedSlices) == 0 && g.Template != nil && samples[0].isMissingGPUs() {
		template.Status.Allocatable = nodetemplate.WithTemplateGPUs(template, g.Template)
	}
	return template
}

// selectSampleNodes returns the nodes that are most like a new one, best first. All are in one zone, which
// is zone if it has suitable nodes. Unready or outdated nodes are used only if there is no provider template.
func (g *Group) selectSampleNodes(zone string) []*Node {
	// Reading a node's maps takes far longer than sorting, so only the best nodes are read.
	ranked := slices.Clone(g.Nodes)
	slices.SortStableFunc(ranked, func(a, b *Node) int {
		return cmp.Or(g.computeSamplePenalty(a, zone)-g.computeSamplePenalty(b, zone), cmp.Compare(b.gpuCount, a.gpuCount), CompareOldestFirst(b, a))
	})
	selectBest := func(isEligible func(*Node) bool) (samples []*Node) {
		for _, node := range ranked {
			if len(samples) == maxTemplateSampleNodes {
				break
			}
			matchesFirst := len(samples) == 0 ||
				node.Zone == samples[0].Zone && g.computeSamplePenalty(node, zone) == g.computeSamplePenalty(samples[0], zone)
			if matchesFirst && isEligible(node) && nodetemplate.IsUsable(node.Object) {
				samples = append(samples, node)
			}
		}
		return samples
	}
	if samples := selectBest((*Node).isReadyAndUpToDate); len(samples) > 0 || nodetemplate.IsUsable(g.Template) {
		return samples
	}
	return selectBest(func(*Node) bool { return true })
}

// computeSamplePenalty rates node as a sample for a new node in zone. Lower is better.
func (g *Group) computeSamplePenalty(node *Node, zone string) (penalty int) {
	// Each penalty outweighs all smaller ones together.
	const noZoneLabel, otherZone, gpuMismatch = 1, 2, 4
	if hasGPUs := node.gpuCount != 0; hasGPUs == g.excludeGPUs {
		penalty += gpuMismatch
	}
	if zone == "" || node.Zone != zone {
		penalty += otherZone
	}
	if node.Zone == "" {
		penalty += noZoneLabel
	}
	return penalty
}

// observeAllocatable compares a ready node with the provider's template, for when the group has no nodes.
func (g *Group) observeAllocatable() {
	if g.Template == nil {
		return
	}
	if i := slices.IndexFunc(g.Nodes, (*Node).isReadyAndUpToDate); i >= 0 {
		g.state.ObservedAllocatable = nodetemplate.ObserveAllocatable(g.Template, g.Nodes[i].Object)
	}
}
