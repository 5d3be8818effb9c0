package snapshot

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

func requiredAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func requiredAntiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// addAffinityTermsToKey appends every field that parseAffinityTerms reads, and the topology keys.
func addAffinityTermsToKey(key *intern.Key, pod *corev1.Pod, terms []corev1.PodAffinityTerm) {
	key.AddInt(len(terms))
	for i := range terms {
		term := &terms[i]
		key.AddString(pod.Namespace)
		key.AddString(term.TopologyKey)
		key.AddStrings(term.Namespaces...)
		addLabelSelectorToKey(key, term.LabelSelector)
		addLabelSelectorToKey(key, term.NamespaceSelector)
		addLabelValuesToKey(key, pod, term.MatchLabelKeys)
		addLabelValuesToKey(key, pod, term.MismatchLabelKeys)
	}
}

func addLabelSelectorToKey(key *intern.Key, selector *metav1.LabelSelector) {
	key.AddBool(selector != nil)
	if selector == nil {
		return
	}
	key.AddLabels(selector.MatchLabels, "")
	key.AddInt(len(selector.MatchExpressions))
	for i := range selector.MatchExpressions {
		key.AddMessage(&selector.MatchExpressions[i])
	}
}

func addLabelValuesToKey(key *intern.Key, pod *corev1.Pod, labelKeys []string) {
	key.AddStrings(labelKeys...)
	for _, labelKey := range labelKeys {
		value, found := pod.Labels[labelKey]
		key.AddBool(found)
		key.AddString(value)
	}
}

// mergeLabelKeys returns selector plus, for each of labelKeys, a requirement that compares the label
// with pod's value by operator. It does not modify selector.
func mergeLabelKeys(selector *metav1.LabelSelector, pod *corev1.Pod, labelKeys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	for _, labelKey := range labelKeys {
		if value, found := pod.Labels[labelKey]; found && selector != nil {
			requirement := metav1.LabelSelectorRequirement{Key: labelKey, Operator: operator, Values: []string{value}}
			selector = &metav1.LabelSelector{
				MatchLabels:      selector.MatchLabels,
				MatchExpressions: append(slices.Clip(selector.MatchExpressions), requirement),
			}
		}
	}
	return selector
}

// findUnmergedKeys returns the labelKeys that the API server has not merged into selector. For a merged
// key, the value that the pod had at admission applies, not its current one.
func findUnmergedKeys(labelKeys []string, selector *metav1.LabelSelector) []string {
	if selector == nil {
		return nil
	}
	return sliceutil.Filter(labelKeys, func(labelKey string) bool {
		return !slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key == labelKey && len(r.Values) == 1
		})
	})
}

func parseAffinityTerm(pod *corev1.Pod, term *corev1.PodAffinityTerm) (selectorTerm, error) {
	merged := mergeLabelKeys(term.LabelSelector, pod, findUnmergedKeys(term.MatchLabelKeys, term.LabelSelector), metav1.LabelSelectorOpIn)
	merged = mergeLabelKeys(merged, pod, findUnmergedKeys(term.MismatchLabelKeys, term.LabelSelector), metav1.LabelSelectorOpNotIn)
	labelSelector, err := metav1.LabelSelectorAsSelector(merged)
	if err != nil {
		return selectorTerm{}, fmt.Errorf("labelSelector: %w", err)
	}
	parsed := selectorTerm{labelSelector: labelSelector, namespaces: slices.Compact(slices.Sorted(slices.Values(term.Namespaces)))}
	if term.NamespaceSelector != nil {
		parsed.namespaceSelector, err = metav1.LabelSelectorAsSelector(term.NamespaceSelector)
		if err != nil {
			return selectorTerm{}, fmt.Errorf("namespaceSelector: %w", err)
		}
	} else if len(parsed.namespaces) == 0 {
		parsed.namespaces = []string{kubeobj.Namespace(&pod.ObjectMeta)}
	}
	return parsed, nil
}

