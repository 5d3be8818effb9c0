package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/nodegroup"
)

// maxRounds stops a contender that keeps adding nodes without placing a pod.
const maxRounds = 30

// A realizedCost is what was provisioned until kube-scheduler had placed every pod.
type realizedCost struct {
	Cost                  float64
	Rounds, UnplacedCount int
}

// A scaleUpPlanner names the groups of the nodes to add for the pods that are pending now.
type scaleUpPlanner func(context.Context, *scenario.Scenario) ([]string, error)

// newPeerPlanner starts with a plan that was already made, since no peer's depends on the pods' order.
func newPeerPlanner(contender string, first []string) scaleUpPlanner {
	return func(ctx context.Context, s *scenario.Scenario) (newNodeGroups []string, _ error) {
		if newNodeGroups, first = first, nil; newNodeGroups != nil {
			return newNodeGroups, nil
		}
		decide, err := prepare(ctx, contender, s)
		if err != nil {
			return nil, err
		}
		finish, err := decide(ctx)
		if err != nil {
			return nil, err
		}
		outcome, err := finish(ctx)
		return outcome.NewNodeGroups, err
	}
}

// newNodeGroupPlanner is package nodegroup with its default settings, and a pass each time that the nodes have come.
func newNodeGroupPlanner() scaleUpPlanner {
	var state nodegroup.State
	now := time.Now()
	return func(ctx context.Context, s *scenario.Scenario) (newNodeGroups []string, _ error) {
		planner, err := nodegroup.New(nodegroup.Config{})
		if err != nil {
			return nil, err
		}
		now = now.Add(time.Minute)
		if _, state, err = planner.Plan(ctx, s.Observe(now), state); err != nil {
			return nil, err
		}
		for i, growth := range state.Growths {
			newNodeGroups = append(newNodeGroups, slices.Repeat([]string{growth.Group}, growth.To-growth.From)...)
			state.Growths[i].Advance(nodegroup.GrowthAccepted, now)
		}
		return newNodeGroups, nil
	}
}

// simulateScheduling adds the scaleUpPlanner's nodes, lets the scheduler's plugins filter and score the pods as they
// arrive, and asks again until none is pending.
func simulateScheduling(ctx context.Context, s *scenario.Scenario, plan scaleUpPlanner, shuffled bool) (result realizedCost, _ error) {
	s = s.Clone()
	random := rand.New(rand.NewPCG(1, 1))
	if shuffled {
		random.Shuffle(len(s.Pending), func(i, j int) { s.Pending[i], s.Pending[j] = s.Pending[j], s.Pending[i] })
	}
	scheduler, err := kubescheduler.NewSimulator(ctx, binpack.Objects{Nodes: s.Nodes, Pods: s.Running}, kubescheduler.SimulatorConfig{Seed: 1})
	if err != nil {
		return result, err
	}
	defer scheduler.Close()
	for len(s.Pending) > 0 && result.Rounds < maxRounds {
		newNodeGroups, err := plan(ctx, s)
		if err != nil {
			return result, fmt.Errorf("round %d: %w", result.Rounds+1, err)
		}
		// Nodes register in no particular order.
		newNodeGroups = slices.Clone(newNodeGroups)
		random.Shuffle(len(newNodeGroups), func(i, j int) { newNodeGroups[i], newNodeGroups[j] = newNodeGroups[j], newNodeGroups[i] })
		nodes, daemonPods, cost, err := s.Grow(newNodeGroups)
		if err == nil {
			err = scheduler.AddNodes(binpack.Objects{Nodes: nodes, Pods: daemonPods})
		}
		if err != nil {
			return result, err
		}
		placed, pending, err := scheduler.Schedule(ctx, s.Pending)
		if err != nil {
			return result, err
		}
		if len(newNodeGroups)+len(placed) == 0 {
			break
		}
		for _, placement := range placed {
			s.Bind(placement.Pod, placement.Node)
		}
		s.Pending, result.Cost, result.Rounds = pending, result.Cost+cost, result.Rounds+1
	}
	result.UnplacedCount = len(s.Pending)
	return result, nil
}
