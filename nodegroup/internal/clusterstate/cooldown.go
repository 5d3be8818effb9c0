package clusterstate

import (
	"slices"
	"time"

	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

// IsInScaleUpCooldown reports whether the group has scaled up for pods within cooldown, this pass included.
func (g *Group) IsInScaleUpCooldown(cooldown time.Duration) bool {
	c := g.cluster
	isScalingUp := slices.ContainsFunc(c.newGrowths, func(growth intent.Growth) bool {
		return growth.Group == g.ID && growth.Reason.StartsCooldown()
	})
	return cooldown > 0 && isScalingUp || c.IsWithin(cooldown, g.state.LastScaleUp)
}

// IsInFailureCooldown reports whether the removal of one of the group's nodes was rolled back within cooldown.
func (g *Group) IsInFailureCooldown(cooldown time.Duration) bool {
	return g.cluster.IsWithin(cooldown, g.state.LastRemovalFailure)
}

// migrateCooldowns moves the cluster-wide times of a saved state to each group.
func (c *Cluster) migrateCooldowns() {
	for _, group := range c.Groups {
		group.state.LastScaleUp = timewindow.Latest(group.state.LastScaleUp, c.state.LastScaleUp)
		group.state.LastRemovalFailure = timewindow.Latest(group.state.LastRemovalFailure, c.state.LastRemovalFailure)
	}
	c.state.LastScaleUp, c.state.LastRemovalFailure = time.Time{}, time.Time{}
}

// pruneCooldowns clears the times that no longer delay a scale-down, so that an idle group has no state.
func (g *Group) pruneCooldowns() {
	for _, start := range [...]*time.Time{&g.state.LastScaleUp, &g.state.LastRemovalFailure} {
		if !g.cluster.IsWithin(g.cluster.Settings.MaxCooldown, *start) {
			*start = time.Time{}
		}
	}
}
