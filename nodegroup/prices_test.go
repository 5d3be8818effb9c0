package nodegroup_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/nodegroup/expander"
)

func TestPlan_UnpricedGroupsCompeteAtEstimate(t *testing.T) {
	for name, choose := range map[string]expander.Expander{"by cost": nil, "by the price expander": expander.Price} {
		runScenario(t, "small unpriced group "+name, func(t *testing.T, env *testEnv) {
			env.config.ScaleUp.Expander = choose
			*env.addGroup("huge", 192).HourlyPrice = 98
			env.addGroup("small", 4).HourlyPrice = nil
			env.addPod("web", 0.1)
			plan := env.runPass()
			assert.Equal(t, nodeCounts{"small": 1}, plan.addedNodes())
			assert.Zero(t, plan.Packing.Cost)
		})
		runScenario(t, "huge unpriced group "+name, func(t *testing.T, env *testEnv) {
			env.config.ScaleUp.Expander = choose
			env.addGroup("huge", 192).HourlyPrice = nil
			env.addGroup("small", 4)
			env.addPod("web", 0.1)
			plan := env.runPass()
			assert.Equal(t, nodeCounts{"small": 1}, plan.addedNodes())
			assert.InDelta(t, 4, plan.Packing.Cost, 0)
			assert.Zero(t, plan.Packing.LowerBound, "a bound that depends on an estimate is not proven")
		})
	}
}
