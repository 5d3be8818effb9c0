package actuator

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

// startRemovals advances the timers, advances the planned removals of nodes to RemovalTainting, and
// records an event for each removal that the planner itself ended in this step. It changes only the
// state, so one save covers both the plan and this stage.
func (s *step) startRemovals() {
	s.advanceTimers()
	for removal := range s.allRemovals() {
		if removal.Phase == nodegroup.RemovalPlanned && removal.Node != "" {
			s.advanceRemoval(removal, nodegroup.RemovalTainting)
			continue
		}
		changedByPlanner := removal.Since.Equal(s.observation.Now)
		if !changedByPlanner {
			continue
		}
		switch removal.Phase {
		case nodegroup.RemovalRollingBack, nodegroup.RemovalRolledBack:
			s.recordEvent(Aborted, newRemovalEvent(removal))
		case nodegroup.RemovalDeleted:
			s.recordEvent(Deleted, newRemovalEvent(removal))
		}
	}
}

// taintNodes taints and cordons the node of each removal in RemovalTainting. It advances the removal
// to RemovalEvicting if the node's current pods may be evicted, and aborts it otherwise.
func (s *step) taintNodes() {
	for removal := range s.removalsInPhase(nodegroup.RemovalTainting) {
		node, changed, err := s.patchNode(removal.Node, func(node *corev1.Node) bool {
			return node.UID == removal.NodeUID && taintAndCordon(node, s.now())
		})
		if changed {
			s.recordEvent(Tainted, newRemovalEvent(removal))
		}
		var status nodegroup.DrainStatus
		if err == nil {
			status, err = s.evaluateDrain(removal, node)
		}
		switch {
		case err != nil:
			s.handleDrainError(removal, "taint node and check its pods", err)
		case !status.Blocked.OK():
			s.abortRemoval(removal, status.Blocked.String())
		default:
			s.advanceRemoval(removal, nodegroup.RemovalEvicting)
		}
	}
}

// drainNodes runs one round of evictions for each removal in RemovalEvicting, and advances the
// removals that have no workload pod left to RemovalDeleting.
func (s *step) drainNodes() {
	// The keys are the drained removals, and the values their DaemonSet pods, which are evicted last.
	drained := map[*nodegroup.Removal][]*corev1.Pod{}
	for removal := range s.removalsInPhase(nodegroup.RemovalEvicting) {
		if s.elapsedSince(removal.Since) < *s.config.BindWait {
			continue
		}
		status, blocker, err := s.fetchDrainStatus(removal)
		if err != nil {
			s.handleDrainError(removal, "check drain status", err)
			continue
		}
		if blocker != "" {
			s.abortRemoval(removal, blocker)
			continue
		}
		s.recordProgress(removal, status)
		if isDrained(removal.Progress) {
			drained[removal] = status.Daemons
		} else {
			s.runEvictionRound(removal, status)
		}
	}
	// Only the removals of unregistered instances are still in this phase. They have no pods.
	for removal := range s.removalsInPhase(nodegroup.RemovalPlanned) {
		drained[removal] = nil
	}
	s.finishDrains(drained)
}

// finishDrains evicts the DaemonSet pods in drained, and advances their removals to RemovalDeleting.
// It skips a group that is scaling up, and an atomic group until all of its nodes are drained.
func (s *step) finishDrains(drained map[*nodegroup.Removal][]*corev1.Pod) {
	incompleteAtomicGroups := map[string]bool{}
	for removal := range s.allRemovals() {
		_, drainedNow := drained[removal]
		drainedEarlier := removal.Phase == nodegroup.RemovalDeleting || removal.Phase == nodegroup.RemovalDeleted
		if removal.Atomic && !drainedNow && !drainedEarlier {
			incompleteAtomicGroups[removal.Group] = true
		}
	}
	s.drainedInThisStep = map[*nodegroup.Removal]bool{}
	for removal := range s.allRemovals() {
		daemonSetPods, drainedNow := drained[removal]
		if !drainedNow || s.isScalingUp(removal.Group) || removal.Atomic && incompleteAtomicGroups[removal.Group] {
			continue
		}
		s.evictPods(removal, daemonSetPods) // best effort: a failure does not block the deletion
		s.advanceRemoval(removal, nodegroup.RemovalDeleting)
		s.drainedInThisStep[removal] = true
	}
}

// fetchDrainStatus reads the node of removal, which should be tainted and cordoned, and evaluates its
// pods. A blocker that is not empty is the reason to abort the removal.
func (s *step) fetchDrainStatus(removal *nodegroup.Removal) (status nodegroup.DrainStatus, blocker string, err error) {
	node, err := s.getNode(removal.Node)
	if err != nil {
		return status, "", err
	}
	status, err = s.evaluateDrain(removal, node)
	switch {
	case err != nil:
		return status, "", err
	case !status.Blocked.OK():
		return status, status.Blocked.String(), nil
	case node != nil && !isTaintedAndCordoned(node):
		return status, "the node was untainted or uncordoned externally", nil
	}
	return status, "", nil
}

// evaluateDrain lists the pods of removal's node from the API server, and applies the planner's
// eviction rules to them. The argument node is nil if the Node object was deleted; its pods may still
// be running.
func (s *step) evaluateDrain(removal *nodegroup.Removal, node *corev1.Node) (nodegroup.DrainStatus, error) {
	if node == nil {
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: removal.Node, UID: removal.NodeUID}}
	}
	pods, err := s.cluster.Pods(s.ctx, removal.Node)
	if err != nil {
		return nodegroup.DrainStatus{}, err
	}
	pdbs, err := s.listPDBs(pods)
	if err != nil {
		return nodegroup.DrainStatus{}, err
	}
	return s.planner.EvaluateDrain(s.now(), *removal, node, pods, pdbs)
}

// handleDrainError records that operation failed with err, and aborts removal if it has timed out.
func (s *step) handleDrainError(removal *nodegroup.Removal, operation string, err error) {
	s.recordError(newRemovalEvent(removal), operation, err)
	if s.isTimedOut(removal) {
		s.abortStalledRemoval(removal, operation+": "+err.Error())
	}
}
