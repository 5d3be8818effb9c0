package binpack

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Objects are what a Cluster is built from. The cluster keeps the pointers and never modifies the
// objects, so they may come from an informer's cache. The caller must not modify them either.
//
// A nil slice means "not supplied", and an empty one "there are none". A query whose result depends on
// a kind that was not supplied fails with a NotSuppliedError. Nodes, Pods and LimitRanges are optional.
type Objects struct {
	Nodes []*corev1.Node
	// Pods that are bound or nominated to a node count. The others are ignored.
	Pods []*corev1.Pod

	// DaemonSets are needed to pack onto new nodes.
	DaemonSets []*appsv1.DaemonSet
	// LimitRanges supply the default requests of DaemonSet pods.
	LimitRanges []*corev1.LimitRange
	// RuntimeClasses are needed if a DaemonSet that has no pod yet names one.
	RuntimeClasses []*nodev1.RuntimeClass
	// Namespaces are needed by pod affinity terms that select namespaces by label.
	Namespaces []*corev1.Namespace

	// These are needed by pods with persistent volumes.
	PersistentVolumeClaims []*corev1.PersistentVolumeClaim
	PersistentVolumes      []*corev1.PersistentVolume
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	CSIDrivers             []*storagev1.CSIDriver
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity
	VolumeAttachments      []*storagev1.VolumeAttachment

	// These are needed by pods with resource claims, if ClusterConfig.Devices is set.
	ResourceClaims         []*resourcev1.ResourceClaim
	ResourceClaimTemplates []*resourcev1.ResourceClaimTemplate
	ResourceSlices         []*resourcev1.ResourceSlice
	DeviceClasses          []*resourcev1.DeviceClass
	DeviceTaintRules       []*resourcev1.DeviceTaintRule
}

// Supplied returns list, or an empty list if it is nil. Listers return nil when they find nothing, which
// in [Objects] would mean "not supplied".
func Supplied[T any](list []T) []T { return kubeobj.Supplied(list) }

// NotSuppliedError reports that a result depends on a kind of object that was left nil. Its one field,
// Kind, is a string that names the field of [Objects], such as "DaemonSets". It is the same type as in
// package vpa.
type NotSuppliedError = kubeobj.NotSuppliedError
