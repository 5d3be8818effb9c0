package nodegroup_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// addZonalGroups adds the equal groups a, b and c, each in the zone of its name.
func (env *testEnv) addZonalGroups(cores float64) {
	for _, zone := range []string{"a", "b", "c"} {
		env.addGroup(zone, cores, zoneLabel, zone)
	}
}

func withSoftSpread(key string) podOption {
	return func(pod *corev1.Pod) {
		withTopologySpread(key)(pod)
		constraints := pod.Spec.TopologySpreadConstraints
		constraints[len(constraints)-1].WhenUnsatisfiable = corev1.ScheduleAnyway
	}
}

func withPreferredAntiAffinity(key string) podOption {
	return func(pod *corev1.Pod) {
		term := corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: newAppSelector(pod.Labels["app"])}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: term}},
		}}
	}
}

func withPreferredPodAffinity(app string) podOption {
	return func(pod *corev1.Pod) {
		term := corev1.PodAffinityTerm{TopologyKey: zoneLabel, LabelSelector: newAppSelector(app)}
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: term}},
		}}
	}
}

// withPreferredPools prefers the groups called pools, with descending weights.
func withPreferredPools(pools ...string) podOption {
	return func(pod *corev1.Pod) {
		var terms []corev1.PreferredSchedulingTerm
		for i, pool := range pools {
			requirement := corev1.NodeSelectorRequirement{Key: "pool", Operator: corev1.NodeSelectorOpIn, Values: []string{pool}}
			terms = append(terms, corev1.PreferredSchedulingTerm{
				Weight: int32(100 - i), Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}},
			})
		}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func listBuiltInExpanders(t *testing.T) map[string]expander.Expander {
	priority, err := expander.Priority(map[int][]string{1: {".*"}})
	require.NoError(t, err)
	return map[string]expander.Expander{
		"default": nil, "least waste": expander.LeastWaste, "most pods": expander.MostPods, "least nodes": expander.LeastNodes,
		"price": expander.Price, "priority": priority, "random": expander.Random(rand.NewPCG(1, 2)),
	}
}

func TestPlan_TiesGoToZoneWithLeastCapacity(t *testing.T) {
	for name, choose := range listBuiltInExpanders(t) {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.config.ScaleUp.Expander = choose
			env.addZonalGroups(4)
			env.groups[0].Template.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("16380Mi")
			env.addNode(env.addGroup("other", 8, zoneLabel, "a"), env.addPod("old", 8))
			env.findGroup("other").MaxSize = 1
			env.addPods(7, "web", 3)
			assert.Equal(t, nodeCounts{"a": 1, "b": 3, "c": 3}, env.runPass().addedNodes())
		})
	}
	runScenario(t, "without prices", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		for _, group := range env.groups {
			group.HourlyPrice = nil
		}
		env.addPods(3, "web", 3)
		assert.Equal(t, nodeCounts{"a": 1, "b": 1, "c": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "capacity with other taints does not count", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		dedicated := env.addUnmanagedNode(64)
		dedicated.Labels[zoneLabel], dedicated.Spec.Taints = "a", []corev1.Taint{{Key: "batch", Effect: corev1.TaintEffectNoSchedule}}
		env.addPods(3, "web", 3)
		assert.Equal(t, nodeCounts{"a": 1, "b": 1, "c": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "a lower price is no tie", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		*env.groups[0].HourlyPrice = 4.01
		env.addPods(4, "web", 3, withSoftSpread(zoneLabel))
		assert.Equal(t, nodeCounts{"b": 2, "c": 2}, env.runPass().addedNodes())
	})
	runScenario(t, "an expander's tie includes cheaper groups", func(t *testing.T, env *testEnv) {
		env.config.ScaleUp.Expander = expander.MostPods
		env.addZonalGroups(4)
		*env.groups[1].HourlyPrice, *env.groups[2].HourlyPrice = 3, 5
		env.addPods(4, "web", 3)
		assert.Equal(t, nodeCounts{"a": 2, "b": 2}, env.runPass().addedNodes())
	})
	runScenario(t, "a higher priority is no tie", func(t *testing.T, env *testEnv) {
		priority, err := expander.Priority(map[int][]string{2: {"b"}, 1: {".*"}})
		require.NoError(t, err)
		env.config.ScaleUp.Expander = priority
		env.addZonalGroups(4)
		env.addPods(3, "web", 3)
		assert.Equal(t, nodeCounts{"b": 3}, env.runPass().addedNodes())
	})
	runScenario(t, "around a zonal volume", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		env.addPods(2, "db", 3, env.withClaim(zoneLabel, "a"))
		env.addPods(4, "web", 3)
		assert.Equal(t, nodeCounts{"a": 2, "b": 2, "c": 2}, env.runPass().addedNodes())
	})
	runScenario(t, "zero-or-max groups", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		env.config.Groups = map[string]nodegroup.GroupConfig{}
		for _, group := range env.groups {
			group.MaxSize, env.config.Groups[group.ID] = 2, nodegroup.GroupConfig{ZeroOrMaxNodeScaling: true}
		}
		env.addUnmanagedNode(1).Labels[zoneLabel] = "a"
		env.addPods(2, "job", 3)
		assert.Equal(t, nodeCounts{"b": 2}, env.runPass().addedNodes())
	})
	runScenario(t, "replacement nodes", func(t *testing.T, env *testEnv) {
		env.config.Disruption.Consolidate = true
		env.addZonalGroups(4)
		env.addUnmanagedNode(1).Labels[zoneLabel] = "a"
		env.addNode(env.addGroup("large", 16, zoneLabel, "b"), env.addPod("web", 3))
		assert.Equal(t, nodeCounts{"b": 1}, env.waitForUnneededTime().addedNodes())
	})
}

