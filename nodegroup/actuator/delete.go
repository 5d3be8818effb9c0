package actuator

import (
	"cmp"
	"maps"
	"slices"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

// deleteInstances deletes the instances of the removals in RemovalDeleting, with one request for each
// group.
func (s *step) deleteInstances() {
	removalsByGroup := map[string][]*nodegroup.Removal{}
	for removal := range s.removalsInPhase(nodegroup.RemovalDeleting) {
		removalsByGroup[removal.Group] = append(removalsByGroup[removal.Group], removal)
	}
	for _, groupID := range slices.Sorted(maps.Keys(removalsByGroup)) {
		remaining, instancesByID := s.syncDeletions(groupID, removalsByGroup[groupID])
		if !s.isScalingUp(groupID) {
			s.deleteBatch(groupID, s.filterDeletable(remaining, instancesByID))
		}
	}
}

// syncDeletions reads the group groupID, and completes each of removals whose instance is deleted or
// being deleted. It returns the removals whose instance remains, and the group's remaining instances.
// It returns neither if the group cannot be read.
func (s *step) syncDeletions(groupID string, removals []*nodegroup.Removal) (remaining []*nodegroup.Removal, instancesByID map[string]cloud.Instance) {
	group, err := s.provider.Group(s.ctx, groupID)
	if cloud.CodeOf(err) == cloud.NotFound {
		// The instances may still exist, in a group that the provider no longer manages.
		for _, removal := range removals {
			s.abortDeletion(removal, "the group was deleted or is no longer managed")
		}
		return nil, nil
	}
	if err != nil {
		s.recordError(Event{Group: groupID}, "get group", err)
		return nil, nil
	}
	instancesByID = map[string]cloud.Instance{}
	for _, instance := range group.Members() {
		instancesByID[instance.ID] = instance
	}
	for _, removal := range removals {
		if _, exists := instancesByID[removal.Instance]; exists {
			remaining = append(remaining, removal)
		} else {
			s.completeRemoval(removal)
		}
	}
	return remaining, instancesByID
}

// filterDeletable runs the final check on each of one group's removals, and returns those that pass.
// If an atomic removal does not pass, it returns no atomic removal.
func (s *step) filterDeletable(removals []*nodegroup.Removal, instancesByID map[string]cloud.Instance) []*nodegroup.Removal {
	var passed []*nodegroup.Removal
	atomicRemovalFailed := false
	for _, removal := range removals {
		blocker, err := s.findDeletionBlocker(removal, instancesByID[removal.Instance])
		switch {
		case err != nil:
			s.recordError(newRemovalEvent(removal), "check drain status", err)
		case blocker != "":
			s.abortDeletion(removal, blocker)
		default:
			passed = append(passed, removal)
			continue
		}
		atomicRemovalFailed = atomicRemovalFailed || removal.Atomic
	}
	if !atomicRemovalFailed {
		return passed
	}
	var deletable []*nodegroup.Removal
	for _, removal := range passed {
		if !removal.Atomic {
			deletable = append(deletable, removal)
		} else if s.drainedInThisStep[removal] {
			s.abortRemoval(removal, nodegroup.Cause{Reason: nodegroup.ReasonAtomicScaleDownFailed}.String())
		}
	}
	return deletable
}

// findDeletionBlocker returns the reason why instance, the subject of removal, must not be deleted, or
// "" if there is none.
func (s *step) findDeletionBlocker(removal *nodegroup.Removal, instance cloud.Instance) (string, error) {
	if isDeletionTimedOut(removal) {
		return cmp.Or(removal.Failure, "instance deletion timed out"), nil
	}
	if removal.Node == "" {
		nodeName, err := s.findNodeName(instance)
		if nodeName != "" {
			return "the instance registered as node " + nodeName, nil
		}
		return "", err
	}
	status, blocker, err := s.fetchDrainStatus(removal)
	// The terminating pods that the drain has counted have outlasted their grace periods.
	hasNewPod := countUnevictedPods(status) > 0 || len(listTerminatingPods(status)) > removal.Progress.TerminatingPods
	if err == nil && blocker == "" && hasNewPod {
		return "the node has a workload pod after its drain", nil
	}
	return blocker, err
}

// deleteBatch deletes the instances of removals, which are all in the group groupID, in one request.
func (s *step) deleteBatch(groupID string, removals []*nodegroup.Removal) {
	if len(removals) == 0 {
		return
	}
	instanceIDs := make([]string, len(removals))
	for i, removal := range removals {
		instanceIDs[i] = removal.Instance
	}
	err := s.provider.Delete(s.ctx, groupID, instanceIDs...)
	s.cache = stageCache{} // the request may be slow, so the next group needs new lists
	if err == nil {
		for _, removal := range removals {
			s.completeRemoval(removal)
		}
		return
	}
	s.recordError(Event{Group: groupID, Count: len(removals)}, "delete instances", err)
	switch cloud.CodeOf(err) {
	case cloud.OutcomeUnknown, cloud.Throttled, cloud.Conflict, cloud.Other:
		// The next step reads the group, and retries.
	default:
		// The error is permanent, but the provider may have deleted some of the instances before it. A removal
		// of an earlier step may have a request in flight, so it is left to time out.
		remaining, _ := s.syncDeletions(groupID, removals)
		for _, removal := range remaining {
			if s.drainedInThisStep[removal] {
				s.abortStalledRemoval(removal, err.Error())
			}
		}
	}
}

func (s *step) completeRemoval(removal *nodegroup.Removal) {
	s.advanceRemoval(removal, nodegroup.RemovalDeleted)
	s.recordEvent(Deleted, newRemovalEvent(removal))
}

// abortDeletion aborts a removal in RemovalDeleting, unless a delete request of an earlier step may be
// in flight. Uncordoning the node in that time would let pods bind to an instance that is then deleted.
func (s *step) abortDeletion(removal *nodegroup.Removal, failure string) {
	switch {
	case s.drainedInThisStep[removal]:
		s.abortRemoval(removal, failure)
	case mayDeletionBeInFlight(removal):
		// A later step aborts it.
	case removal.Failure == orphanedNodeDetail:
		s.abortRemoval(removal, failure)
	default:
		s.abortStalledRemoval(removal, failure)
	}
}
