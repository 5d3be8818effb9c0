package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podSelector selects classes by namespace and labels, and caches the result.
type podSelector struct {
	labels            labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector

	// matchingClasses are those that match, among the scheduler's first checkedClassCount.
	matchingClasses   []*Class
	checkedClassCount int
}

// newPodSelector parses the selector of a term of the pod, with the label keys that the API server merges into it.
func newPodSelector(pod *corev1.Pod, term corev1.PodAffinityTerm) (podSelector, error) {
	merged := term.LabelSelector.DeepCopy()
	mergeLabelKeys(merged, pod, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
	mergeLabelKeys(merged, pod, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	labelSelector, err := metav1.LabelSelectorAsSelector(merged)
	if err != nil {
		return podSelector{}, err
	}
	namespaceSelector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	if err != nil {
		return podSelector{}, err
	}
	namespaces := term.Namespaces
	if len(namespaces) == 0 && term.NamespaceSelector == nil {
		namespaces = []string{pod.Namespace}
	}
	return podSelector{labels: labelSelector, namespaces: namespaces, namespaceSelector: namespaceSelector}, nil
}

func mergeLabelKeys(selector *metav1.LabelSelector, pod *corev1.Pod, keys []string, operator metav1.LabelSelectorOperator) {
	for _, key := range keys {
		if value, ok := pod.Labels[key]; ok && selector != nil {
			requirement := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
			selector.MatchExpressions = append(selector.MatchExpressions, requirement)
		}
	}
}

// matches assumes that a namespace has no label but its name.
func (p *podSelector) matches(class *Class) bool {
	if !p.labels.Matches(labels.Set(class.pod.Labels)) {
		return false
	}
	namespace := class.pod.Namespace
	return slices.Contains(p.namespaces, namespace) || p.namespaceSelector.Matches(labels.Set{corev1.LabelMetadataName: namespace})
}

func (s *Scheduler) listMatchingClasses(selector *podSelector) []*Class {
	for _, class := range s.classes[selector.checkedClassCount:] {
		if selector.matches(class) {
			selector.matchingClasses = append(selector.matchingClasses, class)
		}
	}
	selector.checkedClassCount = len(s.classes)
	return selector.matchingClasses
}

// domainCounts holds a number for each value of a topology key.
type domainCounts struct {
	topologyKey string
	byValue     map[string]int
}

// lookUp returns the number for the node's domain, and whether the node has the topology key.
func (d domainCounts) lookUp(node *Node) (count int, hasKey bool) {
	value, hasKey := node.object.Labels[d.topologyKey]
	if !hasKey {
		return 0, false
	}
	return d.byValue[value], true
}

// countPodsByDomain counts the pods of the classes, terminating ones included.
func countPodsByDomain(topologyKey string, classes ...*Class) domainCounts {
	result := domainCounts{topologyKey, map[string]int{}}
	for _, class := range classes {
		for node, counts := range class.podCounts {
			if value, ok := node.object.Labels[topologyKey]; ok {
				result.byValue[value] += counts.total
			}
		}
	}
	return result
}
