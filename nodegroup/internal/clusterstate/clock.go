package clusterstate

import (
	"maps"
	"slices"
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

// provisioningCheckInterval is how often LastProvisioningCheck is updated. Each update makes the caller save the state.
const provisioningCheckInterval = time.Minute

// ClampTimes makes each time after now count as now, so that a clock that was ahead leaves no timer frozen. A
// backoff keeps its length. It modifies the maps of s, but nothing that copies of s share.
func (s *State) ClampTimes(now time.Time) {
	timewindow.Clamp(&s.LastScaleUp, now)
	timewindow.Clamp(&s.LastRemovalFailure, now)
	timewindow.ClampValues(s.UnregisteredSince, now)
	timewindow.ClampValues(s.LaunchTimes, now)
	for id, group := range s.Groups {
		group.clampTimes(now)
		s.Groups[id] = group
	}
}

func (s *GroupState) clampTimes(now time.Time) {
	times := [...]*time.Time{
		&s.LastScaleUp, &s.LastRemovalFailure, &s.EmptySince, &s.LastZoneProbe, &s.LastProvisioningCheck, &s.ObservedMismatch.ObservedAt,
	}
	for _, stored := range times {
		timewindow.Clamp(stored, now)
	}
	timewindow.Clamp(&s.ExpectedSize.Until, now.Add(maxCacheLag))
	s.Backoff.ClampStart(now)
	s.DriverBackoffs.GPUs.ClampStart(now)
	s.DriverBackoffs.ResourceSlices.ClampStart(now)

	s.PendingCapacity = slices.Clone(s.PendingCapacity)
	for i := range s.PendingCapacity {
		timewindow.Clamp(&s.PendingCapacity[i].Since, now)
	}
	s.Zones = maps.Clone(s.Zones)
	for name, zone := range s.Zones {
		zone.Backoff.ClampStart(now)
		s.Zones[name] = zone
	}
}

// discountUnobservedTime counts a gap between two passes that exceeds the provision timeout as only half of it.
// Such a gap may be a jump of the clock, so one observation must not fail the instances that are booting.
func (g *Group) discountUnobservedTime() {
	c, timeout := g.cluster, g.Settings.ProvisionTimeout
	gap := c.Now.Sub(g.state.LastProvisioningCheck)
	if g.state.LastProvisioningCheck.IsZero() || gap <= timeout {
		return
	}
	discount := gap - timeout/2
	g.state.PendingCapacity = slices.Clone(g.state.PendingCapacity)
	for i := range g.state.PendingCapacity {
		pending := &g.state.PendingCapacity[i]
		pending.Since = pending.Since.Add(discount)
	}
	for i := range g.Instances {
		for _, times := range [...]map[string]time.Time{c.state.UnregisteredSince, c.state.LaunchTimes} {
			if stored, found := times[g.Instances[i].ID]; found {
				times[g.Instances[i].ID] = stored.Add(discount)
			}
		}
	}
}

// recordProvisioningCheck updates LastProvisioningCheck, which is set only while the group has upcoming nodes.
func (g *Group) recordProvisioningCheck() {
	switch c := g.cluster; {
	case g.upcomingCount == 0:
		g.state.LastProvisioningCheck = time.Time{}
	case !c.IsWithin(provisioningCheckInterval, g.state.LastProvisioningCheck):
		g.state.LastProvisioningCheck = c.Now
	}
}

// pruneLaunchTimes keeps the entries of LaunchTimes whose instances have not finished starting.
func (c *Cluster) pruneLaunchTimes() {
	maps.DeleteFunc(c.state.LaunchTimes, func(instanceID string, _ time.Time) bool {
		entry, isListed := c.instanceByID[instanceID]
		return !isListed || entry.node != nil && entry.node.Condition != Starting
	})
}
