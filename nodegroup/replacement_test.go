package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// addBusyGroup adds a group whose nodes are 75% utilized.
func (env *testEnv) addBusyGroup(id string, nodes int) *cloud.Group {
	g := env.addGroup(id, 4)
	for range nodes {
		env.addNode(g, env.addPod("web", 3))
	}
	return g
}

func TestPlan_DisruptionIsDisabledByDefault(t *testing.T) {
	env := newTestEnv(t)
	env.addBusyGroup("a", 5).Revision = "v2"
	*env.addGroup("cheap", 4).HourlyPrice = 1
	setReady(env.Nodes[0], false, env.now.Add(-time.Hour))
	env.runPass()
	plan := env.runPassAfter(365 * 24 * time.Hour)
	assert.Empty(t, plan.Shrinks)
	assert.Equal(t, 5, plan.groupStatus("a").Outdated)
}

func TestPlan_DriftExpirationAndRepair(t *testing.T) {
	for expected, modify := range map[nodegroup.Reason]func(*testEnv, *cloud.Group){
		nodegroup.ReasonDrifted: func(env *testEnv, g *cloud.Group) { env.config.Disruption.Drift, g.Revision = true, "v2" },
		nodegroup.ReasonExpired: func(env *testEnv, _ *cloud.Group) { env.config.Disruption.ExpireAfter = 24 * time.Hour },
		nodegroup.ReasonNodeRepair: func(env *testEnv, _ *cloud.Group) {
			env.config.Disruption.RepairAfter = 5 * time.Minute
			setReady(env.Nodes[0], false, env.now.Add(-5*time.Minute))
		},
	} {
		runScenario(t, string(expected), func(t *testing.T, env *testEnv) {
			modify(env, env.addBusyGroup("a", 5))
			plan := env.runPass()
			assert.Equal(t, reasonsByName{"a-1": expected}, plan.startedRemovals())
			assert.Equal(t, nodeCounts{"a": 1}, plan.addedNodes())
			env.acceptGrowths()
			assert.Empty(t, env.runPassAfter(time.Minute).startedRemovals())
			assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalWaiting}, env.removalPhases())
			env.provisionNodes()
			env.runPassAfter(time.Minute)
			assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalPlanned}, env.removalPhases())
			assert.Equal(t, "a-6", env.state.Removals[0].Moves[0].To)
		})
	}
	runScenario(t, "a protected pod blocks only its own node", func(t *testing.T, env *testEnv) {
		env.config.Disruption.Drift, env.addBusyGroup("a", 3).Revision = true, "v2"
		withAnnotation(safeToEvict, "false")(env.Pods[0])
		plan := env.runPass()
		assert.Equal(t, reasonsByName{"a-2": nodegroup.ReasonDrifted}, plan.startedRemovals())
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonDoNotEvict, "a-3": nodegroup.ReasonDisruptionLimit}, plan.keptReasons())
	})
	runScenario(t, "an unready node of a group at its maximum is removed first, then replaced", func(t *testing.T, env *testEnv) {
		env.config.Disruption.RepairAfter = time.Minute
		env.addBusyGroup("a", 3).MaxSize = 3
		setReady(env.Nodes[0], false, env.now.Add(-time.Minute))
		assert.Empty(t, env.runPass().addedNodes())
		env.completeRemovals()
		plan := env.runPassAfter(time.Second)
		require.Len(t, plan.Growths, 1)
		assert.Equal(t, nodegroup.ReasonRestoreSize, plan.Growths[0].Reason)
	})
}

