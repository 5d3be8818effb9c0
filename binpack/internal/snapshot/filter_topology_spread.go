package snapshot

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// SpreadConstraint is a topology spread constraint with whenUnsatisfiable: DoNotSchedule.
type SpreadConstraint struct {
	*DomainCounter
	MaxSkew    int
	MinDomains int // at least 1
}

// IncludesNode reports whether node is part of one of the constraint's eligible domains.
func (c SpreadConstraint) IncludesNode(node *NodeInfo) bool { return c.eligible.includes(node) }

func isDoNotSchedule(constraint *corev1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable != corev1.ScheduleAnyway
}

func honorsNodeAffinity(constraint *corev1.TopologySpreadConstraint) bool {
	return ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
}

func honorsTaints(constraint *corev1.TopologySpreadConstraint) bool {
	return ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
}

// addSpreadConstraintsToKey appends every field of pod that parseSpreadConstraints reads.
func addSpreadConstraintsToKey(key *intern.Key, pod *corev1.Pod) {
	for i := range pod.Spec.TopologySpreadConstraints {
		if constraint := &pod.Spec.TopologySpreadConstraints[i]; isDoNotSchedule(constraint) {
			key.AddBool(true)
			key.AddString(pod.Namespace)
			key.AddString(constraint.TopologyKey)
			key.AddInt64(int64(constraint.MaxSkew))
			key.AddInt64(int64(ptr.Deref(constraint.MinDomains, 1)))
			key.AddBool(honorsNodeAffinity(constraint))
			key.AddBool(honorsTaints(constraint))
			addLabelSelectorToKey(key, constraint.LabelSelector)
			addLabelValuesToKey(key, pod, constraint.MatchLabelKeys)
		}
	}
	key.AddBool(false)
}

// parseSpreadConstraints returns pod's DoNotSchedule constraints. nodeAffinity, which may be nil, and
// taints are the pod's predicates, which the node inclusion policies refer to.
func (s *Snapshot) parseSpreadConstraints(pod *corev1.Pod, nodeAffinity, taints *nodePredicate) (parsed []SpreadConstraint, _ error) {
	constraints := pod.Spec.TopologySpreadConstraints
	var topologyKeys []string
	for i := range constraints {
		if isDoNotSchedule(&constraints[i]) {
			topologyKeys = append(topologyKeys, constraints[i].TopologyKey)
		}
	}
	for i := range constraints {
		constraint := &constraints[i]
		if !isDoNotSchedule(constraint) {
			continue
		}
		if constraint.MaxSkew < 1 {
			return nil, fmt.Errorf("spec.topologySpreadConstraints[%d].maxSkew: must be at least 1", i)
		}
		merged := mergeLabelKeys(constraint.LabelSelector, pod, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
		labelSelector, err := metav1.LabelSelectorAsSelector(merged)
		if err != nil {
			return nil, fmt.Errorf("spec.topologySpreadConstraints[%d].labelSelector: %w", i, err)
		}
		predicates := []*nodePredicate{s.internTopologyLabelPredicate(topologyKeys)}
		if nodeAffinity != nil && honorsNodeAffinity(constraint) {
			predicates = append(predicates, nodeAffinity)
		}
		if honorsTaints(constraint) {
			predicates = append(predicates, taints)
		}
		selector := s.topology.internSelector(selectorTerm{labelSelector: labelSelector, namespaces: []string{kubeobj.Namespace(&pod.ObjectMeta)}})
		eligible := s.internEligibleDomains(constraint.TopologyKey, predicates)
		parsed = append(parsed, SpreadConstraint{
			DomainCounter: s.internCounter(selector, constraint.TopologyKey, eligible),
			MaxSkew:       int(constraint.MaxSkew),
			MinDomains:    max(1, int(ptr.Deref(constraint.MinDomains, 1))),
		})
	}
	return parsed, nil
}

// internTopologyLabelPredicate rejects nodes that lack a label for one of topologyKeys.
func (s *Snapshot) internTopologyLabelPredicate(topologyKeys []string) *nodePredicate {
	key := s.newPredicateKey(ReasonTopologyLabel)
	key.AddStrings(topologyKeys...)
	return s.internPredicate(key, func() nodePredicate {
		return nodePredicate{evaluate: func(node *NodeInfo) Status {
			if topologyKey, missing := findMissingLabel(topologyKeys, node); missing {
				return Status{Reason: ReasonTopologyLabel, Subject: topologyKey}
			}
			return Status{}
		}}
	})
}

// filterTopologySpread rejects node if adding the pod with these matches would exceed a maxSkew.
func filterTopologySpread(mode topologyMode, constraints []SpreadConstraint, matches *SelectorMatches, node *NodeInfo) Status {
	for _, constraint := range constraints {
		domain, found := node.Label(constraint.topologyKey)
		if !found {
			return Status{Reason: ReasonTopologyLabel, Subject: constraint.topologyKey}
		}
		if mode == emptyNodeRules || !mode.includes(constraint.topologyKey) {
			continue
		}
		count := constraint.counts[domain]
		if matches.definitelyMatches(constraint.selector) {
			count++
		}
		if count > constraint.MaxSkew && count-constraint.globalMinimum(constraint.MinDomains) > constraint.MaxSkew {
			return Status{Reason: ReasonTopologySpread, Subject: constraint.topologyKey}
		}
	}
	return Status{}
}
