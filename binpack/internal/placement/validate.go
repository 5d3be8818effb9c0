package placement

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Validate makes the current plan valid as a whole. Each pod was filtered against the nodes added before
// it, but a later node can add a domain to its topology spread. Validate unbinds such pods and the rest of
// their gangs, and removes the new nodes that are left empty. It reports whether it unbound any pod.
func (s *State) Validate() (unbound bool) {
	countBefore := len(s.bindings)
	for mustReplay := s.needsRevalidation; !s.Canceled(); mustReplay = false {
		partialGangs := s.findPartialGangs()
		if !mustReplay && len(partialGangs) == 0 && !slices.ContainsFunc(s.newNodes, isEmpty) {
			break
		}
		plan := Plan{Bindings: sliceutil.Filter(s.bindings, func(binding Binding) bool { return !partialGangs[binding.Class.Gang] })}
		isUsed := map[*snapshot.NodeInfo]bool{}
		for _, binding := range plan.Bindings {
			isUsed[binding.Node] = true
		}
		for _, node := range s.newNodes {
			if isUsed[node] {
				plan.Nodes = append(plan.Nodes, node)
				plan.NodeOffers = append(plan.NodeOffers, s.OfferFor(node))
			}
		}
		s.replay(plan)
	}
	unbound = len(s.bindings) < countBefore
	s.hasUnderfilledNodes = s.hasUnderfilledNodes || unbound
	return unbound
}

// findPartialGangs returns the gangs that have both placed and unplaced pods.
func (s *State) findPartialGangs() map[string]bool {
	if s.options.Gang == nil {
		return nil
	}
	hasPlacedPods, partialGangs := map[string]bool{}, map[string]bool{}
	for _, class := range s.classes {
		hasPlacedPods[class.Gang] = hasPlacedPods[class.Gang] || class.placedCount > 0
	}
	for _, class := range s.classes {
		if class.Gang != "" && hasPlacedPods[class.Gang] && class.placedCount < len(class.Pods) {
			partialGangs[class.Gang] = true
		}
	}
	return partialGangs
}
