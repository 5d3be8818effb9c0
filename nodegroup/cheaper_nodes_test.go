package nodegroup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/nodegroup"
)

// runConsolidationScenario is runScenario with consolidation, once with each kind of packing.
func runConsolidationScenario(t *testing.T, name string, run func(*testing.T, *testEnv)) {
	t.Helper()
	for _, rounds := range []int{0, 3} {
		runScenario(t, fmt.Sprint(name, ", Rounds ", rounds), func(t *testing.T, env *testEnv) {
			env.config.Disruption, env.config.ScaleUp.Rounds = nodegroup.Disruption{Consolidate: true, Budget: new(1.0)}, &rounds
			run(t, env)
		})
	}
}

func TestPlan_ReplacementBatches(t *testing.T) {
	runConsolidationScenario(t, "no node is replaced with an identical one", func(t *testing.T, env *testEnv) {
		large := env.addGroup("large", 4)
		env.addGroup("small", 2)
		env.addNode(large, env.addPod("web", 1.5))
		env.addNode(large, env.addPod("db", 3))
		env.addNode(large, env.addPod("db", 3))
		plan := env.waitForUnneededTime()
		assert.Equal(t, []string{"large-1"}, plan.removableNodes())
		assert.Equal(t, nodeCounts{"small": 1}, plan.addedNodes())
	})
	runConsolidationScenario(t, "each part of a batch must meet MinSaving", func(t *testing.T, env *testEnv) {
		large := env.addGroup("large", 4)
		*env.addGroup("similar", 4).HourlyPrice = 3.9
		env.addGroup("small", 2)
		env.addNode(large, env.addPod("web", 1.5))
		env.addNode(large, env.addPod("db", 3))
		plan := env.waitForUnneededTime()
		assert.Equal(t, []string{"large-1"}, plan.removableNodes())
		assert.Equal(t, nodeCounts{"small": 1}, plan.addedNodes())
	})
	runConsolidationScenario(t, "a node is replaced if other nodes take some of its pods", func(t *testing.T, env *testEnv) {
		env.addNode(env.addGroup("large", 8), env.addPods(2, "web", 4)...)
		env.addGroup("small", 4)
		env.addUnmanagedNode(4)
		plan := env.runPass()
		require.Len(t, plan.Shrinks, 1)
		assert.InDelta(t, 4, plan.Shrinks[0].Saving, 1e-9)
	})
	runScenario(t, "irreplaceable nodes do not hide the others permanently", func(t *testing.T, env *testEnv) {
		env.config.Disruption.Consolidate = true
		dedicated := env.addGroup("dedicated", 4)
		for range 30 {
			env.addNode(dedicated, env.addPod("db", 2.5))
		}
		*dedicated.HourlyPrice = 8
		env.addNode(env.addGroup("other", 2), env.addPod("web", 1.75))
		*env.addGroup("cheap", 2).HourlyPrice = 1
		require.Empty(t, env.runPass().Shrinks)
		var removable []string
		for i := 0; i < 24 && len(removable) == 0; i++ {
			removable = env.runPassAfter(5 * time.Minute).removableNodes()
		}
		assert.Equal(t, []string{"other-1"}, removable)
		assert.Equal(t, nodeCounts{"cheap": 1}, env.runPassAfter(10*time.Minute).addedNodes())
	})
}

func TestPlan_KeptCauseIsStableBetweenSearches(t *testing.T) {
	env := newTestEnv(t)
	env.config.Disruption.Consolidate = true
	g := env.addGroup("a", 4)
	env.addNode(g, env.addPod("web", 3))
	env.addNode(g, env.addPod("db", 3, withAnnotation(safeToEvict, "false")))
	for range 7 {
		plan := env.runPassAfter(time.Minute)
		require.Equal(t, reasonsByName{"a-1": nodegroup.ReasonNoPlace, "a-2": nodegroup.ReasonDoNotEvict}, plan.keptReasons())
		assert.Equal(t, "default/db-1", plan.Kept[1].Cause.Subject)
	}
	env.addNode(g, env.addPod("web", 3))
	assert.Equal(t, nodegroup.ReasonConsolidationPaused, env.runPassAfter(time.Minute).keptReasons()["a-3"])
}