func TestPlan_ScaleUpHonorsFreePreferences(t *testing.T) {
	// Zone a has the least capacity, and a replica of web.
	addUnevenZones := func(env *testEnv) {
		env.addZonalGroups(8)
		for group, app := range map[int]string{0: "web", 1: "other", 2: "db"} {
			env.addNode(env.groups[group], env.addPod(app, 8))
		}
		env.addNode(env.groups[1], env.addPod("other", 8))
		env.addNode(env.groups[2], env.addPod("db", 8))
		env.addNode(env.groups[2], env.addPod("db", 8))
	}
	for name, test := range map[string]struct {
		preference podOption
		expected   nodeCounts
	}{
		"none":                    {func(*corev1.Pod) {}, nodeCounts{"a": 1}},
		"zone spread":             {withSoftSpread(zoneLabel), nodeCounts{"b": 1}},
		"zone anti-affinity":      {withPreferredAntiAffinity(zoneLabel), nodeCounts{"b": 1}},
		"hostname anti-affinity":  {withPreferredAntiAffinity(hostnameLabel), nodeCounts{"a": 1}},
		"pod affinity":            {withPreferredPodAffinity("db"), nodeCounts{"c": 1}},
		"node affinity":           {withPreferredPools("missing", "c"), nodeCounts{"c": 1}},
		"invalid node affinity":   {withPreferredPools("not a label value"), nodeCounts{"a": 1}},
		"spread over unknown key": {withSoftSpread("rack"), nodeCounts{"a": 1}},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			addUnevenZones(env)
			pods := env.addPods(8, "web", 1, test.preference)
			plan := env.runPass()
			assert.Equal(t, test.expected, plan.addedNodes())
			assert.Len(t, plan.Packing.Placements, len(pods))
		})
	}
	runScenario(t, "one node in each zone", func(t *testing.T, env *testEnv) {
		addUnevenZones(env)
		env.addPods(24, "api", 1, withSoftSpread(zoneLabel))
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"a": 1, "b": 1, "c": 1}, plan.addedNodes())
		assert.InDelta(t, 24, plan.Packing.Cost, 0)
	})
	runScenario(t, "several small nodes at the price of a large one", func(t *testing.T, env *testEnv) {
		env.addGroup("large", 8)
		env.addGroup("small", 2)
		pods := env.addPods(4, "web", 2, withPreferredAntiAffinity(hostnameLabel))
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"small": 4}, plan.addedNodes())
		for _, placement := range plan.Packing.Placements {
			assert.True(t, slices.Contains(pods, placement.Pod), "the plan refers to the caller's pods")
		}
	})
}

