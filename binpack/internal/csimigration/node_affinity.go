package csimigration

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TranslatesTopology reports whether migration changes the node affinity of the plugin's volumes.
func (p Plugin) TranslatesTopology() bool { return p.zoneLabel != "" }

// TranslateNodeAffinity returns volume's required node affinity in the driver's topology labels.
func (p Plugin) TranslateNodeAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	var required *corev1.NodeSelector
	if volume.Spec.NodeAffinity != nil {
		required = volume.Spec.NodeAffinity.Required.DeepCopy()
	}
	zoneLabel, regionLabel := corev1.LabelTopologyZone, corev1.LabelTopologyRegion
	if usesBetaLabels(volume, required) {
		zoneLabel, regionLabel = corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion
	}
	if !renameLabel(required, zoneLabel, p.zoneLabel) {
		required = addRequirement(required, p.zoneLabel, strings.Split(volume.Labels[zoneLabel], ZoneSeparator))
	}
	if !renameLabel(required, regionLabel, p.regionLabel) && p == vsphere {
		required = addRequirement(required, p.regionLabel, []string{volume.Labels[regionLabel]})
	}
	return required
}

// usesBetaLabels reports whether volume specifies its zone with the deprecated label. Its node
// affinity, required, takes precedence over its labels.
func usesBetaLabels(volume *corev1.PersistentVolume, required *corev1.NodeSelector) bool {
	const stable, beta = corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone
	switch {
	case len(findRequirements(required, stable)) > 0:
		return false
	case len(findRequirements(required, beta)) > 0:
		return true
	default:
		return !metav1.HasLabel(volume.ObjectMeta, stable) && metav1.HasLabel(volume.ObjectMeta, beta)
	}
}

// findRequirements returns pointers to the requirements on label in selector, which may be nil.
func findRequirements(selector *corev1.NodeSelector, label string) (requirements []*corev1.NodeSelectorRequirement) {
	if selector == nil {
		return nil
	}
	for _, term := range selector.NodeSelectorTerms {
		for i := range term.MatchExpressions {
			if term.MatchExpressions[i].Key == label {
				requirements = append(requirements, &term.MatchExpressions[i])
			}
		}
	}
	return requirements
}

// renameLabel replaces oldLabel by newLabel in selector. It does nothing and returns false if
// selector lists no values for oldLabel.
func renameLabel(selector *corev1.NodeSelector, oldLabel, newLabel string) bool {
	requirements := findRequirements(selector, oldLabel)
	if !slices.ContainsFunc(requirements, func(r *corev1.NodeSelectorRequirement) bool { return len(r.Values) > 0 }) {
		return false
	}
	for _, requirement := range requirements {
		requirement.Key = newLabel
	}
	return true
}

// addRequirement makes every term of selector require label to be in values, unless all are blank.
func addRequirement(selector *corev1.NodeSelector, label string, values []string) *corev1.NodeSelector {
	values = strings.Fields(strings.Join(values, " "))
	if len(values) == 0 {
		return selector
	}
	if selector == nil || len(selector.NodeSelectorTerms) == 0 {
		selector = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	for i := range selector.NodeSelectorTerms {
		term := &selector.NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	return selector
}
