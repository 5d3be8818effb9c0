package disruption

import (
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

const (
	// maxReplacementFailures bounds the packings without result in one search.
	maxReplacementFailures = 16
	// minPartialReplacementFailures is the part of that bound that is reserved for partial replacements.
	minPartialReplacementFailures = 2
	// maxReplacementBatchSize is how many nodes are replaced at once if the scheduler places the pods. With
	// more, small pods fill the nodes that were meant for large ones.
	maxReplacementBatchSize = 16
)

// replaceWithCheaperNodes replaces the most wasteful of candidates. It then tries partial replacements: the
// nodes that save enough only if some of their pods move to free capacity on other nodes.
func (s *search) replaceWithCheaperNodes(candidates []*Candidate) error {
	if len(s.costs.replacementGroups) == 0 {
		return nil
	}
	failureCount, err := s.replaceInBatches(s.rankReplaceable(candidates, s.canSaveAlone), maxReplacementFailures-minPartialReplacementFailures)
	if err != nil {
		return err
	}
	freeCapacity := s.sumFreeCapacity()
	needsFreeCapacity := func(candidate *Candidate) bool {
		return !s.canSaveAlone(candidate) && s.costs.estimateMaxSaving(candidate, freeCapacity) >= s.costs.minSaving
	}
	_, err = s.replaceInBatches(s.rankReplaceable(candidates, needsFreeCapacity), maxReplacementFailures-failureCount)
	return err
}

// canSaveAlone reports whether replacing candidate could save enough with all of its pods on new nodes.
func (s *search) canSaveAlone(candidate *Candidate) bool {
	return s.costs.estimateMaxSaving(candidate, vector{}) >= s.costs.minSaving
}

// replaceInBatches replaces the candidates of pool in batches as large as the budget allows, until maxFailures
// packings have failed. After a failure it halves the batch size.
func (s *search) replaceInBatches(pool []*Candidate, maxFailures int) (failureCount int, err error) {
	maxBatchSize, isRotated := s.computeMaxBatchSize(), false
	for len(pool) > 0 && failureCount < maxFailures {
		if failureCount >= maxFailures/2 && !isRotated {
			pool, isRotated = s.rotatePool(pool), true
		}
		batch, examinedCount, err := s.selectBatch(pool, maxBatchSize)
		if err != nil {
			return 0, err
		}
		replaced := false
		if s.maySaveEnough(batch) {
			replaced, err = s.replaceBatch(batch)
			if err != nil {
				return 0, err
			}
			if !replaced {
				failureCount++
			}
		}
		if replaced || len(batch) <= 1 {
			pool = s.dropUnavailable(pool[examinedCount:])
		} else {
			maxBatchSize = (len(batch) + 1) / 2
		}
	}
	return failureCount, nil
}

// rotatePool returns pool from an offset that differs between searches. Otherwise the same irreplaceable nodes
// would use up the failures of every search, and hide the nodes that rank after them. The first search, and
// one that has yet to retry an unneeded node, keeps the order.
func (s *search) rotatePool(pool []*Candidate) []*Candidate {
	lastSearch := s.state.LastFullReplacementSearch
	if lastSearch.IsZero() || pool[0].rank.tier <= tierUnneeded {
		return pool
	}
	offset := rand.New(rand.NewPCG(uint64(lastSearch.Unix()), 0)).IntN(len(pool)) //nolint:gosec // it must be reproducible
	return slices.Concat(pool[offset:], pool[:offset])
}

// replaceFirstBatch makes only the first attempt of replaceWithCheaperNodes.
func (s *search) replaceFirstBatch(candidates []*Candidate) (replaced bool, err error) {
	batch, _, err := s.selectBatch(s.rankReplaceable(candidates, s.canSaveAlone), s.computeMaxBatchSize())
	if err != nil || !s.maySaveEnough(batch) {
		return false, err
	}
	return s.replaceBatch(batch)
}

// rankReplaceable returns those of candidates that can be replaced and for which maySave is true, sorted by rank.
func (s *search) rankReplaceable(candidates []*Candidate, maySave func(*Candidate) bool) []*Candidate {
	pool := sliceutil.Filter(candidates, func(candidate *Candidate) bool {
		return candidate.Group.Price() > 0 && candidate.Condition == clusterstate.Ready && len(candidate.reschedulablePods) > 0 && maySave(candidate)
	})
	pool = s.dropUnavailable(pool)
	s.sortByRank(pool)
	return pool
}

func (s *search) computeMaxBatchSize() int {
	size := max(1, computeMaxDisruptedCount(s.cluster, s.settings))
	if s.settings.SchedulerPlacesPods {
		size = min(size, maxReplacementBatchSize)
	}
	return size
}

// selectBatch returns the first candidates of pool, at most maxSize, that the minimum sizes and the PDBs allow
// to be removed together. examinedCount is how many elements of pool it read.
func (s *search) selectBatch(pool []*Candidate, maxSize int) (batch []*Candidate, examinedCount int, err error) {
	err = s.sim.WithRollback(func() error {
		for ; examinedCount < len(pool) && len(batch) < maxSize; examinedCount++ {
			candidate := pool[examinedCount]
			if candidate.pods.CheckPDBs().OK() && s.cluster.ReserveRemoval(candidate.Node).OK() {
				s.sim.ConsumePDBs(candidate.pods.PDBUsages)
				batch = append(batch, candidate)
			}
		}
		return nil
	})
	return batch, examinedCount, err
}

// summarizeBatch returns the reschedulable pods of batch, and the total price of its nodes.
func summarizeBatch(batch []*Candidate) (pods []*corev1.Pod, price float64) {
	for _, candidate := range batch {
		pods = append(pods, candidate.reschedulablePods...)
		price += candidate.Group.Price()
	}
	return pods, price
}

// maySaveEnough is false if no replacement of batch can save enough. Any has at least one new node that one of
// the pods selects, and checking that is much faster than packing.
func (s *search) maySaveEnough(batch []*Candidate) bool {
	pods, oldPrice := summarizeBatch(batch)
	return slices.ContainsFunc(s.costs.replacementGroups, func(group *clusterstate.Group) bool {
		return s.costs.meetsMinSavings(oldPrice, oldPrice-group.Price(), len(pods)) && matchesAnyNodeSelector(group.NextNodeTemplate(), pods)
	})
}

// replaceBatch adds a command that replaces those nodes of batch whose replacement saves enough, if there are any.
func (s *search) replaceBatch(batch []*Candidate) (replaced bool, err error) {
	packing, err := s.packBatch(batch)
	if packing == nil || len(packing.NewNodes) == 0 {
		return false, err
	}
	batch, packing, err = s.pruneBatch(batch, packing)
	if err != nil || len(packing.NewNodes) == 0 { // without new nodes it is a removal, which has its own search
		return false, err
	}
	packing, err = s.breakZoneTies(batch, packing)
	if err != nil {
		return false, err
	}
	return s.tryCommand(func(command *Command) (bool, error) { return s.simulateBatchReplacement(command, batch, packing) })
}

// packBatch returns a packing of the pods of batch that saves enough in total, or nil.
func (s *search) packBatch(batch []*Candidate) (*binpack.Packing, error) {
	pods, oldPrice := summarizeBatch(batch)
	// The tight packing is fast. If it does not save enough, one with headroom for the scheduler cannot.
	packing, err := s.findCheaperPacking(pods, oldPrice, 0)
	if packing == nil || len(packing.NewNodes) == 0 || !s.settings.SchedulerPlacesPods {
		return packing, err
	}
	return s.findCheaperPacking(pods, oldPrice, 1)
}

// matchesAnyNodeSelector reads only spec.nodeSelector, so only a false result is certain.
func matchesAnyNodeSelector(template *corev1.Node, pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return labels.ValidatedSetSelector(pod.Spec.NodeSelector).Matches(labels.Set(template.Labels))
	})
}

