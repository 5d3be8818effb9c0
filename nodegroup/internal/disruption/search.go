package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// batchDivisor sets the size of a batch: the candidates are ranked again after this fraction of the
// remaining ones. Ranking reads all nodes, so it is too slow to repeat after each removal.
const batchDivisor = 12

// searchResult is one way to reduce the cluster's cost.
type searchResult struct {
	commands []Command
	// keptBecause holds the last cause for each candidate whose removal failed.
	keptBecause map[*Candidate]reason.Cause
}

// A search is one greedy attempt to remove and replace candidates.
type search struct {
	*Planner
	costs  *costModel
	result searchResult
}

// findBestCommands searches in up to two orders, and returns the result with the greater net savings. It
// leaves the simulation unchanged.
func (p *Planner) findBestCommands(candidates []*Candidate) (searchResult, error) {
	for _, candidate := range candidates {
		candidate.rank.tier = p.computeTier(candidate)
	}
	costs := p.newCostModel(candidates)
	best, err := p.runSearch(costs, candidates, (*search).removeThenReplace)
	if err != nil {
		return searchResult{}, err
	}
	if len(costs.replacementGroups) > 0 {
		// Removing first can fill a node that would better have been replaced.
		other, err := p.runSearch(costs, candidates, (*search).replaceThenRemove)
		if err != nil {
			return searchResult{}, err
		}
		if costs.computeNetSavings(other.commands) > costs.computeNetSavings(best.commands)*(1+roundingTolerance) {
			best = other
		}
	}
	if len(costs.replacementGroups) > 0 || len(p.state.ReplaceableNodes) > 0 {
		p.recordReplacementSearch(best.commands)
	}
	return best, nil
}

func (p *Planner) runSearch(costs *costModel, candidates []*Candidate, strategy func(*search, []*Candidate) error) (searchResult, error) {
	s := &search{Planner: p, costs: costs, result: searchResult{keptBecause: map[*Candidate]reason.Cause{}}}
	err := p.sim.WithRollback(func() error { return strategy(s, candidates) })
	return s.result, err
}

func (s *search) removeThenReplace(candidates []*Candidate) error {
	if err := s.removeAtomicGroups(candidates); err != nil {
		return err
	}
	if err := s.removeInBatches(candidates); err != nil {
		return err
	}
	return s.replaceWithCheaperNodes(s.costs.replaceableNodes)
}

// replaceThenRemove removes the empty nodes and replaces one batch of nodes before it continues as
// removeThenReplace. It stops if that batch fails, since the rest would only repeat that search.
func (s *search) replaceThenRemove(candidates []*Candidate) error {
	empty := sliceutil.Filter(candidates, func(candidate *Candidate) bool { return candidate.rank.tier == tierEmpty })
	if err := s.removeInBatches(empty); err != nil {
		return err
	}
	replaceable := sliceutil.Filter(s.costs.replaceableNodes, func(candidate *Candidate) bool {
		return candidate.rank.tier != tierEmpty && candidate.rank.tier != tierFailedValidation
	})
	if replaced, err := s.replaceFirstBatch(replaceable); err != nil || !replaced {
		return err
	}
	return s.removeThenReplace(candidates)
}

// dropUnavailable deletes from pool, in place, the candidates that have received pods or are already removed.
func (s *search) dropUnavailable(pool []*Candidate) []*Candidate {
	return slices.DeleteFunc(pool, func(candidate *Candidate) bool {
		return s.sim.IsNeeded(candidate.Node) || s.sim.IsPlannedForRemoval(candidate.Node)
	})
}

// removeInBatches tries each of candidates once, except those of atomic groups. A pod moves at most once,
// so a node that receives one is kept. The least useful nodes are therefore tried first, and their pods
// are moved to the most useful ones.
func (s *search) removeInBatches(candidates []*Candidate) error {
	pool := sliceutil.Filter(candidates, func(candidate *Candidate) bool { return !candidate.Group.ScalesDownAtomically() })
	pool = s.dropUnavailable(pool)
	for len(pool) > 0 {
		s.sortByRank(pool)
		batchSize := (len(pool) + batchDivisor - 1) / batchDivisor
		destinations, err := s.selectDestinations(pool, batchSize)
		if err != nil {
			return err
		}
		for _, candidate := range pool[:batchSize] {
			if err := s.removeNode(candidate, destinations); err != nil {
				return err
			}
		}
		pool = s.dropUnavailable(pool[batchSize:])
	}
	return nil
}

