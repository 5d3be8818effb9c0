package preference

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Kind is the type of a Term.
type Kind uint8

// The kinds, in the order in which Karpenter relaxes them.
const (
	PodAffinity Kind = iota
	PodAntiAffinity
	NodeAffinity
	TopologySpread
)

// spreadWeight is the weight of a spread constraint, which has none in the API. It is an affinity's maximum.
const spreadWeight = 100

// A Term is one parsed preference. It is immutable.
type Term struct {
	Kind   Kind
	Weight int
	// TopologyKey is empty for NodeAffinity.
	TopologyKey string

	// These are set for NodeAffinity.
	nodeTerm     corev1.NodeSelectorTerm
	nodeSelector *nodeaffinity.NodeSelector

	// These are set for the other kinds. podTerm has no Namespaces if it selects all.
	podTerm     corev1.PodAffinityTerm
	podSelector labels.Selector

	// spread is set for TopologySpread.
	spread corev1.TopologySpreadConstraint
}

// MatchesNode reports whether node satisfies t, whose Kind must be NodeAffinity.
func (t *Term) MatchesNode(node *corev1.Node) bool { return t.nodeSelector.Match(node) }

// SelectsPod reports whether pod counts for t.
func (t *Term) SelectsPod(pod *corev1.Pod) bool {
	if t.Kind == NodeAffinity {
		return false
	}
	namespaces := t.podTerm.Namespaces
	isInNamespace := len(namespaces) == 0 || slices.Contains(namespaces, kubeobj.Namespace(&pod.ObjectMeta))
	return isInNamespace && t.podSelector.Matches(labels.Set(pod.Labels))
}

// AsAntiAffinity returns the anti-affinity to the pods that t selects, on its TopologyKey.
func (t *Term) AsAntiAffinity() *Term {
	antiAffinity := *t
	antiAffinity.Kind = PodAntiAffinity
	return &antiAffinity
}

// A Parser returns the same Term for equal preferences. The zero value is ready to use.
//
// It skips a preference that is invalid or that selects namespaces by label, so that no preference can make
// a plan fail.
type Parser struct {
	terms map[termKey]*Term
}

type termKey struct {
	kind                   Kind
	weight                 int
	namespace, encodedSpec string
}

// ListPreferences returns the preferences of pod by Kind, and within each by descending Weight.
func (p *Parser) ListPreferences(pod *corev1.Pod) (terms []*Term) {
	for i := range pod.Spec.TopologySpreadConstraints {
		if constraint := &pod.Spec.TopologySpreadConstraints[i]; constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
			terms = append(terms, p.parseSpread(pod, *constraint))
		}
	}
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	if affinity.NodeAffinity != nil {
		for _, preferred := range affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, p.parseNodeAffinity(preferred))
		}
	}
	if affinity.PodAffinity != nil {
		for _, preferred := range affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, p.parsePodAffinity(pod, PodAffinity, preferred))
		}
	}
	if affinity.PodAntiAffinity != nil {
		for _, preferred := range affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, p.parsePodAffinity(pod, PodAntiAffinity, preferred))
		}
	}
	terms = slices.DeleteFunc(terms, func(term *Term) bool { return term == nil })
	slices.SortStableFunc(terms, func(a, b *Term) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), b.Weight-a.Weight) })
	return terms
}

