package solver

import "slices"

// pattern is binCount bins of one type with identical contents. Its indexes refer to the model.
type pattern struct {
	bin      int
	binCount int
	contents []ItemCount
}

// packing is a candidate solution of the model.
type packing struct {
	patterns      []pattern
	cost          float64
	unpackedCount int // copies that are in no bin
}

// isBetterThan compares by unpackedCount first, and then by cost.
func (p packing) isBetterThan(other packing) bool {
	if p.unpackedCount != other.unpackedCount {
		return p.unpackedCount < other.unpackedCount
	}
	return p.cost < other.cost*(1-tolerance)
}

// selectBetter returns incumbent unless candidate is strictly better.
func selectBetter(incumbent, candidate packing) packing {
	if candidate.isBetterThan(incumbent) {
		return candidate
	}
	return incumbent
}

func (m *model) sumPrices(patterns []pattern) float64 {
	cost := 0.0
	for _, p := range patterns {
		cost += m.bins[p.bin].price * float64(p.binCount)
	}
	return cost
}

// appendClones appends deep copies of patterns, whose contents may be in a reused buffer.
func appendClones(destination, patterns []pattern) []pattern {
	for _, p := range patterns {
		p.contents = slices.Clone(p.contents)
		destination = append(destination, p)
	}
	return destination
}
