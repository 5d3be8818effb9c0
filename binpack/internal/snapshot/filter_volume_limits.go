package snapshot

import (
	"math"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

const noAttachLimit = math.MaxInt32

func readAttachLimit(driver *storagev1.CSINodeDriver) int {
	if driver.Allocatable == nil || driver.Allocatable.Count == nil {
		return noAttachLimit
	}
	return int(*driver.Allocatable.Count)
}

// FindAttachLimit returns how many volumes of driverName can attach to node, or 0 and a rejection.
// kube-scheduler applies no limit for a driver that has not registered on the node yet. This assumes
// the driver's lowest limit on any other node.
func (s *Snapshot) FindAttachLimit(node *NodeInfo, driverName string) (int, Status) {
	index := s.volumeIndex()
	if csiNode := index.findCSINode(node); csiNode != nil {
		for i := range csiNode.Spec.Drivers {
			if csiNode.Spec.Drivers[i].Name == driverName {
				return readAttachLimit(&csiNode.Spec.Drivers[i]), Status{}
			}
		}
	}
	driver := index.csiDrivers[driverName]
	if driver != nil && s.config.FeatureGates.RequiredCSIDrivers && isTrue(driver.Spec.PreventPodSchedulingIfMissing) {
		return 0, Status{Reason: ReasonDriverMissing, Subject: driverName}
	}
	lowest := index.minLimitDrivers[driverName]
	if limit := readAttachLimit(&lowest); limit != noAttachLimit {
		return limit, Status{}
	}
	if node.template != nil && driver != nil && ptr.Deref(driver.Spec.AttachRequired, true) {
		return 0, Status{Reason: ReasonUnknown, Subject: "the attach limit of " + driverName + ", which no CSINode gives"}
	}
	return noAttachLimit, Status{}
}

// filterAttachLimit rejects node if pod's volumes of driverName would exceed its attach limit.
func (s *Snapshot) filterAttachLimit(driverName string, pod *PodInfo, node *NodeInfo) Status {
	limit, status := s.FindAttachLimit(node, driverName)
	if !status.OK() || limit == noAttachLimit {
		return status
	}
	attachments := s.volumeIndex().getNodeAttachments(node)
	addedCount := 0
	for _, volume := range pod.volumes.csiVolumes {
		if volume.driver == driverName && !attachments.inUse[volume] {
			addedCount++
		}
	}
	if addedCount > 0 && attachments.countByDriver[driverName]+addedCount > limit {
		return Status{Reason: ReasonAttachLimit, Subject: driverName}
	}
	return Status{}
}
