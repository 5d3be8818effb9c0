package simulation

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// FilterDestinations returns those of nodes for which IsDestination is true.
func (s *Simulation) FilterDestinations(nodes []*clusterstate.Node) []*clusterstate.Node {
	return sliceutil.Filter(nodes, s.IsDestination)
}

// NewDestinations returns the nodes on which Drain may reschedule pods. A pod goes to one of fallback only
// if it fits on none of preferred.
func (s *Simulation) NewDestinations(preferred, fallback []*clusterstate.Node) (*binpack.Hosts, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return nil, err
	}
	return s.snapshot.Hosts(listViews(preferred), listViews(fallback))
}

func listViews(nodes []*clusterstate.Node) []binpack.NodeView {
	views := make([]binpack.NodeView, len(nodes))
	for i, node := range nodes {
		views[i] = node.View
	}
	return views
}

// Drain cordons node, reschedules pods from it onto destinations, and marks those nodes as needed. hints,
// which may be nil, names the node to try first for each pod. If a pod fits nowhere, Drain changes nothing
// and returns the cause.
func (s *Simulation) Drain(node *clusterstate.Node, pods []*corev1.Pod, destinations *binpack.Hosts, hints map[*corev1.Pod]string) ([]binpack.Placement, reason.Cause, error) {
	if err := cmp.Or(s.ctx.Err(), s.applyQueuedPackings()); err != nil {
		return nil, reason.Cause{}, err
	}
	moves, unplaced, err := destinations.Drain(node.Name, pods, hints)
	if err != nil {
		return nil, reason.Cause{}, err
	}
	if unplaced != nil {
		return nil, reason.Cause{Reason: reason.NoPlace, Subject: podkey.Name(unplaced.Pod), Rejection: unplaced.Cause}, nil
	}
	s.markDestinationsNeeded(moves)
	return moves, reason.Cause{}, nil
}

// ConsumePDBs deducts each of usages from its PDB. A transaction can roll it back.
func (s *Simulation) ConsumePDBs(usages []drainability.PDBUsage) {
	for _, usage := range usages {
		s.cluster.UndoLog.Set(&usage.Budget.Remaining, usage.Budget.Remaining-1)
	}
}

// RemoveNode removes a drained node from the snapshot.
func (s *Simulation) RemoveNode(node *clusterstate.Node) {
	s.SetPlannedForRemoval(node, true)
	s.snapshot.RemoveNode(node.Name)
}

// Repack packs running pods, whose nodes are to be removed, onto the other destinations and new nodes of
// groups, with the constraints of DrainKeepingSpread. rounds is binpack.Config.Rounds.
func (s *Simulation) Repack(pods []*corev1.Pod, groups []*clusterstate.Group, rounds int) (*binpack.Packing, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return nil, err
	}
	return s.packWithinGroupLimit(groups, func(offers []binpack.Offer) (*binpack.Packing, error) {
		return s.repackKeepingSpread(pods, offers, rounds)
	})
}

// RepackOnto is Repack with at most maxCounts new nodes of each group.
func (s *Simulation) RepackOnto(pods []*corev1.Pod, maxCounts map[*clusterstate.Group]int, rounds int) (*binpack.Packing, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return nil, err
	}
	var offers OfferSet
	for group, count := range maxCounts {
		offers.AddGroup(group, count)
	}
	return s.repackKeepingSpread(pods, offers.offers, rounds)
}

// CanReschedule reports whether all of the running pods find a node when the scheduler's scores choose it,
// and not the plan.
func (s *Simulation) CanReschedule(pods []*corev1.Pod) (bool, error) {
	if len(pods) == 0 {
		return true, nil
	}
	if err := s.applyQueuedPackings(); err != nil {
		return false, err
	}
	packing, err := s.snapshot.Repack(s.ctx, pods, s.listExcludedNodeNames(), nil, binpack.Config{Rounds: 1})
	if err != nil {
		return false, err
	}
	return packing.SchedulerVerified && len(packing.Unplaced) == 0, nil
}

// listExcludedNodeNames returns the nodes in the snapshot that are no destinations.
func (s *Simulation) listExcludedNodeNames() (names []string) {
	for _, nodes := range [...][]*clusterstate.Node{s.nodes, s.upcomingNodes} {
		for _, node := range nodes {
			if s.IsDestination(node) {
				continue
			}
			if _, found := s.snapshot.Node(node.Name); found {
				names = append(names, node.Name)
			}
		}
	}
	return names
}
