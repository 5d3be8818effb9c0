// Package limitrange merges a namespace's LimitRanges as the LimitRanger admission plugin applies them.
package limitrange

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Limits is the combined effect of several LimitRange items of one type. A resource that no item
// names is absent from the lists.
type Limits struct {
	// Min, Max and MaxLimitRequestRatio hold the strictest bounds, since every LimitRange is enforced.
	Min, Max, MaxLimitRequestRatio corev1.ResourceList
	// DefaultRequest and DefaultLimit hold the largest defaults. LimitRanger applies the first that
	// its cache lists, in an unspecified order, so only the largest is never an underestimate.
	DefaultRequest, DefaultLimit corev1.ResourceList
}

// Merge combines the items of type limitType of those limitRanges that are in namespace. An empty
// namespace means "default". The LimitRanges need not have been defaulted by an API server.
func Merge(limitRanges []*corev1.LimitRange, namespace string, limitType corev1.LimitType) Limits {
	namespace = cmp.Or(namespace, corev1.NamespaceDefault)
	var merged Limits
	for _, limitRange := range limitRanges {
		if kubeobj.Namespace(&limitRange.ObjectMeta) != namespace {
			continue
		}
		for i := range limitRange.Spec.Limits {
			if item := &limitRange.Spec.Limits[i]; item.Type == limitType {
				merged.add(item)
			}
		}
	}
	return merged
}

// The results of Quantity.Cmp that select a quantity in mergeInto.
const (
	keepSmaller = -1
	keepLarger  = 1
)

func (l *Limits) add(item *corev1.LimitRangeItem) {
	l.Min = mergeInto(l.Min, item.Min, keepLarger)
	l.Max = mergeInto(l.Max, item.Max, keepSmaller)
	l.MaxLimitRequestRatio = mergeInto(l.MaxLimitRequestRatio, item.MaxLimitRequestRatio, keepSmaller)
	if item.Type != corev1.LimitTypeContainer {
		return
	}
	// These fallbacks are the API server's defaulting of a LimitRangeItem.
	defaultLimit := withFallback(item.Default, item.Max)
	defaultRequest := withFallback(withFallback(item.DefaultRequest, defaultLimit), item.Min)
	l.DefaultLimit = mergeInto(l.DefaultLimit, defaultLimit, keepLarger)
	l.DefaultRequest = mergeInto(l.DefaultRequest, defaultRequest, keepLarger)
}

// mergeInto adds list to merged, and returns merged. For a resource in both, keep selects the quantity.
func mergeInto(merged, list corev1.ResourceList, keep int) corev1.ResourceList {
	if merged == nil {
		return maps.Clone(list)
	}
	for name, quantity := range list {
		if current, found := merged[name]; !found || quantity.Cmp(current) == keep {
			merged[name] = quantity
		}
	}
	return merged
}

// withFallback returns list plus the resources that only fallback names. It changes neither.
func withFallback(list, fallback corev1.ResourceList) corev1.ResourceList {
	if len(fallback) == 0 {
		return list
	}
	combined := maps.Clone(fallback)
	maps.Copy(combined, list)
	return combined
}
