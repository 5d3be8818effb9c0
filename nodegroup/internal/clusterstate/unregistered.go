package clusterstate

import (
	"cmp"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// maxCloudClockSkew is how far the clocks of the cloud and the API server are assumed to differ at most.
const maxCloudClockSkew = 5 * time.Minute

// recordLaunchTimes adds to LaunchTimes those of the unregistered instances that this pass is the first to see.
func (c *Cluster) recordLaunchTimes(unregistered []*cloud.Instance) {
	for _, instance := range unregistered {
		if _, wasSeen := c.state.UnregisteredSince[instance.ID]; wasSeen {
			continue
		}
		if c.state.LaunchTimes == nil {
			c.state.LaunchTimes = map[string]time.Time{}
		}
		c.state.LaunchTimes[instance.ID] = c.Now
	}
}

// predatesProvisionTimeout reports whether instance is too old to be booting. Its creation time is by the cloud's
// clock, so it does not count for an instance that the planner has seen launch.
func (g *Group) predatesProvisionTimeout(instance *cloud.Instance) bool {
	c := g.cluster
	_, wasSeenLaunching := c.state.LaunchTimes[instance.ID]
	return !wasSeenLaunching && !instance.Created.IsZero() && !c.IsWithin(g.Settings.ProvisionTimeout, instance.Created)
}

// HasOverdueInstance reports whether an instance has launched, but has not registered in time.
func (g *Group) HasOverdueInstance() bool { return g.hasOverdueInstance }

// trackUnregistered counts each of the unregistered instances as upcoming or failed, and writes when it was
// first seen to unregisteredSince. It returns those that have failed and have no removal yet.
func (g *Group) trackUnregistered(unregistered []*cloud.Instance, removalByInstanceID map[string]*Removal, unregisteredSince map[string]time.Time) (failed []*cloud.Instance) {
	c, timeout := g.cluster, g.Settings.ProvisionTimeout
	for _, instance := range unregistered {
		firstSeen, found := c.state.UnregisteredSince[instance.ID]
		if !found {
			firstSeen = c.Now
		}
		unregisteredSince[instance.ID] = firstSeen

		removal := removalByInstanceID[instance.ID]
		switch {
		case instance.Failure != nil:
			g.backOff(c.Now, formatFailure(*instance.Failure))
		case !c.IsWithin(timeout, firstSeen):
			g.hasOverdueInstance = true
			g.backOff(firstSeen.Add(timeout), "instance "+instance.ID+" did not register within "+timeout.String())
		case removal != nil && removal.IsActive(), g.predatesProvisionTimeout(instance):
			// It is not upcoming. But only its Node object may have been deleted, so it still gets the full timeout.
			g.FailedCount++
			continue
		default:
			g.upcomingCount++
			continue
		}
		g.FailedCount++
		if removal == nil {
			failed = append(failed, instance)
			g.lastFailedLaunch = timewindow.Latest(g.lastFailedLaunch, cmp.Or(instance.Created, firstSeen))
		}
	}
	return failed
}

// removeFailedInstances starts the removal of each of failed, or sets CleanupBlockedBy.
func (g *Group) removeFailedInstances(failed []*cloud.Instance) {
	removableCount := g.size - g.MinSize
	for _, removal := range g.Removals() {
		if removal.IsActive() {
			removableCount--
		}
	}
	unmanaged := g.cluster.findNewestUnmanagedNode()
	for _, instance := range failed {
		switch {
		case !g.Can.Delete:
			g.CleanupBlockedBy = reason.Cause{Reason: reason.CannotDelete}
		case g.Frozen != "":
			g.CleanupBlockedBy = reason.Cause{Reason: reason.Frozen, Subject: g.Frozen}
		case instance.Failure == nil && unmanaged != nil && mayRunOn(unmanaged, instance):
			g.CleanupBlockedBy = reason.Cause{Reason: reason.UnknownProviderID, Subject: unmanaged.Name}
		case removableCount < 1:
			g.CleanupBlockedBy = reason.Cause{Reason: reason.GroupMinimum}
		default:
			removableCount--
			g.cluster.startRemoval(intent.Removal{Group: g.ID, Instance: instance.ID, Reason: reason.Unregistered})
		}
	}
}

// mayRunOn reports whether node could be that of instance. A node that is older than the instance cannot.
func mayRunOn(node *Node, instance *cloud.Instance) bool {
	return node.CreationTime().IsZero() || !node.CreationTime().Before(instance.Created.Add(-maxCloudClockSkew))
}

// findNewestUnmanagedNode returns the newest ready worker node that matches no instance, or nil. If its provider
// ID has an unknown format, it may be running on an instance that seems to be unregistered.
func (c *Cluster) findNewestUnmanagedNode() (newest *Node) {
	for _, node := range c.Nodes {
		if node.Group != nil || node.Condition == Deleted {
			continue
		}
		_, isControlPlane := node.Object.Labels[controlPlaneLabel]
		isReady, _ := node.Readiness()
		if isReady && !isControlPlane && (newest == nil || CompareOldestFirst(node, newest) > 0) {
			newest = node
		}
	}
	return newest
}

// checkOverdueCapacity returns why the group must not grow on top of capacity that has neither arrived nor been
// released. Growth resumes when that capacity arrives or goes, or a node that registered after its launch shows
// that launches work.
func (g *Group) checkOverdueCapacity() reason.Cause {
	cause := reason.Cause{Reason: reason.CapacityOverdue}
	isFailed := func(pending PendingCapacity) bool { return pending.Failed }
	if !g.Can.Cancel && slices.ContainsFunc(g.state.PendingCapacity, isFailed) {
		cause.Subject = "the provider cannot cancel it"
		return cause
	}
	// At the minimum size, growing is what allows the cleanup.
	if g.CleanupBlockedBy.OK() || g.CleanupBlockedBy.Reason == reason.GroupMinimum {
		return reason.Cause{}
	}
	if newest := g.FindNewestReadyNode(); newest != nil && newest.CreationTime().After(g.lastFailedLaunch) {
		return reason.Cause{}
	}
	cause.Subject = g.CleanupBlockedBy.String()
	return cause
}
