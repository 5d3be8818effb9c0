package pdb

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/labelindex"
)

// An Index finds the budgets that select a pod. As in the eviction API, a budget whose selector is
// nil or invalid selects no pod, and an empty selector selects every pod in its namespace.
type Index struct {
	budgets labelindex.Index[*Budget]
}

// NewIndex indexes budgets, none of which may be nil.
func NewIndex(budgets []*policyv1.PodDisruptionBudget) *Index {
	index := &Index{}
	for _, budget := range budgets {
		index.add(budget)
	}
	return index
}

// NewIndexForPods is NewIndex for lookups of the given pods only. It skips each budget that requires
// a label that none of them has, which is much faster when there are few pods and many budgets.
func NewIndexForPods(budgets []*policyv1.PodDisruptionBudget, pods []*corev1.Pod) *Index {
	index := &Index{}
	if len(budgets) == 0 {
		return index
	}
	podLabels := labelSet{}
	for _, pod := range pods {
		for key, value := range pod.Labels {
			podLabels[label{key, value}] = true
		}
	}
	for _, budget := range budgets {
		if selector := budget.Spec.Selector; selector != nil && podLabels.containsAll(selector.MatchLabels) {
			index.add(budget)
		}
	}
	return index
}

func (x *Index) add(budget *policyv1.PodDisruptionBudget) {
	x.budgets.Add(kubeobj.Namespace(&budget.ObjectMeta), parseSelector(budget.Spec.Selector), newBudget(budget))
}

// Lookup returns the first by name of the budgets that select pod, or nil, and how many select it.
// The eviction API rejects a pod with more than one budget, unless the pod IsExempt.
func (x *Index) Lookup(pod *corev1.Pod) (first *Budget, count int) {
	for budget := range x.budgets.Matching(kubeobj.Namespace(&pod.ObjectMeta), pod.Labels) {
		count++
		if first == nil || budget.Name < first.Name {
			first = budget
		}
	}
	return first, count
}

// TryEvict reports whether the eviction API would evict pod, and if so deducts it from its budget.
func (x *Index) TryEvict(pod *corev1.Pod) bool {
	budget, count := x.Lookup(pod)
	switch {
	case count == 0 || IsExempt(pod):
		return true
	case count > 1:
		return false
	case !budget.IsConsumedBy(pod):
		return true
	case budget.Remaining <= 0:
		return false
	}
	budget.Remaining--
	return true
}

func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	if selector != nil && len(selector.MatchExpressions) == 0 {
		// Validating labels costs more than all other work here. An invalid label needs no check,
		// because no pod can have it.
		return labels.ValidatedSetSelector(selector.MatchLabels)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

type label struct{ key, value string }

type labelSet map[label]bool

func (s labelSet) containsAll(required map[string]string) bool {
	for key, value := range required {
		if !s[label{key, value}] {
			return false
		}
	}
	return true
}
