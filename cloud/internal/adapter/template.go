package adapter

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Common returns what a group can promise when the provider chooses among several templates: the
// least of each resource, and the labels that all share. The templates have the same taints, and
// there is at least one.
func Common(templates []*corev1.Node) *corev1.Node {
	common := templates[0].DeepCopy()
	for _, other := range templates[1:] {
		maps.DeleteFunc(common.Labels, func(key, value string) bool {
			theirs, ok := other.Labels[key]
			return !ok || theirs != value
		})
		lower(common.Status.Capacity, other.Status.Capacity)
		lower(common.Status.Allocatable, other.Status.Allocatable)
	}
	return common
}

func lower(resources, limits corev1.ResourceList) {
	for name, quantity := range resources {
		if limit, ok := limits[name]; !ok {
			delete(resources, name)
		} else if limit.Cmp(quantity) < 0 {
			resources[name] = limit.DeepCopy()
		}
	}
}

// EmptiestZone returns where a group that balances its zones launches next: the zone with the
// fewest instances, and of those the first by name. It returns "" if there are no zones.
func EmptiestZone(zones []string, instances map[string]int) string {
	if len(zones) == 0 {
		return ""
	}
	return slices.MinFunc(zones, func(a, b string) int {
		return cmp.Or(cmp.Compare(instances[a], instances[b]), cmp.Compare(a, b))
	})
}

// Spanned returns what a group in these zones has for cloud.Group.Zones.
func Spanned(zones []string) []string {
	if len(zones) < 2 {
		return nil
	}
	return slices.Sorted(slices.Values(zones))
}
