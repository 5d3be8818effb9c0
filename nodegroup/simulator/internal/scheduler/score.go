package scheduler

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxScore is the highest score that one plugin gives.
const maxScore = 100

// The plugin weights of the default profile. Both resource scores have weight 1.
const (
	taintTolerationWeight = 3
	nodeAffinityWeight    = 2
	topologySpreadWeight  = 2
	podAffinityWeight     = 2
)

// scoreNodes returns the weighted sum of the plugins' scores for each node.
func (s *Scheduler) scoreNodes(class *Class, nodes []*Node) []int64 {
	totals := make([]int64, len(nodes))
	for index, node := range nodes {
		totals[index] = scoreLeastAllocated(class, node) + scoreBalancedAllocation(class, node)
	}
	addScores := func(weight int64, scores []int64) {
		for index, score := range scores {
			totals[index] += weight * score
		}
	}
	// More untolerated taints are worse, so that score is subtracted.
	addScores(-taintTolerationWeight, normalizeScores(countUntoleratedTaints(class, nodes)))
	addScores(nodeAffinityWeight, scoreNodeAffinity(class, nodes))
	addScores(topologySpreadWeight, s.scoreTopologySpread(class, nodes))
	addScores(podAffinityWeight, s.scorePodAffinity(class, nodes))
	return totals
}

// scoreLeastAllocated is the mean free percentage of CPU and memory with the pod on the node.
func scoreLeastAllocated(class *Class, node *Node) int64 {
	var sum, resourceCount int64
	for index, request := range class.nonZeroRequests {
		if allocatable := node.allocatable[index]; allocatable > 0 {
			free := max(0, allocatable-node.nonZeroRequested[index]-request)
			sum += free * maxScore / allocatable
			resourceCount++
		}
	}
	return sum / max(1, resourceCount)
}

// scoreBalancedAllocation rewards a node whose CPU and memory fractions the pod brings closer together.
func scoreBalancedAllocation(class *Class, node *Node) int64 {
	if class.scoredRequests == [2]int64{} {
		return 0
	}
	improvement := measureBalance(node, class.scoredRequests) - measureBalance(node, [2]int64{})
	return maxScore/2 + (maxScore/2+improvement)/2
}

// measureBalance is maxScore if equal fractions of CPU and memory are requested, with added on the node.
func measureBalance(node *Node, added [2]int64) int64 {
	var fractions [2]float64
	for index, amount := range added {
		if node.allocatable[index] == 0 {
			return maxScore
		}
		fractions[index] = min(1, float64(node.requested[index]+amount)/float64(node.allocatable[index]))
	}
	deviation := math.Abs(fractions[cpuIndex]-fractions[memoryIndex]) / 2
	return int64((1 - deviation) * maxScore)
}

func countUntoleratedTaints(class *Class, nodes []*Node) []int64 {
	counts := make([]int64, len(nodes))
	for index, node := range nodes {
		for _, taint := range node.object.Spec.Taints {
			if taint.Effect == corev1.TaintEffectPreferNoSchedule && !class.tolerates(&taint) {
				counts[index]++
			}
		}
	}
	return counts
}

// scoreNodeAffinity returns nil if the class has no node affinity.
func scoreNodeAffinity(class *Class, nodes []*Node) []int64 {
	if class.preferredNodeAffinity == nil {
		return nil
	}
	scores := make([]int64, len(nodes))
	for index, node := range nodes {
		scores[index] = class.preferredNodeAffinity.Score(node.object)
	}
	return normalizeScores(scores)
}

// normalizeScores scales the scores in place, so that the highest is maxScore.
func normalizeScores(scores []int64) []int64 {
	highest := max(1, slices.Max(scores))
	for index := range scores {
		scores[index] = scores[index] * maxScore / highest
	}
	return scores
}
