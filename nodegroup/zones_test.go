package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

const diskZoneLabel = "topology.ebs.csi.aws.com/zone"

// addMultiZoneGroup adds a group with counts full nodes in the zones a, b and c.
func (env *testEnv) addMultiZoneGroup(counts ...int) *cloud.Group {
	g := env.addGroup("multizone", 4, zoneLabel, "a", diskZoneLabel, "a")
	g.Zones = []string{"a", "b", "c"}
	for i, count := range counts {
		for range count {
			setZone(env.addNode(g, env.addPod("old", 4, withAnnotation(safeToEvict, "false"))), g.Zones[i])
		}
	}
	return g
}

func setZone(node *corev1.Node, name string) {
	node.Labels[zoneLabel], node.Labels[diskZoneLabel] = name, name
}

func TestPlan_MultiZoneGroup(t *testing.T) {
	runScenario(t, "scales up to reach the zone of a volume", func(t *testing.T, env *testEnv) {
		env.addMultiZoneGroup(2, 2, 3)
		env.addPod("db", 3, env.withClaim(diskZoneLabel, "c"))
		assert.Equal(t, nodeCounts{"multizone": 5}, env.runPass().addedNodes())
		env.acceptGrowths()
		assert.Empty(t, env.runPassAfter(time.Minute).addedNodes(), "the node in c is upcoming")
	})
	runScenario(t, "reaches a zone from zero with an expander", func(t *testing.T, env *testEnv) {
		env.addMultiZoneGroup()
		env.addPod("db", 3, env.withClaim(diskZoneLabel, "c"))
		env.config.ScaleUp.Expander = expander.LeastWaste
		options, err := env.newPlanner().Options(background, env.buildObservation(), env.state)
		require.NoError(t, err)
		require.Len(t, options, 1)
		assert.Equal(t, 3, options[0].Nodes)
		assert.Equal(t, "c", options[0].Template.Labels[zoneLabel])
	})
	runScenario(t, "satisfies a topology spread in one scale-up", func(t *testing.T, env *testEnv) {
		env.addMultiZoneGroup(1, 1, 1)
		env.addPods(30, "web", 4, withTopologySpread(zoneLabel))
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"multizone": 30}, plan.addedNodes())
		assert.Equal(t, "multizone", plan.Packing.NewNodes[29].Offer)
	})
	runScenario(t, "yields to a single-zone group in the required zone", func(t *testing.T, env *testEnv) {
		env.addMultiZoneGroup(1, 1, 1)
		env.addGroup("zonal", 4, zoneLabel, "c")
		env.addPod("db", 3, withNodeSelector(zoneLabel, "c"))
		assert.Equal(t, nodeCounts{"zonal": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "does not scale up if a limit makes the zone unreachable", func(t *testing.T, env *testEnv) {
		g := env.addMultiZoneGroup(1, 1, 3)
		env.addPod("db", 3, withNodeSelector(zoneLabel, "c"))
		g.MaxSize = 11
		assert.Empty(t, env.runPass().addedNodes())
		g.MaxSize, env.config.Limits.MaxNodes = 100, new(11)
		assert.Empty(t, env.runPass().addedNodes())
		env.config.Limits.MaxNodes = new(12)
		assert.Equal(t, nodeCounts{"multizone": 7}, env.runPass().addedNodes())
	})
	runScenario(t, "does not probe for a pod that fits in no zone", func(t *testing.T, env *testEnv) {
		env.addMultiZoneGroup(1, 1, 8)
		env.addPod("huge", 9)
		assert.Empty(t, env.runPass().addedNodes())
	})
	runScenario(t, "does not split a cluster limit so that no group reaches its zone", func(t *testing.T, env *testEnv) {
		for _, id := range []string{"x", "y"} {
			env.addGroup(id, 4, zoneLabel, "a").Zones = []string{"a", "b", "c"}
			env.addPod("db-"+id, 3, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{zoneLabel: "c", "pool": id} })
		}
		env.config.Limits.MaxNodes = new(3)
		assert.Equal(t, nodeCounts{"x": 3}, env.runPass().addedNodes())
	})
}

func TestPlan_StartingNodeCountsForItsZone(t *testing.T) {
	env := newTestEnv(t)
	g := env.addMultiZoneGroup(1, 1, 1)
	env.addPod("db", 3, withNodeSelector(zoneLabel, "c"))
	require.Equal(t, nodeCounts{"multizone": 3}, env.runPass().addedNodes())
	env.acceptGrowths()
	node := env.registerNode(g, env.launchInstance(g), env.now)
	setZone(node, "c")
	setReady(node, false, env.now)
	env.state = nodegroup.State{}
	plan := env.runPassAfter(time.Minute)
	assert.Empty(t, plan.addedNodes())
	assert.Len(t, plan.Packing.Placements, 1)
}
