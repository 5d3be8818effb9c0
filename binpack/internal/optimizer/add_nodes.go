package optimizer

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/solver"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// maxSolverCalls bounds the solver calls of one PlaceRemaining. More than one is needed only if pods depend
// on other pods, or have rules that the solver does not model.
const maxSolverCalls = 6

// classSet is a set of pod classes.
type classSet map[*placement.PodClass]bool

// PlaceRemaining places as much of demands as it can on top of the current plan, and adds nodes as needed.
// effort scales the solver's work budget. The result may need State.Validate.
func (o *Optimizer) PlaceRemaining(demands []*placement.Demand, effort float64) {
	state := o.state
	for range maxSolverCalls {
		start := state.Savepoint()
		state.PlaceOnCurrentNodes(demands)
		needNodes := o.findClassesNeedingNodes(demands)
		if len(needNodes) == 0 || state.Canceled() {
			return
		}
		countWithoutNewNodes := len(state.Bindings())
		o.addNodesWithSolver(demands, needNodes, start, effort)
		if len(state.Bindings()) <= countWithoutNewNodes {
			state.RollbackTo(start)
			break
		}
	}
	state.PlaceOnCurrentNodes(demands)
	o.addNodesGreedily(demands)
}

// findClassesNeedingNodes returns the classes of the demands that have pods remaining, and an offer within
// its limits.
func (o *Optimizer) findClassesNeedingNodes(demands []*placement.Demand) classSet {
	needNodes := classSet{}
	for _, demand := range demands {
		if demand.RemainingCount() == 0 {
			continue
		}
		for i := range demand.Offers.All {
			if o.state.CanAddNode(o.state.Offers()[i]) {
				needNodes[demand.PodClass] = true
				break
			}
		}
	}
	return needNodes
}

// addNodesWithSolver adds and fills the nodes that the solver chooses for the remaining pods of demands.
// start is the position before those demands were placed on the current nodes.
func (o *Optimizer) addNodesWithSolver(demands []*placement.Demand, needNodes classSet, start placement.Savepoint, effort float64) {
	state := o.state
	var domainDemands []domainDemand
	assignments := placement.Assignments{}
	if slices.ContainsFunc(demands, func(demand *placement.Demand) bool {
		return needNodes[demand.PodClass] && needsDomainAllocation(demand)
	}) {
		// Which current nodes the pods can use depends on where their other pods go, so decide both together.
		state.RollbackTo(start)
		domainDemands = o.allocateToDomains(demands, needNodes)
		for _, binding := range state.BindingsSince(start) {
			assignments.Add(binding.Class, binding.Node, 1)
		}
		state.RollbackTo(start)
	} else {
		for _, demand := range demands {
			domainDemands = appendIfSatisfiable(domainDemands, domainDemand{demand, demand.Offers, demand.RemainingCount()})
		}
	}

	groups := o.mergeGroupsSharingClaims(o.buildColocationGroups(domainDemands))
	problem := o.buildProblem(groups, listPerNodeLimits)
	o.devices.extendProblem(problem, groups)
	solution := solver.Solve(o.ctx, problem, effort)
	o.cacheLowerBound(groups, solution.Bound)

	for _, packed := range solution.PackedBins {
		node, podCount := state.AddNode(state.Offers()[packed.Bin]), 0
		for _, items := range packed.Contents {
			for _, member := range groups[items.Item].members {
				assignments.Add(member.demand.PodClass, node, member.count*items.Count)
				podCount += member.count * items.Count
			}
		}
		node.GrowPods(podCount)
	}
	for _, demand := range demands {
		if demand.PodsPerNewNode > 0 {
			// The spread filter, not the solver, decides which nodes get one pod less.
			candidates := assignments[demand.PodClass]
			for i := range candidates {
				candidates[i].Count = demand.PodsPerNewNode
			}
		}
	}
	state.ApplyAssignments(demands, assignments)
	state.RemoveEmptyNodes(start)
}

// addNodesGreedily adds one node at a time. It is slow, but needs no model of the scheduling rules.
func (o *Optimizer) addNodesGreedily(demands []*placement.Demand) {
	state := o.state
	for !state.Canceled() {
		needNodes := o.findClassesNeedingNodes(demands)
		demands = sliceutil.Filter(demands, func(demand *placement.Demand) bool { return needNodes[demand.PodClass] })
		if len(demands) == 0 {
			return
		}
		offer := o.findMostEfficientOffer(demands)
		if offer == nil {
			return
		}
		savepoint := state.Savepoint()
		if o.addAndFillNode(offer, demands) == 0 {
			state.RollbackTo(savepoint) // a custom filter is not deterministic
			return
		}
		if state.NeedsRevalidation() {
			state.PlaceOnCurrentNodes(sliceutil.Filter(demands, (*placement.Demand).DependsOnOtherPods))
		}
	}
}

// findMostEfficientOffer fills a trial node of every offer with demands, and returns the offer with the
// highest placed size per price, or nil if no node accepts a pod.
func (o *Optimizer) findMostEfficientOffer(demands []*placement.Demand) (best *placement.Offer) {
	bestSize := 0.0
	for _, offer := range o.state.Offers() {
		if !o.state.CanAddNode(offer) {
			continue
		}
		savepoint := o.state.Savepoint()
		size := o.addAndFillNode(offer, demands)
		o.state.RollbackTo(savepoint)
		if size > 0 && (best == nil || size*best.Price > bestSize*offer.Price) {
			best, bestSize = offer, size
		}
	}
	return best
}

// minPodSize gives pods without requests a positive size, far below that of any other pod.
const minPodSize = 1e-9

// addAndFillNode adds a node of offer, places as much of demands on it as fits, and returns the total size
// of those pods, in the unit of State.WeighPod.
func (o *Optimizer) addAndFillNode(offer *placement.Offer, demands []*placement.Demand) float64 {
	node := o.state.AddNode(offer)
	for _, demand := range demands {
		if demand.Offers.Has(offer.Index) {
			o.state.FillNode(demand, node)
		}
	}
	usedSize := o.state.WeighResources(offer.Available()) - o.state.WeighResources(node.Available())
	return usedSize + minPodSize*float64(len(placement.PlacedPods(node)))
}
