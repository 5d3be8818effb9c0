package zones

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
)

// State is the saved state of one zone of a group.
type State struct {
	// MaxExpectedNodes is the most nodes that the zone can have once the upcoming nodes have launched.
	// It is 0 if none is upcoming.
	MaxExpectedNodes int
	// LastNodeCount is the zone's node count in the previous pass. It is set only along with Backoff.
	LastNodeCount int
	Backoff       backoff.Backoff
}

// States maps a zone's name to its State.
type States map[string]State

// UpdateBackoffs returns new states for the zones in names, and does not modify s.
//
// A zone with more than its MaxExpectedNodes shows that the provider skipped the zones with the fewest
// nodes, as it does when they are out of capacity. Those are backed off, and launchedInOtherZone is
// true. A zone that has gained a node has capacity again, so its backoff ends.
func (s States) UpdateBackoffs(names []string, nodeCounts map[string]int, policy backoff.Policy, now time.Time) (updated States, launchedInOtherZone bool) {
	fewestNodes := math.MaxInt
	for _, zone := range names {
		if maxExpected := s[zone].MaxExpectedNodes; maxExpected > 0 {
			launchedInOtherZone = launchedInOtherZone || nodeCounts[zone] > maxExpected
			fewestNodes = min(fewestNodes, nodeCounts[zone])
		}
	}
	updated = States{}
	for _, zone := range names {
		previous, nodeCount := s[zone], nodeCounts[zone]
		zoneBackoff := policy.Prune(previous.Backoff, now)
		switch {
		case launchedInOtherZone && nodeCount == fewestNodes && nodeCount < previous.MaxExpectedNodes:
			zoneBackoff = policy.Next(zoneBackoff, now, "its node launched in another zone")
		case nodeCount > previous.LastNodeCount:
			zoneBackoff = backoff.Backoff{}
		}
		if zoneBackoff != (backoff.Backoff{}) {
			updated[zone] = State{LastNodeCount: nodeCount, Backoff: zoneBackoff}
		}
	}
	return updated, launchedInOtherZone
}

// RecordExpectedNodes sets MaxExpectedNodes for the next pass's UpdateBackoffs. It modifies s.
func (s States) RecordExpectedNodes(distribution *Distribution, upcomingCount int) {
	unlaunchedCount := upcomingCount - len(distribution.startingZones)
	if unlaunchedCount <= 0 {
		return
	}
	// The last node goes to a zone that has the minimum, and any of the tied zones can be that one.
	maxAfterLaunch := computeMinimumAfter(distribution.nodeCounts, unlaunchedCount-1) + 1
	for i, zone := range distribution.names {
		state := s[zone]
		state.MaxExpectedNodes = max(distribution.nodeCounts[i], maxAfterLaunch)
		s[zone] = state
	}
}

// HasActiveBackoff reports whether any zone is backed off at now.
func (s States) HasActiveBackoff(now time.Time) bool {
	for _, state := range s {
		if state.Backoff.IsActive(now) {
			return true
		}
	}
	return false
}

// ListExcludedZones returns the sorted names of the zones that distribution omits because of a backoff.
func (s States) ListExcludedZones(distribution *Distribution) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(zone string) bool { return slices.Contains(distribution.names, zone) })
}
