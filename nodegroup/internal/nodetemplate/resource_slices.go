package nodetemplate

import (
	"cmp"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// FilterCompletePools returns those of one node's slices whose pools are fully published and of the
// latest generation. The scheduler ignores the others too.
func FilterCompletePools(nodeSlices []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	return sliceutil.Filter(nodeSlices, func(slice *resourcev1.ResourceSlice) bool {
		pool := slice.Spec.Pool
		var publishedCount int64
		for _, other := range nodeSlices {
			if other.Spec.Driver != slice.Spec.Driver || other.Spec.Pool.Name != pool.Name {
				continue
			}
			if other.Spec.Pool.Generation > pool.Generation {
				return false
			}
			if other.Spec.Pool.Generation == pool.Generation {
				publishedCount++
			}
		}
		return publishedCount >= pool.ResourceSliceCount
	})
}

// SelectCommonSlices returns the slices of each driver that at least quorum nodes have, sorted by name.
// slicesByNode has one list for each node. A driver's slices are those of the node with its fewest devices.
func SelectCommonSlices(slicesByNode [][]*resourcev1.ResourceSlice, quorum int) (common []*resourcev1.ResourceSlice) {
	listsByDriver := map[string][][]*resourcev1.ResourceSlice{}
	for _, nodeSlices := range slicesByNode {
		slicesByDriver := map[string][]*resourcev1.ResourceSlice{}
		for _, slice := range nodeSlices {
			slicesByDriver[slice.Spec.Driver] = append(slicesByDriver[slice.Spec.Driver], slice)
		}
		for driver, list := range slicesByDriver {
			listsByDriver[driver] = append(listsByDriver[driver], list)
		}
	}
	for _, lists := range listsByDriver {
		if len(lists) >= quorum {
			smallest := slices.MinFunc(lists, func(a, b []*resourcev1.ResourceSlice) int { return countDevices(a) - countDevices(b) })
			common = append(common, smallest...)
		}
	}
	slices.SortFunc(common, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	return common
}

func countDevices(list []*resourcev1.ResourceSlice) (count int) {
	for _, slice := range list {
		count += len(slice.Spec.Devices)
	}
	return count
}
