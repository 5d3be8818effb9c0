package disruption

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// ReserveCapacityForRemovals moves the pods of the nodes that are being removed in the simulation, so that
// nothing else is planned into the capacity that they need. It cancels a removal whose pods no longer fit, and
// advances a waiting one whose replacements are ready. A transaction rolls back only the moves.
func (p *Planner) ReserveCapacityForRemovals() error {
	if err := p.sim.SyncRemovalTaints((*clusterstate.Removal).IsActive); err != nil {
		return err
	}
	var destinations *removalDestinations // built on first use
	for _, removal := range p.cluster.Removals() {
		if removal.Target == nil || !removal.IsCancelable() || removal.Target.Condition == clusterstate.Deleted {
			continue
		}
		if destinations == nil {
			var err error
			destinations, err = p.newRemovalDestinations()
			if err != nil {
				return err
			}
		}
		if err := p.revalidateRemoval(removal, destinations); err != nil {
			return err
		}
	}
	// This untaints the nodes of the removals that were just canceled.
	return p.sim.SyncRemovalTaints((*clusterstate.Removal).IsActive)
}

type removalDestinations struct {
	readyOnly, readyOrUpcoming *binpack.Hosts
}

func (p *Planner) newRemovalDestinations() (*removalDestinations, error) {
	upcoming, err := p.sim.UpcomingNodes()
	if err != nil {
		return nil, err
	}
	ready := p.sim.FilterDestinations(p.sim.Nodes())
	readyOnly, err := p.sim.NewDestinations(ready, nil)
	if err != nil {
		return nil, err
	}
	readyOrUpcoming, err := p.sim.NewDestinations(ready, upcoming)
	if err != nil {
		return nil, err
	}
	return &removalDestinations{readyOnly: readyOnly, readyOrUpcoming: readyOrUpcoming}, nil
}

// revalidateRemoval simulates the drain of removal again, and cancels or advances it.
func (p *Planner) revalidateRemoval(removal *clusterstate.Removal, destinations *removalDestinations) error {
	candidate, err := p.loadCandidate(removal.Target)
	if err != nil {
		return err
	}
	// The actuator checks only pods, and a volume outlives the pod that it was provisioned for.
	cause, err := checkLocalVolumes(candidate.Node)
	if err != nil {
		return err
	}
	isWaiting, isWaitOver := removal.Phase == intent.RemovalWaiting, false
	if cause.OK() && isWaiting {
		isWaitOver, cause = p.checkWaitingRemoval(removal, candidate)
	}
	if !cause.OK() {
		p.cluster.CancelRemoval(removal, cause)
		return nil
	}

	hosts := destinations.readyOnly
	if removal.IsReplacedAfterDeletion() || isWaiting && !isWaitOver {
		hosts = destinations.readyOrUpcoming
	}
	moves, cause, err := p.drain(candidate, hosts, p.buildHints(removal, candidate))
	if err != nil {
		return err
	}
	if isWaitOver {
		p.recordSurgeResult(removal, cause)
	}
	switch {
	case !cause.OK():
		// In these phases the removal has already evicted pods or added nodes.
		wasCostly := isWaiting || removal.Phase == intent.RemovalEvicting
		p.cluster.CancelRemoval(removal, cause)
		if wasCostly {
			p.backOffEvictions(removal, allMoves)
		}
	case isWaitOver:
		removal.RequiredReadyNodes = nil
		removal.Advance(intent.RemovalPlanned, p.cluster.Now)
		removal.Moves, err = p.buildMoves(candidate, moves)
	}
	return err
}

// buildHints returns the destination that removal has saved for each pod of candidate, if it still is one.
func (p *Planner) buildHints(removal *clusterstate.Removal, candidate *Candidate) map[*corev1.Pod]string {
	savedByPodName := make(map[string]string, len(removal.Moves))
	for _, move := range removal.Moves {
		savedByPodName[move.Namespace+"/"+move.Name] = move.To
	}
	hints := make(map[*corev1.Pod]string, len(removal.Moves))
	for _, pod := range candidate.reschedulablePods {
		if node := p.cluster.NodeByName(savedByPodName[podkey.Name(pod)]); node != nil && p.sim.IsDestination(node) {
			hints[pod] = node.Name
		}
	}
	return hints
}

