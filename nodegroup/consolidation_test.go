package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/nodegroup"
)

func TestPlan_Consolidation(t *testing.T) {
	all := nodegroup.Disruption{Consolidate: true, Budget: new(1.0)}
	runScenario(t, "removes nodes above the threshold, a tenth at a time", func(t *testing.T, env *testEnv) {
		env.config.Disruption.Consolidate = true
		env.addUnmanagedNode(256)
		env.addBusyGroup("a", 30)
		plan := env.waitForUnneededTime()
		assert.Len(t, plan.Shrinks, 30)
		assert.Len(t, plan.Removals, 3)
		assert.Equal(t, nodegroup.ReasonConsolidated, plan.Removals[0].Reason)
		assert.Equal(t, nodegroup.ReasonDisruptionLimit, plan.Shrinks[3].Waits.Reason)
	})
	runScenario(t, "replaces several nodes with several, which become ready first", func(t *testing.T, env *testEnv) {
		env.config.Disruption = all
		env.addBusyGroup("a", 4)
		env.addGroup("exact", 6)
		plan := env.waitForUnneededTime()
		assert.Equal(t, nodeCounts{"exact": 2}, plan.addedNodes())
		require.Len(t, plan.Shrinks, 1)
		assert.InDelta(t, 4, plan.Shrinks[0].Saving, 1e-9)

		env.acceptGrowths()
		env.registerNode(env.groups[1], env.launchInstance(env.groups[1]), env.now)
		assert.Empty(t, env.runPassAfter(time.Minute).Shrinks)
		assert.Equal(t, nodegroup.RemovalWaiting, env.removalPhases()["a-1"])
		env.provisionNodes()
		env.runPassAfter(time.Minute)
		env.completeRemovals()
		require.Len(t, env.Nodes, 2)
		for i, pod := range env.addPods(4, "web", 3) {
			bindPod(pod, env.Nodes[i/2].Name)
		}
		plan = env.waitForUnneededTime()
		assert.Empty(t, plan.Shrinks)
		assert.Empty(t, plan.addedNodes())
	})
	runScenario(t, "replaces two large nodes rather than fill one with the other", func(t *testing.T, env *testEnv) {
		env.config.Disruption = all
		large := env.addGroup("large", 32)
		env.addNode(large, env.addPod("web", 1))
		env.addNode(large, env.addPod("web", 1))
		env.addGroup("small", 2)
		plan := env.runPass()
		require.Len(t, plan.Shrinks, 1)
		assert.InDelta(t, 62, plan.Shrinks[0].Saving, 1e-9)
	})
	runScenario(t, "requires a saving above MinSaving and MoveCost", func(t *testing.T, env *testEnv) {
		env.config.Disruption = all
		env.addBusyGroup("a", 1)
		cheaper := env.addGroup("cheaper", 4)
		*cheaper.HourlyPrice = 3.7
		assert.Empty(t, env.runPass().Shrinks)
		*cheaper.HourlyPrice = 3.6
		assert.Empty(t, env.runPassAfter(4*time.Minute).Shrinks, "a search without result is followed by a pause")
		assert.Len(t, env.runPassAfter(time.Minute).Shrinks, 1)
		env.config.Disruption.MoveCost = new(0.11)
		assert.Empty(t, env.runPass().Shrinks)
	})
	runScenario(t, "pauses the search for cheaper nodes while a removal's timer runs", func(t *testing.T, env *testEnv) {
		env.config.Disruption = all
		env.addUnmanagedNode(3)
		env.addBusyGroup("a", 2)
		cheaper := env.addGroup("cheaper", 4)
		require.Equal(t, []string{"a-1"}, env.runPass().removableNodes())
		*cheaper.HourlyPrice = 2
		assert.Equal(t, []string{"a-1"}, env.runPassAfter(4*time.Minute).removableNodes())
		assert.Equal(t, []string{"a-1", "a-2"}, env.runPassAfter(time.Minute).removableNodes())
		assert.Equal(t, []string{"a-1", "a-2"}, env.runPassAfter(time.Minute).removableNodes(), "a found replacement is tried again in each pass")
	})
	runScenario(t, "retries only the found replacements until the pause ends or they fail", func(t *testing.T, env *testEnv) {
		env.config.Disruption = all
		for _, id := range []string{"a", "b"} {
			env.addNode(env.addGroup(id, 4, "kind", id), env.addPod("web", 3, withNodeSelector("kind", id)))
		}
		env.config.Disruption.Budget = new(0.5)
		forA, forB := env.addGroup("for-a", 3, "kind", "a"), env.addGroup("for-b", 4, "kind", "b")
		require.Equal(t, []string{"a-1"}, env.runPass().removableNodes())
		*forB.HourlyPrice = 3
		assert.Equal(t, []string{"a-1"}, env.runPassAfter(time.Minute).removableNodes())
		*forA.HourlyPrice = 4
		assert.Empty(t, env.runPassAfter(time.Minute).removableNodes())
		assert.Equal(t, []string{"b-1"}, env.runPassAfter(5*time.Minute).removableNodes())
	})
	runScenario(t, "is canceled if the cloud rejects the cheaper nodes", func(t *testing.T, env *testEnv) {
		env.config.Disruption = all
		env.addBusyGroup("a", 1)
		env.addGroup("exact", 3)
		require.Equal(t, nodeCounts{"exact": 1}, env.waitForUnneededTime().addedNodes())
		env.rejectGrowths()
		env.runPassAfter(time.Second)
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalRolledBack}, env.removalPhases())
	})
}
