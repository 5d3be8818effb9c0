package zones

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// FromNode returns the node's zone label, or "".
func FromNode(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// Relabel returns the labels that a node with nodeLabels would have in zone, and does not modify
// nodeLabels. Labels whose value is the old zone's name get the new name. Labels that identify the old
// zone in another way, such as by ID, are dropped.
func Relabel(nodeLabels map[string]string, zone string) map[string]string {
	oldZone := nodeLabels[corev1.LabelTopologyZone]
	if oldZone == zone {
		return nodeLabels
	}
	relabeled := map[string]string{corev1.LabelTopologyZone: zone}
	for key, value := range nodeLabels {
		switch {
		case oldZone != "" && value == oldZone:
			relabeled[key] = zone
		case !strings.HasSuffix(key, "/zone") && !strings.HasSuffix(key, "/zone-id"):
			relabeled[key] = value
		}
	}
	return relabeled
}
