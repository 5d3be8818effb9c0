package optimizer

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// maxBatchEffort caps the solver's effort for each batch of planByPriority. That plan only selects the pods,
// and their nodes are chosen again afterwards.
const maxBatchEffort = 0.05

// hasPriorityInversion reports whether a pod of demands is unplaced although a lower-priority pod is placed,
// or belongs to a gang, which another order might complete.
func (o *Optimizer) hasPriorityInversion(demands []*placement.Demand) bool {
	lowestPlacedPriority := int32(math.MaxInt32)
	for _, demand := range demands {
		if demand.PlacedCount() > 0 {
			lowestPlacedPriority = min(lowestPlacedPriority, demand.Priority())
		}
	}
	return slices.ContainsFunc(demands, func(demand *placement.Demand) bool {
		hasNoFeasibleNode := demand.Offers.Empty() && len(o.state.Snapshot().ExistingNodes()) == 0
		return demand.RemainingCount() > 0 && (demand.Gang != "" || demand.Priority() > lowestPlacedPriority && !hasNoFeasibleNode)
	})
}

// selectPodsByPriority replaces the current plan by one that respects priorities and gangs, if that is better.
func (o *Optimizer) selectPodsByPriority(demands []*placement.Demand, effort float64) {
	batchEffort := min(effort, maxBatchEffort)
	// The nodes chosen for all pods may hold more than nodes chosen for the first batch would.
	if len(o.state.NewNodes()) > 0 {
		o.state.KeepIfBetter(func(previous placement.Plan) { o.planByPriority(demands, previous.NodeOffers, batchEffort) })
	}
	o.state.KeepIfBetter(func(placement.Plan) { o.planByPriority(demands, nil, batchEffort) })
}

// planByPriority starts from one empty node for each of initialNodeOffers, and places one batch of demands
// after another, so that each gets only what the earlier ones leave.
func (o *Optimizer) planByPriority(demands []*placement.Demand, initialNodeOffers []*placement.Offer, effort float64) {
	o.state.Reset(initialNodeOffers)
	// These go first in every later batch, because lower-priority pods may satisfy their affinity or spread.
	var retries []*placement.Demand
	for _, batch := range splitIntoBatches(demands) {
		savepoint := o.state.Savepoint()
		o.PlaceRemaining(slices.Concat(retries, batch), effort)
		unfinished := sliceutil.Filter(batch, func(demand *placement.Demand) bool { return demand.RemainingCount() > 0 })
		if len(unfinished) > 0 && unfinished[0].Gang != "" {
			o.state.RollbackTo(savepoint)
		} else {
			retries = append(retries, sliceutil.Filter(unfinished, (*placement.Demand).DependsOnOtherPods)...)
		}
	}
	o.state.Validate()
}

// splitIntoBatches returns one batch for each gang, and one for the other demands of each priority, by
// descending priority. A gang has the priority of its lowest member. It precedes single pods of the same
// priority, which can use whatever capacity it leaves.
func splitIntoBatches(demands []*placement.Demand) [][]*placement.Demand {
	type batchKey struct {
		gang     string
		priority int32
	}
	gangPriorities := map[string]int32{}
	for _, demand := range demands {
		if lowest, found := gangPriorities[demand.Gang]; !found || demand.Priority() < lowest {
			gangPriorities[demand.Gang] = demand.Priority()
		}
	}
	batchByKey := map[batchKey][]*placement.Demand{}
	for _, demand := range demands {
		key := batchKey{demand.Gang, demand.Priority()}
		if demand.Gang != "" {
			key.priority = gangPriorities[demand.Gang]
		}
		batchByKey[key] = append(batchByKey[key], demand)
	}
	keys := slices.SortedFunc(maps.Keys(batchByKey), func(a, b batchKey) int {
		gangsFirst := min(len(b.gang), 1) - min(len(a.gang), 1)
		return cmp.Or(cmp.Compare(b.priority, a.priority), gangsFirst, cmp.Compare(a.gang, b.gang))
	})
	batches := make([][]*placement.Demand, len(keys))
	for i, key := range keys {
		batches[i] = batchByKey[key]
	}
	return batches
}

// swapForHigherPriority gives the bindings of placed pods to unplaced pods that differ from them only by a
// higher priority. If a node accepts a pod only after other pods are bound, planByPriority can give it to a
// pod of a later batch.
func (o *Optimizer) swapForHigherPriority(demands []*placement.Demand) {
	replacements := o.findHigherPriorityReplacements(demands)
	if len(replacements) == 0 {
		return
	}
	o.state.KeepIfBetter(func(plan placement.Plan) {
		plan.Bindings = slices.Clone(plan.Bindings)
		for i, binding := range plan.Bindings {
			if queue := replacements[binding.Class]; len(queue) > 0 {
				plan.Bindings[i].Class = queue[0]
				replacements[binding.Class] = queue[1:]
			}
		}
		o.state.Restore(plan)
	})
}

// findHigherPriorityReplacements maps a class to the classes that take over its bindings, one for each binding.
func (o *Optimizer) findHigherPriorityReplacements(demands []*placement.Demand) map[*placement.PodClass][]*placement.PodClass {
	type equivalenceKey struct {
		spec    snapshot.SpecKey
		matches *snapshot.SelectorMatches
	}
	equivalentDemands := map[equivalenceKey][]*placement.Demand{}
	for _, demand := range demands {
		if demand.Gang == "" && demand.NominatedNode == nil {
			key := equivalenceKey{demand.SpecKey(), o.state.Snapshot().MatchSelectors(demand.SamplePod())}
			equivalentDemands[key] = append(equivalentDemands[key], demand)
		}
	}
	replacements := map[*placement.PodClass][]*placement.PodClass{}
	for _, equivalent := range equivalentDemands {
		slices.SortStableFunc(equivalent, func(a, b *placement.Demand) int { return cmp.Compare(b.Priority(), a.Priority()) })
		lowestIndex := len(equivalent) - 1
		for _, demand := range equivalent {
			for remainingCount := demand.RemainingCount(); remainingCount > 0 && equivalent[lowestIndex].Priority() < demand.Priority(); {
				victim := equivalent[lowestIndex].PodClass
				if len(replacements[victim]) < victim.PlacedCount() {
					replacements[victim] = append(replacements[victim], demand.PodClass)
					remainingCount--
				} else {
					lowestIndex--
				}
			}
		}
	}
	return replacements
}
