package snapshot

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Objects has the fields of binpack.Objects, which documents them and converts to it. A nil slice
// means that the kind was not supplied.
type Objects struct {
	Nodes []*corev1.Node
	Pods  []*corev1.Pod

	DaemonSets     []*appsv1.DaemonSet
	LimitRanges    []*corev1.LimitRange
	RuntimeClasses []*nodev1.RuntimeClass
	Namespaces     []*corev1.Namespace

	PersistentVolumeClaims []*corev1.PersistentVolumeClaim
	PersistentVolumes      []*corev1.PersistentVolume
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	CSIDrivers             []*storagev1.CSIDriver
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity
	VolumeAttachments      []*storagev1.VolumeAttachment

	ResourceClaims         []*resourcev1.ResourceClaim
	ResourceClaimTemplates []*resourcev1.ResourceClaimTemplate
	ResourceSlices         []*resourcev1.ResourceSlice
	DeviceClasses          []*resourcev1.DeviceClass
	DeviceTaintRules       []*resourcev1.DeviceTaintRule
}

// merge returns a copy of o in which each kind that update supplies is replaced.
func (o Objects) merge(update Objects) (Objects, error) {
	err := cmp.Or(
		replaceKind(&o.Nodes, update.Nodes, "Nodes"),
		replaceKind(&o.Pods, update.Pods, "Pods"),
		replaceKind(&o.DaemonSets, update.DaemonSets, "DaemonSets"),
		replaceKind(&o.LimitRanges, update.LimitRanges, "LimitRanges"),
		replaceKind(&o.RuntimeClasses, update.RuntimeClasses, "RuntimeClasses"),
		replaceKind(&o.Namespaces, update.Namespaces, "Namespaces"),
		replaceKind(&o.PersistentVolumeClaims, update.PersistentVolumeClaims, "PersistentVolumeClaims"),
		replaceKind(&o.PersistentVolumes, update.PersistentVolumes, "PersistentVolumes"),
		replaceKind(&o.StorageClasses, update.StorageClasses, "StorageClasses"),
		replaceKind(&o.CSINodes, update.CSINodes, "CSINodes"),
		replaceKind(&o.CSIDrivers, update.CSIDrivers, "CSIDrivers"),
		replaceKind(&o.CSIStorageCapacities, update.CSIStorageCapacities, "CSIStorageCapacities"),
		replaceKind(&o.VolumeAttachments, update.VolumeAttachments, "VolumeAttachments"),
		replaceKind(&o.ResourceClaims, update.ResourceClaims, "ResourceClaims"),
		replaceKind(&o.ResourceClaimTemplates, update.ResourceClaimTemplates, "ResourceClaimTemplates"),
		replaceKind(&o.ResourceSlices, update.ResourceSlices, "ResourceSlices"),
		replaceKind(&o.DeviceClasses, update.DeviceClasses, "DeviceClasses"),
		replaceKind(&o.DeviceTaintRules, update.DeviceTaintRules, "DeviceTaintRules"),
	)
	return o, err
}

// replaceKind sets *list to update unless update is nil. A nil element is an error that names kind.
func replaceKind[T any](list *[]*T, update []*T, kind string) error {
	if update == nil {
		return nil
	}
	// A copy, because some kinds are read lazily, when the caller may have reused the slice.
	*list = append([]*T{}, update...)
	return kubeobj.ValidateNoNil(kind, update)
}

// ObjectID identifies a pod, a claim or a DaemonSet. An ID from Config.PodID has no namespace.
type ObjectID struct{ Namespace, Name string }

func newObjectID(object *metav1.ObjectMeta) ObjectID {
	return ObjectID{kubeobj.Namespace(object), object.Name}
}

// String returns "namespace/name", or the name if there is no namespace.
func (id ObjectID) String() string {
	if id.Namespace == "" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// Compare orders IDs by namespace and then by name.
func (id ObjectID) Compare(other ObjectID) int {
	if id.Namespace != other.Namespace {
		return strings.Compare(id.Namespace, other.Namespace)
	}
	return strings.Compare(id.Name, other.Name)
}

func indexByName[T metav1.Object](objects []T) map[string]T {
	index := make(map[string]T, len(objects))
	for _, object := range objects {
		index[object.GetName()] = object
	}
	return index
}

func indexByID[T metav1.Object](objects []T) map[ObjectID]T {
	index := make(map[ObjectID]T, len(objects))
	for _, object := range objects {
		index[ObjectID{cmp.Or(object.GetNamespace(), corev1.NamespaceDefault), object.GetName()}] = object
	}
	return index
}

// swapRemove removes element from list without preserving order. It searches from the end, because
// most removals undo the latest addition.
func swapRemove[T comparable](list []T, element T) []T {
	for i, candidate := range slices.Backward(list) {
		if candidate == element {
			last := len(list) - 1
			list[i] = list[last]
			clear(list[last:])
			return list[:last]
		}
	}
	return list
}

// removeFromIndex removes element from index[key], and deletes key if that leaves it empty.
func removeFromIndex[K, T comparable](index map[K][]T, key K, element T) {
	if remaining := swapRemove(index[key], element); len(remaining) > 0 {
		index[key] = remaining
	} else {
		delete(index, key)
	}
}

func isTrue(flag *bool) bool { return flag != nil && *flag }