// removeNode adds a command that removes candidate, if its pods fit on destinations.
func (s *search) removeNode(candidate *Candidate, destinations *binpack.Hosts) error {
	if s.sim.IsNeeded(candidate.Node) {
		return nil
	}
	group := candidate.Group
	evictionCost := s.costs.computeEvictionCost(len(candidate.pods.Workloads))
	if candidate.methodReason == reason.Consolidated && group.HourlyPrice != nil && group.Price() < evictionCost {
		s.result.keptBecause[candidate] = reason.Cause{Reason: reason.InsufficientSavings}
		return nil
	}
	_, err := s.tryCommand(func(command *Command) (bool, error) {
		return s.simulateRemoval(command, candidate, candidate.methodReason, destinations, nil)
	})
	return err
}

// removeAtomicGroups adds a command for each group that scales down atomically, if all of its nodes are
// among candidates and can be removed.
func (s *search) removeAtomicGroups(candidates []*Candidate) error {
	candidatesByGroup := map[*clusterstate.Group][]*Candidate{}
	for _, candidate := range candidates {
		if candidate.Group.ScalesDownAtomically() {
			candidatesByGroup[candidate.Group] = append(candidatesByGroup[candidate.Group], candidate)
			s.result.keptBecause[candidate] = reason.Cause{Reason: reason.AtomicScaleDownFailed}
		}
	}
	for _, group := range s.cluster.Groups {
		members := candidatesByGroup[group]
		// Resizing a group to zero would also delete the instances that have no node.
		hasOtherInstances := group.UpcomingCount() > 0 || !group.Can.Delete && group.FailedCount > 0
		if len(members) == 0 || len(members) < len(group.Nodes) || hasOtherInstances {
			continue
		}
		_, err := s.tryCommand(func(command *Command) (bool, error) { return s.simulateGroupRemoval(command, group, members) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *search) simulateGroupRemoval(command *Command, group *clusterstate.Group, members []*Candidate) (removed bool, err error) {
	// The members are drained together, so one allowed eviction is enough for all of them.
	for _, member := range members {
		if cause := member.pods.CheckPDBs(); !cause.OK() {
			s.result.keptBecause[member] = cause
			return false, nil
		}
	}
	otherNodes := sliceutil.Filter(s.sim.Nodes(), func(node *clusterstate.Node) bool { return node.Group != group && s.sim.IsDestination(node) })
	destinations, err := s.sim.NewDestinations(otherNodes, nil)
	if err != nil {
		return false, err
	}
	for _, member := range members {
		if s.sim.IsNeeded(member.Node) {
			return false, nil
		}
		if removed, err := s.simulateRemoval(command, member, member.methodReason, destinations, nil); !removed {
			return false, err
		}
	}
	return true, nil
}

// tryCommand calls build in a transaction. If that returns true, the command becomes part of the result.
func (s *search) tryCommand(build func(*Command) (bool, error)) (added bool, err error) {
	var command Command
	added, err = s.sim.RunTransaction(func() (bool, error) { return build(&command) })
	if added {
		s.result.commands = append(s.result.commands, command)
	}
	return added, err
}

// simulateRemoval drains candidate onto destinations, removes it and adds it to command. If that fails, it
// records the cause, and the caller must roll its transaction back.
func (s *search) simulateRemoval(command *Command, candidate *Candidate, removalReason reason.Code, destinations *binpack.Hosts, hints map[*corev1.Pod]string) (removed bool, err error) {
	cause := s.cluster.ReserveRemoval(candidate.Node)
	if cause.OK() && !candidate.Group.ScalesDownAtomically() { // simulateGroupRemoval checks such a group
		cause = candidate.pods.CheckPDBs()
	}
	var moves []binpack.Placement
	if cause.OK() {
		moves, cause, err = s.drainKeepingSpread(candidate, destinations, hints)
	}
	if err != nil || !cause.OK() {
		s.result.keptBecause[candidate] = cause
		return false, err
	}
	s.sim.RemoveNode(candidate.Node)
	command.Removals = append(command.Removals, NodeRemoval{Candidate: candidate, Reason: removalReason, Moves: moves})
	command.Saving += candidate.Group.Price()
	return true, nil
}
