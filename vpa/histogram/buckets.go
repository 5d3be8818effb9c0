package histogram

import (
	"fmt"
	"math"
	"slices"
)

const maxBuckets = 1 << 20

// Buckets divides the non-negative numbers into ranges. The first starts at
// zero and the last has no end. There are at most 1,048,576. It is immutable and
// safe for concurrent use.
type Buckets struct {
	starts []float64

	// Positive floats order as their bits do, so a value's leading bits select
	// a cell, which holds the bucket of the cell's least value. That replaces
	// two logarithms with a look-up and a comparison or two.
	cells     []int32
	firstCell uint64
	shift     uint
}

// Exponential returns buckets that grow by ratio from a first one of the given
// width, until one starts at or above maxValue.
func Exponential(firstWidth, ratio, maxValue float64) (*Buckets, error) {
	switch {
	case !isPositive(firstWidth):
		return nil, newNotPositiveError("firstWidth", firstWidth)
	case !isPositive(maxValue):
		return nil, newNotPositiveError("maxValue", maxValue)
	case !isPositive(ratio - 1):
		return nil, fmt.Errorf("ratio: %v must be finite and above 1", ratio)
	}
	return generate(maxValue, func(n float64) float64 { return firstWidth * (math.Pow(ratio, n) - 1) / (ratio - 1) })
}

// Linear returns buckets of one width, until one starts at or above maxValue.
func Linear(width, maxValue float64) (*Buckets, error) {
	switch {
	case !isPositive(width):
		return nil, newNotPositiveError("width", width)
	case !isPositive(maxValue):
		return nil, newNotPositiveError("maxValue", maxValue)
	}
	return generate(maxValue, func(n float64) float64 { return n * width })
}

func generate(maxValue float64, start func(n float64) float64) (*Buckets, error) {
	var edges []float64
	for len(edges) == 0 || edges[len(edges)-1] < maxValue {
		if len(edges) == maxBuckets-1 {
			return nil, fmt.Errorf("maxValue: %v needs more than %d buckets", maxValue, maxBuckets)
		}
		edges = append(edges, start(float64(len(edges)+1)))
	}
	return Edges(edges)
}

// Edges returns buckets that meet at the given positive, rising values: one
// bucket more than there are edges.
func Edges(edges []float64) (*Buckets, error) {
	if len(edges) == 0 || len(edges) >= maxBuckets {
		return nil, fmt.Errorf("edges has %d values: must have 1 to %d", len(edges), maxBuckets-1)
	}
	b := &Buckets{starts: append([]float64{0}, edges...)}
	for i, edge := range edges {
		if !isPositive(edge - b.starts[i]) {
			return nil, fmt.Errorf("edges[%d]: %v must be finite and above %v", i, edge, b.starts[i])
		}
	}
	const cellsPerBucket = 8
	least, greatest := math.Float64bits(edges[0]), math.Float64bits(edges[len(edges)-1])
	for (greatest-least)>>b.shift > cellsPerBucket*uint64(len(edges)) {
		b.shift++
	}
	b.firstCell = least >> b.shift
	b.cells = make([]int32, 0, greatest>>b.shift-b.firstCell+2)
	bucket := 0
	for cell := b.firstCell; cell <= greatest>>b.shift; cell++ {
		for bucket < len(edges) && edges[bucket] <= math.Float64frombits(cell<<b.shift) {
			bucket++
		}
		b.cells = append(b.cells, int32(bucket))
	}
	b.cells = append(b.cells, int32(len(edges)))
	return b, nil
}

// Len returns the number of buckets.
func (b *Buckets) Len() int { return len(b.starts) }

// Start returns the least value of a bucket. An index out of range is taken
// for the nearest bucket.
func (b *Buckets) Start(index int) float64 { return b.starts[max(0, min(index, len(b.starts)-1))] }

// Index returns the bucket that holds value. Negative values and NaN give 0.
func (b *Buckets) Index(value float64) int {
	last := len(b.starts) - 1
	if value >= b.starts[last] {
		return last
	}
	if !(value >= b.starts[1]) {
		return 0
	}
	cell := math.Float64bits(value)>>b.shift - b.firstCell
	low, high := int(b.cells[cell]), int(b.cells[cell+1])
	for low < high {
		if middle := (low + high + 1) / 2; b.starts[middle] <= value {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low
}

func (b *Buckets) equal(other *Buckets) bool {
	return b == other || slices.Equal(b.starts, other.starts)
}

func isPositive(x float64) bool { return x > 0 && x <= math.MaxFloat64 }

func newNotPositiveError(name string, x float64) error {
	return fmt.Errorf("%s: %v must be finite and above 0", name, x)
}
