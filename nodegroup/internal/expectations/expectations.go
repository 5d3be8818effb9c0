// Package expectations remembers for which pending pods nodes have been requested.
//
// A later pass may not find as tight a packing of the same pods on the same upcoming nodes. Without
// this record it would request more nodes for the pods that it fails to place.
package expectations

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

const (
	// LargeScaleUp is the node count from which one more node hardly changes the cost of a scale-up.
	LargeScaleUp = 20
	// An expectation is fulfilled when at most one in stragglerRatio of its nodes is still upcoming,
	// so that a few slow nodes do not delay the remaining pods.
	stragglerRatio = 10
)

// An Expectation records one scale-up and the pods that it is for. Its maps are never modified.
type Expectation struct {
	CreatedAt time.Time
	// NodesByGroup counts the requested nodes by group ID.
	NodesByGroup map[string]int
	// PodsByOwner counts the pods by podkey.OwnerHasher's hash. None was created after NewestPod.
	PodsByOwner map[uint32]int
	NewestPod   time.Time
	// Rounds is how many scale-ups, this one included, the pods could still wait for.
	Rounds int
	// Ended means that the nodes are ready or have failed. Only Rounds then has an effect.
	Ended bool
}

func (e *Expectation) countNodes() (total int) {
	for _, count := range e.NodesByGroup {
		total += count
	}
	return total
}

// isAssumedFull reports whether the expectation's nodes are assumed to be filled by its pods, so that
// neither is simulated. Their spare capacity is headroom for the scheduler's imperfect packing.
func (e *Expectation) isAssumedFull() bool {
	return !e.Ended && e.Rounds > 0 && e.countNodes() >= LargeScaleUp
}

// A List is the saved expectations. The zero value is empty.
type List struct {
	// Items is ordered from oldest to newest.
	Items []Expectation
}

// Clone returns a copy that can be modified independently.
func (l *List) Clone() List { return List{Items: slices.Clone(l.Items)} }

// Add records the new nodes of packing, if any, for its placed and deferred pods. It drops the
// expectations that have ended.
func (l *List) Add(packing *binpack.Packing, rounds int, now time.Time) {
	if len(packing.NewNodes) == 0 {
		return
	}
	added := Expectation{CreatedAt: now, NodesByGroup: map[string]int{}, PodsByOwner: map[uint32]int{}, Rounds: rounds}
	for _, node := range packing.NewNodes {
		added.NodesByGroup[node.Offer]++
	}
	var hasher podkey.OwnerHasher
	addPod := func(pod *corev1.Pod) {
		added.PodsByOwner[hasher.Hash(pod)]++
		if pod.CreationTimestamp.After(added.NewestPod) {
			added.NewestPod = pod.CreationTimestamp.Time
		}
	}
	for _, placement := range packing.Placements {
		addPod(placement.Pod)
	}
	for _, unplaced := range packing.Unplaced {
		if unplaced.Cause.Reason == binpack.ReasonDeferred {
			addPod(unplaced.Pod)
		}
	}
	l.Items = slices.DeleteFunc(l.Items, func(e Expectation) bool { return e.Ended })
	l.Items = append(l.Items, added)
}

// Invalidate ends every expectation that includes a node of the group with groupID.
func (l *List) Invalidate(groupID string) {
	for i := range l.Items {
		if l.Items[i].NodesByGroup[groupID] > 0 {
			l.Items[i].Ended = true
		}
	}
}

// IsActive reports whether an expectation that was created at createdAt has not ended.
func (l *List) IsActive(createdAt time.Time) bool {
	return slices.ContainsFunc(l.Items, func(e Expectation) bool { return !e.Ended && e.CreatedAt.Equal(createdAt) })
}

// ClampTimes makes each creation time after now count as now.
func (l *List) ClampTimes(now time.Time) {
	for i := range l.Items {
		timewindow.Clamp(&l.Items[i].CreatedAt, now)
	}
}

// Progress is the observed progress of all scale-ups.
type Progress struct {
	Now time.Time
	// Timeout is the age at which an expectation ends regardless of its nodes.
	Timeout time.Duration
	// UpcomingByGroup counts the upcoming nodes by group ID.
	UpcomingByGroup map[string]int
	// Incomplete means that a group that was scaled up is missing from UpcomingByGroup.
	Incomplete bool
}

// Update ends the expectations that are fulfilled or have timed out. It returns, by group ID, how many
// upcoming nodes are assumed to be full.
func (l *List) Update(progress Progress) (assumedFullByGroup map[string]int) {
	assumedFullByGroup = map[string]int{}
	attributedByGroup := map[string]int{}
	// Older nodes are assumed to become ready first, so the upcoming ones belong to the newest expectations.
	for i := range slices.Backward(l.Items) {
		expectation := &l.Items[i]
		if expectation.Ended {
			continue
		}
		upcomingByGroup, upcomingTotal := map[string]int{}, 0
		for groupID, requestedCount := range expectation.NodesByGroup {
			count := max(0, min(requestedCount, progress.UpcomingByGroup[groupID]-attributedByGroup[groupID]))
			upcomingByGroup[groupID] = count
			attributedByGroup[groupID] += count
			upcomingTotal += count
		}
		isFulfilled := !progress.Incomplete && stragglerRatio*upcomingTotal <= expectation.countNodes()
		expectation.Ended = isFulfilled || !timewindow.IsOpen(expectation.CreatedAt, progress.Timeout, progress.Now)
		if expectation.isAssumedFull() {
			for groupID, count := range upcomingByGroup {
				assumedFullByGroup[groupID] += count
			}
		}
	}
	return assumedFullByGroup
}
