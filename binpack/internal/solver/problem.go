package solver

import "github.com/autoscale/autoscale/binpack/internal/bitset"

// Problem is a packing problem. Every Item.Size and Bin.Capacity has the same number of dimensions.
type Problem struct {
	Items []Item
	Bins  []Bin
	// Limits are the available amounts of the global resources that opened bins consume.
	Limits []int64
}

// Item is Count identical copies to pack.
type Item struct {
	Size  []int64
	Count int
	// Allowed is the indexes of the bins that may contain the item. It must fit in each when empty.
	Allowed bitset.Set
	// Increments are what each copy adds to its bin's counters. MaxCounts are the maximum
	// values of the counters in a bin that contains the item, including its own increments.
	Increments, MaxCounts []Usage
}

// Bin is a bin type. Any number of bins of the type can be opened, subject to Problem.Limits.
type Bin struct {
	Capacity   []int64 // the capacity in each dimension
	Price      float64
	LimitUsage []Usage // the consumption of Problem.Limits by one bin
}

// Usage is an amount of the counter or limit at Index.
type Usage struct {
	Index  int
	Amount int64
}

// PackedBin is the contents of one opened bin, whose type is Problem.Bins[Bin].
type PackedBin struct {
	Bin      int
	Contents []ItemCount
}

// ItemCount is Count copies of the item at index Item.
type ItemCount struct{ Item, Count int }

// Solution is a packing. It omits items only if Problem.Limits prevent opening more bins.
type Solution struct {
	PackedBins []PackedBin
	// Bound is a lower bound on the cost of any packing of all the items.
	Bound float64
}

// findAmount returns the amount at index in usages, or 0 if there is none.
func findAmount(usages []Usage, index int) int64 {
	for _, usage := range usages {
		if usage.Index == index {
			return usage.Amount
		}
	}
	return 0
}

func countCopies(contents []ItemCount) int {
	copies := 0
	for _, entry := range contents {
		copies += entry.Count
	}
	return copies
}
