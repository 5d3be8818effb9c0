package optimizer

import (
	"maps"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/binpack/internal/solver"
	"github.com/autoscale/autoscale/internal/saturate"
)

// listPerNodeLimits returns per-node limits under which the filters accept the pods of demand.
func listPerNodeLimits(demand *placement.Demand) []snapshot.PerNodeLimit {
	limits := demand.PerNodeLimits(demand.SamplePod())
	for i := range limits {
		if limits[i].FromSpread {
			limits[i].Max = max(limits[i].Max, demand.PodsPerNewNode)
		}
	}
	return limits
}

// dimensions are the resources, and then the CSI attach limits, that some group needs.
type dimensions struct {
	resourceIndexes []int
	drivers         []string
}

func (o *Optimizer) findDimensions(groups []colocationGroup) (result dimensions) {
	index := o.state.Snapshot().ResourceIndex()
	isRequested, drivers := make([]bool, index.Len()), map[string]bool{}
	for _, group := range groups {
		for _, member := range group.members {
			for _, request := range member.demand.Requests() {
				isRequested[request.Resource] = true
			}
			for _, volumes := range member.demand.UnsharedVolumes {
				drivers[volumes.Driver] = true
			}
		}
	}
	for _, i := range index.SortedByName() {
		if isRequested[i] {
			result.resourceIndexes = append(result.resourceIndexes, i)
		}
	}
	result.drivers = slices.Sorted(maps.Keys(drivers))
	return result
}

func (d dimensions) count() int { return len(d.resourceIndexes) + len(d.drivers) }

// addMember adds the requests and volumes of member's pods to size.
func (d dimensions) addMember(size []int64, member groupMember) {
	for _, request := range member.demand.Requests() {
		i := slices.Index(d.resourceIndexes, request.Resource)
		size[i] = saturate.Add(size[i], saturate.Mul(request.Value, int64(member.count)))
	}
	for _, volumes := range member.demand.UnsharedVolumes {
		size[len(d.resourceIndexes)+slices.Index(d.drivers, volumes.Driver)] += int64(volumes.Count * member.count)
	}
}

// buildProblem states the packing of groups onto new nodes for the solver: item i is groups[i], and bin i is
// the offer with Index i. listLimits returns the per-node limits to model for a demand.
func (o *Optimizer) buildProblem(groups []colocationGroup, listLimits func(*placement.Demand) []snapshot.PerNodeLimit) *solver.Problem {
	offers, dims := o.state.Offers(), o.findDimensions(groups)
	problem := &solver.Problem{
		Limits: o.state.Limits().Remaining(),
		Items:  make([]solver.Item, len(groups)),
		Bins:   make([]solver.Bin, len(offers)),
	}
	slab := make([]int64, dims.count()*(len(groups)+len(offers)))
	allocateVector := func() (vector []int64) {
		vector, slab = slab[:dims.count():dims.count()], slab[dims.count():]
		return vector
	}
	for i, offer := range offers {
		capacity := allocateVector()
		for d, resourceIndex := range dims.resourceIndexes {
			capacity[d] = offer.Available().Get(resourceIndex)
		}
		for d, driver := range dims.drivers {
			limit, _ := o.state.Snapshot().FindAttachLimit(offer.Template.SampleNode(), driver)
			capacity[len(dims.resourceIndexes)+d] = int64(limit)
		}
		problem.Bins[i] = solver.Bin{Capacity: capacity, Price: offer.Price, LimitUsage: convertLimitUsage(offer.LimitUsage)}
	}

	counters := counterIndex{}
	for i, group := range groups {
		item := &problem.Items[i]
		item.Size, item.Count, item.Allowed = allocateVector(), group.count, group.offers
		for _, member := range group.members {
			dims.addMember(item.Size, member)
			item.MaxCounts = counters.appendMaxCounts(item.MaxCounts, listLimits(member.demand))
		}
		if len(dims.drivers) > 0 {
			restrictToFittingBins(item, problem.Bins)
		}
	}
	if len(counters) > 0 {
		for i, group := range groups {
			problem.Items[i].Increments = counters.listIncrements(group)
		}
	}
	return problem
}

func convertLimitUsage(limitUsage []placement.LimitUsage) []solver.Usage {
	converted := make([]solver.Usage, len(limitUsage))
	for i, usage := range limitUsage {
		converted[i] = solver.Usage(usage)
	}
	return converted
}

// restrictToFittingBins removes from item.Allowed the bins that cannot hold item even when empty, as the
// solver requires.
func restrictToFittingBins(item *solver.Item, bins []solver.Bin) {
	item.Allowed = item.Allowed.Where(func(binIndex int) bool {
		for d, size := range item.Size {
			if size > max(bins[binIndex].Capacity[d], 0) {
				return false
			}
		}
		return true
	})
}

// counterIndex numbers the per-node counters on which some group has a limit.
type counterIndex map[snapshot.PerNodeCounter]int

// appendMaxCounts appends limits in the solver's form, and numbers any new counters.
func (x counterIndex) appendMaxCounts(maxCounts []solver.Usage, limits []snapshot.PerNodeLimit) []solver.Usage {
	for _, limit := range limits {
		index, found := x[limit.Counter]
		if !found {
			index = len(x)
			x[limit.Counter] = index
		}
		maxCounts = append(maxCounts, solver.Usage{Index: index, Amount: int64(limit.Max)})
	}
	return maxCounts
}

// listIncrements returns what one copy of group adds to each numbered counter, in index order.
func (x counterIndex) listIncrements(group colocationGroup) (increments []solver.Usage) {
	for _, member := range group.members {
		var seenIndexes []int
		for counter := range member.demand.SamplePod().PerNodeCounters {
			index, hasLimit := x[counter]
			if !hasLimit || slices.Contains(seenIndexes, index) {
				continue
			}
			seenIndexes = append(seenIndexes, index)
			if i := slices.IndexFunc(increments, func(increment solver.Usage) bool { return increment.Index == index }); i >= 0 {
				increments[i].Amount += int64(member.count)
			} else {
				increments = append(increments, solver.Usage{Index: index, Amount: int64(member.count)})
			}
		}
	}
	slices.SortFunc(increments, func(a, b solver.Usage) int { return a.Index - b.Index })
	return increments
}
