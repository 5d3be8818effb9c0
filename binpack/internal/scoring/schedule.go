package scoring

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

const (
	// numFeasibleNodesToFind is the sample size for one pod. kube-scheduler samples 100 or more, which is
	// slower and gives plans that are no better.
	numFeasibleNodesToFind = 50
	// maxNodesToEvaluate ends the search for a pod early once it has a feasible node, which keeps the total
	// time linear in the number of pods.
	maxNodesToEvaluate = 300
)

// Scheduler simulates kube-scheduler on one placement.State. Its pseudo-random sequence has a fixed seed, so
// a series of calls is deterministic.
type Scheduler struct {
	state             *placement.State
	random            *rand.Rand
	workloadIDs       map[*placement.PodClass][]int32 // cache of findWorkloadIDs
	existingZoneIndex map[string]int                  // for the zones of State.NodesWithCapacity

	// Reset by each ScheduleAll.
	nodes              []*snapshot.NodeInfo // shuffled
	scoreStates        []nodeScoreState     // for a prefix of nodes: a few pods see little of a large cluster
	availableSlab      []int64              // backs nodeScoreState.available
	zoneIndex          map[string]int
	nextStartNodeIndex int
}

// NewScheduler returns a scheduler for state, which must be prepared.
func NewScheduler(state *placement.State) *Scheduler {
	s := &Scheduler{
		state:             state,
		random:            rand.New(rand.NewPCG(1, 2)),
		workloadIDs:       map[*placement.PodClass][]int32{},
		existingZoneIndex: map[string]int{},
	}
	addZones(s.existingZoneIndex, state.NodesWithCapacity())
	return s
}

// ScheduleAll places the remaining pods of demands on the state's current nodes, in the given order, and
// reports whether all were placed.
func (s *Scheduler) ScheduleAll(demands []*placement.Demand, order QueueOrder) (allPlaced bool) {
	queue := s.buildQueue(demands, order)
	s.shuffleNodes()
	for progressed := true; progressed && !s.state.Canceled(); {
		countBefore := len(s.state.Bindings())
		// An unschedulable pod stays queued only if other pods can make it schedulable.
		queue = slices.DeleteFunc(queue, func(class *queuedClass) bool {
			class.unschedulable = class.unschedulable || !s.scheduleOne(class)
			return !class.unschedulable || !class.DependsOnOtherPods()
		})
		for _, class := range queue {
			class.unschedulable = false
		}
		progressed = len(s.state.Bindings()) > countBefore
	}
	return placement.AllPlaced(demands)
}

// shuffleNodes resets the per-call state, with the nodes in an order that is independent of their names.
func (s *Scheduler) shuffleNodes() {
	s.zoneIndex = maps.Clone(s.existingZoneIndex)
	addZones(s.zoneIndex, s.state.NewNodes())
	s.nodes = append(append(s.nodes[:0], s.state.NodesWithCapacity()...), s.state.NewNodes()...)
	shuffle(s.random, s.nodes)
	s.scoreStates, s.availableSlab, s.nextStartNodeIndex = s.scoreStates[:0], s.availableSlab[:0], 0
}

// addZones numbers the zones of nodes that zoneIndex lacks.
func addZones(zoneIndex map[string]int, nodes []*snapshot.NodeInfo) {
	for _, node := range nodes {
		zone := node.Zone()
		if _, found := zoneIndex[zone]; !found {
			zoneIndex[zone] = len(zoneIndex)
		}
	}
}

// appendScoreState extends s.scoreStates by the next of s.nodes.
func (s *Scheduler) appendScoreState() {
	node, start := s.nodes[len(s.scoreStates)], len(s.availableSlab)
	s.availableSlab = append(s.availableSlab, make([]int64, s.state.Snapshot().ResourceIndex().Len())...)
	s.scoreStates = append(s.scoreStates, newNodeScoreState(node, s.zoneIndex[node.Zone()], s.availableSlab[start:]))
}

// scheduleOne binds the class's next pod to its nominated node, or else to the feasible node with the highest
// score. It reports whether there is one.
func (s *Scheduler) scheduleOne(class *queuedClass) bool {
	if node := class.NominatedNode; node != nil && s.state.Filter(class.PodClass, node).OK() {
		s.state.Place(class.PodClass, node)
		if i := slices.IndexFunc(s.scoreStates, func(scoreState nodeScoreState) bool { return scoreState.node == node }); i >= 0 {
			s.scoreStates[i].refresh()
		}
		return true
	}
	spread := s.prepareSpreadScore(class)
	bestIndex := s.selectNode(class, spread)
	if bestIndex < 0 {
		return false
	}
	best := &s.scoreStates[bestIndex]
	s.state.Place(class.PodClass, best.node)
	best.refresh()
	spread.addPod(bestIndex, best.zoneIndex)
	if class.RemainingCount() == 0 {
		class.spread, class.fullNodes = nil, nil // frees memory that is proportional to the node count
	}
	return true
}

// selectNode returns the index of the highest-scoring feasible node in the next sample, or -1. spread may be nil.
func (s *Scheduler) selectNode(class *queuedClass, spread *defaultSpreadState) int {
	if class.fullNodes == nil {
		class.fullNodes = bitset.New(len(s.nodes))
	}
	bestIndex, bestScore, requests := -1, math.MinInt, class.Requests()
	maxEvaluated := len(s.nodes)
	var zonesAtMaxSkew uint64 // a bit set: one rejection for zone spread applies to the whole zone
	for evaluatedCount, feasibleCount := 0, 0; evaluatedCount < maxEvaluated && feasibleCount < numFeasibleNodesToFind; {
		index := s.nextStartNodeIndex
		fullCount := min(class.fullNodes.RunFrom(index), maxEvaluated-evaluatedCount)
		evaluatedCount += max(1, fullCount)
		s.nextStartNodeIndex += max(1, fullCount)
		if s.nextStartNodeIndex == len(s.nodes) {
			s.nextStartNodeIndex = 0
		}
		if fullCount > 0 {
			continue
		}
		if index == len(s.scoreStates) {
			s.appendScoreState()
		}
		candidate := &s.scoreStates[index]
		if !candidate.available.Fits(requests) {
			class.fullNodes.Add(index)
			continue
		}
		// Filtering is slower than scoring, so only a node that would be the new best is filtered.
		if score := candidate.score(candidate.percentAvailableAfter(class.requests)) - spread.penalty(index, candidate.zoneIndex); score > bestScore {
			if zonesAtMaxSkew&(1<<candidate.zoneIndex) != 0 {
				continue
			}
			if status := s.state.Filter(class.PodClass, candidate.node); !status.OK() {
				if status.Reason == snapshot.ReasonTopologySpread && status.Subject == corev1.LabelTopologyZone && !candidate.node.HasNominatedPods() {
					zonesAtMaxSkew |= 1 << candidate.zoneIndex
				}
				continue
			}
			bestIndex, bestScore = index, score
			maxEvaluated = min(maxEvaluated, maxNodesToEvaluate)
		}
		feasibleCount++
	}
	return bestIndex
}
