// Package podkey derives the keys by which the planner names, sorts and groups pods. The results of
// Owner and OwnerHasher are part of the saved state, so they must not change.
package podkey

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// BufferKind is the owner kind of the synthetic pods of a capacity buffer.
const BufferKind = "Buffer"

// Name returns "namespace/name".
func Name(pod *corev1.Pod) string { return kubeobj.NamespacedName(&pod.ObjectMeta) }

// Compare orders pods by namespace, name and UID.
func Compare(a, b *corev1.Pod) int {
	if order := strings.Compare(kubeobj.Namespace(&a.ObjectMeta), kubeobj.Namespace(&b.ObjectMeta)); order != 0 {
		return order
	}
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return strings.Compare(string(a.UID), string(b.UID))
}

// Owner returns "namespace/Kind/name" of the pod's controller, or "" if it has none.
func Owner(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return ""
	}
	return kubeobj.Namespace(&pod.ObjectMeta) + "/" + owner.Kind + "/" + owner.Name
}

// An OwnerHasher computes a compact key of a pod's owner. It caches the last result, because
// consecutive pods usually have the same owner. The zero value is ready to use.
type OwnerHasher struct {
	lastOwner     *metav1.OwnerReference
	lastNamespace string
	lastHash      uint32
}

// Hash returns the CRC-32 of the pod's Owner, or of its Name if it has no controller.
func (h *OwnerHasher) Hash(pod *corev1.Pod) uint32 {
	owner := metav1.GetControllerOfNoCopy(pod)
	isCached := owner != nil && h.lastOwner != nil &&
		owner.Name == h.lastOwner.Name && owner.Kind == h.lastOwner.Kind && pod.Namespace == h.lastNamespace
	if !isCached {
		h.lastOwner, h.lastNamespace = owner, pod.Namespace
		h.lastHash = crc32.ChecksumIEEE([]byte(cmp.Or(Owner(pod), Name(pod))))
	}
	return h.lastHash
}

// HashTemplate returns one key for all pods that are scheduled alike: those of one ReplicaSet or capacity buffer,
// or else those with equal scheduling requirements. A series of Jobs or bare pods thus shares a key.
func (h *OwnerHasher) HashTemplate(pod *corev1.Pod) uint32 {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && (owner.Kind == "ReplicaSet" || owner.Kind == BufferKind) {
		return h.Hash(pod)
	}
	// These API types always marshal, and map keys are sorted.
	encoded, _ := json.Marshal(extractRequirements(pod))
	return crc32.ChecksumIEEE(append(encoded, kubeobj.Namespace(&pod.ObjectMeta)...))
}

// extractRequirements returns the fields of pod's spec that decide which nodes it fits on.
func extractRequirements(pod *corev1.Pod) *corev1.PodSpec {
	spec := &pod.Spec
	requirements := &corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, ResourceClaims: spec.ResourceClaims,
		Resources: spec.Resources, Overhead: spec.Overhead, SchedulerName: spec.SchedulerName,
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		requests := corev1.ResourceRequirements{Requests: container.Resources.Requests}
		requirements.Containers = append(requirements.Containers, corev1.Container{Resources: requests, Ports: container.Ports})
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			requirements.Volumes = append(requirements.Volumes, volume)
		}
	}
	return requirements
}
