package expectations_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
)

var start = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

func newPod(createdAt time.Time) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		CreationTimestamp: metav1.NewTime(createdAt),
		OwnerReferences:   []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
	}}
}

// newList returns a list with one scale-up of nodeCount nodes in the group "a" for pod, with 3 rounds.
func newList(nodeCount int, pod *corev1.Pod) *expectations.List {
	list := &expectations.List{}
	list.Add(&binpack.Packing{NewNodes: slices.Repeat([]binpack.NewNode{{Offer: "a"}}, nodeCount), Placements: []binpack.Placement{{Pod: pod}}}, 3, start)
	return list
}

func TestUpdate_EndsFulfilledAndTimedOutExpectations(t *testing.T) {
	for name, test := range map[string]struct {
		nodeCount, upcomingCount int
		elapsed                  time.Duration
		incomplete               bool
		expectedEnded            bool
		expectedFullCount        int
	}{
		"small scale-up":     {nodeCount: 19, upcomingCount: 19},
		"large scale-up":     {nodeCount: 20, upcomingCount: 3, expectedFullCount: 3},
		"90% ready":          {nodeCount: 20, upcomingCount: 2, expectedEnded: true},
		"group not observed": {nodeCount: 1, incomplete: true},
		"timed out":          {nodeCount: 20, upcomingCount: 20, elapsed: time.Hour, expectedEnded: true},
	} {
		list := newList(test.nodeCount, newPod(start))
		fullByGroup := list.Update(expectations.Progress{
			Now: start.Add(test.elapsed), Timeout: time.Hour, UpcomingByGroup: map[string]int{"a": test.upcomingCount}, Incomplete: test.incomplete,
		})
		assert.Equal(t, test.expectedEnded, list.Items[0].Ended, name)
		assert.Equal(t, test.expectedFullCount, fullByGroup["a"], name)
	}
}

func TestPartitionPods_CoversOnlyPodsOfActiveExpectations(t *testing.T) {
	older, newer := newPod(start), newPod(start.Add(time.Second))
	pods := []*corev1.Pod{older, newer}
	assert.Equal(t, expectations.Partition{AssumedPlaced: pods[:1], Uncovered: pods[1:], Rounds: 3}, newList(20, older).PartitionPods(pods, 3))

	list := newList(1, older)
	assert.Equal(t, expectations.Partition{Covered: pods[:1], Uncovered: pods[1:], Rounds: 3}, list.PartitionPods(pods, 3))
	list.Invalidate("a")
	assert.Equal(t, expectations.Partition{Uncovered: pods, Rounds: 2}, list.PartitionPods(pods, 3))
	list.PartitionPods(pods[1:], 3)
	assert.Empty(t, list.Items, "an ended expectation without pending pods is dropped")
}