// findCheaperPacking returns a packing of all pods whose new nodes cost sufficiently less than oldPrice, or
// nil. rounds is binpack.Config.Rounds.
func (s *search) findCheaperPacking(pods []*corev1.Pod, oldPrice float64, rounds int) (*binpack.Packing, error) {
	packing, err := s.sim.Repack(pods, s.costs.replacementGroups, rounds)
	if err != nil {
		return nil, err
	}
	if len(packing.Unplaced) > 0 || !s.costs.meetsMinSavings(oldPrice, oldPrice-packing.Cost, len(pods)) {
		return nil, nil
	}
	return packing, nil
}

// simulateBatchReplacement drains the nodes of batch one by one onto the nodes of packing, and fills in command.
// The packing moved all pods at once, so an inter-pod constraint can still reject one. Its node is then kept.
func (s *search) simulateBatchReplacement(command *Command, batch []*Candidate, packing *binpack.Packing) (savesEnough bool, err error) {
	if err := s.sim.AddReadyNodes(packing.NewNodes); err != nil {
		return false, err
	}
	for group, count := range s.cluster.CountByGroup(packing.NewNodes) {
		group.SimulateGrowth(count)
	}
	for _, candidate := range batch {
		s.sim.SetPlannedForRemoval(candidate.Node, true)
	}
	destinations, err := s.sim.NewDestinations(s.sim.FilterDestinations(s.sim.Nodes()), nil)
	if err != nil {
		return false, err
	}
	hints, evictionCount := simulation.IndexByPod(packing.Placements), 0
	for _, candidate := range batch {
		removed, err := s.sim.RunTransaction(func() (bool, error) {
			return s.simulateRemoval(command, candidate, reason.Consolidated, destinations, hints)
		})
		if err != nil {
			return false, err
		}
		if removed {
			evictionCount += len(candidate.pods.Workloads)
		} else {
			s.sim.SetPlannedForRemoval(candidate.Node, false)
		}
	}
	command.NewNodes = slices.Clone(packing.NewNodes)
	command.assignPodsToNewNodes()
	if slices.ContainsFunc(command.NewNodes, func(newNode binpack.NewNode) bool { return len(newNode.Pods) == 0 }) {
		return false, nil
	}
	oldPrice := command.Saving
	command.Saving -= packing.Cost
	return s.costs.meetsMinSavings(oldPrice, command.Saving, evictionCount), nil
}
