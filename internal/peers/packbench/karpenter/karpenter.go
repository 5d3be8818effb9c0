// Package karpenter runs Karpenter's scheduler on a scenario.
package karpenter

import (
	"context"
	"fmt"
	"math"
	"slices"

	"k8s.io/utils/clock"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/autoscale/autoscale/internal/peers/karpentercloud"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
)

// Prepare builds the instance types and the cluster state, which a running
// Karpenter keeps up to date between decisions. The timed work is its copy of
// the nodes, NewScheduler and Solve, without Solve's one-minute limit.
func Prepare(ctx context.Context, s *scenario.Scenario) (scenario.Decide, error) {
	defaults, err := karpentercloud.InitOperator()
	if err != nil {
		return nil, err
	}
	groups := make([]karpentercloud.Group, len(s.Groups))
	for i, group := range s.Groups {
		groups[i] = karpentercloud.Group{Name: group.Name, Template: group.Template, HourlyPrice: *group.HourlyPrice}
	}
	cloud, err := karpentercloud.New(groups)
	if err != nil {
		return nil, err
	}
	objects := newCache(s, cloud.Pools)
	cluster := state.NewCluster(clock.RealClock{}, objects, cloud)
	if err := fillClusterState(defaults.ToContext(ctx), cluster, s); err != nil {
		return nil, err
	}
	provisioner := provisioning.NewProvisioner(objects, karpentercloud.NopRecorder{}, cloud, cluster, clock.RealClock{}, nil, nil, nil)

	return func(ctx context.Context) (scenario.Finish, error) {
		ctx = defaults.ToContext(ctx)
		pods := slices.Clone(s.Pending)
		solver, err := provisioner.NewScheduler(ctx, pods, cluster.DeepCopyNodes().Active(), nil,
			scheduler.DisableReservedCapacityFallback,
			scheduler.NumConcurrentReconciles(int(math.Ceil(float64(defaults.CPURequests)/1000))),
			scheduler.MinValuesPolicy(defaults.MinValuesPolicy))
		if err != nil {
			return nil, err
		}
		results, err := solver.Solve(ctx, pods)
		return func(context.Context) (scenario.Outcome, error) { return launchClaims(cloud, results, len(pods)) }, err
	}, nil
}

func fillClusterState(ctx context.Context, cluster *state.Cluster, s *scenario.Scenario) error {
	for _, node := range s.Nodes {
		if err := cluster.UpdateNode(ctx, node.DeepCopy()); err != nil {
			return err
		}
	}
	for _, pod := range s.Running {
		if err := cluster.UpdatePod(ctx, pod); err != nil {
			return err
		}
	}
	for _, daemons := range s.DaemonSets {
		if err := cluster.UpdateDaemonSet(ctx, daemons); err != nil {
			return err
		}
	}
	return nil
}

// launchClaims prices each NodeClaim as the cheapest offering that it allows.
func launchClaims(cloud *karpentercloud.Provider, results scheduler.Results, pendingCount int) (scenario.Outcome, error) {
	outcome := scenario.Outcome{UnplacedCount: pendingCount}
	for _, node := range results.ExistingNodes {
		outcome.UnplacedCount -= len(node.Pods)
	}
	launchCounts := map[string]int{}
	for _, claim := range results.NewNodeClaims {
		group, err := cloud.SelectGroup(claim.InstanceTypeOptions, claim.Requirements, launchCounts)
		if err != nil {
			return scenario.Outcome{}, fmt.Errorf("NodePool %q: %w", claim.NodePoolName, err)
		}
		launchCounts[group.Name]++
		outcome.Cost += group.HourlyPrice
		outcome.NewNodeGroups = append(outcome.NewNodeGroups, group.Name)
		outcome.UnplacedCount -= len(claim.Pods)
	}
	return outcome, nil
}
