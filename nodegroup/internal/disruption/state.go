package disruption

import (
	"maps"
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Settings holds the resolved settings of this package. nodegroup.Config documents them.
type Settings struct {
	Rules drainability.Rules

	ScaleDownDisabled bool
	// DefaultUnneededTime is that of a group without its own.
	DefaultUnneededTime                        time.Duration
	CooldownAfterScaleUp, CooldownAfterFailure time.Duration

	Consolidate              bool
	MinSaving, MoveCost      float64
	Drift                    bool
	ExpireAfter, RepairAfter time.Duration

	BudgetFraction         float64
	MaxRemovals, MaxDrains int

	// SchedulerPlacesPods is false if the caller binds pods as the plan says.
	SchedulerPlacesPods bool
}

// State is the part of the saved state that this package owns.
type State struct {
	// UnneededSince is when each node was first found to be removable, by node name.
	UnneededSince map[string]time.Time
	// ValidationFailures is when a command that removes the node failed its validation, by node name.
	ValidationFailures map[string]time.Time

	// LastEmptySearch is when a search last found nothing to consolidate.
	LastEmptySearch time.Time
	// LastSearchCauses is why that search kept each node, by node name. Copies of the state share it, so a pass
	// replaces it instead of modifying it.
	LastSearchCauses map[string]SavedCause
	// LastFullReplacementSearch is when a search last tried to replace all candidates with cheaper nodes.
	LastFullReplacementSearch time.Time
	// ReplaceableNodes holds the sorted names of the nodes that the last search would replace. Copies of
	// the state share it, so a pass replaces it instead of modifying it.
	ReplaceableNodes []string

	// EvictionBackoffs is keyed by podkey.Owner.
	EvictionBackoffs map[string]EvictionBackoff
	// LastDemandCheck is when EvictionBackoffs were last compared with total pod requests.
	LastDemandCheck time.Time

	// DrainBackoffs follow stalled drains. A key is a node name, or a podkey.Owner, which has slashes.
	// Those of getReplacementBackoffKey follow surge nodes that took no pods.
	DrainBackoffs map[string]backoff.Backoff
}

// SavedCause is a reason.Cause without its Rejection.
type SavedCause struct {
	Reason  reason.Code
	Subject string
}

// Clone returns a copy whose maps can be modified independently.
func (s State) Clone() State {
	s.UnneededSince = maps.Clone(s.UnneededSince)
	s.ValidationFailures = maps.Clone(s.ValidationFailures)
	s.EvictionBackoffs = maps.Clone(s.EvictionBackoffs)
	s.DrainBackoffs = maps.Clone(s.DrainBackoffs)
	return s
}

// ClampTimes makes each time after now count as now. It modifies the maps of s.
func (s *State) ClampTimes(now time.Time) {
	timewindow.ClampValues(s.UnneededSince, now)
	timewindow.ClampValues(s.ValidationFailures, now)
	timewindow.Clamp(&s.LastEmptySearch, now)
	timewindow.Clamp(&s.LastFullReplacementSearch, now)
	timewindow.Clamp(&s.LastDemandCheck, now)
	for key, entry := range s.DrainBackoffs {
		entry.ClampStart(now)
		s.DrainBackoffs[key] = entry
	}
	for owner, entry := range s.EvictionBackoffs {
		timewindow.Clamp(&entry.Since, now)
		s.EvictionBackoffs[owner] = entry
	}
}
