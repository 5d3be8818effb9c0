package nodegroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/disruption"
	"github.com/autoscale/autoscale/nodegroup/internal/scaleup"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// A pass connects the stages for one call of the Planner. The scale-up and disruption stages do not call
// each other, so the order in which they interleave is here.
type pass struct {
	observation *Observation
	// state is a copy of the caller's. The stages modify their parts of it.
	state State

	cluster           *clusterstate.Cluster
	sim               *simulation.Simulation
	scaleUpPlanner    *scaleup.Planner
	disruptionPlanner *disruption.Planner
}

// runPass validates its input, builds the cluster state and the stages, and calls runStages.
func (p *Planner) runPass(ctx context.Context, observation *Observation, state State, runStages func(*pass) error) (err error) {
	if err := observation.validate(); err != nil {
		return err
	}
	if err := state.validate(); err != nil {
		return fmt.Errorf("state: %w", err)
	}
	snapshot := observation.Cluster
	if snapshot == nil {
		snapshot, err = binpack.NewCluster(observation.Objects, p.settings.snapshot)
		if err != nil {
			return err
		}
	}
	// Node views follow the snapshot's changes only while a mark is open.
	mark := snapshot.Mark()
	if observation.Cluster != nil {
		defer func() { err = errors.Join(err, snapshot.Rollback(mark)) }()
	}

	current := &pass{observation: observation, state: state.Clone()}
	current.state.clampTimes(observation.Now)
	current.cluster, err = clusterstate.New(clusterstate.Input{
		Now: observation.Now, Groups: observation.Groups, Catalog: observation.Catalog,
		Snapshot: snapshot, ResourceSlices: observation.Objects.ResourceSlices,
		Growths: current.state.Growths, Removals: current.state.Removals, State: current.state.cluster,
	}, &p.settings.cluster, &current.state.expectations)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	current.sim = simulation.New(ctx, snapshot, current.cluster, &p.settings.simulation)
	current.scaleUpPlanner = scaleup.NewPlanner(current.cluster, current.sim, &current.state.expectations, &current.state.launches, &p.settings.scaleUp)
	current.disruptionPlanner = disruption.NewPlanner(current.cluster, current.sim, observation.Budgets, &current.state.disruption, &p.settings.disruption)
	current.disruptionPlanner.ExpireEvictionBackoffs()
	current.disruptionPlanner.UpdateDrainBackoffs()
	return runStages(current)
}

// scaleUp finds capacity for the pods of nodes that are being removed, for pending pods and for buffers, in
// that order, and plans growths for what is missing.
func (p *pass) scaleUp() (scaleup.Result, error) {
	if packing := p.observation.Packing; packing != nil {
		return scaleup.Result{Packing: packing}, p.scaleUpForPacking(packing)
	}
	pods := p.scaleUpPlanner.ListPendingPods(p.observation.Objects.Pods)
	pods.Buffers = p.scaleUpPlanner.NewBufferPods()
	if err := p.simulateActionsInProgress(pods); err != nil {
		return scaleup.Result{}, err
	}
	result, err := p.scaleUpPlanner.Run(pods, p.observation.Chosen)
	if err != nil {
		return scaleup.Result{}, err
	}
	p.disruptionPlanner.RecordScaleUpAfterEviction(result.Packing)
	if result.BufferPacking != nil && len(result.BufferPacking.NewNodes) > 0 {
		p.disruptionPlanner.RecordBufferScaleUp()
	}
	return result, nil
}

// scaleUpForPacking is scaleUp with the caller's packing of the pending pods.
func (p *pass) scaleUpForPacking(packing *binpack.Packing) error {
	for _, newNode := range packing.NewNodes {
		if p.cluster.GroupByID(newNode.Offer) == nil {
			return fmt.Errorf("Observation.Packing: offer %s is not a group", newNode.Offer)
		}
	}
	packing, err := p.scaleUpPlanner.RestrictPacking(packing)
	if err != nil {
		return err
	}
	// The packing comes first, so that no simulated node takes the name of one of its new nodes.
	p.sim.AcceptPacking(packing)
	if err := p.simulateActionsInProgress(scaleup.PendingPods{}); err != nil {
		return err
	}
	p.scaleUpPlanner.PlanGrowths(packing.NewNodes, ReasonPendingPods)
	return nil
}

// simulateActionsInProgress brings the simulation to the state after the growths and removals in progress,
// except for the removals that it cancels in favor of pods.
func (p *pass) simulateActionsInProgress(pods scaleup.PendingPods) error {
	assumedFullByGroup := p.cluster.UpdateExpectations()
	p.scaleUpPlanner.RestoreGroupSizes()
	p.cluster.BlockGroupsScalingToZero()
	if err := p.sim.AddUpcomingNodes(assumedFullByGroup); err != nil {
		return err
	}
	if err := p.disruptionPlanner.CancelRemovalsNeededBy(pods.All()); err != nil {
		return err
	}
	return p.disruptionPlanner.ReserveCapacityForRemovals()
}

// buildNextState collects the stages' parts of the state.
func (p *pass) buildNextState() State {
	next := p.state
	next.Growths, next.Removals, next.cluster = p.cluster.NextGrowths(), p.cluster.NextRemovals(), p.cluster.NextState()
	return next
}
