package binpacktest

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
)

// CSIDriver is the driver of the volumes that AddVolume creates.
const CSIDriver = "disks.example.com"

// NewCSINode returns a CSINode on which CSIDriver can attach attachLimit volumes.
func NewCSINode(nodeName string, attachLimit int32) *storagev1.CSINode {
	drivers := []storagev1.CSINodeDriver{{Name: CSIDriver, Allocatable: &storagev1.VolumeNodeResources{Count: &attachLimit}}}
	return &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: nodeName}, Spec: storagev1.CSINodeSpec{Drivers: drivers}}
}

// AddVolume adds to objects a bound claim and its volume, both called name, and returns the volume. Unless zone
// is "", the volume has a node affinity for it.
func AddVolume(objects *binpack.Objects, name, zone string, accessModes ...corev1.PersistentVolumeAccessMode) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: CSIDriver, VolumeHandle: name}
	if zone != "" {
		requirement := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
		terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	objects.PersistentVolumes = append(objects.PersistentVolumes, volume)
	objects.PersistentVolumeClaims = append(objects.PersistentVolumeClaims, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: accessModes},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	})
	return volume
}

// SupplyAll returns objects with an empty list for each required kind that is nil, so that no query fails with
// a binpack.NotSuppliedError.
func SupplyAll(objects binpack.Objects) binpack.Objects {
	objects.DaemonSets = binpack.Supplied(objects.DaemonSets)
	objects.RuntimeClasses = binpack.Supplied(objects.RuntimeClasses)
	objects.Namespaces = binpack.Supplied(objects.Namespaces)
	objects.PersistentVolumeClaims = binpack.Supplied(objects.PersistentVolumeClaims)
	objects.PersistentVolumes = binpack.Supplied(objects.PersistentVolumes)
	objects.StorageClasses = binpack.Supplied(objects.StorageClasses)
	objects.CSINodes = binpack.Supplied(objects.CSINodes)
	objects.CSIDrivers = binpack.Supplied(objects.CSIDrivers)
	objects.CSIStorageCapacities = binpack.Supplied(objects.CSIStorageCapacities)
	objects.VolumeAttachments = binpack.Supplied(objects.VolumeAttachments)
	objects.ResourceClaims = binpack.Supplied(objects.ResourceClaims)
	objects.ResourceClaimTemplates = binpack.Supplied(objects.ResourceClaimTemplates)
	objects.ResourceSlices = binpack.Supplied(objects.ResourceSlices)
	objects.DeviceClasses = binpack.Supplied(objects.DeviceClasses)
	objects.DeviceTaintRules = binpack.Supplied(objects.DeviceTaintRules)
	return objects
}