func TestPlan_ScaleDownKeepsSpread(t *testing.T) {
	for name, spread := range map[string]podOption{
		"zone spread": withSoftSpread(zoneLabel), "hostname spread": withSoftSpread(hostnameLabel),
		"zone anti-affinity": withPreferredAntiAffinity(zoneLabel), "hostname anti-affinity": withPreferredAntiAffinity(hostnameLabel),
		"required spread with maxSkew 3": func(pod *corev1.Pod) {
			withTopologySpread(zoneLabel)(pod)
			pod.Spec.TopologySpreadConstraints[0].MaxSkew = 3
		},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.addZonalGroups(4)
			for _, group := range env.groups {
				env.addNode(group, env.addPod("web", 0.5, spread))
			}
			plan := env.runPass()
			assert.Equal(t, []string{"a-1"}, plan.removableNodes())
			assert.Equal(t, nodegroup.ReasonSpreadLost, plan.keptReasons()["b-1"])
		})
	}
	runScenario(t, "a destination in another zone", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		env.addNode(env.groups[0], env.addPod("web", 0.5, withSoftSpread(zoneLabel)))
		env.addNode(env.groups[1], env.addPod("web", 3, withSoftSpread(zoneLabel)))
		env.addNode(env.groups[2], env.addPod("other", 2.5))
		plan := env.waitForUnneededTime()
		require.Len(t, plan.Removals, 1)
		assert.Equal(t, "c-1", plan.Removals[0].Moves[0].To)
	})
	runScenario(t, "an unready node is removed", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		setReady(env.addNode(env.groups[0], env.addPod("web", 0.5, withSoftSpread(zoneLabel))), false, epoch)
		env.addNode(env.groups[1], env.addPod("web", 3, withSoftSpread(zoneLabel)))
		assert.Equal(t, []string{"a-1"}, env.runPass().removableNodes())
	})
	runScenario(t, "consolidation adds a cheaper node in the second zone", func(t *testing.T, env *testEnv) {
		env.config.Disruption.Consolidate = true
		env.addGroup("a", 4, zoneLabel, "a")
		env.addGroup("b", 4, zoneLabel, "b")
		env.addNode(env.groups[0], env.addPod("web", 1, withSoftSpread(zoneLabel)))
		env.addNode(env.addGroup("large", 16, zoneLabel, "b"), env.addPod("web", 1, withSoftSpread(zoneLabel)))
		plan := env.waitForUnneededTime()
		assert.Equal(t, nodeCounts{"b": 1}, plan.addedNodes())
		assert.Equal(t, []string{"large-1"}, plan.removableNodes())
	})
}

func TestPlan_EnforcePreferences(t *testing.T) {
	runEnforced := func(name string, run func(*testing.T, *testEnv)) {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.config.EnforcePreferences = true
			run(t, env)
		})
	}
	for name, choose := range map[string]expander.Expander{"by cost": nil, "by an expander": expander.LeastWaste} {
		runEnforced("adds nodes, and relaxes what cannot be satisfied, "+name, func(t *testing.T, env *testEnv) {
			env.config.ScaleUp.Expander = choose
			env.addZonalGroups(4)
			env.addPods(5, "web", 0.5, withPreferredAntiAffinity(zoneLabel))
			plan := env.runPass()
			assert.Equal(t, nodeCounts{"a": 1, "b": 1, "c": 1}, plan.addedNodes())
			assert.Len(t, plan.Packing.Placements, 5)
			assert.Empty(t, plan.Packing.Unplaced)
		})
	}
	runEnforced("pays for the next preferred group", func(t *testing.T, env *testEnv) {
		env.addGroup("cheap", 2)
		env.addGroup("expensive", 8)
		env.addPod("web", 1, withPreferredPools("missing", "expensive", "cheap"))
		tooLarge := env.addPod("large", 9, withPreferredPools("missing"))
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"expensive": 1}, plan.addedNodes())
		require.Len(t, plan.Packing.Unplaced, 1)
		assert.Same(t, tooLarge, plan.Packing.Unplaced[0].Pod)
	})
	runEnforced("keeps nodes for a satisfied preference", func(t *testing.T, env *testEnv) {
		env.addZonalGroups(4)
		for _, group := range env.groups {
			env.addNode(group, env.addPod("web", 0.5, withPreferredAntiAffinity(hostnameLabel)))
		}
		assert.Empty(t, env.runPass().removableNodes())
	})
	runEnforced("keeps no node for a violated preference", func(t *testing.T, env *testEnv) {
		env.addNode(env.addGroup("a", 4), env.addPod("web", 0.5, withPreferredPools("missing")))
		env.addUnmanagedNode(4)
		assert.Equal(t, []string{"a-1"}, env.runPass().removableNodes())
	})
}
