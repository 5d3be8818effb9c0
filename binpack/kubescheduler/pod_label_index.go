package kubescheduler

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// podLabelIndex keeps a replay from taking quadratic time. PodTopologySpread and InterPodAffinity evaluate
// their selectors on every pod of the cluster. Most selectors require some label, so the index
// passes those two plugins only the pods that have it. The plugins still
// do all matching and counting.
type podLabelIndex struct {
	podsByLabel map[label]*podSet
	// Pods by the labels that their terms require: the terms that filter others, and those that score them.
	podsByFilterTerm, podsByScoreTerm map[label]*podSet
	// Nodes without their pods: all of them, and one of each kind that differs by more than its name.
	emptyNodes, emptyNodePerKind []fwk.NodeInfo
	kinds                        map[string]bool
}

// The zero label indexes the terms that require none.
type label struct{ key, value string }

type boundPod struct {
	pod  fwk.PodInfo
	node fwk.NodeInfo
}

// podSet is a set of pods. They are grouped by node only when a plugin reads them.
type podSet struct {
	pods    []boundPod
	sorted  int
	nodes   []fwk.NodeInfo
	partial map[fwk.NodeInfo]*partialNode
}

// partialNode is a node with only some of its pods.
type partialNode struct {
	fwk.NodeInfo
	pods []fwk.PodInfo
}

func (n *partialNode) GetPods() []fwk.PodInfo                         { return n.pods }
func (n *partialNode) GetPodsWithAffinity() []fwk.PodInfo             { return n.pods }
func (n *partialNode) GetPodsWithRequiredAntiAffinity() []fwk.PodInfo { return n.pods }

func (c *podSet) size() int {
	if c == nil {
		return 0
	}
	return len(c.pods)
}

func addToSet(sets map[label]*podSet, l label, entry boundPod) {
	c := sets[l]
	if c == nil {
		c = &podSet{}
		sets[l] = c
	}
	if last := len(c.pods) - 1; last < 0 || c.pods[last] != entry {
		c.pods = append(c.pods, entry)
	}
}

// mergeSets returns the pods that are in any of the sets, grouped by node.
func mergeSets(sets []*podSet) *podSet {
	all := &podSet{}
	if len(sets) == 1 {
		all = sets[0]
	} else {
		seen := map[fwk.PodInfo]bool{}
		for _, c := range sets {
			for _, entry := range c.pods {
				if !seen[entry.pod] {
					seen[entry.pod] = true
					all.pods = append(all.pods, entry)
				}
			}
		}
	}
	if all.partial == nil && len(all.pods) > 0 {
		all.partial = map[fwk.NodeInfo]*partialNode{}
	}
	for _, entry := range all.pods[all.sorted:] {
		node := all.partial[entry.node]
		if node == nil {
			node = &partialNode{NodeInfo: entry.node}
			all.partial[entry.node] = node
			all.nodes = append(all.nodes, node)
		}
		node.pods = append(node.pods, entry.pod)
	}
	all.sorted = len(all.pods)
	return all
}

// index covers the snapshot as it is. Pods may then be added, but none removed.
func (r *podLabelIndex) index(snap *snapshot) {
	*r = podLabelIndex{podsByLabel: map[label]*podSet{}, podsByFilterTerm: map[label]*podSet{}, podsByScoreTerm: map[label]*podSet{}, kinds: map[string]bool{}}
	for _, node := range snap.all {
		bare := &partialNode{NodeInfo: node}
		r.emptyNodes = append(r.emptyNodes, bare)
		if kind := nodeKind(node.Node()); !r.kinds[kind] {
			r.kinds[kind] = true
			r.emptyNodePerKind = append(r.emptyNodePerKind, bare)
		}
		for _, pod := range node.GetPods() {
			r.add(boundPod{pod, node})
		}
	}
}

func nodeKind(node *corev1.Node) string {
	labels := maps.Clone(node.Labels)
	delete(labels, corev1.LabelHostname)
	kind := fmt.Sprintf("%q", labels)
	for _, taint := range node.Spec.Taints {
		kind += fmt.Sprintf("%q%q%q", taint.Key, taint.Value, taint.Effect)
	}
	return kind
}

func (r *podLabelIndex) add(entry boundPod) {
	pod := entry.pod.GetPod()
	for key, value := range pod.Labels {
		addToSet(r.podsByLabel, label{key, value}, entry)
	}
	addBySelectors := func(sets map[label]*podSet, selectors []*metav1.LabelSelector) {
		for _, selector := range selectors {
			required, ok := r.findRarestRequirement(selector)
			if !ok {
				required = []label{{}}
			}
			for _, l := range required {
				addToSet(sets, l, entry)
			}
		}
	}
	addBySelectors(r.podsByFilterTerm, listSelectors(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity)))
	addBySelectors(r.podsByScoreTerm, listSelectors(fwk.GetPodAffinityTerms(pod.Spec.Affinity), preferredTerms(pod)))
}

func listSelectors(lists ...[]corev1.PodAffinityTerm) (selectors []*metav1.LabelSelector) {
	for _, terms := range lists {
		for _, term := range terms {
			selectors = append(selectors, term.LabelSelector)
		}
	}
	return selectors
}

// preferredTerms returns the pod's preferred affinity and anti-affinity.
func preferredTerms(pod *corev1.Pod) (terms []corev1.PodAffinityTerm) {
	add := func(weighted []corev1.WeightedPodAffinityTerm) {
		for _, term := range weighted {
			terms = append(terms, term.PodAffinityTerm)
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		if affinity.PodAffinity != nil {
			add(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if affinity.PodAntiAffinity != nil {
			add(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	return terms
}

// findRarestRequirement returns labels of which every pod that the selector matches has one.
func (r *podLabelIndex) findRarestRequirement(selector *metav1.LabelSelector) (required []label, ok bool) {
	if selector == nil {
		return nil, true // it matches nothing
	}
	minPodCount := 0
	consider := func(key string, values ...string) {
		labels, podCount := make([]label, len(values)), 0
		for i, value := range values {
			labels[i] = label{key, value}
			podCount += r.podsByLabel[labels[i]].size()
		}
		if !ok || podCount < minPodCount {
			required, minPodCount, ok = labels, podCount, true
		}
	}
	for key, value := range selector.MatchLabels {
		consider(key, value)
	}
	for _, requirement := range selector.MatchExpressions {
		if requirement.Operator == metav1.LabelSelectorOpIn {
			consider(requirement.Key, requirement.Values...)
		}
	}
	return required, ok
}

// findSelectablePods returns a superset of the pods that the selectors match.
func (r *podLabelIndex) findSelectablePods(selectors []*metav1.LabelSelector) (sets []*podSet, ok bool) {
	for _, selector := range selectors {
		required, ok := r.findRarestRequirement(selector)
		if !ok {
			return nil, false
		}
		for _, l := range required {
			if c := r.podsByLabel[l]; c != nil {
				sets = append(sets, c)
			}
		}
	}
	return sets, true
}

// findSelectingPods returns a superset of the pods in podsByTerm whose terms match pod.
func findSelectingPods(podsByTerm map[label]*podSet, pod *corev1.Pod) (sets []*podSet) {
	if c := podsByTerm[label{}]; c != nil {
		sets = append(sets, c)
	}
	for key, value := range pod.Labels {
		if c := podsByTerm[label{key, value}]; c != nil {
			sets = append(sets, c)
		}
	}
	return sets
}