// ListSpreadTerms returns the terms with which pod asks to be apart from its own replicas, and despite which
// the scheduler's filters could let a drain move them all to one domain.
func (p *Parser) ListSpreadTerms(pod *corev1.Pod) []*Term {
	terms := p.ListPreferences(pod)
	for i := range pod.Spec.TopologySpreadConstraints {
		constraint := &pod.Spec.TopologySpreadConstraints[i]
		// The domain of a cordoned node still counts unless taints are honored, so a maxSkew of 1 suffices.
		mayCollapse := constraint.MaxSkew > 1 || ptr.Deref(constraint.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor
		if constraint.WhenUnsatisfiable != corev1.ScheduleAnyway && mayCollapse {
			terms = append(terms, p.parseSpread(pod, *constraint))
		}
	}
	return slices.DeleteFunc(terms, func(term *Term) bool { return term == nil || term.Kind == PodAffinity || !term.SelectsPod(pod) })
}

func (p *Parser) parseSpread(pod *corev1.Pod, constraint corev1.TopologySpreadConstraint) *Term {
	if constraint.MaxSkew < 1 {
		return nil
	}
	namespace := kubeobj.Namespace(&pod.ObjectMeta)
	constraint.LabelSelector = mergeLabelKeys(constraint.LabelSelector, pod, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	return p.intern(termKey{kind: TopologySpread, weight: spreadWeight, namespace: namespace}, constraint.Marshal, func(term *Term) bool {
		term.spread = constraint
		return term.setPodTerm(corev1.PodAffinityTerm{TopologyKey: constraint.TopologyKey, LabelSelector: constraint.LabelSelector}, namespace)
	})
}

func (p *Parser) parsePodAffinity(pod *corev1.Pod, kind Kind, preferred corev1.WeightedPodAffinityTerm) *Term {
	podTerm, namespace := preferred.PodAffinityTerm, kubeobj.Namespace(&pod.ObjectMeta)
	podTerm.LabelSelector = mergeLabelKeys(podTerm.LabelSelector, pod, podTerm.MatchLabelKeys, metav1.LabelSelectorOpIn)
	podTerm.LabelSelector = mergeLabelKeys(podTerm.LabelSelector, pod, podTerm.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	return p.intern(termKey{kind: kind, weight: int(preferred.Weight), namespace: namespace}, podTerm.Marshal, func(term *Term) bool {
		return term.setPodTerm(podTerm, namespace)
	})
}

func (p *Parser) parseNodeAffinity(preferred corev1.PreferredSchedulingTerm) *Term {
	nodeTerm := preferred.Preference
	return p.intern(termKey{kind: NodeAffinity, weight: int(preferred.Weight)}, nodeTerm.Marshal, func(term *Term) bool {
		selector, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeTerm}})
		term.nodeTerm, term.nodeSelector = nodeTerm, selector
		return err == nil && !isEmptyNodeTerm(nodeTerm)
	})
}

func isEmptyNodeTerm(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions) == 0 && len(term.MatchFields) == 0
}

// intern returns the term for key and the result of encode. It calls complete for a new one, and returns nil
// if that finds it invalid.
func (p *Parser) intern(key termKey, encode func() ([]byte, error), complete func(*Term) (isValid bool)) *Term {
	encoded, err := encode()
	if err != nil {
		return nil
	}
	key.encodedSpec = string(encoded)
	if term, found := p.terms[key]; found {
		return term
	}
	term := &Term{Kind: key.kind, Weight: key.weight}
	if key.weight <= 0 || !complete(term) {
		term = nil
	}
	if p.terms == nil {
		p.terms = map[termKey]*Term{}
	}
	p.terms[key] = term
	return term
}

// setPodTerm sets the fields that select pods. ownNamespace is that of the pod that has podTerm.
func (t *Term) setPodTerm(podTerm corev1.PodAffinityTerm, ownNamespace string) (isValid bool) {
	switch namespaceSelector := podTerm.NamespaceSelector; {
	case namespaceSelector != nil && len(namespaceSelector.MatchLabels)+len(namespaceSelector.MatchExpressions) > 0:
		return false
	case namespaceSelector != nil:
		podTerm.Namespaces = nil
	case len(podTerm.Namespaces) == 0:
		podTerm.Namespaces = []string{ownNamespace}
	}
	selector, err := metav1.LabelSelectorAsSelector(podTerm.LabelSelector)
	t.TopologyKey, t.podTerm, t.podSelector = podTerm.TopologyKey, podTerm, selector
	return err == nil && podTerm.LabelSelector != nil && podTerm.TopologyKey != ""
}

// mergeLabelKeys returns selector with a requirement of operator for the value that pod has for each of keys.
func mergeLabelKeys(selector *metav1.LabelSelector, pod *corev1.Pod, keys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	if selector == nil || len(keys) == 0 {
		return selector
	}
	merged := selector.DeepCopy()
	for _, key := range keys {
		if value, found := pod.Labels[key]; found {
			merged.MatchExpressions = append(merged.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return merged
}
