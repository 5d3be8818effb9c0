package actuator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

// Actuator applies plans to a cluster and its cloud provider. It is not safe for concurrent use. It
// calls its Cluster, Store and Observer sequentially, so they need not be safe for it either.
type Actuator struct {
	planner  *nodegroup.Planner
	provider *cloud.Provider
	cluster  Cluster
	store    Store
	now      func() time.Time
	config   Config
}

// Result is the outcome of one step.
type Result struct {
	// Plan is nil if the step failed before planning finished.
	Plan *nodegroup.Plan
	// State has the scale-ups (Growths) and Removals, in their phases at the end of the step.
	State nodegroup.State
	// Events are in chronological order.
	Events []Event
}

// New returns an actuator. It uses planner both to plan and to check that a node can be drained, and
// now as its clock. It returns an error if an argument is nil or config is invalid.
func New(planner *nodegroup.Planner, provider *cloud.Provider, cluster Cluster, store Store, now func() time.Time, config Config) (*Actuator, error) {
	switch {
	case planner == nil:
		return nil, errors.New("planner is nil")
	case provider == nil:
		return nil, errors.New("provider is nil")
	case cluster == nil:
		return nil, errors.New("cluster is nil")
	case store == nil:
		return nil, errors.New("store is nil")
	case now == nil:
		return nil, errors.New("now is nil")
	}
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.DryRun {
		store = &MemoryStore{}
	}
	return &Actuator{planner: planner, provider: provider, cluster: cluster, store: store, now: now, config: config}, nil
}

// Step runs one iteration of the reconcile loop. It loads the state, lists the provider's groups,
// gets the Kubernetes objects from observer, plans, and calls [Actuator.Act].
//
// The Result is valid even if the error is not nil. Every error is retryable: log it and call Step
// again.
func (a *Actuator) Step(ctx context.Context, observer Observer) (Result, error) {
	if observer == nil {
		return Result{}, errors.New("observer is nil")
	}
	state, err := a.store.Load(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("load state: %w", err)
	}
	// The provider has the higher latency, so it is read first, to keep the pods up to date.
	groups, err := a.provider.Groups(ctx)
	if err != nil {
		return Result{State: state}, err
	}
	// Existing groups can be scaled without the catalog, so catalogErr does not end the step.
	catalog, catalogErr := a.provider.Catalog(ctx)
	observation, err := observer.Observe(ctx)
	if err != nil {
		return Result{State: state}, fmt.Errorf("observe cluster: %w", err)
	}
	observation.Now = a.now()
	observation.Groups = groups
	observation.Catalog = catalog
	plan, nextState, err := a.planner.Plan(ctx, observation, state)
	if err != nil {
		return Result{State: state}, fmt.Errorf("plan: %w", err)
	}
	result, err := a.Act(ctx, observation, plan, nextState)
	return result, errors.Join(catalogErr, err)
}

// Act executes plan. The arguments plan and state are the planner's results for observation. Act
// saves state, advances each of its scale-ups and removals as far as is possible without waiting, and
// saves the progress. Get the state for the next plan from the store's Load.
//
// A failed call affects only its own group or node. It is reported as a [Failed] event and joined
// into the returned error. A failed save ends the step, because every action must be saved before it
// is executed.
func (a *Actuator) Act(ctx context.Context, observation nodegroup.Observation, plan *nodegroup.Plan, state nodegroup.State) (Result, error) {
	if plan == nil {
		return Result{State: state}, errors.New("plan is nil")
	}
	s := &step{Actuator: a, ctx: ctx, observation: observation, plan: plan, state: state.Clone(), dirty: true}
	s.runStages()
	return Result{Plan: plan, State: s.state, Events: s.events}, errors.Join(s.errs...)
}
