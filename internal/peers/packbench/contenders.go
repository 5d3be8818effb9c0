package main

import (
	"context"
	"fmt"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/peers/packbench/autoscaler"
	"github.com/autoscale/autoscale/internal/peers/packbench/karpenter"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
)

const us = "binpack"

// prepare does what a contender would have done before the pods arrived.
func prepare(ctx context.Context, contender string, s *scenario.Scenario) (scenario.Decide, error) {
	switch contender {
	case us:
		return prepareBinpack(s, binpack.Config{}), nil
	case "ca":
		return autoscaler.Prepare(ctx, s, false)
	case "ca-fastpath":
		return autoscaler.Prepare(ctx, s, true)
	case "karpenter":
		return karpenter.Prepare(ctx, s)
	}
	return nil, fmt.Errorf("unknown contender %q", contender)
}

// prepareBinpack's timed work is NewCluster and Pack.
func prepareBinpack(s *scenario.Scenario, config binpack.Config) scenario.Decide {
	objects := binpack.Objects{Nodes: s.Nodes, Pods: s.Running, DaemonSets: binpack.Supplied(s.DaemonSets)}
	offers := make([]binpack.Offer, len(s.Groups))
	for i, group := range s.Groups {
		offers[i] = binpack.Offer{Name: group.Name, Template: group.Template, Price: group.HourlyPrice, MaxNodes: group.Headroom(group.Size)}
	}
	return func(ctx context.Context) (scenario.Finish, error) {
		cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
		if err != nil {
			return nil, err
		}
		packing, err := binpack.Pack(ctx, cluster, s.Pending, offers, config)
		return func(ctx context.Context) (scenario.Outcome, error) {
			if err := kubescheduler.Verify(ctx, objects, packing, kubescheduler.Config{}); err != nil {
				return scenario.Outcome{}, fmt.Errorf("the scheduler's plugins refuse the plan: %w", err)
			}
			return price(s, packing), nil
		}, err
	}
}

// price counts nodes and pods as is done for the peers, and takes only the bound on trust.
func price(s *scenario.Scenario, packing *binpack.Packing) scenario.Outcome {
	prices := map[string]float64{}
	for _, group := range s.Groups {
		prices[group.Name] = *group.HourlyPrice
	}
	outcome := scenario.Outcome{UnplacedCount: len(s.Pending) - len(packing.Placements), LowerBound: packing.LowerBound}
	for _, node := range packing.NewNodes {
		outcome.Cost, outcome.NewNodeGroups = outcome.Cost+prices[node.Offer], append(outcome.NewNodeGroups, node.Offer)
	}
	return outcome
}
