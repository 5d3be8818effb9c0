package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// idleInterval is the node autoscaler's interval while no pod is pending and no node is being added or removed.
const idleInterval = time.Minute

// A nodeScaler runs the node autoscaler and records its decisions.
type nodeScaler struct {
	cluster    *cluster
	autoscaler *simulator.NodeGroupAutoscaler
	lastResult actuator.Result

	// groups is the cloud as of cloudGeneration. provisioning is set while a group lacks running instances.
	groups          []cloud.Group
	cloudGeneration uint64
	provisioning    bool
}

func newNodeScaler(c *cluster, spec *scenario) (*nodeScaler, error) {
	for _, group := range spec.Groups {
		if err := c.Cloud().AddGroup(group.toCloudSpec(), 0); err != nil {
			return nil, err
		}
	}
	autoscaler, err := newNodeAutoscaler(c.Cluster, spec.Consolidate)
	if err != nil {
		return nil, err
	}
	n := &nodeScaler{cluster: c, autoscaler: autoscaler, lastResult: actuator.Result{Plan: &nodegroup.Plan{}}}
	autoscaler.OnStep = func(result actuator.Result, _ error) { n.lastResult = result }
	return n, nil
}

func newNodeAutoscaler(c *simulator.Cluster, consolidate bool) (*simulator.NodeGroupAutoscaler, error) {
	config := nodegroup.Config{Disruption: nodegroup.Disruption{Consolidate: consolidate}}
	return simulator.NewNodeGroupAutoscaler(c, config, actuator.Config{})
}

func (g groupSpec) toCloudSpec() memory.GroupSpec {
	spec := simulator.NewGroup(g.Name, 0, 0, g.HourlyPrice)
	spec.MaxSize = g.MaxSize
	maps.Copy(spec.Template.Status.Capacity, cpuAndMemory(g.CPUMillicores, g.MemoryMiB))
	spec.Template.Status.Allocatable = spec.Template.Status.Capacity
	spec.Template.Labels = map[string]string{capacityLabel: onDemand}
	if g.Spot {
		spec.Template.Labels[capacityLabel] = spot
	}
	return spec
}

// refreshGroups reads the cloud again, unless nothing in it can have changed.
func (n *nodeScaler) refreshGroups() {
	generation := n.cluster.Cloud().Generation()
	if generation == n.cloudGeneration && !n.provisioning {
		return
	}
	n.groups, n.cloudGeneration = n.cluster.Cloud().Snapshot(), generation
	targetSize := 0
	for _, group := range n.groups {
		targetSize += group.TargetSize
	}
	n.provisioning = n.cluster.nodeCount < targetSize
}

// step runs the autoscaler as an event-driven controller would: in each tick if it has work, and
// otherwise once in each idleInterval.
func (n *nodeScaler) step(ctx context.Context) error {
	pendingCount := len(n.cluster.PendingPods())
	removing := slices.ContainsFunc(n.lastResult.State.Removals, func(r nodegroup.Removal) bool {
		return r.Phase != nodegroup.RemovalDeleted && r.Phase != nodegroup.RemovalRolledBack
	})
	if pendingCount == 0 && !n.provisioning && !removing && n.cluster.elapsed()%idleInterval != 0 {
		return nil
	}
	if err := n.autoscaler.Step(ctx); err != nil {
		return err
	}
	for _, event := range n.lastResult.Events {
		n.recordEvent(event, pendingCount)
	}
	return nil
}

func (n *nodeScaler) recordEvent(e actuator.Event, pendingCount int) {
	record := n.cluster.record
	if !record.covers(e.Time) {
		return
	}
	reason, text := string(e.Reason), e.String()
	switch e.Kind {
	case actuator.Evicted:
		record.DrainEvictions++
		return
	case actuator.Grown:
		text = "requested " + formatCount(e.Count, "node")
		if e.Reason == nodegroup.ReasonPendingPods {
			text += "; the cluster has " + formatCount(pendingCount, "pending pod")
		}
	case actuator.Canceled:
		reason, text = string(e.Kind), "canceled the request for "+formatCount(e.Count, "node")+" that never launched"
		for _, group := range n.groups {
			if group.ID == e.Group && len(group.Failures) > 0 {
				reason = string(group.Failures[0].Code)
			}
		}
	case actuator.Tainted:
		removals := n.lastResult.State.Removals
		removal := removals[slices.IndexFunc(removals, func(r nodegroup.Removal) bool { return r.Node == e.Node })]
		text = fmt.Sprintf("draining %s, with %s to move", e.Node, formatCount(len(removal.Moves), "pod"))
	case actuator.Deleted:
		text = "deleted " + e.Instance
	case actuator.Aborted:
		reason, text = string(e.Kind), fmt.Sprintf("canceled the removal of %s: %s", e.Node, e.Detail)
	case actuator.Restored:
		return // it follows from Aborted
	default:
		reason = string(e.Kind)
	}
	record.addDecision(e.Time, byNodeGroup, e.Group, reason, text)
}
