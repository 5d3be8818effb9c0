package actuator

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

// cleanUp executes the actions that are idempotent, and so are not saved in the state.
func (s *step) cleanUp() {
	s.cancelUnfulfilledCapacity()
	s.deleteEmptyGroups()
	s.reconcileTaints()
}

// cancelUnfulfilledCapacity lowers target sizes by the capacity that the provider failed to deliver.
func (s *step) cancelUnfulfilledCapacity() {
	for _, cancellation := range s.plan.Cancellations {
		if s.isScalingUp(cancellation.Group) {
			continue
		}
		canceledCount, err := s.provider.Cancel(s.ctx, cancellation.Group, cancellation.Count)
		if err != nil {
			s.recordError(Event{Group: cancellation.Group, Count: cancellation.Count}, "cancel unfulfilled capacity", err)
		} else if canceledCount > 0 {
			s.recordEvent(Canceled, Event{Group: cancellation.Group, Count: canceledCount})
		}
	}
}

func (s *step) deleteEmptyGroups() {
	for _, groupID := range s.plan.EmptyGroups {
		if s.isScalingUp(groupID) {
			continue
		}
		if err := s.provider.DeleteGroup(s.ctx, groupID); err != nil {
			s.recordError(Event{Group: groupID}, "delete group", err)
		} else {
			s.recordEvent(GroupDeleted, Event{Group: groupID})
		}
	}
}

// reconcileTaints corrects the managed nodes that have no removal in progress. It removes orphaned
// taints and cordons, and adds or removes the deletion candidate taint on up to MaxCandidateWrites
// nodes.
func (s *step) reconcileTaints() {
	beingRemoved := s.findNodesBeingRemoved()
	candidates := s.findDeletionCandidates()
	hasWrongCandidateTaint := func(node *corev1.Node) bool {
		return candidates[node.Name] != hasTaint(node, nodegroup.DeletionCandidateTaint)
	}
	nodes := s.filterObservedNodes(func(node *corev1.Node) bool {
		return !beingRemoved[node.Name] && (hasUndoAnnotation(node) || hasWrongCandidateTaint(node))
	})
	if len(nodes) == 0 {
		return
	}
	groupIDs := indexGroupIDs(s.observation.Groups)
	remainingWrites := *s.config.MaxCandidateWrites
	for _, node := range nodes {
		groupID := groupIDs.lookUp(node.Spec.ProviderID, node.Name)
		if groupID == "" {
			continue // another autoscaler may manage the node
		}
		if hasUndoAnnotation(node) {
			s.reconcileOrphanedNode(groupID, node)
		}
		if remainingWrites > 0 && hasWrongCandidateTaint(node) {
			remainingWrites--
			s.setCandidateTaint(groupID, node.Name, candidates[node.Name])
		}
	}
}

// findNodesBeingRemoved returns the names of the nodes whose taints belong to a removal.
func (s *step) findNodesBeingRemoved() map[string]bool {
	nodeNames := map[string]bool{}
	for removal := range s.allRemovals() {
		if removal.Phase != nodegroup.RemovalWaiting && removal.Phase != nodegroup.RemovalRolledBack {
			nodeNames[removal.Node] = true
		}
	}
	return nodeNames
}

// findDeletionCandidates returns the names of the nodes whose removal waits only for a replacement
// node, a timer or a concurrency limit.
func (s *step) findDeletionCandidates() map[string]bool {
	nodeNames := map[string]bool{}
	for removal := range s.removalsInPhase(nodegroup.RemovalWaiting) {
		nodeNames[removal.Node] = true
	}
	for _, scaleDown := range s.plan.Shrinks {
		switch scaleDown.Waits.Reason {
		case nodegroup.ReasonNotUnneededLongEnough, nodegroup.ReasonCooldown, nodegroup.ReasonRemovalLimit, nodegroup.ReasonDisruptionLimit:
			for _, node := range scaleDown.Nodes {
				nodeNames[node.Node] = true
			}
		}
	}
	return nodeNames
}

// setCandidateTaint adds the deletion candidate taint to the node nodeName if isCandidate is true, and
// removes it otherwise.
func (s *step) setCandidateTaint(groupID, nodeName string, isCandidate bool) {
	_, _, err := s.patchNode(nodeName, func(node *corev1.Node) bool {
		if isCandidate {
			return addTaint(node, nodegroup.DeletionCandidateTaint, corev1.TaintEffectPreferNoSchedule, s.now())
		}
		return removeTaint(node, nodegroup.DeletionCandidateTaint)
	})
	if err != nil {
		s.recordError(Event{Group: groupID, Node: nodeName}, "update deletion candidate taint", err)
	}
}

// filterObservedNodes returns the observation's nodes that satisfy predicate, sorted by name.
func (s *step) filterObservedNodes(predicate func(*corev1.Node) bool) []*corev1.Node {
	var nodes []*corev1.Node
	appendIfMatching := func(node *corev1.Node) {
		if node != nil && predicate(node) {
			nodes = append(nodes, node)
		}
	}
	if cluster := s.observation.Cluster; cluster != nil {
		for view := range cluster.Nodes() {
			appendIfMatching(view.Node())
		}
	} else {
		for _, node := range s.observation.Objects.Nodes {
			appendIfMatching(node)
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}
