package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/csimigration"
)

func zoneAndRegionLabels() [4]string {
	return [...]string{
		corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
		corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	}
}

// toStableLabel returns the label that replaced a deprecated zone or region label, or else label.
func toStableLabel(label string) string {
	switch label {
	case corev1.LabelFailureDomainBetaZone:
		return corev1.LabelTopologyZone
	case corev1.LabelFailureDomainBetaRegion:
		return corev1.LabelTopologyRegion
	default:
		return label
	}
}

// parseZoneLabel splits the value of a volume's zone label. It returns nil for a value that
// kube-scheduler ignores.
func parseZoneLabel(value string) (zones []string) {
	for part := range strings.SplitSeq(value, csimigration.ZoneSeparator) {
		zone := strings.TrimSpace(part)
		if zone == "" {
			return nil
		}
		zones = append(zones, zone)
	}
	return zones
}

// internVolumeZonePredicate requires a node's value for label to be in zones. An existing node without
// any zone or region label passes, because its cluster has no zones. A template without one does not,
// because its nodes may get the label when they register.
func (s *Snapshot) internVolumeZonePredicate(label string, zones []string) *nodePredicate {
	key := s.newPredicateKey("VolumeZone")
	key.AddString(label)
	key.AddStrings(zones...)
	return s.internPredicate(key, func() nodePredicate {
		return nodePredicate{evaluate: func(node *NodeInfo) Status {
			for _, name := range [2]string{label, toStableLabel(label)} {
				if zone, found := node.Label(name); found && slices.Contains(zones, zone) {
					return Status{}
				} else if found {
					return Status{Reason: ReasonVolumeTopology}
				}
			}
			for _, name := range zoneAndRegionLabels() {
				if _, found := node.Label(name); found || node.class.isTemplate {
					return Status{Reason: ReasonVolumeTopology, Subject: label}
				}
			}
			return Status{}
		}}
	})
}
