package clusterstate

import (
	"fmt"
	"maps"
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

// State is the part of the saved state that this package owns.
type State struct {
	// LastScaleUp and LastRemovalFailure apply to every group. A pass moves them to Groups.
	LastScaleUp, LastRemovalFailure time.Time
	// Groups is keyed by group ID.
	Groups map[string]GroupState
	// UnregisteredSince is when each instance was first seen without a node, by instance ID.
	UnregisteredSince map[string]time.Time
	// LaunchTimes is when each instance that the planner requested was first seen, by instance ID, until its node
	// has started. Unlike a creation timestamp it is by the planner's clock, so a skew does not shorten a timeout.
	LaunchTimes map[string]time.Time
}

// Clone returns a copy whose maps can be modified independently.
func (s State) Clone() State {
	s.Groups = maps.Clone(s.Groups)
	s.UnregisteredSince = maps.Clone(s.UnregisteredSince)
	s.LaunchTimes = maps.Clone(s.LaunchTimes)
	return s
}

// GroupState is the saved state of one group. Copies share PendingCapacity and Zones, so a pass replaces
// those instead of modifying them.
type GroupState struct {
	Backoff      backoff.Backoff
	ExpectedSize ExpectedSize
	// PendingCapacity is ordered from oldest to newest.
	PendingCapacity []PendingCapacity
	// EmptySince is set for a group from the catalog that has no instances.
	EmptySince          time.Time
	ObservedAllocatable nodetemplate.ObservedAllocatable
	DriverBackoffs      DriverBackoffs

	ObservedMismatch ObservedMismatch

	// LastScaleUp is when the cloud last accepted a growth that starts the scale-down cooldown.
	LastScaleUp time.Time
	// LastRemovalFailure is when the removal of a node was last rolled back.
	LastRemovalFailure time.Time
	// LastProvisioningCheck is when a pass last saw upcoming nodes, to within provisioningCheckInterval.
	LastProvisioningCheck time.Time

	// UnusedSurgeNodes counts the nodes that were added to replace others whose removal was then rolled back.
	UnusedSurgeNodes int
	// SizeWithUnusedSurge is the group's base size when UnusedSurgeNodes was saved.
	SizeWithUnusedSurge int
	// RestoreSize is the size to return to after nodes were removed before their replacements existed.
	RestoreSize int

	// Zones is set for a multi-zone group.
	Zones zones.States
	// LastZoneProbe is when a node was last requested to test the capacity of the zones with the fewest nodes.
	LastZoneProbe time.Time
}

func (s *GroupState) isZero() bool {
	return s.Backoff == backoff.Backoff{} && s.ExpectedSize == ExpectedSize{} && len(s.PendingCapacity) == 0 &&
		s.EmptySince.IsZero() && s.ObservedAllocatable == nodetemplate.ObservedAllocatable{} && s.DriverBackoffs == DriverBackoffs{} &&
		s.UnusedSurgeNodes == 0 && s.RestoreSize == 0 && len(s.Zones) == 0 && s.LastZoneProbe.IsZero() &&
		s.ObservedMismatch.IsZero() && s.LastScaleUp.IsZero() && s.LastRemovalFailure.IsZero() && s.LastProvisioningCheck.IsZero()
}

// Validate returns an error if a count is negative or greater than MaxGroupSize.
func (s *GroupState) Validate() error {
	for _, count := range [...]int{s.ExpectedSize.Size, s.UnusedSurgeNodes, s.RestoreSize} {
		if count < 0 || count > MaxGroupSize {
			return fmt.Errorf("a node count must be from 0 to %d, got %d", MaxGroupSize, count)
		}
	}
	for _, pending := range s.PendingCapacity {
		if pending.Count < 1 || pending.Count > MaxGroupSize {
			return fmt.Errorf("a count of pending capacity must be from 1 to %d, got %d", MaxGroupSize, pending.Count)
		}
	}
	return nil
}

// ExpectedSize is a target size that the cloud has accepted, and that reads may not show before Until.
type ExpectedSize struct {
	Size  int
	Until time.Time
}

// PendingCapacity is a part of the target size for which the cloud lists no instance yet.
type PendingCapacity struct {
	Count  int
	Since  time.Time
	Failed bool
}

// DriverBackoffs holds the backoffs that follow when nodes of Revision start without their devices.
type DriverBackoffs struct {
	Revision             string
	GPUs, ResourceSlices backoff.Backoff
}

// NextState returns the state for the next pass. Call it once, after all stages have run.
func (c *Cluster) NextState() State {
	c.pruneLaunchTimes()
	next := c.state
	next.Groups = map[string]GroupState{}
	for _, group := range c.Groups {
		group.recordExpectedZoneCounts()
		group.recordSizeWithUnusedSurge()
		group.recordProvisioningCheck()
		group.pruneCooldowns()
		if !group.IsZoneProbeRecent() {
			group.state.LastZoneProbe = time.Time{}
		}
		if !group.state.isZero() {
			next.Groups[group.ID] = group.state
		}
	}
	// A read may lag behind the creation of a group.
	for id, state := range c.state.Groups {
		if c.groupByID[id] == nil && (c.Now.Before(state.ExpectedSize.Until) || state.Backoff.IsActive(c.Now)) {
			next.Groups[id] = state
		}
	}
	return next
}
