package headroom

import (
	"cmp"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/optimizer"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/scoring"
)

const (
	// maxOverheadWithRoundsLeft is the fraction that headroom may add to the cost if a later round can
	// still place the pods that this one leaves pending.
	maxOverheadWithRoundsLeft = 0.04
	// maxEffort caps the solver's effort, because kube-scheduler's placement would undo what a longer search gains.
	maxEffort = 0.2
)

// planner holds what stays constant during one Add.
type planner struct {
	state     *placement.State
	optimizer *optimizer.Optimizer
	scheduler *scoring.Scheduler
	effort    float64

	minimalPlan placement.Plan
	minimalCost float64
	demands     []*placement.Demand             // for the pods that minimalPlan places
	costPerPod  map[*placement.PodClass]float64 // see attributeCostToPods
}

// Add replaces the current plan of state, which nodeOptimizer has optimized, by one in which the simulated
// kube-scheduler places the pods. rounds, at least 1, is the number of scale-ups that the pods may take, so
// the new plan may place fewer pods. If Add finds no such plan, it keeps the current one and returns false.
func Add(state *placement.State, nodeOptimizer *optimizer.Optimizer, rounds int, effort float64) (verified bool) {
	p := &planner{
		state:       state,
		optimizer:   nodeOptimizer,
		scheduler:   scoring.NewScheduler(state),
		effort:      min(effort, maxEffort),
		minimalPlan: state.Copy(),
		minimalCost: state.Cost(),
		demands:     state.DemandPlacedPods(),
		costPerPod:  attributeCostToPods(state),
	}
	if p.search(p.balanceAcrossZones(p.minimalPlan.NodeOffers), rounds) {
		return true
	}
	state.Restore(p.minimalPlan)
	return false
}

// search looks for a verified plan, starting from nodeOffers, and reports whether it leaves one in the state.
func (p *planner) search(nodeOffers []*placement.Offer, rounds int) bool {
	hasGangs := slices.ContainsFunc(p.demands, func(demand *placement.Demand) bool { return demand.Gang != "" })
	canDeferPods := len(nodeOffers) > 0 && !hasGangs
	if rounds == 1 || !canDeferPods {
		return p.overprovisionForAllOrders(p.demands, nodeOffers, p.minimalCost) || canDeferPods && p.provisionSmallPodsFirst()
	}
	firstRound := p.selectFirstRound(nodeOffers, rounds)
	// However small the scale-up, one more node is better than one more round.
	maxCost := p.minimalCost*(1+maxOverheadWithRoundsLeft) + findMostExpensive(nodeOffers).Price
	if len(firstRound) < len(nodeOffers) || !p.overprovisionCheapest(nodeOffers, maxCost) {
		p.runTrial(p.demands, firstRound, scoring.RandomPods)
		p.state.Validate()
	}
	return len(p.state.NewNodes()) > 0
}

// runTrial resets the state to the empty nodes of nodeOffers, and reports whether the simulated kube-scheduler
// places all of demands when they arrive in order.
func (p *planner) runTrial(demands []*placement.Demand, nodeOffers []*placement.Offer, order scoring.QueueOrder) bool {
	p.state.Reset(nodeOffers)
	return p.scheduler.ScheduleAll(demands, order)
}

// compareByPriceDescending breaks ties by offer index.
func compareByPriceDescending(a, b *placement.Offer) int {
	return cmp.Or(cmp.Compare(b.Price, a.Price), a.Index-b.Index)
}

// findMostExpensive returns the element of offers with the highest price. offers must not be empty.
func findMostExpensive(offers []*placement.Offer) *placement.Offer {
	return slices.MinFunc(offers, compareByPriceDescending)
}
