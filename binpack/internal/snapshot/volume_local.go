package snapshot

import (
	"cmp"
	"sort"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// localVolumeIndex indexes the PersistentVolumes that may hold data by each label value that their node
// affinity lists. In each list the local and hostPath volumes come first, so that a search need not
// iterate over all the volumes of a zone.
type localVolumeIndex struct {
	builtFrom      *volumeIndex
	volumesByLabel map[labelPair][]*corev1.PersistentVolume
}

type labelPair struct{ key, value string }

// FindLocalVolume returns the first name, in sort order, of a PersistentVolume whose data would be lost
// with node, or "".
func (s *Snapshot) FindLocalVolume(node *NodeInfo) (string, error) {
	if s.objects.PersistentVolumes == nil {
		return "", &kubeobj.NotSuppliedError{Kind: "PersistentVolumes"}
	}
	if len(s.objects.PersistentVolumes) == 0 {
		return "", nil
	}
	if s.localVolumes.builtFrom != s.volumeIndex() {
		s.localVolumes = localVolumeIndex{s.volumeIndex(), map[labelPair][]*corev1.PersistentVolume{}}
		for _, volume := range s.objects.PersistentVolumes {
			s.localVolumes.add(volume)
		}
	}
	object, firstName := node.Object(), ""
	for key, value := range object.Labels {
		// Each CSI driver for local disks has its own label for the node's name.
		identifiesNode := value == object.Name || value == node.hostname
		for _, volume := range s.localVolumes.volumesByLabel[labelPair{key, value}] {
			if !identifiesNode && !isLocalOrHostPath(volume) {
				break
			}
			if matched, _ := schedulinghelpers.MatchNodeSelectorTerms(object, requiredVolumeAffinity(volume)); matched {
				firstName = min(cmp.Or(firstName, volume.Name), volume.Name)
			}
		}
	}
	return firstName, nil
}

func isLocalOrHostPath(volume *corev1.PersistentVolume) bool {
	return volume.Spec.Local != nil || volume.Spec.HostPath != nil
}

func (x *localVolumeIndex) add(volume *corev1.PersistentVolume) {
	affinity := requiredVolumeAffinity(volume)
	if affinity == nil || !x.mayHoldData(volume) {
		return
	}
	for _, term := range affinity.NodeSelectorTerms {
		for _, requirement := range term.MatchExpressions {
			if requirement.Operator != corev1.NodeSelectorOpIn {
				continue
			}
			for _, value := range requirement.Values {
				x.addForLabel(labelPair{requirement.Key, value}, volume)
			}
		}
	}
}

func (x *localVolumeIndex) addForLabel(label labelPair, volume *corev1.PersistentVolume) {
	x.volumesByLabel[label] = append(x.volumesByLabel[label], volume)
	if isLocalOrHostPath(volume) {
		volumes := x.volumesByLabel[label]
		last := len(volumes) - 1
		firstOther := sort.Search(last, func(i int) bool { return !isLocalOrHostPath(volumes[i]) })
		volumes[firstOther], volumes[last] = volume, volumes[firstOther]
	}
}

// mayHoldData reports whether volume is claimed or retained. A claim that a pod controls belongs to a
// generic ephemeral volume, and is deleted with the pod.
func (x *localVolumeIndex) mayHoldData(volume *corev1.PersistentVolume) bool {
	claimRef := volume.Spec.ClaimRef
	switch {
	case volume.Status.Phase == corev1.VolumeReleased:
		return volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
	case claimRef == nil:
		return volume.Status.Phase == corev1.VolumeBound
	}
	claim := x.builtFrom.claims[ObjectID{cmp.Or(claimRef.Namespace, metav1.NamespaceDefault), claimRef.Name}]
	if claim == nil {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner == nil || owner.Kind != "Pod"
}
