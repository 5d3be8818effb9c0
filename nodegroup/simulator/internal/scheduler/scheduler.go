package scheduler

import (
	"cmp"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Indexes of the resources that the scores read. Other resources get an index on first use.
const (
	cpuIndex = iota
	memoryIndex
	podsIndex
)

// Scheduler holds the nodes and the pods that are assigned to them.
type Scheduler struct {
	random          *rand.Rand
	resourceIndexes map[corev1.ResourceName]int
	classes         []*Class
	affinityTerms   []*affinityTerm // of all classes

	nodes []*Node
	// searchOrder interleaves the zones. It is nil after the nodes have changed.
	searchOrder    []*Node
	nextStartIndex int

	// capacityVersion counts node changes and pod removals, and placementVersion counts all changes.
	// A class that fitted no node is not searched again until the version that affects it changes.
	capacityVersion, placementVersion int
}

// Node is a node with the total requests of its pods.
type Node struct {
	object      *corev1.Node
	allocatable []int64 // by resource index
	requested   []int64
	// nonZeroRequested has CPU and memory, with defaults for containers that request none.
	nonZeroRequested [2]int64
	hostPorts        []corev1.ContainerPort
}

// Name returns the node's name.
func (n *Node) Name() string { return n.object.Name }

// Utilization returns the highest fraction that is requested of any resource, pod slots aside.
func (n *Node) Utilization() float64 {
	var highest float64
	for index, allocatable := range n.allocatable {
		if index != podsIndex && allocatable > 0 {
			highest = max(highest, float64(n.requested[index])/float64(allocatable))
		}
	}
	return min(1, highest)
}

// New returns a scheduler without nodes. random breaks ties between scores.
func New(random *rand.Rand) *Scheduler {
	return &Scheduler{
		random: random,
		resourceIndexes: map[corev1.ResourceName]int{
			corev1.ResourceCPU: cpuIndex, corev1.ResourceMemory: memoryIndex, corev1.ResourcePods: podsIndex,
		},
		capacityVersion:  1,
		placementVersion: 1,
	}
}

// AddNode adds a node without pods.
func (s *Scheduler) AddNode(object *corev1.Node) *Node {
	node := &Node{}
	s.nodes = append(s.nodes, node)
	s.UpdateNode(node, object)
	return node
}

// UpdateNode replaces the node's object and keeps its pods.
func (s *Scheduler) UpdateNode(node *Node, object *corev1.Node) {
	if node.object == nil || readZone(node.object) != readZone(object) {
		s.searchOrder = nil
	}
	node.object = object
	requests := s.indexResources(kubeobj.Allocatable(object))
	node.allocatable = make([]int64, len(s.resourceIndexes))
	for _, request := range requests {
		node.allocatable[request.index] = request.amount
	}
	node.requested = append(node.requested, make([]int64, len(node.allocatable)-len(node.requested))...)
	s.recordCapacityChange()
}

// RemoveNode removes a node whose pods have been removed.
func (s *Scheduler) RemoveNode(node *Node) {
	s.nodes = slices.DeleteFunc(s.nodes, func(other *Node) bool { return other == node })
	s.searchOrder = nil
	s.recordCapacityChange()
}

// AddPod assigns a pod of the class to the node, whether or not it fits.
func (s *Scheduler) AddPod(class *Class, node *Node, terminating bool) {
	s.updateUsage(class, node, terminating, 1)
	node.hostPorts = append(node.hostPorts, class.hostPorts...)
	s.placementVersion++
}

// RemovePod reverts a call of AddPod with the same arguments.
func (s *Scheduler) RemovePod(class *Class, node *Node, terminating bool) {
	s.updateUsage(class, node, terminating, -1)
	for _, port := range class.hostPorts {
		index := slices.Index(node.hostPorts, port)
		node.hostPorts = slices.Delete(node.hostPorts, index, index+1)
	}
	s.recordCapacityChange()
}

func (s *Scheduler) recordCapacityChange() {
	s.capacityVersion++
	s.placementVersion++
}

func (s *Scheduler) updateUsage(class *Class, node *Node, terminating bool, delta int) {
	node.requested = append(node.requested, make([]int64, len(s.resourceIndexes)-len(node.requested))...)
	for _, request := range class.requests {
		node.requested[request.index] += int64(delta) * request.amount
	}
	for index, amount := range class.nonZeroRequests {
		node.nonZeroRequested[index] += int64(delta) * amount
	}
	counts := class.podCounts[node]
	counts.total += delta
	if !terminating {
		counts.active += delta
	}
	if counts.total == 0 {
		delete(class.podCounts, node)
		return
	}
	class.podCounts[node] = counts
}

// SelectNode returns the feasible node with the highest score for a pod of the class, or nil.
func (s *Scheduler) SelectNode(class *Class) *Node {
	version := s.capacityVersion
	if class.dependsOnOtherPods() {
		version = s.placementVersion
	}
	if class.infeasibleVersion == version {
		return nil
	}
	feasible := s.findFeasibleNodes(class)
	if len(feasible) == 0 {
		class.infeasibleVersion = version
		return nil
	}
	var best *Node
	var bestScore int64
	tieCount := 0
	for index, score := range s.scoreNodes(class, feasible) {
		if best == nil || score > bestScore {
			bestScore, tieCount = score, 0
		}
		if score < bestScore {
			continue
		}
		// Reservoir sampling gives each node with the best score the same probability.
		tieCount++
		if s.random.IntN(tieCount) == 0 {
			best = feasible[index]
		}
	}
	return best
}

// findFeasibleNodes resumes the search where the previous one stopped.
func (s *Scheduler) findFeasibleNodes(class *Class) []*Node {
	if len(s.nodes) == 0 {
		return nil
	}
	if s.searchOrder == nil {
		s.searchOrder = interleaveZones(s.nodes)
	}
	topology := s.newTopologyFilter(class)
	limit := feasibleNodeLimit(len(s.nodes))
	feasible := make([]*Node, 0, limit)
	for range s.searchOrder {
		s.nextStartIndex %= len(s.searchOrder)
		node := s.searchOrder[s.nextStartIndex]
		s.nextStartIndex++
		if class.FitsCapacity(node) && class.MatchesNode(node.object) && topology.accepts(node) {
			feasible = append(feasible, node)
		}
		if len(feasible) == limit {
			break
		}
	}
	return feasible
}

// feasibleNodeLimit applies the default percentageOfNodesToScore, which falls as the cluster grows.
func feasibleNodeLimit(nodeCount int) int {
	const minNodes, basePercent, minPercent, nodesPerPercent = 100, 50, 5, 125
	percent := max(minPercent, basePercent-nodeCount/nodesPerPercent)
	return min(nodeCount, max(minNodes, nodeCount*percent/100))
}

// interleaveZones orders the nodes so that one of each zone comes in turn.
func interleaveZones(nodes []*Node) []*Node {
	zoneSizes := map[string]int{}
	indexInZone := make(map[*Node]int, len(nodes))
	for _, node := range nodes {
		zone := readZone(node.object)
		indexInZone[node] = zoneSizes[zone]
		zoneSizes[zone]++
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *Node) int {
		return cmp.Compare(indexInZone[a], indexInZone[b])
	})
}

func readZone(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

type resourceAmount struct {
	index  int
	amount int64
}

// indexResources converts the positive quantities of a list, and assigns indexes to new resource names.
func (s *Scheduler) indexResources(list corev1.ResourceList) []resourceAmount {
	amounts := make([]resourceAmount, 0, len(list)+1)
	for name, quantity := range list {
		if _, ok := s.resourceIndexes[name]; !ok {
			s.resourceIndexes[name] = len(s.resourceIndexes)
		}
		if amount := kubeobj.Units(name, quantity); amount > 0 {
			amounts = append(amounts, resourceAmount{s.resourceIndexes[name], amount})
		}
	}
	return amounts
}
