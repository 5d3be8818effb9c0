package simulation

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

// maxAllocatableDifference is the relative difference that nodes of one size may have. They differ slightly in
// memory capacity and in what the kubelet reserves.
const maxAllocatableDifference = 0.05

// FindTiedGroups returns the substitutes of reference that have its price. A packing by cost has already found
// the cheaper ones unsuitable.
func FindTiedGroups(reference *clusterstate.Group, groups []*clusterstate.Group) []*clusterstate.Group {
	return FindSubstituteGroups(reference, sliceutil.Filter(groups, func(other *clusterstate.Group) bool { return other.Price() == reference.Price() }))
}

// FindSubstituteGroups returns reference, and those of groups whose nodes could replace one of its nodes at no
// higher price. A multi-zone group has no substitute and is none, because its provider chooses the zone.
func FindSubstituteGroups(reference *clusterstate.Group, groups []*clusterstate.Group) []*clusterstate.Group {
	return sliceutil.Filter(groups, func(other *clusterstate.Group) bool {
		if other == reference {
			return true
		}
		costsNoMore := (reference.HourlyPrice == nil) == (other.HourlyPrice == nil) && other.Price() <= reference.Price()
		return costsNoMore && reference.Settings.ZeroOrMaxNodeScaling == other.Settings.ZeroOrMaxNodeScaling &&
			reference.ZoneDistribution() == nil && other.ZoneDistribution() == nil &&
			HaveSameSizeAndTaints(reference.NextNodeTemplate(), other.NextNodeTemplate())
	})
}

// HaveSameSizeAndTaints compares only CPU, memory and GPUs, because a real node lists resources that a
// provider's template does not.
func HaveSameSizeAndTaints(nodeA, nodeB *corev1.Node) bool {
	isClose := func(a, b int64) bool {
		return math.Abs(float64(a)-float64(b)) <= maxAllocatableDifference*float64(max(a, b))
	}
	a, b := binpack.AmountsFromList(kubeobj.Allocatable(nodeA)), binpack.AmountsFromList(kubeobj.Allocatable(nodeB))
	return isClose(a.MilliCPU, b.MilliCPU) && isClose(a.Memory, b.Memory) && a.GPUs == b.GPUs &&
		slices.EqualFunc(nodeA.Spec.Taints, nodeB.Spec.Taints, func(x, y corev1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value })
}

// ZoneCapacities holds the allocatable CPU of each zone, in millicores. Nodes with different taints count
// separately, since they serve different pods.
type ZoneCapacities map[zoneAndTaints]float64

type zoneAndTaints struct{ zone, taints string }

// ComputeZoneCapacities includes the requested nodes of single-zone groups, and no node that is to be removed.
func (s *Simulation) ComputeZoneCapacities() ZoneCapacities {
	capacities := ZoneCapacities{}
	for _, node := range s.cluster.Nodes {
		if node.Condition == clusterstate.Deleted || node.IsBeingRemoved() || s.IsPlannedForRemoval(node) {
			continue
		}
		taints := nodetemplate.ListPermanentTaints(node.Object, s.cluster.Settings.StartupTaints)
		capacities[zoneAndTaints{node.Zone, formatTaints(taints)}] += getMilliCPU(node.Object)
	}
	for _, group := range s.cluster.Groups {
		if missingCount := group.Size() - len(group.Nodes); missingCount > 0 && group.ZoneDistribution() == nil && group.Offer() != nil {
			capacities.addNodes(group, missingCount)
		}
	}
	return capacities
}

func (c ZoneCapacities) addNodes(group *clusterstate.Group, nodeCount int) {
	c[newCapacityKey(group)] += getMilliCPU(group.NextNodeTemplate()) * float64(nodeCount)
}

// ForGroup returns the capacity to which the next node of group adds. The group must have an offer.
func (c ZoneCapacities) ForGroup(group *clusterstate.Group) float64 { return c[newCapacityKey(group)] }

func newCapacityKey(group *clusterstate.Group) zoneAndTaints {
	template := group.NextNodeTemplate()
	return zoneAndTaints{zones.FromNode(template), formatTaints(template.Spec.Taints)}
}

// formatTaints returns the same text for any two lists that reject the same pods.
func formatTaints(taints []corev1.Taint) string {
	var texts []string
	for _, taint := range taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			texts = append(texts, taint.ToString())
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, ",")
}

func getMilliCPU(node *corev1.Node) float64 {
	cpu := kubeobj.Allocatable(node)[corev1.ResourceCPU]
	return float64(cpu.MilliValue())
}
