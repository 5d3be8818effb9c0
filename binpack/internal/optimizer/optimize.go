package optimizer

import (
	"context"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Optimizer chooses new nodes for one placement.State.
type Optimizer struct {
	ctx         context.Context
	state       *placement.State
	devices     deviceModel
	cachedBound *cachedLowerBound // nil until a solution's bound qualifies
}

// New returns an optimizer for state, which must be prepared and have an empty plan.
func New(ctx context.Context, state *placement.State) *Optimizer {
	return &Optimizer{ctx: ctx, state: state, devices: newDeviceModel(state)}
}

// Optimize leaves the state with the best valid plan that it finds for all pods. effort scales the solver's
// work budget. Usually the first plan is final.
func (o *Optimizer) Optimize(effort float64) {
	state := o.state
	demands := state.DemandAllPods()
	o.placeAndValidate(demands, effort)

	replanned := false
	if relaxedDemands := o.relaxHostnameSpread(demands); relaxedDemands != nil {
		o.replan(relaxedDemands, effort)
		replanned = true
	}
	if o.hasPriorityInversion(demands) {
		o.selectPodsByPriority(demands, effort)
		// Nodes chosen for the selected pods all at once are cheaper than nodes chosen batch by batch.
		o.replan(state.DemandPlacedPods(), effort)
		replanned = true
	}

	mayHaveUnusedCapacity := replanned || state.HasUnderfilledNodes()
	if mayHaveUnusedCapacity && len(state.NewNodes()) > 0 {
		state.KeepIfBetter(o.downsizeNodes)
	}
	if mayHaveUnusedCapacity || state.NeedsRevalidation() {
		state.PlaceOnCurrentNodes(sliceutil.Filter(demands, func(demand *placement.Demand) bool { return demand.Gang == "" }))
	}
	if o.hasPriorityInversion(demands) {
		o.swapForHigherPriority(demands)
	}
}

// maxValidationRetries bounds the attempts to place pods again that Validate unbound. Each attempt can add
// domains that unbind others.
const maxValidationRetries = 3

// placeAndValidate extends the current plan by demands, and leaves it valid.
func (o *Optimizer) placeAndValidate(demands []*placement.Demand, effort float64) {
	o.PlaceRemaining(demands, effort)
	if unbound := o.state.Validate(); !unbound {
		return
	}
	// The unbound pods may fit elsewhere, now that all domains are known.
	for range maxValidationRetries {
		improved := o.state.KeepIfBetter(func(placement.Plan) {
			o.PlaceRemaining(demands, effort)
			o.state.Validate()
		})
		if !improved || len(o.findClassesNeedingNodes(demands)) == 0 {
			return
		}
	}
}

// replan plans demands from an empty state, and keeps the result if it is better than the current plan.
func (o *Optimizer) replan(demands []*placement.Demand, effort float64) {
	o.state.KeepIfBetter(func(placement.Plan) {
		o.state.Reset(nil)
		o.placeAndValidate(demands, effort)
	})
}
