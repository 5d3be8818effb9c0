package expectations

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
)

// A Partition divides pending pods by whether nodes have been requested for them.
type Partition struct {
	// AssumedPlaced belong to nodes that are assumed to be full, and are not simulated on them.
	AssumedPlaced []*corev1.Pod
	// Covered may use existing and upcoming nodes, but trigger no scale-up.
	Covered []*corev1.Pod
	// Uncovered may trigger a scale-up.
	Uncovered []*corev1.Pod
	// Rounds is how many scale-ups the Uncovered pods may wait for.
	Rounds int
}

// PartitionPods matches pods to the expectations, and drops each ended expectation that matches none.
// The result's Rounds is at most maxRounds.
func (l *List) PartitionPods(pods []*corev1.Pod, maxRounds int) Partition {
	if len(l.Items) == 0 {
		return Partition{Uncovered: pods, Rounds: maxRounds}
	}
	unmatched := map[uint32][]*corev1.Pod{}
	var hasher podkey.OwnerHasher
	for _, pod := range pods {
		owner := hasher.Hash(pod)
		unmatched[owner] = append(unmatched[owner], pod)
	}
	partition := Partition{Rounds: maxRounds}
	for i := range l.Items {
		switch expectation := &l.Items[i]; {
		case expectation.isAssumedFull():
			partition.AssumedPlaced = expectation.appendMatchingPods(partition.AssumedPlaced, unmatched)
		case !expectation.Ended:
			partition.Covered = expectation.appendMatchingPods(partition.Covered, unmatched)
		}
	}
	l.Items = slices.DeleteFunc(l.Items, func(expectation Expectation) bool {
		if !expectation.Ended {
			return false
		}
		stillPending := expectation.appendMatchingPods(nil, unmatched)
		if len(stillPending) > 0 && expectation.Rounds > 0 {
			partition.Rounds = min(partition.Rounds, max(1, expectation.Rounds-1))
		}
		partition.Uncovered = append(partition.Uncovered, stillPending...)
		return len(stillPending) == 0
	})
	for _, ownerPods := range unmatched {
		partition.Uncovered = append(partition.Uncovered, ownerPods...)
	}
	return partition
}

// appendMatchingPods moves the expectation's pods, which are the oldest of each owner, from unmatched to matched.
func (e *Expectation) appendMatchingPods(matched []*corev1.Pod, unmatched map[uint32][]*corev1.Pod) []*corev1.Pod {
	isTooNew := func(pod *corev1.Pod) bool { return pod.CreationTimestamp.After(e.NewestPod) }
	for owner, expectedCount := range e.PodsByOwner {
		pods := unmatched[owner]
		// Usually all of an owner's pods match, and their order does not matter.
		if len(pods) > expectedCount || slices.ContainsFunc(pods, isTooNew) {
			slices.SortFunc(pods, compareOldestFirst)
		}
		count := 0
		for count < min(expectedCount, len(pods)) && !isTooNew(pods[count]) {
			count++
		}
		matched = append(matched, pods[:count]...)
		unmatched[owner] = pods[count:]
	}
	return matched
}

func compareOldestFirst(a, b *corev1.Pod) int {
	if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
		return order
	}
	return podkey.Compare(a, b)
}
