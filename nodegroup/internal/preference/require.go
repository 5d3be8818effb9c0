package preference

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
)

// Copies is a list of pods in which some are replaced by copies with additional requirements. A copy has the
// identity of its original.
type Copies struct {
	Pods           []*corev1.Pod
	originalByCopy map[*corev1.Pod]*corev1.Pod
}

// Require returns pods, with a copy of each for which selectTerms returns terms. The copy requires those terms,
// except that only the first NodeAffinity counts, since several are usually alternatives.
func Require(pods []*corev1.Pod, selectTerms func(*corev1.Pod) []*Term) Copies {
	copies := Copies{Pods: pods}
	for i, pod := range pods {
		terms := selectTerms(pod)
		if len(terms) == 0 {
			continue
		}
		if copies.IsUnchanged() {
			copies = Copies{Pods: slices.Clone(pods), originalByCopy: map[*corev1.Pod]*corev1.Pod{}}
		}
		copies.Pods[i] = copyWithRequirements(pod, terms)
		copies.originalByCopy[copies.Pods[i]] = pod
	}
	return copies
}

func copyWithRequirements(original *corev1.Pod, terms []*Term) *corev1.Pod {
	pod := new(*original)
	affinity := cmp.Or(original.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	pod.Spec.Affinity = affinity
	hasNodeTerm := false
	for _, term := range terms {
		switch term.Kind {
		case TopologySpread:
			constraint := term.spread
			constraint.WhenUnsatisfiable = corev1.DoNotSchedule
			pod.Spec.TopologySpreadConstraints = append(slices.Clip(pod.Spec.TopologySpreadConstraints), constraint)
		case PodAffinity:
			affinity.PodAffinity = cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{})
			required := &affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
			*required = append(*required, term.podTerm)
		case PodAntiAffinity:
			affinity.PodAntiAffinity = cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
			required := &affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
			*required = append(*required, term.podTerm)
		case NodeAffinity:
			if !hasNodeTerm {
				affinity.NodeAffinity = cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{})
				requireNodeTerm(affinity.NodeAffinity, term.nodeTerm)
			}
			hasNodeTerm = true
		}
	}
	return pod
}

// requireNodeTerm adds term to each alternative of the required part of affinity.
func requireNodeTerm(affinity *corev1.NodeAffinity, term corev1.NodeSelectorTerm) {
	required := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
		return
	}
	for i := range required.NodeSelectorTerms {
		// An empty alternative matches no node, and must not start to match some.
		if alternative := &required.NodeSelectorTerms[i]; !isEmptyNodeTerm(*alternative) {
			alternative.MatchExpressions = append(alternative.MatchExpressions, term.MatchExpressions...)
			alternative.MatchFields = append(alternative.MatchFields, term.MatchFields...)
		}
	}
}

// IsUnchanged reports whether Pods contains no copy.
func (c Copies) IsUnchanged() bool { return len(c.originalByCopy) == 0 }

// FindOriginal returns the original of pod, or pod if it is no copy.
func (c Copies) FindOriginal(pod *corev1.Pod) *corev1.Pod { return cmp.Or(c.originalByCopy[pod], pod) }

// RestorePacking replaces each copy in packing by its original.
func (c Copies) RestorePacking(packing *binpack.Packing) {
	if c.IsUnchanged() {
		return
	}
	for i, placement := range packing.Placements {
		packing.Placements[i].Pod = c.FindOriginal(placement.Pod)
	}
	for i, unplaced := range packing.Unplaced {
		packing.Unplaced[i].Pod = c.FindOriginal(unplaced.Pod)
	}
	for _, node := range packing.NewNodes {
		for i, pod := range node.Pods {
			node.Pods[i] = c.FindOriginal(pod)
		}
	}
}
