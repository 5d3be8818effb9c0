package nodegroup

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/versioned"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/disruption"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
	"github.com/autoscale/autoscale/nodegroup/internal/launches"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

// State is all that one pass hands to the next. The zero State is that of a first start. It round-trips
// through JSON, and is not safe for concurrent use.
//
// Growths and Removals are the scale-ups and scale-downs in progress: save the State before acting on them.
// The caller that executes them reports back by advancing their Phase, and never drops one. The next pass
// processes the results.
type State struct {
	Growths  []Growth  `json:"growths,omitempty"`
	Removals []Removal `json:"removals,omitempty"`

	cluster      clusterstate.State
	expectations expectations.List
	launches     launches.List
	disruption   disruption.State
}

// Clone returns a state that can be modified without affecting s. The two share their removals' Moves and
// RequiredReadyNodes, which nothing modifies in place.
func (s State) Clone() State {
	return State{
		Growths: slices.Clone(s.Growths), Removals: slices.Clone(s.Removals),
		cluster: s.cluster.Clone(), expectations: s.expectations.Clone(), launches: s.launches.Clone(), disruption: s.disruption.Clone(),
	}
}

// clampTimes makes each stored time after now count as now, since the clock that wrote it was ahead.
func (s *State) clampTimes(now time.Time) {
	for i := range s.Growths {
		timewindow.Clamp(&s.Growths[i].Since, now)
	}
	for i := range s.Removals {
		timewindow.Clamp(&s.Removals[i].Since, now)
		timewindow.Clamp(&s.Removals[i].Started, now)
	}
	s.cluster.ClampTimes(now)
	s.expectations.ClampTimes(now)
	s.launches.ClampTimes(now)
	s.disruption.ClampTimes(now)
}

// MarshalJSON writes the state with a version number.
func (s State) MarshalJSON() ([]byte, error) { return json.Marshal(encodeStateV1(&s)) }

// UnmarshalJSON replaces the state with a saved one. After an error, such as an unknown version, reason or
// phase, the state is unchanged.
func (s *State) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var saved stateV1
	if err := versioned.Unmarshal(data, &saved, &saved.Version, stateVersion); err != nil {
		return fmt.Errorf("nodegroup state: %w", err)
	}
	restored := saved.decode()
	if err := restored.validate(); err != nil {
		return fmt.Errorf("nodegroup state: %w", err)
	}
	*s = restored
	return nil
}

func (s *State) validate() error {
	for i := range s.Growths {
		if err := validateGrowth(&s.Growths[i]); err != nil {
			return fmt.Errorf("growths[%d].%w", i, err)
		}
	}
	for i := range s.Removals {
		if err := validateRemoval(&s.Removals[i]); err != nil {
			return fmt.Errorf("removals[%d].%w", i, err)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.cluster.Groups)) {
		group := s.cluster.Groups[id]
		if err := group.Validate(); err != nil {
			return fmt.Errorf("groups[%q]: %w", id, err)
		}
	}
	return nil
}

// validateGrowth returns an error that starts with the invalid JSON key. The reason may be empty, as in a
// growth that a caller has written.
func validateGrowth(growth *Growth) error {
	phases := []GrowthPhase{GrowthPlanned, GrowthAccepted, GrowthStale, GrowthRefused}
	code := growth.Reason
	isKnownReason := code.StartsCooldown() || code.Replaces() || code == ReasonRestoreSize || code == ReasonConsolidated
	switch {
	case growth.Group == "":
		return errors.New("group is empty")
	case growth.From < 0:
		return fmt.Errorf("from must be non-negative, got %d", growth.From)
	case growth.To <= growth.From || growth.To > clusterstate.MaxGroupSize:
		return fmt.Errorf("to must be greater than from (%d) and at most %d, got %d", growth.From, clusterstate.MaxGroupSize, growth.To)
	case !slices.Contains(phases, growth.Phase):
		return fmt.Errorf("phase %q is unknown", growth.Phase)
	case code != "" && !isKnownReason:
		return fmt.Errorf("reason %q is unknown", code)
	}
	return nil
}

// validateRemoval is validateGrowth for a removal.
func validateRemoval(removal *Removal) error {
	phases := []RemovalPhase{
		RemovalWaiting, RemovalPlanned, RemovalTainting, RemovalEvicting, RemovalDeleting, RemovalDeleted, RemovalRollingBack, RemovalRolledBack,
	}
	code := removal.Reason
	isKnownReason := code.SavesCost() || code.Replaces() || code == ReasonUnregistered
	switch {
	case removal.Group == "":
		return errors.New("group is empty")
	case removal.Instance == "":
		return errors.New("instance is empty")
	case !slices.Contains(phases, removal.Phase):
		return fmt.Errorf("phase %q is unknown", removal.Phase)
	case code != "" && !isKnownReason:
		return fmt.Errorf("reason %q is unknown", code)
	}
	return nil
}
