package nodegroup_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

func newMultiZoneGroup(id string) cloud.Group {
	group := newGroup(id, 4, zoneLabel, "a", diskZoneLabel, "a")
	group.Zones = []string{"a", "b", "c"}
	return group
}

// addMultiZoneGroup adds a group with counts full nodes in the zones a, b and c.
func (l *closedLoop) addMultiZoneGroup(counts ...int) {
	group := newMultiZoneGroup("multizone")
	var nodeZones []string
	for i, count := range counts {
		nodeZones = append(nodeZones, slices.Repeat(group.Zones[i:i+1], count)...)
	}
	size := len(nodeZones)
	l.breakNewNodes(group.ID, func(node *corev1.Node) {
		setZone(node, nodeZones[0])
		nodeZones = nodeZones[1:]
	})
	l.addCloudGroup(group, size)
	l.Faults.OnRegister = nil
	l.addPods(size, "old", 4, withAnnotation(safeToEvict, "false"))
}

// newZoneBalancer returns a hook that puts a node in the first of zones with the fewest nodes.
func (l *closedLoop) newZoneBalancer(zones ...string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		counts := map[string]int{}
		for _, other := range l.Objects().Nodes {
			counts[other.Labels[zoneLabel]]++
		}
		setZone(node, slices.MinFunc(zones, func(a, b string) int { return counts[a] - counts[b] }))
	}
}

// The simulator has no volumes, so a selector for diskZoneLabel stands for a volume's node affinity.
func TestLoop_MultiZoneGroup(t *testing.T) {
	runLoopScenario(t, "reaches the zone of a volume, and removes the surplus", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(2, 2, 3)
		loop.addPods(1, "db", 3, withNodeSelector(diskZoneLabel, "c"))
		assert.Equal(t, loopResult{addedCount: 5, peakNodeCount: 12}, loop.runWithHook(time.Hour, loop.newZoneBalancer("a", "b", "c")))
		assert.Equal(t, 8, loop.getTargetSize("multizone"))
	})
	runLoopScenario(t, "reaches a zone from zero with an expander", func(t *testing.T, loop *closedLoop) {
		loop.configure(nodegroup.Config{ScaleUp: nodegroup.ScaleUp{Expander: expander.LeastWaste}})
		loop.addMultiZoneGroup()
		loop.addPods(1, "db", 3, withNodeSelector(diskZoneLabel, "c"))
		assert.Equal(t, loopResult{addedCount: 3, peakNodeCount: 3}, loop.runWithHook(time.Hour, loop.newZoneBalancer("b", "a", "c")))
	})
	runLoopScenario(t, "satisfies a topology spread without surplus", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(1, 1, 1)
		loop.addPods(30, "web", 4, withTopologySpread(zoneLabel))
		assert.Equal(t, loopResult{addedCount: 30, peakNodeCount: 33}, loop.runWithHook(time.Hour, loop.newZoneBalancer("c", "b", "a")))
	})
	runLoopScenario(t, "uses the zones of its nodes if the provider lists none", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(1, 1, 1)
		loop.updateGroup("multizone", func(spec *memory.GroupSpec) { spec.Zones = nil })
		loop.addPods(1, "db", 3, withNodeSelector(zoneLabel, "b"))
		assert.Equal(t, loopResult{addedCount: 3, peakNodeCount: 6}, loop.runWithHook(time.Hour, loop.newZoneBalancer("c", "a", "b")))
	})
	runLoopScenario(t, "adds no surplus for pods without zone constraints", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(4, 0, 2)
		loop.addPods(5, "web", 4)
		assert.Equal(t, loopResult{addedCount: 5, peakNodeCount: 11}, loop.runWithHook(time.Hour, loop.newZoneBalancer("c", "b", "a")))
	})
	runLoopScenario(t, "probes with one node if the zone is over the skew limit", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(1, 1, 8)
		loop.addPods(1, "db", 3, withNodeSelector(zoneLabel, "c"))
		assert.Equal(t, loopResult{addedCount: 1, peakNodeCount: 11, pendingCount: 1}, loop.runWithHook(2*time.Hour, loop.newZoneBalancer("a", "b", "c")))
	})
	runLoopScenario(t, "reaches the zone if the others are out of capacity", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(0, 12, 12)
		for range 3 {
			loop.addPods(1, "db", 3, withNodeSelector(zoneLabel, "b"))
			assert.Zero(t, loop.runWithHook(time.Hour, loop.newZoneBalancer("c", "b")).pendingCount)
		}
	})
	for _, zonesWithCapacity := range [][]string{{"b", "c"}, {"c"}} {
		runLoopScenario(t, fmt.Sprint("backs a zone off if nodes launch only in ", zonesWithCapacity), func(t *testing.T, loop *closedLoop) {
			loop.addMultiZoneGroup(1, 2, 2)
			loop.addPods(1, "db", 3, withNodeSelector(zoneLabel, "a"))
			loop.runWithHook(3*time.Minute, loop.newZoneBalancer(zonesWithCapacity...))
			assert.Equal(t, "a", loop.step().groupStatus("multizone").BlockedZones.Subject)
			duringShortage := loop.runWithHook(4*time.Hour, loop.newZoneBalancer(zonesWithCapacity...))
			assert.Equal(t, 1, duringShortage.pendingCount)
			assert.LessOrEqual(t, duringShortage.addedCount, 10)
			assert.LessOrEqual(t, duringShortage.peakNodeCount, 8)
			assert.Zero(t, loop.runWithHook(backoffReset, loop.newZoneBalancer("a", "b", "c")).pendingCount)
		})
	}
}

