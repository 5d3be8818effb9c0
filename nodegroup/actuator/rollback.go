package actuator

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/nodegroup"
)

// abortRemoval marks removal for rollback, with failure as the explanation.
func (s *step) abortRemoval(removal *nodegroup.Removal, failure string) {
	removal.Failure = failure
	s.advanceRemoval(removal, nodegroup.RemovalRollingBack)
	s.recordEvent(Aborted, newRemovalEvent(removal))
}

// abortStalledRemoval is abortRemoval for a failure that a retry is likely to repeat, so that the planner
// backs off.
func (s *step) abortStalledRemoval(removal *nodegroup.Removal, failure string) {
	removal.Stalled = true
	s.abortRemoval(removal, failure)
}

// rollBackRemovals restores the node of each aborted removal. After an error the removal keeps its
// phase, so the next step retries.
func (s *step) rollBackRemovals() {
	for removal := range s.removalsInPhase(nodegroup.RemovalRollingBack) {
		if removal.Node == "" || s.restoreNode(newRemovalEvent(removal), removal.NodeUID) {
			s.advanceRemoval(removal, nodegroup.RemovalRolledBack)
		}
	}
}

// restoreNode removes the actuator's taint and cordon from the node event.Node, if its UID is uid. It
// records event if it changes the node or fails, and returns false if it fails.
func (s *step) restoreNode(event Event, uid types.UID) (ok bool) {
	_, changed, err := s.patchNode(event.Node, func(node *corev1.Node) bool {
		return node.UID == uid && untaintAndUncordon(node)
	})
	if err != nil {
		s.recordError(event, "untaint and uncordon node", err)
		return false
	}
	if changed {
		s.recordEvent(Restored, event)
	}
	return true
}
