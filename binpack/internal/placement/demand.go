package placement

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
)

// Demand asks for the pods of a class to be placed. A caller that needs other parameters for a trial
// passes modified copies, and leaves the class unchanged.
type Demand struct {
	*PodClass
	// TargetCount is the PlacedCount to reach.
	TargetCount int
	// Offers is the subset of EligibleOffers that new nodes may come from.
	Offers bitset.Set
	// PodsPerNewNode, if positive, replaces the maxSkew of the class's hostname spread as the number of
	// pods to assign to each new node.
	PodsPerNewNode int
}

// RemainingCount returns the number of pods still to place.
func (d *Demand) RemainingCount() int { return d.TargetCount - d.placedCount }

// AllPlaced reports whether no demand has pods remaining.
func AllPlaced(demands []*Demand) bool {
	return !slices.ContainsFunc(demands, func(demand *Demand) bool { return demand.RemainingCount() > 0 })
}

// NewDemands returns a demand for each of Classes, with the TargetCount that targetCount returns.
func (s *State) NewDemands(targetCount func(*PodClass) int) []*Demand {
	slab, demands := make([]Demand, len(s.classes)), make([]*Demand, len(s.classes))
	for i, class := range s.classes {
		slab[i] = Demand{PodClass: class, TargetCount: targetCount(class), Offers: class.EligibleOffers}
		demands[i] = &slab[i]
	}
	return demands
}

// DemandAllPods returns demands for all pods, except those that are rejected whatever the node.
func (s *State) DemandAllPods() []*Demand {
	return s.NewDemands(func(class *PodClass) int {
		if !class.Rejection().OK() {
			return 0
		}
		return len(class.Pods)
	})
}

// DemandPlacedPods returns demands for the pods that the current plan places.
func (s *State) DemandPlacedPods() []*Demand { return s.NewDemands((*PodClass).PlacedCount) }

// CloneDemands returns copies of demands that the caller may modify.
func CloneDemands(demands []*Demand) []*Demand {
	slab, clones := make([]Demand, len(demands)), make([]*Demand, len(demands))
	for i, demand := range demands {
		slab[i] = *demand
		clones[i] = &slab[i]
	}
	return clones
}
