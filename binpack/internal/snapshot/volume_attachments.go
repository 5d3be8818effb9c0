package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/autoscale/autoscale/binpack/internal/csimigration"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// podVolumes holds the identities of one pod's volumes and resource claims.
type podVolumes struct {
	claims     []ObjectID  // PersistentVolumeClaims, and resource claims that other pods may share
	csiVolumes []csiVolume // cache of volumeIndex.resolvePodVolumes
	resolvedBy *volumeIndex

	// Set by ReadPod:
	readWriteOncePodClaims []ObjectID
	unboundClaims          []ObjectID // provisioned for the node of their first pod
	deviceClaims           []DeviceClaim
	deviceClaimsReadBy     *allocationTracker

	allocations *podAllocations // from the last time that the pod was attached to a node
}

// hasVolumesOrClaims reports whether spec has resource claims, or volumes that may attach to a node.
func hasVolumesOrClaims(spec *corev1.PodSpec) bool {
	for i := range spec.Volumes {
		source := &spec.Volumes[i].VolumeSource
		if source.PersistentVolumeClaim != nil || source.Ephemeral != nil {
			return true
		}
		if plugin, _ := csimigration.TranslateInlineVolume(source); plugin.Driver != "" {
			return true
		}
	}
	return len(spec.ResourceClaims) > 0
}

// findVolumeClaim returns the ID of the claim behind a volume of pod. Its Name is "" if there is none.
func findVolumeClaim(pod *corev1.Pod, volume *corev1.Volume) ObjectID {
	id := ObjectID{Namespace: kubeobj.Namespace(&pod.ObjectMeta)}
	if volume.PersistentVolumeClaim != nil {
		id.Name = volume.PersistentVolumeClaim.ClaimName
	} else if volume.Ephemeral != nil {
		id.Name = ephemeral.VolumeClaimName(pod, volume)
	}
	return id
}

// newPodVolumes returns nil unless usage.hasVolumes is true.
func newPodVolumes(pod *corev1.Pod, usage *podUsage) *podVolumes {
	if !usage.hasVolumes {
		return nil
	}
	volumes := &podVolumes{claims: appendSharableResourceClaims(nil, pod)}
	for i := range pod.Spec.Volumes {
		if id := findVolumeClaim(pod, &pod.Spec.Volumes[i]); id.Name != "" {
			volumes.claims = append(volumes.claims, id)
		}
	}
	return volumes
}

func (v *podVolumes) addCSIVolume(volume csiVolume) {
	if volume.driver != "" && volume.handle != "" && !slices.Contains(v.csiVolumes, volume) {
		v.csiVolumes = append(v.csiVolumes, volume)
	}
}

func (v *podVolumes) addInlineVolumes(pod *corev1.Pod) {
	for i := range pod.Spec.Volumes {
		plugin, handle := csimigration.TranslateInlineVolume(&pod.Spec.Volumes[i].VolumeSource)
		v.addCSIVolume(csiVolume{plugin.Driver, handle})
	}
}

// resolvePodVolumes returns the volumes that pod attaches to its node.
func (x *volumeIndex) resolvePodVolumes(pod *PodInfo) []csiVolume {
	volumes := pod.volumes
	if volumes == nil {
		return nil
	}
	if volumes.resolvedBy != x {
		volumes.resolvedBy, volumes.csiVolumes = x, nil
		volumes.addInlineVolumes(pod.object)
		for _, id := range volumes.claims {
			if claim := x.claims[id]; claim != nil {
				volumes.addCSIVolume(x.resolveClaim(claim))
			}
		}
	}
	return volumes.csiVolumes
}

// nodeAttachments is the set of volumes that are attached to one node.
type nodeAttachments struct {
	resolvedBy    *volumeIndex
	inUse         map[csiVolume]bool // false for a volume that is still attached, but that no pod uses
	countByDriver map[string]int
}

// getNodeAttachments returns node's attached volumes, and caches them in it.
func (x *volumeIndex) getNodeAttachments(node *NodeInfo) *nodeAttachments {
	if node.attachments != nil && node.attachments.resolvedBy == x {
		return node.attachments
	}
	node.attachments = &nodeAttachments{resolvedBy: x, inUse: map[csiVolume]bool{}, countByDriver: map[string]int{}}
	if node.template == nil {
		for _, volume := range x.attachedByNode[node.name] {
			node.attachments.addVolume(volume, false)
		}
	}
	for _, pod := range node.pods {
		node.attachments.addPod(pod)
	}
	return node.attachments
}

func (a *nodeAttachments) addPod(pod *PodInfo) {
	for _, volume := range a.resolvedBy.resolvePodVolumes(pod) {
		a.addVolume(volume, true)
	}
}

func (a *nodeAttachments) addVolume(volume csiVolume, inUse bool) {
	if _, found := a.inUse[volume]; !found {
		a.countByDriver[volume.driver]++
	}
	a.inUse[volume] = inUse
}
