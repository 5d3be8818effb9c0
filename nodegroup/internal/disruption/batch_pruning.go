package disruption

import (
	"cmp"
	"slices"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// These bound the additional packings for one batch: as many as have pruningNodeBudget nodes in total, and at
// least minPruningAttempts. The first drops most of the nodes, and a large batch takes long to pack.
const (
	pruningNodeBudget  = 8 * maxReplacementBatchSize
	minPruningAttempts = 2
)

// pruneBatch drops from batch the nodes that add too little to its saving, such as those that packing replaces
// with identical ones. It returns the other nodes, with their packing.
func (s *search) pruneBatch(batch []*Candidate, packing *binpack.Packing) ([]*Candidate, *binpack.Packing, error) {
	toKeep := s.listNodesWithoutSaving(batch, packing)
	for range max(minPruningAttempts, pruningNodeBudget/len(batch)) {
		if len(toKeep) == 0 {
			break
		}
		rest := sliceutil.Filter(batch, func(candidate *Candidate) bool { return !slices.Contains(toKeep, candidate) })
		restPacking, err := s.packBatch(rest)
		if err != nil {
			return nil, nil, err
		}
		keptPods, keptPrice := summarizeBatch(toKeep)
		if restPacking == nil || s.costs.meetsMinSavings(keptPrice, keptPrice-(packing.Cost-restPacking.Cost), len(keptPods)) {
			toKeep = toKeep[:len(toKeep)/2] // the saving depends on moving the pods of some of them
			continue
		}
		batch, packing = rest, restPacking
		toKeep = s.listNodesWithoutSaving(batch, packing)
	}
	return batch, packing, nil
}

// listNodesWithoutSaving returns the nodes of batch that seem to save too little in packing, fullest first. Those
// are the nodes of each component that does not save enough, and one node for each new node of the same group.
func (s *search) listNodesWithoutSaving(batch []*Candidate, packing *binpack.Packing) (nodes []*Candidate) {
	for _, component := range splitIntoComponents(batch, packing) {
		pods, oldPrice := summarizeBatch(component.oldNodes)
		newPrice, newCounts := 0.0, map[string]int{}
		for _, newNode := range component.newNodes {
			newPrice += s.cluster.GroupByID(newNode.Offer).Price()
			newCounts[newNode.Offer]++
		}
		savesEnough := s.costs.meetsMinSavings(oldPrice, oldPrice-newPrice, len(pods))
		s.sortFullestFirst(component.oldNodes)
		for _, candidate := range component.oldNodes {
			if !savesEnough || newCounts[candidate.Group.ID] > 0 {
				newCounts[candidate.Group.ID]--
				nodes = append(nodes, candidate)
			}
		}
	}
	s.sortFullestFirst(nodes)
	return nodes
}

func (s *search) sortFullestFirst(candidates []*Candidate) {
	slices.SortStableFunc(candidates, func(a, b *Candidate) int {
		return cmp.Compare(s.costs.computeMovedFraction(b), s.costs.computeMovedFraction(a))
	})
}

// A component is a connected component of the graph that links each old node to the new nodes of its pods.
type component struct {
	oldNodes []*Candidate
	newNodes []binpack.NewNode
}

// splitIntoComponents returns the components of packing, which is for the pods of batch.
func splitIntoComponents(batch []*Candidate, packing *binpack.Packing) []component {
	// This is a disjoint-set forest over the indexes of batch.
	parents := make([]int, len(batch))
	findRoot := func(index int) int {
		for parents[index] != index {
			index = parents[index]
		}
		return index
	}
	const noSource = -1
	sourceByNewNode := make(map[string]int, len(packing.NewNodes))
	for _, newNode := range packing.NewNodes {
		sourceByNewNode[newNode.Name] = noSource
	}
	nodeNameByPod := simulation.IndexByPod(packing.Placements)
	for i, candidate := range batch {
		parents[i] = i
		for _, pod := range candidate.reschedulablePods {
			if source, isNew := sourceByNewNode[nodeNameByPod[pod]]; isNew {
				if source != noSource {
					parents[findRoot(source)] = i
				}
				sourceByNewNode[nodeNameByPod[pod]] = i
			}
		}
	}

	components := make([]component, len(batch))
	for i, candidate := range batch {
		root := &components[findRoot(i)]
		root.oldNodes = append(root.oldNodes, candidate)
	}
	for _, newNode := range packing.NewNodes {
		root := &components[findRoot(sourceByNewNode[newNode.Name])] // each new node has a pod
		root.newNodes = append(root.newNodes, newNode)
	}
	return slices.DeleteFunc(components, func(c component) bool { return len(c.oldNodes) == 0 })
}
