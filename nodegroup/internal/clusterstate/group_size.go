package clusterstate

import (
	"cmp"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/intent"
)

// Cancellation lowers the target size of Group by Count nodes that the cloud has failed to deliver.
type Cancellation struct {
	Group string
	Count int
}

// Cancellations returns the cancellations that are due.
func (c *Cluster) Cancellations() []Cancellation { return c.cancellations }

// updateSize derives the group's size from a read that may lag behind the autoscaler's own writes, and
// tracks the part of it that has no instance. It returns the instances that have no node, sorted by ID.
func (g *Group) updateSize(removalByInstanceID map[string]*Removal) (unregistered []*cloud.Instance) {
	c := g.cluster
	observedSize, instanceCount := g.TargetSize, 0
	mayHaveUnregistered := len(g.Instances) > len(g.Nodes)
	for i := range g.Instances {
		instance := &g.Instances[i]
		if instance.State == cloud.Deleting {
			continue
		}
		if removal := removalByInstanceID[instance.ID]; removal != nil && removal.Phase == intent.RemovalDeleted {
			observedSize-- // the read predates the deletion
			continue
		}
		instanceCount++
		if g.Drifted(*instance) {
			g.OutdatedCount++
		}
		if mayHaveUnregistered && c.instanceByID[instance.ID].node == nil {
			unregistered = append(unregistered, instance)
		}
	}
	slices.SortFunc(unregistered, func(a, b *cloud.Instance) int { return cmp.Compare(a.ID, b.ID) })

	if !c.Now.Before(g.state.ExpectedSize.Until) {
		g.state.ExpectedSize = ExpectedSize{}
	}
	g.state.Backoff = c.Settings.Backoff.Prune(g.state.Backoff, c.Now)
	g.size = max(observedSize, g.state.ExpectedSize.Size, g.plannedSize)

	g.state.PendingCapacity = resizePendingCapacity(g.state.PendingCapacity, max(0, g.size-instanceCount), c.Now)
	failedCount := g.detectFailedCapacity()
	g.FailedCount += failedCount
	g.cancelFailedCapacity(failedCount)
	return unregistered
}

// resizePendingCapacity returns a copy of previous whose counts add up to total. The oldest capacity is
// assumed to be delivered first, and any increase is pending since now.
func resizePendingCapacity(previous []PendingCapacity, total int, now time.Time) (resized []PendingCapacity) {
	for _, pending := range slices.Backward(previous) {
		pending.Count = min(pending.Count, total)
		if pending.Count > 0 {
			resized = append(resized, pending)
			total -= pending.Count
		}
	}
	slices.Reverse(resized)
	if total > 0 {
		resized = append(resized, PendingCapacity{Count: total, Since: now})
	}
	return resized
}

// detectFailedCapacity marks pending capacity as failed, and backs the group off, after a timeout or a
// failure that the cloud reports. The other pending capacity counts as upcoming.
func (g *Group) detectFailedCapacity() (failedCount int) {
	c, timeout := g.cluster, g.Settings.ProvisionTimeout
	for i := range g.state.PendingCapacity {
		pending := &g.state.PendingCapacity[i]
		switch {
		case len(g.Failures) > 0:
			pending.Failed = true
		case !pending.Failed && !c.IsWithin(timeout, pending.Since):
			pending.Failed = true
			g.backOff(c.Now, "no instance launched within "+timeout.String())
		}
		if pending.Failed {
			failedCount += pending.Count
		} else {
			g.upcomingCount += pending.Count
		}
	}
	if len(g.Failures) > 0 {
		// The minimum does not depend on the order of the list.
		first := slices.MinFunc(g.Failures, func(a, b cloud.Failure) int { return cmp.Compare(formatFailure(a), formatFailure(b)) })
		g.backOff(c.Now, formatFailure(first))
	}
	return failedCount
}

func (g *Group) cancelFailedCapacity(failedCount int) {
	c := g.cluster
	if failedCount == 0 || !g.Can.Cancel || g.Frozen != "" || g.plannedSize > 0 || c.isUnhealthy {
		return
	}
	if count := min(failedCount, g.Unfulfilled(), g.size-g.MinSize); count > 0 {
		c.cancellations = append(c.cancellations, Cancellation{Group: g.ID, Count: count})
		g.lowerExpectedSize(count)
	}
}

func (g *Group) lowerExpectedSize(nodeCount int) {
	g.state.ExpectedSize.Size = max(0, g.state.ExpectedSize.Size-nodeCount)
}
