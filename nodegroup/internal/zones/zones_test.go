package zones_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

type counts = map[string]int

var (
	now    = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	names  = []string{"a", "b", "c"}
	policy = backoff.Policy{Initial: 5 * time.Minute, Max: time.Hour, ResetAfter: time.Hour}
)

func newDistribution(a, b, c int, startingZones ...string) *zones.Distribution {
	return zones.NewDistribution(names, counts{"a": a, "b": b, "c": c}, startingZones, nil, now)
}

func TestDistribution_PredictsSmallestZoneFirst(t *testing.T) {
	distribution := newDistribution(2, 1, 3)
	for upcomingCount, expected := range []string{"b", "a", "b", "a", "b", "c"} {
		assert.Equal(t, expected, distribution.PredictNextZone(upcomingCount), upcomingCount)
	}
	assert.Equal(t, counts{"a": 1, "b": 2}, distribution.PredictZones(0, 3))
	assert.Equal(t, counts{"b": 1, "c": 1}, newDistribution(2, 1, 3, "c").PredictZones(0, 2), "a starting node keeps its zone")
}

func TestDistribution_CountsNodesToReachZone(t *testing.T) {
	distribution := newDistribution(2, 2, 3)
	assert.Equal(t, 4, distribution.CountSurplusNodes(0, counts{"c": 1}))
	assert.Equal(t, counts{"a": 1, "b": 1, "c": 0}, distribution.CountGuaranteedNodes(0, 4, 7))
	assert.Equal(t, counts{"a": 2, "b": 2, "c": 1}, distribution.CountGuaranteedNodes(0, 5, 7))
}

func TestDistribution_SkewLimitGrowsWithGroupSize(t *testing.T) {
	assert.Empty(t, newDistribution(1, 1, 6).ListZonesOverSkewLimit(8))
	assert.Equal(t, []string{"c"}, newDistribution(1, 1, 7).ListZonesOverSkewLimit(9))
	assert.Empty(t, newDistribution(40, 40, 46).ListZonesOverSkewLimit(126))
}

func TestStates_BacksOffSkippedZoneUntilItGainsNode(t *testing.T) {
	states := zones.States{}
	states.RecordExpectedNodes(newDistribution(1, 2, 2), 1)

	updated, launchedInOtherZone := states.UpdateBackoffs(names, counts{"a": 2, "b": 2, "c": 2}, policy, now)
	assert.False(t, launchedInOtherZone)
	assert.Empty(t, updated)

	skipped := counts{"a": 1, "b": 3, "c": 2}
	updated, launchedInOtherZone = states.UpdateBackoffs(names, skipped, policy, now)
	assert.True(t, launchedInOtherZone)
	assert.Equal(t, []string{"a"}, updated.ListExcludedZones(zones.NewDistribution(names, skipped, nil, updated, now)))

	updated, _ = updated.UpdateBackoffs(names, counts{"a": 2, "b": 3, "c": 2}, policy, now)
	assert.False(t, updated.HasActiveBackoff(now))
}

func TestRelabel_RenamesZoneAndDropsZoneIDs(t *testing.T) {
	original := map[string]string{corev1.LabelTopologyZone: "a", "csi.example.com/zone": "a", "topology.k8s.aws/zone-id": "az1", "pool": "web"}
	expected := map[string]string{corev1.LabelTopologyZone: "b", "csi.example.com/zone": "b", "pool": "web"}
	assert.Equal(t, expected, zones.Relabel(original, "b"))
	assert.Equal(t, "az1", zones.Relabel(original, "a")["topology.k8s.aws/zone-id"])
}
