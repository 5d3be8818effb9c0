package solver

import (
	"math"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
)

// model is a Problem after presolve. Sizes and capacities are integers that are exact as float64.
type model struct {
	problem        *Problem
	dimensionCount int
	items          []item
	sizes          []float64 // dimensionCount values for each item
	bins           []bin     // in ascending order of price
	limits         []int64
	// groups partition the items for the relaxation. Each is the union of its items' allowed bins.
	groups       []bitset.Set
	counterCount int
	copyCount    int

	priceScale float64 // a bin's price is Bin.Price divided by this
	hasFreeBin bool    // some price was raised to minPrice
}

type item struct {
	count                 int
	allowedBins           bitset.Set
	group                 int
	increments, maxCounts []Usage // Item.Increments and Item.MaxCounts, for the counters that can bind
	selfLimit             selfLimit
	sourceIndexes         []int // in Problem.Items

	standaloneCost      float64 // per copy, in bins that contain only this item
	weightedSizeCost    float64 // see computeWeightedSizeCosts
	excludedBinFraction float64 // of the bins that are large enough, those that are not allowed
}

// selfLimit is the tightest counter that an item both increments and bounds, as a pod with
// anti-affinity to its own replicas does.
type selfLimit struct {
	counter   int
	maxCopies int64 // in one bin; 0 if the item has no such counter
}

func (l selfLimit) isSet() bool { return l.maxCopies > 0 }

type bin struct {
	capacity    []float64
	price       float64
	logPrice    float64 // the logarithm of price over the lowest price
	limitUsage  []Usage // of the limits that can bind
	sourceIndex int     // in Problem.Bins
}

// size returns the size vector of item i.
func (m *model) size(i int) []float64 {
	return m.sizes[i*m.dimensionCount : (i+1)*m.dimensionCount]
}

// countFitting returns how many copies of size fit in capacity, up to math.MaxInt32.
func countFitting(capacity, size []float64) float64 {
	copies := float64(math.MaxInt32)
	for d, amount := range size {
		if amount*copies > capacity[d] {
			copies = math.Floor(capacity[d] / amount)
		}
	}
	return copies
}

// postsolve converts patterns to packedBins of the problem's own items and bins.
func (m *model) postsolve(patterns []pattern) []PackedBin {
	var packedBins []PackedBin
	assignedCounts := make([]int, len(m.problem.Items))
	nextSource := make([]int, len(m.items)) // by item, an index in its sourceIndexes
	for _, p := range patterns {
		for range p.binCount {
			packed := PackedBin{Bin: m.bins[p.bin].sourceIndex, Contents: make([]ItemCount, 0, len(p.contents))}
			for _, entry := range p.contents {
				for entry.Count > 0 {
					source := m.items[entry.Item].sourceIndexes[nextSource[entry.Item]]
					count := min(entry.Count, m.problem.Items[source].Count-assignedCounts[source])
					packed.Contents = append(packed.Contents, ItemCount{source, count})
					entry.Count -= count
					assignedCounts[source] += count
					if assignedCounts[source] == m.problem.Items[source].Count {
						nextSource[entry.Item]++
					}
				}
			}
			packedBins = append(packedBins, packed)
		}
	}
	return packedBins
}
