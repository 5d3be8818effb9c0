package expander

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/pricing"
)

// Option is what scaling up one group alone would do.
type Option struct {
	Group    string
	Template *corev1.Node
	// Nodes is how many the group would add, and Pods the pending pods that they would hold.
	Nodes int
	Pods  []*corev1.Pod
	// Requested is the sum of those pods' requests.
	Requested binpack.Amounts
	// Allocatable is that of one node.
	Allocatable binpack.Amounts
	// HourlyPrice is that of one node, or nil.
	HourlyPrice *float64
}

// Expander returns the best of the options, and does not change them. Of several, the planner takes
// the first, and distributes its nodes over the zones of those that have the same node size and no higher
// price. With none it does not scale up. The options are sorted by group.
type Expander func(options []Option) []Option

// Chain lets each expander break the ties that the ones before it leave.
func Chain(expanders ...Expander) Expander {
	return func(options []Option) []Option {
		for _, next := range expanders {
			if len(options) > 0 && next != nil {
				options = next(options)
			}
		}
		return options
	}
}

// Random picks one option, and also keeps those that are the same in other zones. The expander is as safe
// for concurrent use as the source is.
func Random(source rand.Source) Expander {
	random := rand.New(source)
	return func(options []Option) []Option {
		if len(options) < 2 {
			return options
		}
		return addOtherZones([]Option{options[random.IntN(len(options))]}, options)
	}
}

// MostPods keeps the options that place the most pods.
func MostPods(options []Option) []Option {
	return selectLowest(options, func(o *Option) float64 { return -float64(len(o.Pods)) })
}

// LeastNodes keeps the options that add the fewest nodes.
func LeastNodes(options []Option) []Option {
	return selectLowest(options, func(o *Option) float64 { return float64(o.Nodes) })
}

// LeastWaste keeps the options whose idle fractions of allocatable CPU, memory and GPUs add up to the least.
// It also keeps those that are the same in other zones, apart from small differences in allocatable resources.
func LeastWaste(options []Option) []Option {
	leastWasteful := selectLowest(options, func(o *Option) (waste float64) {
		requested := toVector(o.Requested)
		for i, allocatable := range toVector(o.Allocatable) {
			if allocatable > 0 {
				waste += 1 - requested[i]/(allocatable*float64(o.Nodes))
			}
		}
		return waste
	})
	return addOtherZones(leastWasteful, options)
}

// Price keeps the options that cost the least for the workload that they place. The workload is the CPU,
// memory and GPUs that the pods request, each as a fraction of the most that any option places. An
// option without a price competes at an estimate from its size. If none has a price, all are kept.
func Price(options []Option) []Option {
	if !slices.ContainsFunc(options, func(o Option) bool { return o.HourlyPrice != nil }) {
		return options
	}
	priceByGroup := fillPrices(options)
	var maxRequested [3]float64
	for _, o := range options {
		for i, requested := range toVector(o.Requested) {
			maxRequested[i] = max(maxRequested[i], requested)
		}
	}
	cheapest := selectLowest(options, func(o *Option) float64 {
		workload := 0.0
		for i, requested := range toVector(o.Requested) {
			workload += requested / max(maxRequested[i], 1)
		}
		return priceByGroup[o.Group] * float64(o.Nodes) / cmp.Or(workload, float64(len(o.Pods)), 1)
	})
	return addOtherZones(cheapest, options) // their estimates can differ slightly
}

// fillPrices returns the known or estimated price of one node of each option's group.
func fillPrices(options []Option) map[string]float64 {
	nodeTypes := make([]pricing.NodeType, len(options))
	for i, o := range options {
		nodeTypes[i] = pricing.NodeType{MilliCPU: o.Allocatable.MilliCPU, Memory: o.Allocatable.Memory, GPUs: o.Allocatable.GPUs, Price: o.HourlyPrice}
	}
	priceByGroup := make(map[string]float64, len(options))
	for i, price := range pricing.FillPrices(nodeTypes) {
		priceByGroup[options[i].Group] = price
	}
	return priceByGroup
}

// toVector returns CPU, memory and GPUs.
func toVector(r binpack.Amounts) [3]float64 {
	return [3]float64{float64(r.MilliCPU), float64(r.Memory), float64(r.GPUs)}
}

// tieTolerance is the relative difference up to which scores are tied, since rounding can cause it.
const tieTolerance = 1e-12

// selectLowest keeps the options with the lowest score.
func selectLowest(options []Option, score func(*Option) float64) []Option {
	lowest := math.Inf(1)
	for i := range options {
		lowest = min(lowest, score(&options[i]))
	}
	threshold := lowest + tieTolerance*math.Abs(lowest)
	return slices.DeleteFunc(slices.Clone(options), func(o Option) bool { return score(&o) > threshold })
}