func TestPlan_SurgeUpgrade(t *testing.T) {
	startUpgrade := func(env *testEnv, nodes int, upgrade nodegroup.Upgrade) *cloud.Group {
		g := env.addBusyGroup("a", nodes)
		g.Revision, env.config.Groups = "v2", map[string]nodegroup.GroupConfig{"a": {Upgrade: &upgrade}}
		return g
	}
	for name, test := range map[string]struct {
		upgrade          nodegroup.Upgrade
		minSize, maxSize int
	}{
		"by default":  {nodegroup.Upgrade{}, 7, 8},
		"surge":       {nodegroup.Upgrade{MaxSurge: new(3)}, 7, 10},
		"unavailable": {nodegroup.Upgrade{MaxSurge: new(0), MaxUnavailable: new(2)}, 5, 7},
		"both":        {nodegroup.Upgrade{MaxSurge: new(2), MaxUnavailable: new(1)}, 6, 9},
	} {
		t.Run(name, func(t *testing.T) {
			// A boot outlasts a drain, so that the node count shows each unavailable node.
			clusterConfig := simulator.Config{Tick: time.Minute, Cloud: &memory.Config{BootDelay: 4 * time.Minute}}
			loop := newClosedLoopOn(t, clusterConfig, nodegroup.Config{Groups: map[string]nodegroup.GroupConfig{"a": {Upgrade: &test.upgrade}}})
			loop.addCloudGroup(newGroup("a", 4), 7)
			loop.addPods(7, "web", 3)
			loop.updateGroup("a", func(spec *memory.GroupSpec) { spec.Revision = "v2" })
			minSize, maxSize := 7, 7
			for range 60 {
				loop.step()
				minSize, maxSize = min(minSize, len(loop.Objects().Nodes)), max(maxSize, loop.getTargetSize("a"))
			}
			assert.Equal(t, [2]int{test.minSize, test.maxSize}, [2]int{minSize, maxSize})
			assert.Equal(t, nodegroup.GroupStatus{ID: "a", Size: 7, Ready: 7}, loop.getStatus("a"))
			assert.Equal(t, 7, loop.Results().NodesLaunched, "one new instance for each old one")
		})
	}
	runScenario(t, "resumes after a long outage", func(t *testing.T, env *testEnv) {
		startUpgrade(env, 2, nodegroup.Upgrade{})
		env.runPass()
		env.provisionNodes()
		env.runPassAfter(5 * time.Hour)
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalPlanned}, env.removalPhases())
	})
	runScenario(t, "waits at the group's maximum", func(t *testing.T, env *testEnv) {
		startUpgrade(env, 2, nodegroup.Upgrade{}).MaxSize = 2
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonGroupMaximum, "a-2": nodegroup.ReasonGroupMaximum}, env.runPass().keptReasons())
	})
	runScenario(t, "drains nothing if the new node never launches", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(16)
		g := startUpgrade(env, 2, nodegroup.Upgrade{})
		env.runPass()
		env.acceptGrowths()
		g.Failures = []cloud.Failure{{Code: cloud.OutOfStock}}
		assert.Equal(t, nodegroup.ReasonBackedOff, env.runPassAfter(time.Minute).keptReasons()["a-2"])
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalRolledBack}, env.removalPhases())
	})
	runScenario(t, "reuses the surge node of a rolled-back removal", func(t *testing.T, env *testEnv) {
		startUpgrade(env, 2, nodegroup.Upgrade{})
		env.runPass()
		env.provisionNodes()
		env.runPassAfter(time.Minute)
		env.advanceRemovals(nodegroup.RemovalRolledBack)
		plan := env.runPassAfter(time.Minute)
		assert.Equal(t, reasonsByName{"a-2": nodegroup.ReasonUpgraded}, plan.startedRemovals())
		assert.Empty(t, plan.addedNodes())
	})
	runScenario(t, "does not reuse a surge node that no longer exists", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(16)
		g := startUpgrade(env, 1, nodegroup.Upgrade{})
		env.runPass()
		env.provisionNodes()
		env.runPassAfter(time.Minute)
		env.advanceRemovals(nodegroup.RemovalRolledBack)
		env.runPassAfter(time.Minute)
		g.Instances, g.TargetSize, env.Nodes = g.Instances[:1], 1, env.Nodes[:2]
		assert.Equal(t, nodeCounts{"a": 1}, env.runPassAfter(5*time.Minute).addedNodes())
	})
	runScenario(t, "needs all evictions allowed at once if the replacement follows the deletion", func(t *testing.T, env *testEnv) {
		startUpgrade(env, 1, nodegroup.Upgrade{MaxSurge: new(0), MaxUnavailable: new(1)})
		bindPod(env.addPod("web", 1), "a-1")
		env.addPDB("web", 1)
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonBudgetSpent}, env.runPass().keptReasons())
	})
	runScenario(t, "evicts the pods of one PDB one at a time", func(t *testing.T, env *testEnv) {
		startUpgrade(env, 2, nodegroup.Upgrade{MaxSurge: new(2)})
		bindPod(env.addPod("web", 1), "a-1")
		env.addPDB("web", 1)
		plan := env.runPass()
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonUpgraded}, plan.startedRemovals())
		assert.Equal(t, reasonsByName{"a-2": nodegroup.ReasonBudgetSpent}, plan.keptReasons())
	})
}

// A node accepts pods for as long as it waits for its replacement.
func TestPlan_NewBlockerCancelsRemoval(t *testing.T) {
	for name, addBlocker := range map[string]func(*testEnv){
		"a local volume whose pod no longer exists": func(env *testEnv) { env.addVolume("data", hostnameLabel, "a-1") },
		"a pod that tolerates all taints": func(env *testEnv) {
			bindPod(env.addPod("agent", 0.1, func(pod *corev1.Pod) {
				pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			}), "a-1")
		},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.config.Disruption.Drift, env.addBusyGroup("a", 1).Revision = true, "v2"
			require.Equal(t, reasonsByName{"a-1": nodegroup.ReasonDrifted}, env.runPass().startedRemovals())
			addBlocker(env)
			env.provisionNodes()
			env.runPassAfter(time.Minute)
			assert.Equal(t, nodegroup.RemovalRolledBack, env.removalPhases()["a-1"])
		})
	}
	runScenario(t, "a local volume that a stale read of an empty node omitted", func(t *testing.T, env *testEnv) {
		env.addNode(env.addGroup("a", 4))
		require.Equal(t, reasonsByName{"a-1": nodegroup.ReasonEmpty}, env.waitForUnneededTime().startedRemovals())
		env.advanceRemovals(nodegroup.RemovalTainting)
		env.addVolume("data", hostnameLabel, "a-1")
		env.runPassAfter(time.Second)
		assert.Equal(t, nodegroup.RemovalRollingBack, env.removalPhases()["a-1"])
	})
}
