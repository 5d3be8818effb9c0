// Package pricing estimates the missing prices of node types from their sizes, so that they can be
// compared with the known ones. An estimate is only for choosing, and must not be reported as a cost.
package pricing

import (
	"math"
	"slices"
)

// The prices of other resources in CPU cores, which are about the same at the large clouds.
const (
	coresPerGiB = 0.13
	coresPerGPU = 20
)

// estimateMarkup makes a known price win against an estimate for a node of the same size.
const estimateMarkup = 1.01

// NodeType is the allocatable resources of one node, and its price or nil.
type NodeType struct {
	MilliCPU, Memory, GPUs int64
	Price                  *float64
}

func (n NodeType) computeSize() float64 {
	return max(0, float64(n.MilliCPU)/1000+coresPerGiB*float64(n.Memory)/(1<<30)+coresPerGPU*float64(n.GPUs))
}

// FillPrices returns a price for each of nodeTypes. A missing one is the node's size times the median price
// for that unit of size. If no price is positive, the unit costs 1.
func FillPrices(nodeTypes []NodeType) []float64 {
	unitPrice := computeMedianUnitPrice(nodeTypes)
	prices := make([]float64, len(nodeTypes))
	for i, nodeType := range nodeTypes {
		if nodeType.Price != nil {
			prices[i] = *nodeType.Price
		} else {
			prices[i] = min(nodeType.computeSize()*unitPrice*estimateMarkup, math.MaxFloat64)
		}
	}
	return prices
}

// computeMedianUnitPrice skips free nodes, which would make estimates for all sizes equal.
func computeMedianUnitPrice(nodeTypes []NodeType) float64 {
	var unitPrices []float64
	for _, nodeType := range nodeTypes {
		if size := nodeType.computeSize(); nodeType.Price != nil && *nodeType.Price > 0 && size > 0 {
			unitPrices = append(unitPrices, min(*nodeType.Price/size, math.MaxFloat64))
		}
	}
	if len(unitPrices) == 0 {
		return 1
	}
	slices.Sort(unitPrices)
	return unitPrices[len(unitPrices)/2]
}
