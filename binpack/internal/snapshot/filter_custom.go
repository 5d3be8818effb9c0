package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// CustomFilter is the internal form of binpack.Filter, which documents the fields.
type CustomFilter struct {
	Name  string
	Check func(pod *corev1.Pod, node *NodeInfo) error
	Key   func(pod *corev1.Pod) string // nil if the results cannot be cached
}

func (f *CustomFilter) run(pod *corev1.Pod, node *NodeInfo) Status {
	if err := f.Check(pod, node); err != nil {
		return Status{Reason: ReasonFiltered, Subject: f.Name, Err: err}
	}
	return Status{}
}

// internCustomPredicates returns a predicate for each custom filter that has a Key.
func (s *Snapshot) internCustomPredicates(pod *corev1.Pod) (predicates []*nodePredicate) {
	for i := range s.config.Filters {
		filter := &s.config.Filters[i]
		if filter.Key == nil {
			continue
		}
		podKey := filter.Key(pod)
		key := s.newPredicateKey(ReasonFiltered)
		key.AddInt(i)
		key.AddString(podKey)
		predicates = append(predicates, s.internPredicate(key, func() nodePredicate {
			samplePod := pod.DeepCopy()
			return nodePredicate{evaluate: func(node *NodeInfo) Status { return filter.run(samplePod, node) }}
		}))
	}
	return predicates
}

// runUncachedFilters runs the custom filters that have no Key.
func (s *Snapshot) runUncachedFilters(pod *corev1.Pod, node *NodeInfo) Status {
	for i := range s.config.Filters {
		if filter := &s.config.Filters[i]; filter.Key == nil {
			if status := filter.run(pod, node); !status.OK() {
				return status
			}
		}
	}
	return Status{}
}

// HasUncachedFilters reports whether a custom filter has no Key. Such a filter may read anything, so no
// two pods are equivalent and any change can alter its result.
func (s *Snapshot) HasUncachedFilters() bool {
	return slices.ContainsFunc(s.config.Filters, func(filter CustomFilter) bool { return filter.Key == nil })
}