func TestLoop_ZoneFailures(t *testing.T) {
	runLoopScenario(t, "nodes without a zone label stop further scale-ups", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup()
		loop.updateGroup("multizone", func(spec *memory.GroupSpec) { spec.MinSize = 1 })
		loop.addPods(1, "db", 3, withNodeSelector(zoneLabel, "c"))
		assert.Equal(t, loopResult{addedCount: 3, peakNodeCount: 3, pendingCount: 1}, loop.runWithHook(2*time.Hour, func(node *corev1.Node) { delete(node.Labels, zoneLabel) }))
	})
	runLoopScenario(t, "a zone that gets a node is no longer backed off", func(t *testing.T, loop *closedLoop) {
		loop.addMultiZoneGroup(0, 30, 30)
		loop.addPods(1, "web", 4)
		loop.runWithHook(3*time.Minute, loop.newZoneBalancer("b", "c"))
		require.Equal(t, "a", loop.step().groupStatus("multizone").BlockedZones.Subject)
		loop.addPods(4, "db", 3, withNodeSelector(zoneLabel, "b"))
		assert.Equal(t, 4+5+1, loop.runWithHook(2*time.Minute, loop.newZoneBalancer("a", "b", "c")).addedCount, "for b and c, which all launch in a, and one to probe a")
		assert.Empty(t, loop.step().groupStatus("multizone").BlockedZones)
		assert.Zero(t, loop.runWithHook(time.Hour, loop.newZoneBalancer("a", "b", "c")).addedCount, "b is over the skew limit")
	})
	runLoopScenario(t, "groups that retry a zone without capacity remove their surplus nodes", func(t *testing.T, loop *closedLoop) {
		for i := range 24 {
			loop.addCloudGroup(newMultiZoneGroup(fmt.Sprint("g", i)), 0)
		}
		loop.addPods(1, "db", 3, withNodeSelector(zoneLabel, "c"))
		assert.LessOrEqual(t, loop.runWithHook(4*time.Hour, loop.newZoneBalancer("a", "b")).peakNodeCount, 24*4)
	})
}

func TestLoop_ZonalPodsScheduleUnderAnyTieBreak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		loop := newInstantLoop(t)
		loop.configure(nodegroup.Config{ScaleDown: nodegroup.ScaleDown{Disabled: true}})
		loop.addMultiZoneGroup(rapid.SliceOfN(rapid.IntRange(0, 3), 3, 3).Draw(t, "nodes")...)
		rules := []podOption{withNodeSelector(zoneLabel, "a"), withNodeSelector(zoneLabel, "b"), withNodeSelector(diskZoneLabel, "c"), withTopologySpread(zoneLabel), withHostAntiAffinity}
		for i, rule := range rules {
			loop.addPods(rapid.IntRange(0, 4).Draw(t, "pods"), fmt.Sprint("app", i), 3, rule)
		}
		initialSize, podCount := loop.getTargetSize("multizone"), len(loop.PendingPods())
		result := loop.runWithHook(15*time.Minute, loop.newZoneBalancer(rapid.Permutation([]string{"a", "b", "c"}).Draw(t, "ties")...))
		require.Zero(t, result.pendingCount)
		require.LessOrEqual(t, result.addedCount, 3*podCount+2*initialSize)
	})
}
