package main

import (
	"context"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
)

// plan runs one pass of the planner. A controller would hand each pass the state of the last. With none, no
// timer has run out, so the plan lists the removals and starts none.
func (d *dump) plan(clusterConfig binpack.ClusterConfig, groups []group, now time.Time) (*result, error) {
	ctx := context.Background()
	config := nodegroup.Config{
		// Count every pending pod at once, even one that the scheduler has not marked, and pack tightly.
		ScaleUp:    nodegroup.ScaleUp{Untried: true, BatchWindow: new(time.Duration(0)), Rounds: new(0)},
		Disruption: nodegroup.Disruption{Consolidate: d.consolidate, Budget: new(1.0)},
		Groups:     map[string]nodegroup.GroupConfig{},
	}
	for _, g := range groups {
		config.Groups[g.Name] = nodegroup.GroupConfig{PreferTemplate: true}
	}
	planner, err := nodegroup.New(config)
	if err != nil {
		return nil, err
	}
	cluster, err := binpack.NewCluster(d.Objects, clusterConfig)
	if err != nil {
		return nil, err
	}
	// No new node helps a DaemonSet's pod, so the planner ignores it. This reports whether it fits on its own.
	daemons, err := binpack.Pack(ctx, cluster, sliceutil.Filter(d.pending, kubeobj.IsDaemonPod), nil, binpack.Config{})
	if err != nil {
		return nil, err
	}
	if err := cluster.Apply(daemons); err != nil {
		return nil, err
	}

	observation := nodegroup.Observation{Now: now, Groups: describe(groups), Cluster: cluster, Objects: d.Objects, Budgets: d.budgets}
	plan, _, err := planner.Plan(ctx, observation, nodegroup.State{})
	if err != nil {
		return nil, err
	}
	for _, status := range plan.Groups {
		if status.Blocked.Reason == nodegroup.ReasonNoTemplate {
			return nil, fmt.Errorf("group %q: no template, and no member states how many pods it takes", status.ID)
		}
	}
	return newResult(plan, daemons, groups), nil
}

// describe puts the groups as a cloud would.
func describe(groups []group) []cloud.Group {
	described := make([]cloud.Group, len(groups))
	for i, g := range groups {
		described[i] = cloud.Group{
			ID: g.Name, MinSize: g.MinSize, MaxSize: ptr.Deref(g.MaxSize, math.MaxInt), TargetSize: len(g.members),
			Template: g.Template, HourlyPrice: g.HourlyPrice, Can: cloud.Capabilities{Delete: true},
		}
		if g.Template != nil && g.Template.Labels[corev1.LabelTopologyZone] != "" {
			described[i].Zones = []string{g.Template.Labels[corev1.LabelTopologyZone]}
		}
		for _, member := range g.members {
			described[i].Instances = append(described[i].Instances, cloud.Instance{ID: member.Name, NodeName: member.Name, State: cloud.Running})
		}
	}
	return described
}
