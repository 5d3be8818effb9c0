package disruption

import (
	"cmp"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
)

// rank orders candidates for removal: by ascending tier, and then by descending score.
type rank struct {
	tier  tier
	score float64
}

type tier int

// Nodes that are already unneeded keep their precedence. If the search chose other nodes in each pass, none
// might stay unneeded for long enough.
const (
	tierEmpty tier = iota
	tierUnneededLongEnough
	tierUnneeded
	tierNoDestination // it accepts no pods, so keeping it helps no other removal
	tierDefault
	tierFailedValidation
)

// The weights of a candidate's score. They are empirical: check a change with shrinkbench.
const (
	// A resource's weight grows with this power of its ratio of demand to free capacity, so that the
	// scarcest resource dominates.
	scarcityExponent = 4
	// Free capacity counts as at least demand divided by this, which keeps the weights finite.
	minFreeDivisor = 100
	// movedFractionPenalty lowers the score of a full node, since fewer moves are better.
	movedFractionPenalty = 0.3
	// pdbUsagePenalty lowers the score for each eviction under a PDB, which may block another node's removal.
	pdbUsagePenalty = 0.05
)

const (
	// preferredCapacityFraction is the part of the candidates' requests for which the preferred destinations
	// get capacity. More would keep nodes that could be removed.
	preferredCapacityFraction = 0.9
	// minBatchSizeForPreferring is the batch size below which too few candidates are left to set any aside.
	minBatchSizeForPreferring = 3
)

func (p *Planner) computeTier(candidate *Candidate) tier {
	_, isUnneeded := p.state.UnneededSince[candidate.Name]
	switch {
	case len(candidate.pods.Workloads) == 0:
		return tierEmpty
	case p.hasRecentValidationFailure(candidate.Node):
		return tierFailedValidation
	case isUnneeded && p.isUnneededLongEnough(candidate.Node):
		return tierUnneededLongEnough
	case isUnneeded:
		return tierUnneeded
	case !p.sim.IsDestination(candidate.Node):
		return tierNoDestination
	}
	return tierDefault
}

// sortByRank scores the candidates of pool and sorts it. Within a tier, the nodes come first that cost the
// most for the capacity that they provide.
func (s *search) sortByRank(pool []*Candidate) {
	weights := s.computeScarcityWeights()
	for _, candidate := range pool {
		capacity := weights.dot(toVector(candidate.Requested)) + weights.dot(s.costs.computeUsableCapacity(candidate.Node))
		moveFactor := 1 - movedFractionPenalty*s.costs.computeMovedFraction(candidate)
		pdbDivisor := 1 + pdbUsagePenalty*float64(len(candidate.pods.PDBUsages))
		candidate.rank.score = moveFactor / pdbDivisor * s.costs.computeNodeCost(candidate.Node) / max(capacity, math.SmallestNonzeroFloat64)
	}
	slices.SortFunc(pool, func(a, b *Candidate) int {
		if a.rank != b.rank {
			return cmp.Or(cmp.Compare(a.rank.tier, b.rank.tier), cmp.Compare(b.rank.score, a.rank.score))
		}
		return cmp.Compare(a.Name, b.Name)
	})
}

// sumFreeCapacity returns the simulated free capacity of all destinations.
func (s *search) sumFreeCapacity() (free vector) {
	for _, node := range s.sim.Nodes() {
		if s.sim.IsDestination(node) {
			for i, amount := range toVector(node.View.Free()) {
				free[i] += max(0, amount)
			}
		}
	}
	return free
}

// computeScarcityWeights returns the value of one unit of each resource, given the simulated free capacity.
func (s *search) computeScarcityWeights() (weights vector) {
	free := s.sumFreeCapacity()
	for i, demand := range s.costs.demand {
		if demand > 0 {
			weights[i] = math.Pow(demand/(free[i]+demand/minFreeDivisor), scarcityExponent) / demand
		}
	}
	return weights
}

// selectDestinations returns the destinations for the first batchSize candidates of pool, which is sorted
// by rank.
//
// It prefers the nodes that are kept anyway. In a large cluster it also prefers candidates from the end of
// pool, until the preferred nodes could hold most of the others' pods. With that choice, a pod can go to a
// node whose free resources match its requests.
func (s *search) selectDestinations(pool []*Candidate, batchSize int) (*binpack.Hosts, error) {
	capacityToMove := func(candidate *Candidate) float64 {
		return preferredCapacityFraction * s.costs.normalize(toVector(candidate.reschedulableRequests))
	}
	inPool, missingCapacity := s.cluster.NewNodeSet(), 0.0
	for _, candidate := range pool {
		inPool[candidate.Index] = true
		missingCapacity += capacityToMove(candidate)
	}
	preferred := make([]*clusterstate.Node, 0, len(s.sim.Nodes()))
	prefer := func(node *clusterstate.Node) {
		preferred = append(preferred, node)
		missingCapacity -= s.costs.normalize(s.costs.computeUsableCapacity(node))
	}
	for _, node := range s.sim.Nodes() {
		if !inPool.Contains(node) && s.sim.IsDestination(node) {
			prefer(node)
		}
	}
	fallback := make([]*clusterstate.Node, 0, len(pool))
	for i, candidate := range slices.Backward(pool) {
		switch {
		case !s.sim.IsDestination(candidate.Node):
		case missingCapacity > 0 && batchSize >= minBatchSizeForPreferring && i >= batchSize && len(candidate.reschedulablePods) > 0:
			prefer(candidate.Node)
			missingCapacity -= capacityToMove(candidate)
		default:
			fallback = append(fallback, candidate.Node)
		}
	}
	return s.sim.NewDestinations(preferred, fallback)
}
