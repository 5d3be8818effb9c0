package snapshot

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack/internal/csimigration"
	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

const noProvisioner = "kubernetes.io/no-provisioner"

// csiVolume is one volume of a CSI driver. The zero value stands for a volume that needs no attachment.
type csiVolume struct{ driver, handle string }

// volumeIndex indexes the storage objects. Refresh replaces it, which invalidates every cache that
// points to the old one.
type volumeIndex struct {
	claims            map[ObjectID]*corev1.PersistentVolumeClaim
	persistentVolumes map[string]*corev1.PersistentVolume
	storageClasses    map[string]*storagev1.StorageClass
	csiDrivers        map[string]*storagev1.CSIDriver
	csiNodes          map[string]*storagev1.CSINode
	capacities        storageCapacityIndex

	attachedByNode      map[string][]csiVolume // from VolumeAttachments
	isAttached          map[csiVolume]bool     // to any node
	minLimitDrivers     minLimitDrivers        // among all CSINodes
	hasUnclaimedVolumes map[string]bool        // by storage class

	constraints intern.Table[volumeConstraints]
	allocations *allocationTracker // cache of Snapshot.allocationTracker
	revision    uint64             // distinguishes this index's predicates from those of an earlier one
}

// volumeIndex returns the index of the storage objects, which the first call builds.
func (s *Snapshot) volumeIndex() *volumeIndex {
	if s.volumes == nil {
		s.volumes = newVolumeIndex(&s.objects, s.revision)
	}
	return s.volumes
}

func newVolumeIndex(objects *Objects, revision uint64) *volumeIndex {
	x := &volumeIndex{
		claims:              indexByID(objects.PersistentVolumeClaims),
		persistentVolumes:   indexByName(objects.PersistentVolumes),
		storageClasses:      indexByName(objects.StorageClasses),
		csiDrivers:          indexByName(objects.CSIDrivers),
		csiNodes:            indexByName(objects.CSINodes),
		capacities:          newStorageCapacityIndex(objects.CSIStorageCapacities),
		attachedByNode:      map[string][]csiVolume{},
		isAttached:          map[csiVolume]bool{},
		minLimitDrivers:     minLimitDrivers{},
		hasUnclaimedVolumes: map[string]bool{},
		revision:            revision,
	}
	for _, volume := range objects.PersistentVolumes {
		if volume.Status.Phase != corev1.VolumeBound && volume.Status.Phase != corev1.VolumeReleased {
			x.hasUnclaimedVolumes[cmp.Or(volume.Annotations[corev1.BetaStorageClassAnnotation], volume.Spec.StorageClassName)] = true
		}
	}
	for _, attachment := range objects.VolumeAttachments {
		spec := &attachment.Spec
		if spec.Attacher == "" || spec.Source.PersistentVolumeName == nil {
			continue
		}
		if volume := x.persistentVolumes[*spec.Source.PersistentVolumeName]; volume != nil && volume.Spec.CSI != nil {
			attached := csiVolume{spec.Attacher, volume.Spec.CSI.VolumeHandle}
			x.attachedByNode[spec.NodeName] = append(x.attachedByNode[spec.NodeName], attached)
			x.isAttached[attached] = true
		}
	}
	for _, csiNode := range objects.CSINodes {
		x.minLimitDrivers.add(csiNode)
	}
	return x
}

// findStorageClass returns the StorageClass of claim, or nil.
func (x *volumeIndex) findStorageClass(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	if name, found := claim.Annotations[corev1.BetaStorageClassAnnotation]; found {
		return x.storageClasses[name]
	}
	return x.storageClasses[ptr.Deref(claim.Spec.StorageClassName, "")]
}

// resolveClaim returns the volume that claim attaches to a node. For an unbound claim, that is a
// synthetic volume of its class's provisioner.
func (x *volumeIndex) resolveClaim(claim *corev1.PersistentVolumeClaim) csiVolume {
	if volume := x.persistentVolumes[claim.Spec.VolumeName]; volume != nil {
		if csi := volume.Spec.CSI; csi != nil {
			return csiVolume{csi.Driver, csi.VolumeHandle}
		}
		plugin, handle := csimigration.TranslatePersistentVolume(volume)
		return csiVolume{plugin.Driver, handle}
	}
	class := x.findStorageClass(claim)
	if class == nil || class.Provisioner == noProvisioner {
		return csiVolume{}
	}
	return csiVolume{csimigration.TranslateProvisioner(class.Provisioner), "claim " + kubeobj.NamespacedName(&claim.ObjectMeta)}
}

// findCSINode returns node's CSINode object, or else the one that it is expected to publish, or nil.
func (x *volumeIndex) findCSINode(node *NodeInfo) *storagev1.CSINode {
	if published := x.csiNodes[node.name]; published != nil && node.template == nil {
		return published
	}
	return node.csiNode
}

func requiredVolumeAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if volume.Spec.NodeAffinity == nil {
		return nil
	}
	return volume.Spec.NodeAffinity.Required
}
