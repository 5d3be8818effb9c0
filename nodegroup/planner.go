package nodegroup

import (
	"cmp"
	"context"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// Planner decides which nodes to add, remove and replace. It holds only its settings, and is safe for
// concurrent use if the functions in them are.
type Planner struct {
	settings settings
}

// New returns a planner, or an error that names each invalid setting.
func New(config Config) (*Planner, error) {
	resolved, err := resolveSettings(config)
	if err != nil {
		return nil, err
	}
	return &Planner{settings: resolved}, nil
}

// Plan runs one pass, and returns the plan with the state to save and to give to the next pass. It
// modifies neither observation nor state. With an error it returns the state that it was given.
func (p *Planner) Plan(ctx context.Context, observation Observation, state State) (*Plan, State, error) {
	var plan *Plan
	var next State
	err := p.runPass(ctx, &observation, state, func(pass *pass) error {
		scaleUp, err := pass.scaleUp()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		commands, err := pass.disruptionPlanner.Run()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		emptyGroups := pass.cluster.TrackEmptyGroups()
		plan, next = pass.buildPlan(scaleUp, commands, emptyGroups), pass.buildNextState()
		return nil
	})
	if err != nil {
		return nil, state, err
	}
	return plan, next, nil
}

// Options lists what scaling up each group alone would do for the pending pods that fit on no node, sorted
// by group. It is the first stage of an expander that does I/O: choose among the options, and then call
// Plan with the same arguments and Observation.Chosen set.
func (p *Planner) Options(ctx context.Context, observation Observation, state State) ([]expander.Option, error) {
	var options []expander.Option
	err := p.runPass(ctx, &observation, state, func(pass *pass) (err error) {
		pods := pass.scaleUpPlanner.ListPendingPods(observation.Objects.Pods)
		if err := pass.simulateActionsInProgress(pods); err != nil {
			return err
		}
		options, err = pass.scaleUpPlanner.ListOptions(pods)
		return err
	})
	if err != nil {
		return nil, err
	}
	return options, nil
}

// Offers describes a new node of each group that has a template or a node to copy, sorted by group.
// MaxNodes is how many nodes the group may add now. It is the first stage for a caller that packs the
// pending pods itself, and then calls Plan with Observation.Packing set. The offers share the
// observation's maps, which must not be modified.
func (p *Planner) Offers(ctx context.Context, observation Observation, state State) ([]binpack.Offer, error) {
	var offers []binpack.Offer
	err := p.runPass(ctx, &observation, state, func(pass *pass) error {
		for _, group := range pass.cluster.Groups {
			if group.Offer() == nil {
				continue
			}
			offer, maxNodes := *group.Offer(), 0
			if group.CheckCanScaleUp().OK() {
				maxNodes, _ = group.Headroom()
			}
			offer.MaxNodes = &maxNodes
			offers = append(offers, offer)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return offers, nil
}
