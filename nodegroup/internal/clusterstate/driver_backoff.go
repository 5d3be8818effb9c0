package clusterstate

import (
	"slices"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
)

// updateDriverBackoffs excludes GPUs or resource slices from the group's offer if its newest nodes started
// without them. Other pods can use those nodes, so neither the nodes nor the group count as failed.
func (g *Group) updateDriverBackoffs() {
	withoutGPUs := g.listDriverlessNodes((*Node).isMissingGPUs)
	withoutSlices := g.listDriverlessNodes((*Node).isMissingResourceSlices)

	backoffs := g.state.DriverBackoffs
	noFailures := DriverBackoffs{Revision: g.Revision}
	if backoffs.Revision != g.Revision {
		backoffs = noFailures
	}
	backoffs.GPUs = g.computeDriverBackoff(backoffs.GPUs, withoutGPUs)
	backoffs.ResourceSlices = g.computeDriverBackoff(backoffs.ResourceSlices, withoutSlices)
	if backoffs == noFailures {
		backoffs = DriverBackoffs{}
	}
	g.state.DriverBackoffs = backoffs

	// More failures in a row than OKUnreadyCount are systematic, so the exclusion lasts while those nodes exist.
	now, toleratedCount := g.cluster.Now, g.cluster.Settings.OKUnreadyCount
	g.excludeGPUs = backoffs.GPUs.IsActive(now) || len(withoutGPUs) > toleratedCount
	g.excludeResourceSlices = backoffs.ResourceSlices.IsActive(now) || len(withoutSlices) > toleratedCount

	// A GPU that is published in a slice is never advertised as a resource.
	driverless := withoutSlices
	if len(g.expectedSlices) == 0 {
		driverless = withoutGPUs
	}
	g.DriverlessCount = max(g.DriverlessCount, len(driverless))
}

// listDriverlessNodes returns, newest first, the ready and up-to-date nodes for which isMissingDevices is
// true and that are newer than every such node for which it is false.
func (g *Group) listDriverlessNodes(isMissingDevices func(*Node) bool) []*Node {
	// The newest node usually works, which makes sorting unnecessary.
	newest := g.FindNewestReadyNode()
	if newest == nil || !isMissingDevices(newest) {
		return nil
	}
	nodes := sliceutil.Filter(g.Nodes, (*Node).isReadyAndUpToDate)
	slices.SortStableFunc(nodes, func(a, b *Node) int { return CompareOldestFirst(b, a) })
	if firstWorking := slices.IndexFunc(nodes, func(node *Node) bool { return !isMissingDevices(node) }); firstWorking >= 0 {
		return nodes[:firstWorking]
	}
	return nodes
}

// computeDriverBackoff returns the backoff that follows previous. A new failure among driverless, which is
// ordered newest first, starts a backoff that outlasts the node. A working node at least as new ends it.
func (g *Group) computeDriverBackoff(previous backoff.Backoff, driverless []*Node) backoff.Backoff {
	c := g.cluster
	showsRecovery := func(node *Node) bool {
		return node.isReadyAndUpToDate() && !c.startupDeadline(node).Before(previous.Since)
	}
	current := previous
	if len(driverless) > 0 {
		if failedAt := c.startupDeadline(driverless[0]); !previous.IsActive(failedAt) {
			current = c.Settings.Backoff.Next(previous, failedAt, "its driver did not start")
		}
	} else if previous != (backoff.Backoff{}) && slices.ContainsFunc(g.Nodes, showsRecovery) {
		return backoff.Backoff{}
	}
	return c.Settings.Backoff.Prune(current, c.Now)
}
