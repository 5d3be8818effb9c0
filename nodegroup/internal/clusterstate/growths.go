package clusterstate

import (
	"slices"

	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// NewGrowths returns the growths that this pass has planned.
func (c *Cluster) NewGrowths() []intent.Growth { return c.newGrowths }

// NextGrowths returns the growths to save for the next pass.
func (c *Cluster) NextGrowths() []intent.Growth { return slices.Concat(c.earlierGrowths, c.newGrowths) }

// UpdateExpectations ends the scale-up expectations that are fulfilled or have timed out. It returns, by
// group ID, how many upcoming nodes are assumed to be full.
func (c *Cluster) UpdateExpectations() (assumedFullByGroup map[string]int) {
	upcomingByGroup := map[string]int{}
	for _, group := range c.Groups {
		if group.upcomingCount > 0 {
			upcomingByGroup[group.ID] = group.upcomingCount
		}
	}
	return c.expectations.Update(expectations.Progress{
		Now: c.Now, Timeout: c.Settings.ProvisionTimeout, UpcomingByGroup: upcomingByGroup, Incomplete: c.unobservedGroupID != "",
	})
}

// CheckHealth returns why the group cannot scale up, whatever its size.
func (g *Group) CheckHealth() reason.Cause {
	switch c := g.cluster; {
	case c.isUnhealthy:
		return reason.Cause{Reason: reason.ClusterUnhealthy}
	case c.unobservedGroupID != "":
		return reason.Cause{Reason: reason.GroupNotObserved, Subject: c.unobservedGroupID}
	case g.Frozen != "":
		return reason.Cause{Reason: reason.Frozen, Subject: g.Frozen}
	case g.state.Backoff.IsActive(c.Now):
		return reason.Cause{Reason: reason.BackedOff, Subject: g.state.Backoff.Failure}
	case g.isScalingToZero:
		return reason.Cause{Reason: reason.ScalingToZero}
	case !nodetemplate.IsUsable(g.Template) && g.Offer() == nil:
		return reason.Cause{Reason: reason.NoTemplate, Subject: g.TemplateError}
	case g.isInOutage || g.hasTooManyUnreadyNodes():
		return reason.Cause{Reason: reason.Unhealthy}
	}
	return g.checkOverdueCapacity()
}

// CheckCanScaleUp returns why the group cannot scale up: its health, its maximum size or a cluster limit.
func (g *Group) CheckCanScaleUp() reason.Cause {
	if cause := g.CheckHealth(); !cause.OK() {
		return cause
	}
	headroom, limitedBy := g.Headroom()
	cannotReachMaxSize := g.Settings.ZeroOrMaxNodeScaling && limitedBy.Reason == reason.ClusterMaximum
	if headroom == 0 || cannotReachMaxSize {
		return limitedBy
	}
	return reason.Cause{}
}

// SimulateGrowth adds nodeCount upcoming nodes to the group's size and to the usage of the cluster's
// limits. A transaction can roll it back.
func (g *Group) SimulateGrowth(nodeCount int) {
	c := g.cluster
	c.UndoLog.Set(&g.size, g.size+nodeCount)
	c.UndoLog.Set(&g.upcomingCount, g.upcomingCount+nodeCount)
	if len(c.maxLimits) > 0 {
		c.consumeLimits(g.NextNodeTemplate(), nodeCount)
	}
}

// PlanGrowth records the decision to add nodeCount nodes. It must not be called in a transaction.
func (g *Group) PlanGrowth(nodeCount int, growthReason reason.Code) {
	c, previousSize := g.cluster, g.size
	g.SimulateGrowth(nodeCount)
	g.plannedSize = g.size
	// The growth starts from the present target size, so this pass must not also lower that.
	c.cancellations = slices.DeleteFunc(c.cancellations, func(cancellation Cancellation) bool { return cancellation.Group == g.ID })
	for i, growth := range slices.Backward(c.newGrowths) {
		if growth.Group == g.ID && growth.To == previousSize && growth.Reason == growthReason {
			c.newGrowths[i].To = g.size
			return
		}
	}
	c.newGrowths = append(c.newGrowths, intent.Growth{
		Group: g.ID, From: previousSize, To: g.size, Create: !g.Exists, Reason: growthReason, Phase: intent.GrowthPlanned, Since: c.Now,
	})
}
