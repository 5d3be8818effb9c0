package zones

import (
	"slices"
	"sort"
	"time"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// A scale-up that targets one zone first fills the zones with fewer nodes. It may add minSkewLimit nodes
// to those, or the group's size divided by skewLimitDivisor if that is more. This bounds the cost of
// nodes that no pod needs.
const (
	minSkewLimit     = 10
	skewLimitDivisor = 10
)

// A Distribution is the spread of a group's nodes over its zones.
//
// The upcomingCount parameter of its methods is the number of the group's upcoming nodes. It includes
// the starting nodes, whose zones are already known.
type Distribution struct {
	names         []string // sorted, without the zones that are backed off
	nodeCounts    []int    // by index in names, starting nodes included
	startingZones []string // the zone of each starting node
}

// NewDistribution returns the distribution over the zones in names, which must be sorted and not empty.
// It omits the zones that states has backed off at now, unless all are.
func NewDistribution(names []string, nodeCounts map[string]int, startingZones []string, states States, now time.Time) *Distribution {
	available := sliceutil.Filter(names, func(zone string) bool { return !states[zone].Backoff.IsActive(now) })
	if len(available) == 0 {
		available = names
	}
	d := &Distribution{names: available, startingZones: startingZones}
	for _, zone := range available {
		d.nodeCounts = append(d.nodeCounts, nodeCounts[zone])
	}
	return d
}

// ZoneCount returns the number of zones that can receive nodes.
func (d *Distribution) ZoneCount() int { return len(d.names) }

// PredictNextZone returns the zone of the node that follows the upcoming ones.
func (d *Distribution) PredictNextZone(upcomingCount int) string {
	counts := d.predictCounts(upcomingCount)
	return d.names[slices.Index(counts, slices.Min(counts))]
}

// PredictZones counts, by zone, the upcoming nodes with an index from start up to but excluding end.
// Starting nodes have the lowest indexes.
func (d *Distribution) PredictZones(start, end int) map[string]int {
	counts := map[string]int{}
	startingCount := len(d.startingZones)
	for _, zone := range d.startingZones[min(start, startingCount):min(end, startingCount)] {
		counts[zone]++
	}
	before := d.predictCounts(start)
	for i, after := range d.predictCounts(end) {
		if after > before[i] {
			counts[d.names[i]] += after - before[i]
		}
	}
	return counts
}

// CountGuaranteedNodes returns how many nodes each zone is certain to receive if the group grows by
// headroom. A zone that exceeds the skew limit for groupSize gets 0.
func (d *Distribution) CountGuaranteedNodes(upcomingCount, headroom, groupSize int) map[string]int {
	counts := d.predictCounts(upcomingCount)
	minimum := computeMinimumAfter(counts, headroom)
	guaranteed := make(map[string]int, len(d.names))
	for i, zone := range d.names {
		guaranteed[zone] = max(0, minimum-counts[i])
		if exceedsSkewLimit(counts, i, groupSize) {
			guaranteed[zone] = 0
		}
	}
	return guaranteed
}

// CountSurplusNodes returns how many nodes must be added, besides the required ones, until each zone is
// certain to have received its required count.
func (d *Distribution) CountSurplusNodes(upcomingCount int, required map[string]int) int {
	counts := d.predictCounts(upcomingCount)
	minimum, requiredTotal := 0, 0
	for i, zone := range d.names {
		if required[zone] > 0 {
			minimum = max(minimum, counts[i]+required[zone])
			requiredTotal += required[zone]
		}
	}
	return countNodesToReach(counts, minimum) - requiredTotal
}

// ListZonesOverSkewLimit returns the zones that a group of groupSize may not be scaled up to reach.
func (d *Distribution) ListZonesOverSkewLimit(groupSize int) (names []string) {
	for i, zone := range d.names {
		if exceedsSkewLimit(d.nodeCounts, i, groupSize) {
			names = append(names, zone)
		}
	}
	return names
}

// predictCounts returns the node counts once upcomingCount nodes have launched. Ties are broken by name.
func (d *Distribution) predictCounts(upcomingCount int) []int {
	unassigned := max(0, upcomingCount-len(d.startingZones))
	minimum := computeMinimumAfter(d.nodeCounts, unassigned)
	unassigned -= countNodesToReach(d.nodeCounts, minimum)
	counts := make([]int, len(d.nodeCounts))
	for i, count := range d.nodeCounts {
		counts[i] = max(count, minimum)
		if counts[i] == minimum && unassigned > 0 {
			counts[i]++
			unassigned--
		}
	}
	return counts
}

// exceedsSkewLimit reports whether too many nodes would launch in other zones before the zone at index gets one.
func exceedsSkewLimit(counts []int, index, groupSize int) bool {
	return countNodesToReach(counts, counts[index]) > max(minSkewLimit, groupSize/skewLimitDivisor)
}

// countNodesToReach returns how many nodes must be added until every count is at least minimum.
func countNodesToReach(counts []int, minimum int) (nodeCount int) {
	for _, count := range counts {
		nodeCount += max(0, minimum-count)
	}
	return nodeCount
}

// computeMinimumAfter returns the count that every zone is certain to have after addedCount more nodes.
func computeMinimumAfter(counts []int, addedCount int) int {
	return sort.Search(slices.Min(counts)+addedCount+1, func(minimum int) bool {
		return countNodesToReach(counts, minimum+1) > addedCount
	})
}
