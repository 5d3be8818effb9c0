package snapshot

import (
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	declared "k8s.io/component-helpers/nodedeclaredfeatures/features"
	declaredtypes "k8s.io/component-helpers/nodedeclaredfeatures/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/autoscale/autoscale/binpack/internal/intern"
)

// This file implements the NodeName, NodeUnschedulable, TaintToleration, NodeAffinity and
// NodeDeclaredFeatures filters.

// internNodeNamePredicate accepts only the existing node called nodeName, and returns rejection for others.
func (s *Snapshot) internNodeNamePredicate(nodeName string, rejection Status) *nodePredicate {
	key := s.newPredicateKey(ReasonNodeName)
	key.AddStrings(nodeName, string(rejection.Reason), rejection.Subject)
	return s.internPredicate(key, func() nodePredicate {
		return nodePredicate{readsNodeName: true, evaluate: func(node *NodeInfo) Status {
			if node.name == nodeName && node.template == nil {
				return Status{}
			}
			return rejection
		}}
	})
}

func unschedulableTaint() corev1.Taint {
	return corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
}

// internUnschedulablePredicate rejects cordoned nodes.
func (s *Snapshot) internUnschedulablePredicate() *nodePredicate {
	return s.internPredicate(s.newPredicateKey(ReasonNodeUnschedulable), func() nodePredicate {
		return nodePredicate{evaluate: func(node *NodeInfo) Status {
			if node.IsCordoned() {
				return Status{Reason: ReasonNodeUnschedulable}
			}
			return Status{}
		}}
	})
}

func addTolerationsToKey(key *intern.Key, tolerations []corev1.Toleration) {
	key.AddInt(len(tolerations))
	for i := range tolerations {
		toleration := &tolerations[i]
		key.AddString(toleration.Key)
		key.AddString(string(toleration.Operator))
		key.AddString(toleration.Value)
		key.AddString(string(toleration.Effect))
	}
}

func tolerates(tolerations []corev1.Toleration, taint *corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), tolerations, taint, false)
}

// internTaintPredicate rejects nodes with a NoSchedule or NoExecute taint that tolerations do not match.
func (s *Snapshot) internTaintPredicate(tolerations []corev1.Toleration) *nodePredicate {
	key := s.newPredicateKey(ReasonTaint)
	addTolerationsToKey(key, tolerations)
	return s.internPredicate(key, func() nodePredicate {
		tolerations := slices.Clone(tolerations)
		return nodePredicate{evaluate: func(node *NodeInfo) Status {
			for _, taint := range node.object.Spec.Taints {
				blocksScheduling := taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
				if blocksScheduling && !tolerates(tolerations, &taint) {
					return Status{Reason: ReasonTaint, Subject: taint.Key}
				}
			}
			return Status{}
		}}
	})
}

// inferRequiredFeatures returns the features that a node must declare to run a pod with spec.
func (s *Snapshot) inferRequiredFeatures(spec *corev1.PodSpec) (names []string) {
	if !s.config.FeatureGates.NodeDeclaredFeatures {
		return nil
	}
	s.featureInput = declaredtypes.PodInfo{Spec: spec}
	for _, feature := range declared.AllFeatures {
		if feature.InferForScheduling(&s.featureInput) {
			names = append(names, feature.Name())
		}
	}
	return names
}

// internFeaturePredicate rejects nodes that do not declare all of features.
func (s *Snapshot) internFeaturePredicate(features []string) *nodePredicate {
	key := s.newPredicateKey(ReasonNodeFeature)
	key.AddStrings(features...)
	return s.internPredicate(key, func() nodePredicate {
		return nodePredicate{evaluate: func(node *NodeInfo) Status {
			for _, feature := range features {
				if !slices.Contains(node.object.Status.DeclaredFeatures, feature) {
					return Status{Reason: ReasonNodeFeature, Subject: feature}
				}
			}
			return Status{}
		}}
	})
}

func requiredNodeAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// internNodeAffinityPredicate returns the predicate for the nodeSelector and the required node affinity
// of spec, or nil if it has neither.
func (s *Snapshot) internNodeAffinityPredicate(spec *corev1.PodSpec) *nodePredicate {
	selector := requiredNodeAffinity(spec)
	if len(spec.NodeSelector) == 0 && selector == nil {
		return nil
	}
	return s.internNodeSelectorPredicate(ReasonNodeAffinity, spec.NodeSelector, selector)
}

func addNodeSelectorToKey(key *intern.Key, matchLabels map[string]string, selector *corev1.NodeSelector) {
	key.AddLabels(matchLabels, "")
	key.AddBool(selector != nil)
	key.AddMessage(selector)
}

// internNodeSelectorPredicate rejects, with reason, the nodes that lack matchLabels or do not match
// selector. Either may be nil. For ReasonVolumeTopology the selector does not see the node's name.
func (s *Snapshot) internNodeSelectorPredicate(reason Reason, matchLabels map[string]string, selector *corev1.NodeSelector) *nodePredicate {
	key := s.newPredicateKey(reason)
	addNodeSelectorToKey(key, matchLabels, selector)
	return s.internPredicate(key, func() nodePredicate {
		var affinity *corev1.Affinity
		if selector != nil {
			affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector.DeepCopy()}}
		}
		matcher := nodeaffinity.NewRequiredNodeAffinity(maps.Clone(matchLabels), affinity)
		requiredLabels, readsNodeName := analyzeNodeSelector(matchLabels, selector)
		return nodePredicate{readsNodeName: readsNodeName, evaluate: func(node *NodeInfo) Status {
			object := node.Object()
			if reason == ReasonVolumeTopology {
				object = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: object.Labels}}
			}
			// As in kube-scheduler, a term that cannot be parsed matches nothing.
			if matched, _ := matcher.Match(object); matched {
				return Status{}
			}
			missingLabel, _ := findMissingLabel(requiredLabels, node)
			return Status{Reason: reason, Subject: missingLabel}
		}}
	})
}

// analyzeNodeSelector returns the labels that matchLabels and selector require to exist, and whether
// they read the node's name or hostname.
func analyzeNodeSelector(matchLabels map[string]string, selector *corev1.NodeSelector) (requiredLabels []string, readsNodeName bool) {
	requiredLabels = slices.Sorted(maps.Keys(matchLabels))
	_, readsNodeName = matchLabels[corev1.LabelHostname]
	if selector == nil {
		return requiredLabels, readsNodeName
	}
	for _, term := range selector.NodeSelectorTerms {
		readsNodeName = readsNodeName || len(term.MatchFields) > 0
		for _, requirement := range term.MatchExpressions {
			readsNodeName = readsNodeName || requirement.Key == corev1.LabelHostname
			if requirement.Operator != corev1.NodeSelectorOpNotIn && requirement.Operator != corev1.NodeSelectorOpDoesNotExist {
				requiredLabels = append(requiredLabels, requirement.Key)
			}
		}
	}
	return requiredLabels, readsNodeName
}

// findMissingLabel returns the first of names that node has no label for.
func findMissingLabel(names []string, node *NodeInfo) (name string, missing bool) {
	for _, name := range names {
		if _, found := node.Label(name); !found {
			return name, true
		}
	}
	return "", false
}
