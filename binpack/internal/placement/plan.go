package placement

import (
	"maps"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Plan is a copy of a State's new nodes and bindings, to compare with others and to restore.
type Plan struct {
	// Nodes are the new nodes that Bindings refer to. They are detached once the State rolls back.
	Nodes []*snapshot.NodeInfo
	// NodeOffers has the offer that Restore uses for each of Nodes.
	NodeOffers []*Offer
	Bindings   []Binding
}

// Copy returns the current plan.
func (s *State) Copy() Plan {
	return Plan{Nodes: slices.Clone(s.newNodes), NodeOffers: s.NodeOffers(), Bindings: slices.Clone(s.bindings)}
}

// NodeOffers returns a new slice with the offer of each of NewNodes.
func (s *State) NodeOffers() []*Offer {
	nodeOffers := make([]*Offer, len(s.newNodes))
	for i, node := range s.newNodes {
		nodeOffers[i] = s.OfferFor(node)
	}
	return nodeOffers
}

// SumPrices returns the cost of one node for each element of nodeOffers.
func SumPrices(nodeOffers []*Offer) (cost float64) {
	for _, offer := range nodeOffers {
		cost += offer.Price
	}
	return cost
}

// Restore replaces the current plan by plan, less whatever Validate removes.
func (s *State) Restore(plan Plan) {
	s.replay(plan)
	s.Validate()
}

// KeepIfBetter calls change, which gets a copy of the current plan and must leave a valid one. It keeps the
// result if that is an improvement, and otherwise restores the copy, which change must not modify.
func (s *State) KeepIfBetter(change func(previous Plan)) (improved bool) {
	previous := s.Copy()
	change(previous)
	if s.isBetterThan(previous) {
		return true
	}
	s.Restore(previous)
	return false
}

// costTolerance is the relative difference in cost that is attributed to rounding.
const costTolerance = 1e-9

// isBetterThan reports whether the current plan places more pods than other, at the highest priority where
// they differ, or else costs less.
func (s *State) isBetterThan(other Plan) bool {
	differenceByPriority := map[int32]int{}
	for _, binding := range s.bindings {
		differenceByPriority[binding.Class.Priority()]++
	}
	for _, binding := range other.Bindings {
		differenceByPriority[binding.Class.Priority()]--
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(differenceByPriority))) {
		if difference := differenceByPriority[priority]; difference != 0 {
			return difference > 0
		}
	}
	return s.Cost() < SumPrices(other.NodeOffers)*(1-costTolerance)
}

// replay resets the State, adds all nodes of plan, and then makes each of its bindings that the filters accept.
func (s *State) replay(plan Plan) {
	s.Reset(plan.NodeOffers)
	replacements := make(map[*snapshot.NodeInfo]*snapshot.NodeInfo, len(plan.Nodes))
	for i, node := range plan.Nodes {
		replacements[node] = s.newNodes[i]
	}
	rejected := Assignments{}
	for _, binding := range plan.Bindings {
		node := binding.Node
		if node.Template() != nil {
			node = replacements[node]
		}
		if s.Filter(binding.Class, node).OK() {
			s.Place(binding.Class, node)
		} else {
			rejected.Add(binding.Class, node, 1)
		}
	}
	if len(rejected) > 0 {
		s.ApplyAssignments(s.DemandAllPods(), rejected)
	}
}
