package snapshot

import "slices"

// filterVolumes applies the volume rules that depend on other pods or on node's CSI drivers. The other
// volume rules are node predicates.
func (s *Snapshot) filterVolumes(constraints *volumeConstraints, pod *PodInfo, node *NodeInfo) Status {
	index := s.volumeIndex()
	for _, affinity := range constraints.inTreeAffinities {
		predicate := affinity.original
		if affinity.plugin.IsMigrated(index.findCSINode(node)) {
			predicate = affinity.translated
		}
		if rejection := predicate.check(node); rejection != nil {
			return *rejection
		}
	}
	for _, claim := range pod.volumes.readWriteOncePodClaims {
		if len(s.podsByClaim[claim]) > 0 {
			return Status{Reason: ReasonVolumeInUse, Subject: claim.Name}
		}
	}
	for _, claim := range pod.volumes.unboundClaims {
		if slices.ContainsFunc(s.podsByClaim[claim], func(other *PodInfo) bool { return other.node != node }) {
			return Status{Reason: ReasonVolumeInUse, Subject: claim.Name}
		}
	}
	for _, count := range constraints.volumeCounts {
		if status := s.filterAttachLimit(count.Driver, pod, node); !status.OK() {
			return status
		}
	}
	return Status{}
}

// findClaimNameCollision returns a ReadWriteOncePod claim of pod that has the name of a claim of
// nominated. If pod also has an inline disk, kube-scheduler treats them as one claim, even across namespaces.
func findClaimNameCollision(pod, nominated *PodInfo) (claimName string, found bool) {
	isDisk := func(item exclusiveResource) bool { return item.conflictReason == ReasonVolumeInUse }
	if pod.volumes == nil || nominated.volumes == nil || !slices.ContainsFunc(pod.usage.exclusiveResources, isDisk) {
		return "", false
	}
	for _, claim := range pod.volumes.readWriteOncePodClaims {
		if slices.ContainsFunc(nominated.volumes.claims, func(other ObjectID) bool { return other.Name == claim.Name }) {
			return claim.Name, true
		}
	}
	return "", false
}
