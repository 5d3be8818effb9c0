package actuator

import (
	"cmp"
	"errors"
	"slices"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

// executeScaleUps attempts each pending scale-up, and records its outcome. A scale-up is pending, in
// phase GrowthPlanned, until its outcome is known.
func (s *step) executeScaleUps() {
	for i := range s.state.Growths {
		scaleUp := &s.state.Growths[i]
		// A group's scale-ups run in order, because each one's From is the previous one's To.
		if scaleUp.Phase != nodegroup.GrowthPlanned || hasPendingScaleUp(s.state.Growths[:i], scaleUp.Group) {
			continue
		}
		phase, err := s.attemptScaleUp(scaleUp)
		event := Event{Reason: scaleUp.Reason, Group: scaleUp.Group, Count: scaleUp.To - scaleUp.From, Err: err}
		switch phase {
		case nodegroup.GrowthAccepted:
			event.Err = nil // an earlier attempt may have succeeded, although this one failed
			s.recordEvent(Grown, event)
		case nodegroup.GrowthStale:
			s.recordEvent(GrowthStale, event)
		case nodegroup.GrowthRefused:
			scaleUp.Failure = cmp.Or(scaleUp.Failure, err.Error())
			s.recordEvent(GrowthRefused, event)
		default:
			if err != nil {
				s.recordError(event, "scale up", err)
			}
			continue
		}
		s.advanceScaleUp(scaleUp, phase)
	}
}

func (s *step) advanceScaleUp(scaleUp *nodegroup.Growth, phase nodegroup.GrowthPhase) {
	scaleUp.Advance(phase, s.now())
	s.dirty = true
}

// attemptScaleUp returns the next phase of scaleUp, and the error that caused it, if any.
func (s *step) attemptScaleUp(scaleUp *nodegroup.Growth) (nodegroup.GrowthPhase, error) {
	targetSize, deletedCount, err := s.countConcurrentDeletions(scaleUp)
	switch {
	case err != nil:
		return nodegroup.GrowthPlanned, err
	case deletedCount > 0 && targetSize+deletedCount >= scaleUp.To:
		return nodegroup.GrowthAccepted, nil
	case deletedCount > 0:
		return nodegroup.GrowthStale, cloud.Errorf(cloud.Conflict, "a concurrent deletion changed the target size to %d", targetSize)
	case scaleUp.Failure != "":
		return s.confirmRejection(scaleUp)
	}

	err = s.ensureGroupExists(scaleUp)
	if err == nil {
		err = s.provider.Grow(s.ctx, scaleUp.Group, scaleUp.From, scaleUp.To)
	}
	phase := s.classifyScaleUpResult(scaleUp, err)
	isRetry := !scaleUp.Since.Equal(s.observation.Now)
	if phase == nodegroup.GrowthRefused && isRetry {
		// An earlier attempt may still take effect, in addition to the nodes that the planner would
		// request from another group. Stay pending, and restart the timer for confirmRejection.
		scaleUp.Failure = err.Error()
		s.advanceScaleUp(scaleUp, nodegroup.GrowthPlanned)
		return nodegroup.GrowthPlanned, err
	}
	return phase, err
}

// confirmRejection polls the group of a scaleUp whose retry was rejected, and sends no new request.
// The rejection becomes final after inFlightWriteTimeout, when no earlier attempt can take effect.
func (s *step) confirmRejection(scaleUp *nodegroup.Growth) (nodegroup.GrowthPhase, error) {
	// The timeout must have expired before the read, or the read could miss a write.
	timedOut := s.elapsedSince(scaleUp.Since) >= inFlightWriteTimeout
	group, err := s.provider.Group(s.ctx, scaleUp.Group)
	switch {
	case err != nil && cloud.CodeOf(err) != cloud.NotFound:
		return nodegroup.GrowthPlanned, err
	case group.TargetSize >= scaleUp.To:
		return nodegroup.GrowthAccepted, nil
	case timedOut:
		return nodegroup.GrowthRefused, errors.New(scaleUp.Failure)
	}
	return nodegroup.GrowthPlanned, nil
}

// countConcurrentDeletions counts the group's deletions that were in flight when scaleUp was planned
// and have completed since. They can lower the target size to scaleUp.From again, which would hide a
// successful attempt. The result targetSize is valid only if deletedCount is positive.
func (s *step) countConcurrentDeletions(scaleUp *nodegroup.Growth) (targetSize, deletedCount int, err error) {
	instanceIDs := map[string]bool{}
	for removal := range s.allRemovals() {
		deletedAfterPlanning := removal.Phase == nodegroup.RemovalDeleted && removal.Since.After(scaleUp.Since)
		if removal.Group == scaleUp.Group && (removal.Phase == nodegroup.RemovalDeleting || deletedAfterPlanning) {
			instanceIDs[removal.Instance] = true
		}
	}
	if len(instanceIDs) == 0 {
		return 0, 0, nil
	}
	group, err := s.provider.Group(s.ctx, scaleUp.Group)
	for _, instance := range group.Members() {
		delete(instanceIDs, instance.ID)
	}
	return group.TargetSize, len(instanceIDs), err
}

// ensureGroupExists creates the group of scaleUp, if scaleUp.Create is set and the group is in the
// catalog but does not exist yet.
func (s *step) ensureGroupExists(scaleUp *nodegroup.Growth) error {
	hasID := func(group cloud.Group) bool { return group.ID == scaleUp.Group }
	catalogIndex := slices.IndexFunc(s.observation.Catalog, hasID)
	if !scaleUp.Create || catalogIndex < 0 || slices.ContainsFunc(s.observation.Groups, hasID) {
		return nil
	}
	if err := s.provider.CreateGroup(s.ctx, s.observation.Catalog[catalogIndex]); err != nil {
		return err
	}
	s.recordEvent(GroupCreated, Event{Reason: scaleUp.Reason, Group: scaleUp.Group})
	return nil
}

// classifyScaleUpResult returns the phase of scaleUp after an attempt that returned attemptErr. It
// reads the group before it treats an error as final, because an earlier attempt may have succeeded
// before a crash or with a lost response.
func (s *step) classifyScaleUpResult(scaleUp *nodegroup.Growth, attemptErr error) nodegroup.GrowthPhase {
	code := cloud.CodeOf(attemptErr)
	switch code {
	case "":
		return nodegroup.GrowthAccepted
	case cloud.OutcomeUnknown, cloud.Throttled:
		return nodegroup.GrowthPlanned
	}
	group, readErr := s.provider.Group(s.ctx, scaleUp.Group)
	groupExists := readErr == nil
	switch {
	case readErr != nil && cloud.CodeOf(readErr) != cloud.NotFound:
		return nodegroup.GrowthPlanned
	case groupExists && group.TargetSize >= scaleUp.To:
		return nodegroup.GrowthAccepted
	case code == cloud.NotFound, groupExists && (group.TargetSize != scaleUp.From || group.Frozen != ""):
		return nodegroup.GrowthStale
	case code == cloud.Conflict:
		// Another operation is running on the group.
		return nodegroup.GrowthPlanned
	case code == cloud.Other && s.elapsedSince(scaleUp.Since) < inFlightWriteTimeout:
		// The error may come from the read that precedes the write, so retry for a limited time.
		return nodegroup.GrowthPlanned
	}
	return nodegroup.GrowthRefused
}

// isScalingUp reports whether a scale-up request for groupID may still be sent. The group's target
// size must not decrease in that time: after an unconfirmed successful attempt, the size could return
// to From, and the retry would provision the nodes a second time.
func (s *step) isScalingUp(groupID string) bool {
	return hasPendingScaleUp(s.state.Growths, groupID)
}

func hasPendingScaleUp(scaleUps []nodegroup.Growth, groupID string) bool {
	return slices.ContainsFunc(scaleUps, func(scaleUp nodegroup.Growth) bool {
		return scaleUp.Group == groupID && scaleUp.Phase == nodegroup.GrowthPlanned
	})
}
