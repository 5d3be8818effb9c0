package snapshot

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/autoscale/autoscale/internal/labelindex"
	"github.com/autoscale/autoscale/internal/saturate"
)

// storageCapacityIndex indexes CSIStorageCapacity objects. A driver for local disks publishes one
// for every node, so a linear search would be quadratic.
type storageCapacityIndex struct {
	maxVolumeSizes labelindex.Index[int64] // by storage class and node topology
	readsHostname  map[string]bool         // by storage class
}

func newStorageCapacityIndex(capacities []*storagev1.CSIStorageCapacity) storageCapacityIndex {
	index := storageCapacityIndex{readsHostname: map[string]bool{}}
	for _, capacity := range capacities {
		maxSize := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
		topology, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
		if err != nil || maxSize == nil {
			continue
		}
		index.maxVolumeSizes.Add(capacity.StorageClassName, topology, saturate.Value(*maxSize))
		requirements, _ := topology.Requirements()
		if slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == corev1.LabelHostname }) {
			index.readsHostname[capacity.StorageClassName] = true
		}
	}
	return index
}

// internStorageCapacityPredicate rejects nodes for which className reports no capacity for a volume
// of size bytes.
func (s *Snapshot) internStorageCapacityPredicate(className string, size int64) *nodePredicate {
	key := s.newPredicateKey(ReasonStorageCapacity)
	key.AddInt64(int64(s.volumeIndex().revision))
	key.AddString(className)
	key.AddInt64(size)
	return s.internPredicate(key, func() nodePredicate {
		capacities := s.volumeIndex().capacities
		return nodePredicate{readsNodeName: capacities.readsHostname[className], evaluate: func(node *NodeInfo) Status {
			for maxSize := range capacities.maxVolumeSizes.Matching(className, node.Object().Labels) {
				if maxSize >= size {
					return Status{}
				}
			}
			return Status{Reason: ReasonStorageCapacity, Subject: className}
		}}
	})
}
