package nodetemplate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// A Mismatch is how a node rejects pods that its provider's template accepts. The zero value is no mismatch.
type Mismatch struct {
	ExtraTaints []corev1.Taint
	// MissingLabels holds sorted label keys.
	MissingLabels []string
}

// FindMismatch compares node, which must be sanitized, with its provider's template.
func FindMismatch(template, node *corev1.Node) Mismatch {
	var mismatch Mismatch
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !hasTaint(template, &taint) {
			mismatch.ExtraTaints = append(mismatch.ExtraTaints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	for key := range template.Labels {
		if _, found := node.Labels[key]; !found && key != corev1.LabelHostname {
			mismatch.MissingLabels = append(mismatch.MissingLabels, key)
		}
	}
	slices.Sort(mismatch.MissingLabels)
	return mismatch
}

// IsZero reports whether there is no mismatch.
func (m Mismatch) IsZero() bool { return len(m.ExtraTaints) == 0 && len(m.MissingLabels) == 0 }

// Apply returns template with the mismatch. It does not modify template.
func (m Mismatch) Apply(template *corev1.Node) *corev1.Node {
	if m.IsZero() {
		return template
	}
	changed := *template
	addedTaints := sliceutil.Filter(m.ExtraTaints, func(taint corev1.Taint) bool { return !hasTaint(template, &taint) })
	changed.Spec.Taints = slices.Concat(template.Spec.Taints, addedTaints)
	changed.Labels = maps.Clone(template.Labels)
	for _, key := range m.MissingLabels {
		delete(changed.Labels, key)
	}
	return &changed
}

// Revert returns a copy of node without the mismatch. The missing labels get their values from template.
func (m Mismatch) Revert(node, template *corev1.Node) *corev1.Node {
	changed := *node
	changed.Spec.Taints = sliceutil.Filter(node.Spec.Taints, func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(m.ExtraTaints, func(extra corev1.Taint) bool { return extra.MatchTaint(&taint) })
	})
	changed.Labels = make(map[string]string, len(node.Labels)+len(m.MissingLabels))
	maps.Copy(changed.Labels, node.Labels)
	for _, key := range m.MissingLabels {
		changed.Labels[key] = template.Labels[key]
	}
	return &changed
}

// RestoreLabels adds to sampled each label of template that some of samples have, and to which none gives
// another value. The other samples have then lost it by accident. It modifies sampled.
func RestoreLabels(sampled, template *corev1.Node, samples []*corev1.Node) {
	for key, value := range template.Labels {
		if _, found := sampled.Labels[key]; found || key == corev1.LabelHostname {
			continue
		}
		agreeCount, disagreeCount := 0, 0
		for _, sample := range samples {
			if actual, found := sample.Labels[key]; found && actual == value {
				agreeCount++
			} else if found {
				disagreeCount++
			}
		}
		if agreeCount > 0 && disagreeCount == 0 {
			metav1.SetMetaDataLabel(&sampled.ObjectMeta, key, value)
		}
	}
}
