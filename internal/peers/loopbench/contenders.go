package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/peers/loopbench/clusterautoscaler"
	"github.com/autoscale/autoscale/internal/peers/loopbench/karpenter"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// tick is the simulator's step. It equals the delay after which Karpenter validates a command.
const tick = 15 * time.Second

type constructor func(context.Context, *simulator.Cluster) (simulator.Autoscaler, error)

// A contender is an autoscaler with its settings.
type contender struct {
	name          string
	newAutoscaler constructor
}

// contenders is in the order of the table's rows.
var contenders = []contender{
	{"nodegroup", configureNodeGroup(nodegroup.Config{})},
	{"nodegroup-consolidate", configureNodeGroup(nodegroup.Config{Disruption: nodegroup.Disruption{Consolidate: true}})},
	{"ca", newClusterAutoscaler},
	{"karpenter", configureKarpenter(karpenter.Config{})},
	{"karpenter-balanced", configureKarpenter(karpenter.Config{Balanced: true})},
	{"karpenter-balanced-costs", configureKarpenter(karpenter.Config{Balanced: true, DeletionCosts: true})},
}

func configureNodeGroup(config nodegroup.Config) constructor {
	return func(_ context.Context, cluster *simulator.Cluster) (simulator.Autoscaler, error) {
		return simulator.NewNodeGroupAutoscaler(cluster, config, actuator.Config{})
	}
}

func newClusterAutoscaler(ctx context.Context, cluster *simulator.Cluster) (simulator.Autoscaler, error) {
	return clusterautoscaler.New(ctx, cluster, tick)
}

func configureKarpenter(config karpenter.Config) constructor {
	return func(ctx context.Context, cluster *simulator.Cluster) (simulator.Autoscaler, error) {
		return karpenter.New(ctx, cluster, config)
	}
}

func listContenderNames() []string {
	names := make([]string, len(contenders))
	for i, c := range contenders {
		names[i] = c.name
	}
	return names
}

func findContender(name string) (contender, error) {
	index := slices.Index(listContenderNames(), name)
	if index < 0 {
		return contender{}, fmt.Errorf("unknown contender %q, expected one of %v", name, listContenderNames())
	}
	return contenders[index], nil
}
