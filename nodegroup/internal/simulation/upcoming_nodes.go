package simulation

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

// UpcomingNodes returns the simulated nodes that are not ready yet.
func (s *Simulation) UpcomingNodes() ([]*clusterstate.Node, error) {
	err := s.applyQueuedPackings()
	return s.upcomingNodes, err
}

// StartingNodeNames maps the name of each simulated node that represents a starting node to that node's name.
func (s *Simulation) StartingNodeNames() map[string]string { return s.startingNodeNames }

// AddUpcomingNodes changes the snapshot to what the cluster is about to be. It adds a simulated node for
// each upcoming one, removes deleted nodes and taints unready ones. assumedFullByGroup counts, by group ID,
// the upcoming nodes that need no simulation.
func (s *Simulation) AddUpcomingNodes(assumedFullByGroup map[string]int) error {
	counts, requestedCounts := s.countUpcomingNodes(assumedFullByGroup)
	isNotReady := func(node *clusterstate.Node) bool { return node.Condition != clusterstate.Ready }
	if len(counts) == 0 && !slices.ContainsFunc(s.nodes, isNotReady) {
		return nil
	}
	newNodes, err := s.addNodes(counts, requestedCounts)
	if err != nil {
		return err
	}
	unmatchedByGroup := map[*clusterstate.Group][]*clusterstate.Node{}
	for _, upcoming := range s.TrackUpcomingNodes(newNodes) {
		unmatchedByGroup[upcoming.Group] = append(unmatchedByGroup[upcoming.Group], upcoming)
	}
	for _, node := range s.nodes {
		switch {
		case node.Condition == clusterstate.Ready:
		case node.Condition == clusterstate.Deleted:
			s.snapshot.RemoveNode(node.Name)
		case node.Condition == clusterstate.Starting && !node.IsBeingRemoved() && len(unmatchedByGroup[node.Group]) > 0:
			var upcoming *clusterstate.Node
			upcoming, unmatchedByGroup[node.Group] = takeMatchingNode(unmatchedByGroup[node.Group], node)
			err = s.substituteStartingNode(node, upcoming)
		default:
			err = s.snapshot.AddNode(withTaint(node.Object, corev1.TaintNodeNotReady))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// countUpcomingNodes returns how many nodes to simulate for each group, and how many of those are already
// requested. The others will replace nodes that are deleted first.
func (s *Simulation) countUpcomingNodes(assumedFullByGroup map[string]int) (counts, requestedCounts map[*clusterstate.Group]int) {
	counts, requestedCounts = map[*clusterstate.Group]int{}, map[*clusterstate.Group]int{}
	assumedFullByGroup = maps.Clone(assumedFullByGroup)
	for _, removal := range s.cluster.Removals() {
		group := s.cluster.GroupByID(removal.Group)
		if group == nil || !removal.IsActive() {
			continue
		}
		if removal.IsReplacedAfterDeletion() {
			counts[group]++
		}
		// The removal's pods must find their replacement nodes in the snapshot.
		for groupID := range removal.RequiredReadyNodes {
			delete(assumedFullByGroup, groupID)
		}
	}
	for _, group := range s.cluster.Groups {
		if count := group.UpcomingCount() - assumedFullByGroup[group.ID]; count > 0 {
			counts[group] += count
			requestedCounts[group] = count
		}
	}
	return counts, requestedCounts
}

// takeMatchingNode removes from unmatched the simulated node that represents starting: one in its zone, if
// the group has several zones.
func takeMatchingNode(unmatched []*clusterstate.Node, starting *clusterstate.Node) (match *clusterstate.Node, rest []*clusterstate.Node) {
	index := 0
	if starting.Group.ZoneDistribution() != nil {
		index = max(0, slices.IndexFunc(unmatched, func(node *clusterstate.Node) bool { return zones.FromNode(node.Object) == starting.Zone }))
	}
	unmatched[0], unmatched[index] = unmatched[index], unmatched[0]
	return unmatched[0], unmatched[1:]
}

// substituteStartingNode moves the pods of starting to upcoming, which shows it as it will be once it is
// ready, and removes starting from the snapshot.
func (s *Simulation) substituteStartingNode(starting, upcoming *clusterstate.Node) error {
	for _, pod := range slices.Collect(starting.View.Pods()) {
		role := drainability.ClassifyPod(pod, s.cluster.Now)
		if role != drainability.Workload && role != drainability.Terminating {
			continue
		}
		if err := s.snapshot.Place(pod, upcoming.Name); err != nil {
			return err
		}
	}
	s.snapshot.RemoveNode(starting.Name)
	if s.startingNodeNames == nil {
		s.startingNodeNames = map[string]string{}
	}
	s.startingNodeNames[upcoming.Name] = starting.Name
	return nil
}

// AddNextNodes adds to the snapshot the nodes that the groups would launch after their upcoming ones, as
// many as counts says, with their DaemonSet pods.
func (s *Simulation) AddNextNodes(counts map[*clusterstate.Group]int) ([]binpack.NewNode, error) {
	return s.addNodes(counts, nil)
}

// addNodes is AddNextNodes, except that requestedCounts of each group's nodes are the last of its upcoming
// nodes. That determines their zones.
func (s *Simulation) addNodes(counts, requestedCounts map[*clusterstate.Group]int) ([]binpack.NewNode, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return nil, err
	}
	var offers OfferSet
	for group, count := range counts {
		switch {
		case count <= 0 || group.Offer() == nil:
		case group.ZoneDistribution() != nil:
			start := group.UpcomingCount() - requestedCounts[group]
			offers.AddZones(group, group.ZoneDistribution().PredictZones(start, start+count))
		default:
			offers.AddGroup(group, count)
		}
	}
	if offers.IsEmpty() {
		return nil, nil
	}
	newNodes, err := s.snapshot.Expect(offers.offers)
	offers.restoreGroupIDs(newNodes)
	return newNodes, err
}

// AddEmptyNodes adds the new nodes of a packing to the snapshot, without the pods that it places on them.
func (s *Simulation) AddEmptyNodes(newNodes []binpack.NewNode) error {
	if err := s.applyQueuedPackings(); err != nil {
		return err
	}
	return s.snapshot.Apply(&binpack.Packing{NewNodes: newNodes})
}

// AddReadyNodes is AddEmptyNodes, and also appends the nodes to Nodes as ready destinations.
func (s *Simulation) AddReadyNodes(newNodes []binpack.NewNode) error {
	if err := s.AddEmptyNodes(newNodes); err != nil {
		return err
	}
	s.cluster.UndoLog.Set(&s.nodes, slices.Concat(s.nodes, s.describeNewNodes(newNodes, clusterstate.Ready)))
	return nil
}

// TrackUpcomingNodes appends newNodes, which must be in the snapshot, to UpcomingNodes. It returns the
// appended nodes.
func (s *Simulation) TrackUpcomingNodes(newNodes []binpack.NewNode) []*clusterstate.Node {
	nodes := s.describeNewNodes(newNodes, clusterstate.Starting)
	s.cluster.UndoLog.Set(&s.upcomingNodes, append(s.upcomingNodes, nodes...))
	return nodes
}

func (s *Simulation) describeNewNodes(newNodes []binpack.NewNode, condition clusterstate.Condition) []*clusterstate.Node {
	nodes := make([]*clusterstate.Node, len(newNodes))
	for i, newNode := range newNodes {
		view, _ := s.snapshot.Node(newNode.Name)
		nodes[i] = &clusterstate.Node{
			Index: clusterstate.SimulatedIndex, Name: newNode.Name, Object: view.Node(), View: view,
			Group: s.cluster.GroupByID(newNode.Offer), Condition: condition,
		}
	}
	return nodes
}
