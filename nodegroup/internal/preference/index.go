package preference

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// An Index finds the pods of a cluster that a Term selects. It follows pods that move, but does not see
// those that are added after NewIndex.
type Index struct {
	cluster *binpack.Cluster
	pods    []*corev1.Pod
	// These are filled on first use of a label key or a term.
	podsByLabel map[string]map[string][]*corev1.Pod
	podsByTerm  map[*Term][]*corev1.Pod
}

// NewIndex returns an index of the pods of cluster.
func NewIndex(cluster *binpack.Cluster) *Index {
	index := &Index{cluster: cluster, podsByLabel: map[string]map[string][]*corev1.Pod{}, podsByTerm: map[*Term][]*corev1.Pod{}}
	for node := range cluster.Nodes() {
		index.pods = slices.AppendSeq(index.pods, node.Pods())
	}
	return index
}

// LocatePods yields each pod that term selects and that is not being deleted, with its current node. The Kind
// of term must not be NodeAffinity.
func (x *Index) LocatePods(term *Term) iter.Seq2[*corev1.Pod, binpack.NodeView] {
	pods, found := x.podsByTerm[term]
	if !found {
		pods = sliceutil.Filter(x.listCandidates(term), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && term.SelectsPod(pod) })
		x.podsByTerm[term] = pods
	}
	return func(yield func(*corev1.Pod, binpack.NodeView) bool) {
		for _, pod := range pods {
			if node, isBound := x.cluster.LocatePod(pod); isBound && !yield(pod, node) {
				return
			}
		}
	}
}

// listCandidates returns a superset of the pods that term selects: those with its rarest required label.
func (x *Index) listCandidates(term *Term) []*corev1.Pod {
	candidates := x.pods
	requirements, _ := term.podSelector.Requirements()
	for _, requirement := range requirements {
		if value, isExact := term.podSelector.RequiresExactMatch(requirement.Key()); isExact {
			if pods := x.indexLabel(requirement.Key())[value]; len(pods) < len(candidates) {
				candidates = pods
			}
		}
	}
	return candidates
}

// indexLabel returns the pods by their value of the label key.
func (x *Index) indexLabel(key string) map[string][]*corev1.Pod {
	if podsByValue, found := x.podsByLabel[key]; found {
		return podsByValue
	}
	podsByValue := map[string][]*corev1.Pod{}
	for _, pod := range x.pods {
		if value, found := pod.Labels[key]; found {
			podsByValue[value] = append(podsByValue[value], pod)
		}
	}
	x.podsByLabel[key] = podsByValue
	return podsByValue
}
