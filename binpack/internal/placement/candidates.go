package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Candidate is a node that may take up to Count more pods of one class.
type Candidate struct {
	Node            *snapshot.NodeInfo
	Count           int
	availablePerPod float64 // the sort key of findCandidates
}

// FillNode places the remaining pods of demand on node until a filter rejects one.
func (s *State) FillNode(demand *Demand, node *snapshot.NodeInfo) {
	s.fillCandidate(demand, &Candidate{Node: node, Count: demand.RemainingCount()})
}

// fillCandidate places pods of demand on candidate and decrements its Count. It returns the rejection
// that stopped it, if one did.
func (s *State) fillCandidate(demand *Demand, candidate *Candidate) snapshot.Status {
	for ; candidate.Count > 0 && demand.RemainingCount() > 0; candidate.Count-- {
		if status := s.Filter(demand.PodClass, candidate.Node); !status.OK() {
			return status
		}
		s.Place(demand.PodClass, candidate.Node)
	}
	return snapshot.Status{}
}

// placeOnCandidates places as many pods of demand as candidates accept, preferring the earlier ones.
// unblock is as for PlaceDemand.
func (s *State) placeOnCandidates(demand *Demand, candidates []Candidate, unblock func() bool) {
	if !demand.HasSpread() && unblock == nil {
		for i := range candidates {
			s.fillCandidate(demand, &candidates[i])
		}
		return
	}
	queues := groupByDomain(candidates, demand.NonHostnameTopologyKeys)
	for demand.RemainingCount() > 0 {
		countBefore := demand.placedCount
		for i := range queues {
			queues[i] = s.fillDomain(demand, queues[i])
		}
		if demand.placedCount == countBefore && (unblock == nil || !unblock()) {
			return
		}
	}
}

// domainQueue is the candidates that are in the same non-hostname domains. Topology spread admits pods to
// the domains in turns, and one rejection then applies to a whole queue.
type domainQueue []*Candidate

func groupByDomain(candidates []Candidate, topologyKeys []string) (queues []domainQueue) {
	indexByKey := map[string]int{}
	var key intern.Key
	for i := range candidates {
		key.Reset()
		candidates[i].Node.AddDomainsToKey(&key, topologyKeys)
		index, found := indexByKey[string(key)]
		if !found {
			index = len(queues)
			indexByKey[string(key)] = index
			queues = append(queues, nil)
		}
		queues[index] = append(queues[index], &candidates[i])
	}
	return queues
}

// fillDomain places pods of demand on queue until its domain reaches the maximum skew. It returns the
// candidates that may accept more later.
func (s *State) fillDomain(demand *Demand, queue domainQueue) domainQueue {
	for requeuedCount := 0; requeuedCount < len(queue) && demand.RemainingCount() > 0; {
		countBefore := demand.placedCount
		status := s.fillCandidate(demand, queue[0])
		if demand.placedCount > countBefore {
			requeuedCount = 0
		}
		switch {
		case status.Reason != snapshot.ReasonTopologySpread:
			queue = queue[1:]
		case status.Subject != corev1.LabelHostname && !queue[0].Node.HasNominatedPods():
			return queue
		default: // the rejection is specific to this node
			queue = append(queue[1:], queue[0])
			requeuedCount++
		}
	}
	return queue
}

// Assignments lists, for each class, the nodes that its pods are meant for.
type Assignments map[*PodClass][]Candidate

// Add assigns count more pods of class to node.
func (a Assignments) Add(class *PodClass, node *snapshot.NodeInfo, count int) {
	candidates := a[class]
	if last := len(candidates) - 1; last >= 0 && candidates[last].Node == node {
		candidates[last].Count += count
	} else {
		a[class] = append(candidates, Candidate{Node: node, Count: count})
	}
}

// ApplyAssignments places the assigned pods of demands, retrying rejected ones while others make progress.
// It consumes assignments. Classes with topology spread go first, because other pods can only increase their skew.
func (s *State) ApplyAssignments(demands []*Demand, assignments Assignments) {
	unfinished := make([]*Demand, 0, len(assignments))
	for _, hasSpread := range [2]bool{true, false} {
		for _, demand := range demands {
			if len(assignments[demand.PodClass]) > 0 && demand.HasSpread() == hasSpread {
				unfinished = append(unfinished, demand)
			}
		}
	}
	for progressed := true; progressed && !s.Canceled(); {
		countBefore := len(s.bindings)
		unfinished = slices.DeleteFunc(unfinished, func(demand *Demand) bool {
			candidates := assignments[demand.PodClass]
			s.placeOnCandidates(demand, candidates, nil)
			candidates = slices.DeleteFunc(candidates, func(candidate Candidate) bool { return candidate.Count == 0 })
			assignments[demand.PodClass] = candidates
			return len(candidates) == 0 || demand.RemainingCount() == 0
		})
		progressed = len(s.bindings) > countBefore
	}
	s.hasUnderfilledNodes = s.hasUnderfilledNodes || len(unfinished) > 0
}
