package actuator

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/intent"
)

// orphanedNodeDetail explains the restoration of an orphaned node. It is also the Failure of the
// removal that delays it.
const orphanedNodeDetail = "no removal is in progress"

// reconcileOrphanedNode handles node, which has the undo annotation but no active removal. That happens
// if a patch is delayed or the state is lost. It restores the node, unless its instance is being deleted
// from the group groupID or a delete request may be in flight.
func (s *step) reconcileOrphanedNode(groupID string, node *corev1.Node) {
	event := Event{Group: groupID, Node: node.Name, Detail: orphanedNodeDetail}
	mayBeDeleted, err := s.mayHaveLostDeletion(node)
	if err != nil {
		s.recordError(event, "check orphaned node", err)
		return
	}
	group, err := s.provider.Group(s.ctx, groupID)
	if err != nil {
		s.recordError(event, "get group", err)
		return
	}
	members := group.Members()
	index := slices.IndexFunc(members, func(instance cloud.Instance) bool { return instance.Is(node) })
	switch {
	case index < 0:
		// The instance is being deleted.
	case mayBeDeleted:
		s.awaitLostDeletion(&group, members[index], node)
	default:
		s.restoreNode(event, node.UID)
	}
}

// mayHaveLostDeletion reports whether a removal that the state has lost may have requested the deletion of
// observed: the state has no record of the node, which is still annotated and has no pod left to evict.
func (s *step) mayHaveLostDeletion(observed *corev1.Node) (bool, error) {
	if slices.ContainsFunc(s.state.Removals, func(removal nodegroup.Removal) bool { return removal.Node == observed.Name }) {
		return false, nil
	}
	node, err := s.getNode(observed.Name)
	if node == nil || node.UID != observed.UID || !hasUndoAnnotation(node) {
		return false, err
	}
	pods, err := s.cluster.Pods(s.ctx, node.Name)
	return !slices.ContainsFunc(pods, kubeobj.NeedsRescheduling), err
}

// awaitLostDeletion adds a removal of node whose deletion has just timed out. Such a removal sends no
// request. It completes if instance is deleted, and is rolled back once no request can be in flight.
func (s *step) awaitLostDeletion(group *cloud.Group, instance cloud.Instance, node *corev1.Node) {
	now := s.now()
	s.state.Removals = append(s.state.Removals, nodegroup.Removal{
		Node: node.Name, NodeUID: node.UID, Group: group.ID, Instance: instance.ID,
		Reason: nodegroup.ReasonEmpty, Atomic: !group.Can.Delete,
		Phase: nodegroup.RemovalDeleting, Since: now, Started: now, Failure: orphanedNodeDetail,
		WasCordoned: node.Spec.Unschedulable && !hasRecordedChange(node, changeCordon),
		Progress:    intent.Progress{Elapsed: deletionTimeout},
	})
	s.dirty = true
}