// parseAffinityTerms parses terms, which are at spec.affinity.<fieldName> of pod.
func parseAffinityTerms(pod *corev1.Pod, terms []corev1.PodAffinityTerm, fieldName string) ([]selectorTerm, error) {
	var parsedTerms []selectorTerm
	for i := range terms {
		parsed, err := parseAffinityTerm(pod, &terms[i])
		if err != nil {
			return nil, fmt.Errorf("spec.affinity.%s.requiredDuringSchedulingIgnoredDuringExecution[%d].%w", fieldName, i, err)
		}
		parsedTerms = append(parsedTerms, parsed)
	}
	return parsedTerms, nil
}

func (s *Snapshot) internAntiAffinityTerms(pod *corev1.Pod) (interned []*antiAffinityTerm, _ error) {
	terms := requiredAntiAffinityTerms(pod)
	parsedTerms, err := parseAffinityTerms(pod, terms, "podAntiAffinity")
	if err != nil {
		return nil, err
	}
	for i, parsed := range parsedTerms {
		interned = append(interned, s.topology.internSelector(parsed).internAntiAffinityTerm(terms[i].TopologyKey))
	}
	return interned, nil
}

// internAffinityCounters returns a counter for each required affinity term of pod. They share one
// selector, because kube-scheduler counts only the pods that match all of the terms.
func (s *Snapshot) internAffinityCounters(pod *corev1.Pod) (counters []*DomainCounter, _ error) {
	terms := requiredAffinityTerms(pod)
	parsedTerms, err := parseAffinityTerms(pod, terms, "podAffinity")
	if err != nil || len(terms) == 0 {
		return nil, err
	}
	selector := s.topology.internSelector(parsedTerms...)
	for i := range terms {
		counters = append(counters, s.internCounter(selector, terms[i].TopologyKey, nil))
	}
	return counters, nil
}

func missingNamespaceStatus() Status {
	return Status{Reason: ReasonUnknown, Subject: "a namespace selector, as a pod's Namespace object is missing"}
}

// filterPodAffinity requires a pod in node's domain for each of counters. If no pod matches anywhere
// and the incoming pod matches its own terms, according to matches, any domain is allowed.
func filterPodAffinity(mode topologyMode, counters []*DomainCounter, matches *SelectorMatches, node *NodeInfo) Status {
	var unsatisfied *DomainCounter
	noMatchingPods := true
	for _, counter := range counters {
		domain, found := node.Label(counter.topologyKey)
		if !found {
			return Status{Reason: ReasonTopologyLabel, Subject: counter.topologyKey}
		}
		if unsatisfied == nil && mode.includes(counter.topologyKey) && counter.counts[domain] == 0 {
			unsatisfied = counter
		}
		noMatchingPods = noMatchingPods && counter.IsEmpty()
	}
	switch {
	case unsatisfied == nil || mode == emptyNodeRules:
		return Status{}
	case slices.ContainsFunc(counters, func(counter *DomainCounter) bool { return counter.indeterminateCount > 0 }):
		return missingNamespaceStatus()
	case noMatchingPods && matches.definitelyMatches(unsatisfied.selector):
		return Status{}
	default:
		return Status{Reason: ReasonPodAffinity, Subject: unsatisfied.topologyKey}
	}
}

// filterPodAntiAffinity rejects node if its domain has a pod that the incoming pod's counters select,
// or a pod with an anti-affinity term among the incoming pod's matches.
func filterPodAntiAffinity(mode topologyMode, counters []*DomainCounter, matches *SelectorMatches, node *NodeInfo) Status {
	for _, counter := range counters {
		if domain, found := node.Label(counter.topologyKey); found && mode.includes(counter.topologyKey) {
			if counter.counts[domain] > 0 {
				return Status{Reason: ReasonPodAntiAffinity, Subject: counter.topologyKey}
			}
			if counter.indeterminateCount > 0 {
				return missingNamespaceStatus()
			}
		}
	}
	var status Status
	for _, match := range matches.matches {
		for _, term := range match.antiAffinityTerms {
			if domain, found := node.Label(term.topologyKey); !found || !mode.includes(term.topologyKey) || term.ownerCounts[domain] == 0 {
				continue
			}
			if match.indeterminate {
				return missingNamespaceStatus()
			}
			// Report the smallest key, because the order of the terms depends on the order of the input.
			if status.OK() || term.topologyKey < status.Subject {
				status = Status{Reason: ReasonPodAntiAffinity, Subject: term.topologyKey}
			}
		}
	}
	return status
}