// checkWaitingRemoval reports whether the replacements of removal are ready and its PDBs allow it to start.
// cancelBecause is set if further waiting is pointless.
func (p *Planner) checkWaitingRemoval(removal *clusterstate.Removal, candidate *Candidate) (isWaitOver bool, cancelBecause reason.Cause) {
	waitingFor := candidate.pods.CheckPDBs()
	provisionTimeout := p.cluster.Settings.ProvisionTimeout
	for groupID, requiredCount := range removal.RequiredReadyNodes {
		group := p.cluster.GroupByID(groupID)
		if group == nil || group.ReadyCount+group.UpcomingCount() < requiredCount {
			removal.Surge = false // the rollback leaves no unused surge node
			return false, reason.Cause{Reason: reason.NoReplacement}
		}
		if group.ReadyCount < requiredCount {
			waitingFor = reason.Cause{Reason: reason.NoReplacement}
		}
		provisionTimeout = max(provisionTimeout, group.Settings.ProvisionTimeout)
	}
	if !waitingFor.OK() && !p.cluster.IsWithin(provisionTimeout+p.cluster.Settings.StartupTimeout, removal.Since) {
		return false, waitingFor
	}
	return waitingFor.OK(), cmp.Or(drainability.CheckNodeAnnotations(candidate.Object), candidate.pods.BlockedBy, candidate.pods.CheckTolerations())
}

// yieldsToPendingPods reports whether removal only saves cost, and can still be canceled.
func yieldsToPendingPods(removal *clusterstate.Removal) bool {
	return removal.IsCancelable() && removal.Reason.SavesCost() && removal.Target != nil
}

// CancelRemovalsNeededBy cancels removals that only save cost, if more of pendingPods then fit without a scale-up.
func (p *Planner) CancelRemovalsNeededBy(pendingPods []*corev1.Pod) error {
	if len(pendingPods) == 0 || !slices.ContainsFunc(p.cluster.Removals(), yieldsToPendingPods) {
		return nil
	}
	ifRemoved, err := p.packAfter(p.ReserveCapacityForRemovals, pendingPods)
	if err != nil || len(ifRemoved.Unplaced) == 0 {
		return err
	}
	untaintYieldingNodes := func() error {
		return p.sim.SyncRemovalTaints(func(removal *clusterstate.Removal) bool { return removal.IsActive() && !yieldsToPendingPods(removal) })
	}
	ifKept, err := p.packAfter(untaintYieldingNodes, pendingPods)
	if err != nil || len(ifKept.Unplaced) >= len(ifRemoved.Unplaced) {
		return err
	}
	p.RecordScaleUpAfterEviction(ifRemoved)

	usedNodeNames := map[string]bool{}
	for _, placement := range ifKept.Placements {
		usedNodeNames[placement.Node] = true
	}
	yielding := sliceutil.Filter(p.cluster.Removals(), yieldsToPendingPods)
	// If the pods use none of these nodes, they need the capacity that the nodes' own pods would take.
	needsEvicteesCapacity := !slices.ContainsFunc(yielding, func(removal *clusterstate.Removal) bool { return usedNodeNames[removal.Node] })
	for _, removal := range yielding {
		if usedNodeNames[removal.Node] || needsEvicteesCapacity && len(removal.Moves) > 0 {
			p.cluster.CancelRemoval(removal, reason.Cause{Reason: reason.Needed})
		}
	}
	return nil
}

// packAfter returns how pods would be packed without a scale-up after change, which it rolls back.
func (p *Planner) packAfter(change func() error, pods []*corev1.Pod) (packing *binpack.Packing, err error) {
	err = p.sim.WithRollback(func() (err error) {
		if err := change(); err != nil {
			return err
		}
		packing, err = p.sim.PackWithoutScaleUp(pods)
		return err
	})
	return packing, err
}
