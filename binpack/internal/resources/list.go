package resources

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// ValidateNonNegative returns an error for the first negative quantity of list, in name order.
func ValidateNonNegative(list corev1.ResourceList) error {
	var first corev1.ResourceName
	for name, quantity := range list {
		if quantity.Sign() < 0 && (first == "" || name < first) {
			first = name
		}
	}
	if first != "" {
		return fmt.Errorf("%s is negative", first)
	}
	return nil
}

// WithDefaults returns list plus the entries of defaults that list lacks. It modifies neither, and
// may return list itself.
func WithDefaults(list, defaults corev1.ResourceList) corev1.ResourceList {
	for name := range defaults {
		if _, found := list[name]; !found {
			merged := maps.Clone(defaults)
			maps.Copy(merged, list)
			return merged
		}
	}
	return list
}

// maxByResource returns a new list with the larger quantity of each resource in a and b.
func maxByResource(a, b corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, a)
	for name, quantity := range b {
		if current, found := merged[name]; !found || current.Cmp(quantity) < 0 {
			merged[name] = quantity
		}
	}
	return merged
}

func appendSortedNames(buffer []corev1.ResourceName, list corev1.ResourceList) []corev1.ResourceName {
	names := slices.AppendSeq(buffer, maps.Keys(list))
	slices.Sort(names)
	return names
}
