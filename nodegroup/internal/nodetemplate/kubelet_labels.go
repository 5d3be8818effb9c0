package nodetemplate

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// A KubeletLabel is a label that every kubelet sets, under both of its keys.
type KubeletLabel struct {
	Key, BetaKey string
	// DefaultValue applies if no node shows the value.
	DefaultValue string
}

// WithKubeletLabels returns a copy of labels with the operating system and architecture labels that it lacks.
// inferValue returns the value of one that labels has under neither key, or "" to leave it out.
func WithKubeletLabels(labels map[string]string, inferValue func(KubeletLabel) string) map[string]string {
	kubeletLabels := [...]KubeletLabel{
		{Key: corev1.LabelOSStable, BetaKey: "beta.kubernetes.io/os", DefaultValue: "linux"},
		{Key: corev1.LabelArchStable, BetaKey: "beta.kubernetes.io/arch", DefaultValue: "amd64"},
	}
	completed := make(map[string]string, len(labels)+2*len(kubeletLabels))
	for _, label := range kubeletLabels {
		value := cmp.Or(labels[label.Key], labels[label.BetaKey])
		if value == "" {
			value = inferValue(label)
		}
		if value != "" {
			completed[label.Key], completed[label.BetaKey] = value, value
		}
	}
	maps.Copy(completed, labels)
	return completed
}
