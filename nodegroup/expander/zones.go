package expander

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// maxAllocatableDifference is the relative difference that nodes of one instance type may have in allocatable
// resources. A provider's template differs from a real node by about that much.
const maxAllocatableDifference = 0.05

// addOtherZones returns kept, followed by those of options that are the same as its first one in another zone.
// The planner distributes the new nodes over their zones.
func addOtherZones(kept, options []Option) []Option {
	for _, option := range options {
		isKept := slices.ContainsFunc(kept, func(o Option) bool { return o.Group == option.Group })
		if len(kept) > 0 && !isKept && differsOnlyInZone(&kept[0], &option) {
			kept = append(kept, option)
		}
	}
	return kept
}

func differsOnlyInZone(a, b *Option) bool {
	if a.Template == nil || b.Template == nil || a.Template.Labels[corev1.LabelTopologyZone] == b.Template.Labels[corev1.LabelTopologyZone] {
		return false
	}
	sizeA, sizeB := toVector(a.Allocatable), toVector(b.Allocatable)
	for i := range sizeA {
		if math.Abs(sizeA[i]-sizeB[i]) > maxAllocatableDifference*max(sizeA[i], sizeB[i]) {
			return false
		}
	}
	return a.Nodes == b.Nodes && a.Requested == b.Requested && ptr.Equal(a.HourlyPrice, b.HourlyPrice)
}
