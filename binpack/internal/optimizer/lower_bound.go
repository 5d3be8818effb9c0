package optimizer

import (
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/binpack/internal/solver"
	"github.com/autoscale/autoscale/internal/saturate"
)

// cachedLowerBound is the solver's bound for a problem that excluded no valid way to place its groups on new nodes.
type cachedLowerBound struct {
	groups []colocationGroup
	cost   float64
}

// cacheLowerBound keeps the bound of the first solution for an empty plan, if the problem of groups made no
// approximation. LowerBound can then skip a second solver call.
func (o *Optimizer) cacheLowerBound(groups []colocationGroup, cost float64) {
	if o.cachedBound != nil || len(o.state.Bindings()) > 0 || !o.devices.isEmpty() {
		return
	}
	for _, group := range groups {
		demand := group.members[0].demand
		if len(group.members) > 1 || len(demand.NonHostnameTopologyKeys) > 0 || demand.DependsOnOtherPods() ||
			!slices.Equal(demand.Offers, demand.PossibleOffers) {
			return
		}
	}
	o.cachedBound = &cachedLowerBound{groups, cost}
}

// isValid reports whether the bound exists, and the current plan places all the pods that it is for.
func (b *cachedLowerBound) isValid() bool {
	return b != nil && !slices.ContainsFunc(b.groups, func(group colocationGroup) bool {
		return group.members[0].demand.PlacedCount() < group.count
	})
}

// LowerBound returns a proven lower bound on the cost of any plan that places the same pods as the current
// one. It may reset the state, so it must be the last call.
//
// The bound comes from a relaxation that ignores topology spread, pod affinity and devices, whose sizes are
// only estimates, and that pools the existing nodes' available resources in one bin with a price of zero.
func (o *Optimizer) LowerBound() float64 {
	cacheIsValid := o.cachedBound.isValid()
	if cacheIsValid && len(o.state.Snapshot().ExistingNodes()) == 0 {
		return o.cachedBound.cost
	}
	var groups []colocationGroup
	for _, demand := range o.state.DemandPlacedPods() {
		if demand.TargetCount > 0 {
			groups = append(groups, colocationGroup{[]groupMember{{demand, 1}}, demand.PossibleOffers, demand.TargetCount})
		}
	}
	o.state.Reset(nil)
	usableNodes := o.findUsableExistingNodes(groups)
	if cacheIsValid && len(usableNodes) == 0 {
		return o.cachedBound.cost
	}
	problem := o.buildProblem(groups, listNecessaryPerNodeLimits)
	if len(usableNodes) > 0 {
		o.addExistingCapacityBin(problem, groups, usableNodes)
	}
	return solver.Bound(o.ctx, problem)
}

// listNecessaryPerNodeLimits returns the per-node limits of demand that every valid plan respects.
func listNecessaryPerNodeLimits(demand *placement.Demand) []snapshot.PerNodeLimit {
	return slices.DeleteFunc(demand.PerNodeLimits(demand.SamplePod()), func(limit snapshot.PerNodeLimit) bool { return limit.FromSpread })
}

// mayFitExistingNode applies to a group with one member.
func (g colocationGroup) mayFitExistingNode(node *snapshot.NodeInfo) bool {
	class := g.members[0].demand.PodClass
	return !class.FitsNoExistingNode() && class.MayFit(node)
}

// findUsableExistingNodes returns the existing nodes that may fit one of groups.
func (o *Optimizer) findUsableExistingNodes(groups []colocationGroup) (nodes []*snapshot.NodeInfo) {
	for _, node := range o.state.NodesWithCapacity() {
		// Backward, because the smallest pods come last.
		for _, group := range slices.Backward(groups) {
			if group.mayFitExistingNode(node) {
				nodes = append(nodes, node)
				break
			}
		}
	}
	return nodes
}

// addExistingCapacityBin adds to problem one bin with a price of zero and the total available resources of nodes.
func (o *Optimizer) addExistingCapacityBin(problem *solver.Problem, groups []colocationGroup, nodes []*snapshot.NodeInfo) {
	dims := o.findDimensions(groups)
	capacity := make([]int64, dims.count())
	for d, resourceIndex := range dims.resourceIndexes {
		for _, node := range nodes {
			capacity[d] = saturate.Add(capacity[d], max(node.Available().Get(resourceIndex), 0))
		}
	}
	for d := range dims.drivers {
		capacity[len(dims.resourceIndexes)+d] = math.MaxInt32 // no attach limit
	}
	binIndex := len(problem.Bins)
	problem.Bins = append(problem.Bins, solver.Bin{Capacity: capacity, LimitUsage: []solver.Usage{{Index: len(problem.Limits), Amount: 1}}})
	problem.Limits = append(problem.Limits, 1)

	for i, group := range groups {
		item := &problem.Items[i]
		allowed := bitset.New(len(problem.Bins))
		copy(allowed, item.Allowed)
		item.Allowed = allowed
		if slices.ContainsFunc(nodes, group.mayFitExistingNode) {
			allowed.Add(binIndex)
			item.Increments, item.MaxCounts = nil, nil // the bin stands for many nodes, so per-node limits do not apply
		}
	}
}
