package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

func TestPlan_BackoffFallsBackToAnotherGroup(t *testing.T) {
	start := func(env *testEnv) *cloud.Group {
		cheap := env.addGroup("cheap", 4)
		env.addGroup("expensive", 5)
		env.addPod("web", 4)
		require.Equal(env.t, nodeCounts{"cheap": 1}, env.runPass().addedNodes())
		return cheap
	}
	runScenario(t, "a rejected request", func(t *testing.T, env *testEnv) {
		start(env)
		env.rejectGrowths()
		plan := env.runPassAfter(time.Second)
		assert.Equal(t, nodeCounts{"expensive": 1}, plan.addedNodes())
		assert.Equal(t, nodegroup.Cause{Reason: nodegroup.ReasonBackedOff, Subject: "OutOfStock"}, plan.groupStatus("cheap").Blocked)
	})
	runScenario(t, "a stockout after the resize", func(t *testing.T, env *testEnv) {
		cheap := start(env)
		env.acceptGrowths()
		cheap.Failures = []cloud.Failure{{Code: cloud.OutOfStock}}
		plan := env.runPassAfter(10 * time.Second)
		assert.Equal(t, nodeCounts{"expensive": 1}, plan.addedNodes())
		assert.Equal(t, []nodegroup.Cancellation{{Group: "cheap", Count: 1}}, plan.Cancellations)
	})
	runScenario(t, "an instance that failed to launch", func(t *testing.T, env *testEnv) {
		cheap := start(env)
		env.acceptGrowths()
		env.launchInstance(cheap).Failure = &cloud.Failure{Code: cloud.Quota}
		plan := env.runPassAfter(10 * time.Second)
		assert.Equal(t, nodeCounts{"expensive": 1}, plan.addedNodes())
		assert.Equal(t, reasonsByName{"cheap-1": nodegroup.ReasonUnregistered}, plan.startedRemovals())
	})
	for name, provisionPartially := range map[string]func(*testEnv, *cloud.Group){
		"capacity that is never delivered": func(*testEnv, *cloud.Group) {},
		"an instance that never registers": func(env *testEnv, g *cloud.Group) { env.launchInstance(g) },
		"a node that never becomes ready": func(env *testEnv, g *cloud.Group) {
			setReady(env.registerNode(g, env.launchInstance(g), env.now), false, env.now)
		},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			cheap := start(env)
			env.acceptGrowths()
			provisionPartially(env, cheap)
			env.runPass()
			assert.Empty(t, env.runPassAfter(15*time.Minute-time.Second).addedNodes())
			assert.Equal(t, nodeCounts{"expensive": 1}, env.runPassAfter(time.Second).addedNodes())
		})
	}
	runScenario(t, "the backoff doubles up to 30 minutes, and is reset after 3 hours", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		env.addPod("web", 4)
		env.runPass()
		for _, minutes := range []time.Duration{5, 10, 20, 30, 30, 5} {
			env.rejectGrowths()
			env.runPass()
			require.Empty(t, env.runPassAfter(minutes*time.Minute-time.Second).addedNodes(), minutes)
			require.NotEmpty(t, env.runPassAfter(time.Second).addedNodes(), minutes)
			if env.now.Sub(epoch) > 90*time.Minute {
				env.now = env.now.Add(3 * time.Hour)
			}
		}
	})
}
