package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// A class first chooses among minSampleSize + sampleSizePerPod × its remaining pods candidate nodes. In a
// cluster with much free capacity a good node is among the first few hundred, and a search of all nodes
// would take time proportional to classes × nodes.
const (
	minSampleSize    = 256
	sampleSizePerPod = 4
)

// PlaceOnCurrentNodes places as much of demands as fits on the existing nodes and on the new nodes
// added so far.
func (s *State) PlaceOnCurrentNodes(demands []*Demand) {
	if len(s.snapshot.ExistingNodes())+len(s.newNodes) == 0 {
		return
	}
	for firstPass := true; ; firstPass = false {
		countBefore := len(s.bindings)
		for _, demand := range demands {
			if firstPass || demand.DependsOnOtherPods() || s.snapshot.HasUncachedFilters() {
				s.PlaceDemand(demand, nil)
			}
		}
		if len(s.bindings) == countBefore {
			return
		}
	}
}

// PlaceDemand is one pass of PlaceOnCurrentNodes for one demand. If unblock is not nil, it is called
// whenever no node accepts another pod, and placing continues if it returns true.
func (s *State) PlaceDemand(demand *Demand, unblock func() bool) {
	if demand.RemainingCount() == 0 || s.Canceled() {
		return
	}
	if demand.NominatedNode != nil {
		s.FillNode(demand, demand.NominatedNode)
	}
	sampleSize := minSampleSize + sampleSizePerPod*demand.RemainingCount()
	candidates := s.findCandidates(demand.PodClass, sampleSize)
	if len(candidates) < sampleSize {
		s.placeOnCandidates(demand, candidates, unblock)
		return
	}
	s.placeOnCandidates(demand, candidates, nil)
	if demand.RemainingCount() > 0 {
		s.placeOnCandidates(demand, s.findCandidates(demand.PodClass, math.MaxInt), unblock)
	}
}

// NodesWithCapacity returns the existing nodes that have the CPU and memory of the smallest pending
// requests. A cluster with pending pods usually has few. The first call's result is valid for every
// plan, because plans only add pods.
func (s *State) NodesWithCapacity() []*snapshot.NodeInfo {
	if s.nodesWithCapacity != nil {
		return s.nodesWithCapacity
	}
	var minCPU, minMemory int64 = math.MaxInt64, math.MaxInt64
	for _, class := range s.classes {
		minCPU = min(minCPU, class.Requests().Get(resources.CPU))
		minMemory = min(minMemory, class.Requests().Get(resources.Memory))
	}
	s.nodesWithCapacity = []*snapshot.NodeInfo{}
	for _, node := range s.snapshot.ExistingNodes() {
		available := node.Available()
		if node != s.options.ExcludedNode && max(0, available[resources.CPU]) >= minCPU && max(0, available[resources.Memory]) >= minMemory {
			s.nodesWithCapacity = append(s.nodesWithCapacity, node)
		}
	}
	return s.nodesWithCapacity
}

// findCandidates returns up to maxCount nodes that may fit a pod of class, best fit first: by ascending
// available resources per pod that fits. The next call overwrites the result.
func (s *State) findCandidates(class *PodClass, maxCount int) []Candidate {
	candidates := s.candidateBuffer[:0]
	existing := s.NodesWithCapacity()

	// The search is circular over existing and then new nodes, and resumes where the last one stopped.
	firstIndex, endIndex := 0, len(existing)+len(s.newNodes)
	if class.fitsNoExistingNode {
		firstIndex = len(existing)
	}
	startIndex := s.nextSearchIndex
	if startIndex < firstIndex || startIndex >= endIndex {
		startIndex = firstIndex
	}
	for offset := range endIndex - firstIndex {
		index := startIndex + offset
		if index >= endIndex {
			index -= endIndex - firstIndex
		}
		var node *snapshot.NodeInfo
		if index < len(existing) {
			node = existing[index]
		} else {
			node = s.newNodes[index-len(existing)]
		}
		if class.MayFit(node) {
			count := node.Available().CountFitting(class.Requests())
			candidates = append(candidates, Candidate{node, count, s.WeighResources(node.Available()) / float64(count)})
		}
		if len(candidates) >= maxCount {
			s.nextSearchIndex = index + 1
			break
		}
	}
	slices.SortFunc(candidates, func(a, b Candidate) int {
		if a.availablePerPod != b.availablePerPod {
			return cmp.Compare(a.availablePerPod, b.availablePerPod)
		}
		return cmp.Compare(a.Node.Name(), b.Node.Name())
	})
	s.candidateBuffer = candidates
	return candidates
}
