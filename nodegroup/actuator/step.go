package actuator

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/autoscale/autoscale/nodegroup"
)

// step holds the working state of one call of Act.
type step struct {
	*Actuator
	ctx         context.Context
	observation nodegroup.Observation
	plan        *nodegroup.Plan

	state nodegroup.State
	// dirty is true if state has changed since the last save.
	dirty bool
	// drainedInThisStep is the set of removals that this step advanced to RemovalDeleting. No delete
	// request of an earlier step can be in flight for them.
	drainedInThisStep map[*nodegroup.Removal]bool
	cache             stageCache

	events []Event
	errs   []error
}

// runStages runs each stage for all scale-ups or removals, and saves the state after it. The number of
// saves therefore does not depend on the number of removals.
func (s *step) runStages() {
	stages := []func(){
		s.startRemovals,
		s.executeScaleUps,
		s.taintNodes,
		s.drainNodes,
		s.deleteInstances,
		s.rollBackRemovals,
		s.cleanUp,
	}
	if s.config.DryRun {
		stages = []func(){s.discardIntents}
	}
	for _, runStage := range stages {
		s.cache = stageCache{}
		runStage()
		if err := s.saveIfDirty(); err != nil {
			s.recordError(Event{}, "save state", err)
			return
		}
	}
}

func (s *step) saveIfDirty() error {
	if !s.dirty {
		return nil
	}
	s.dirty = false
	return s.store.Save(s.ctx, s.state)
}

// discardIntents drops the actions that a dry run does not execute, so that the next plan has them
// again.
func (s *step) discardIntents() {
	s.state.Growths = nil
	s.state.Removals = nil
}

// allRemovals yields a pointer to each removal in the state.
func (s *step) allRemovals() iter.Seq[*nodegroup.Removal] {
	return func(yield func(*nodegroup.Removal) bool) {
		for i := range s.state.Removals {
			if !yield(&s.state.Removals[i]) {
				return
			}
		}
	}
}

// removalsInPhase yields a pointer to each removal that is in phase.
func (s *step) removalsInPhase(phase nodegroup.RemovalPhase) iter.Seq[*nodegroup.Removal] {
	return func(yield func(*nodegroup.Removal) bool) {
		for removal := range s.allRemovals() {
			if removal.Phase == phase && !yield(removal) {
				return
			}
		}
	}
}

func (s *step) advanceRemoval(removal *nodegroup.Removal, phase nodegroup.RemovalPhase) {
	removal.Advance(phase, s.now())
	s.dirty = true
}

func (s *step) elapsedSince(start time.Time) time.Duration { return s.now().Sub(start) }

// recordEvent appends event to the result, with kind and the current time.
func (s *step) recordEvent(kind Kind, event Event) {
	event.Kind = kind
	event.Time = s.now()
	s.events = append(s.events, event)
}

// recordError reports that operation failed with err, both as a Failed event and in the step's error.
// The argument event identifies the affected node, instance or group.
func (s *step) recordError(event Event, operation string, err error) {
	event.Detail = operation
	event.Err = err
	s.recordEvent(Failed, event)

	err = fmt.Errorf("%s: %w", operation, err)
	if subject := cmp.Or(event.Node, event.Instance, event.Group); subject != "" {
		err = fmt.Errorf("%s: %w", subject, err)
	}
	s.errs = append(s.errs, err)
}
