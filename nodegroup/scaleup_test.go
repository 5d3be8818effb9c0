package nodegroup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

func (env *testEnv) setCreatedNow(pod *corev1.Pod) { pod.CreationTimestamp.Time = env.now }

func withoutConditions(pod *corev1.Pod) { pod.Status.Conditions = nil }

func TestPlan_PodEligibility(t *testing.T) {
	runScenario(t, "ineligible pods are ignored", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		env.addPod("filler", 4, withPriority(-11))
		env.addPod("agent", 4, withOwner("apps/v1", "DaemonSet"))
		env.addPod("new", 4, withoutConditions)
		env.addPod("delayed", 4, withAnnotation("cluster-autoscaler.kubernetes.io/pod-scale-up-delay", "5m"))
		env.addPod("deleted", 4, func(pod *corev1.Pod) { pod.DeletionTimestamp = &pod.CreationTimestamp })
		plan := env.runPass()
		assert.Empty(t, plan.addedNodes())
		assert.Equal(t, reasonsByName{"filler-1": nodegroup.ReasonExpendable, "agent-1": nodegroup.ReasonDaemonPod, "new-1": nodegroup.ReasonNotMarkedUnschedulable, "delayed-1": nodegroup.ReasonScaleUpDelay}, plan.ignoredReasons())
		assert.Equal(t, nodeCounts{"a": 1}, env.runPassAfter(4*time.Minute).addedNodes())
	})
	runScenario(t, "the batch window ends when one pod is two seconds old", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		env.addPod("web", 4, env.setCreatedNow, withPriority(-10))
		assert.Empty(t, env.runPassAfter(time.Second).addedNodes())
		env.addPod("web", 4, env.setCreatedNow)
		assert.Equal(t, nodeCounts{"a": 2}, env.runPassAfter(time.Second).addedNodes())
	})
}

func TestPlan_GroupSelection(t *testing.T) {
	runScenario(t, "across all groups at once", func(t *testing.T, env *testEnv) {
		env.addGroup("small", 2)
		*env.addGroup("large", 8).HourlyPrice = 7
		env.addPods(9, "web", 2)
		assert.Equal(t, nodeCounts{"large": 2, "small": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "a known price wins against an estimate for the same size", func(t *testing.T, env *testEnv) {
		env.addGroup("known", 4).MaxSize = 2
		env.addGroup("unknown", 4).HourlyPrice = nil
		env.addPods(3, "web", 4)
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"known": 2, "unknown": 1}, plan.addedNodes())
		assert.Len(t, plan.Packing.Placements, 3)
		assert.Empty(t, plan.Packing.Unplaced)
	})
	runScenario(t, "by an expander, again for the pods that are left", func(t *testing.T, env *testEnv) {
		first, err := expander.Priority(map[int][]string{10: {"spot"}})
		require.NoError(t, err)
		env.config.ScaleUp.Expander = expander.Chain(first, expander.LeastNodes)
		env.addGroup("spot", 4).MaxSize = 2
		env.addGroup("small", 4)
		env.addGroup("large", 16)
		env.addPods(5, "web", 4)
		env.addPod("huge", 64)
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"spot": 2, "large": 1}, plan.addedNodes())
		assert.Contains(t, plan.Packing.Unplaced[0].Cause.String(), "3 offers: not enough cpu")
	})
	runScenario(t, "in two stages", func(t *testing.T, env *testEnv) {
		env.addGroup("small", 4)
		env.addGroup("large", 16)
		env.addGroup("tiny", 1)
		env.addPods(5, "web", 4)
		observation := env.buildObservation()
		options, err := env.newPlanner().Options(background, observation, env.state)
		require.NoError(t, err)
		require.Len(t, options, 2)
		assert.Equal(t, "large 2 5 20000", fmt.Sprint(options[0].Group, " ", options[0].Nodes, len(options[0].Pods), options[0].Requested.MilliCPU))

		observation.Chosen = new("tiny")
		assert.Empty(t, env.runPassWith(observation).addedNodes())
		observation.Chosen = &options[0].Group
		assert.Equal(t, nodeCounts{"large": 2}, env.runPassWith(observation).addedNodes())
	})
	runScenario(t, "a zero-or-max group is chosen last, and scales to its maximum", func(t *testing.T, env *testEnv) {
		env.addGroup("plain", 4)
		slice := env.addGroup("slice", 8)
		slice.MaxSize, slice.Options = 4, map[string]string{"zeroormaxnodescaling": "true"}
		env.addPod("web", 4)
		env.addPod("train", 8)
		env.config.Limits.MaxNodes = new(4)
		assert.Equal(t, nodeCounts{"plain": 1}, env.runPass().addedNodes())
		env.config.Limits.MaxNodes = new(5)
		assert.Equal(t, nodeCounts{"slice": 4}, env.runPass().addedNodes())
	})
	runScenario(t, "a gang gets all of its nodes or none", func(t *testing.T, env *testEnv) {
		env.config.ScaleUp.Gang = func(pod *corev1.Pod) string { return pod.Labels["app"] }
		env.addGroup("a", 4).MaxSize = 2
		env.addPods(3, "train", 4)
		assert.Empty(t, env.runPass().addedNodes())
	})
}

func TestPlan_ScaleUpLimits(t *testing.T) {
	for name, test := range map[string]struct {
		limits    nodegroup.Limits
		expected  int
		limitedBy nodegroup.Reason
	}{
		"group maximum": {nodegroup.Limits{}, 5, nodegroup.ReasonGroupMaximum},
		"nodes":         {nodegroup.Limits{MaxNodes: new(5)}, 2, nodegroup.ReasonClusterMaximum},
		"cores":         {nodegroup.Limits{Max: corev1.ResourceList{"cpu": resource.MustParse("25")}}, 3, nodegroup.ReasonClusterMaximum},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.config.Limits = test.limits
			env.addUnmanagedNode(4)
			g := env.addGroup("a", 4)
			env.addNode(g)
			g.TargetSize, g.MaxSize = 2, 7
			env.addPods(20, "web", 4)
			plan := env.runPass()
			assert.Equal(t, nodeCounts{"a": test.expected}, plan.addedNodes())
			assert.Equal(t, test.limitedBy, plan.groupStatus("a").Blocked.Reason)
			assert.Empty(t, env.runPassAfter(time.Second).addedNodes())
		})
	}
	runScenario(t, "enforcing the minimum size is disabled by default", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4).MinSize = 2
		assert.Empty(t, env.runPass().addedNodes())
		env.config.ScaleUp.ToMinimum = true
		env.addPods(2, "web", 4)
		assert.Equal(t, nodeCounts{"a": 2}, env.runPass().addedNodes())
	})
}

func TestPlan_NoDuplicateScaleUp(t *testing.T) {
	runScenario(t, "while the outcome is unknown, or reads lag behind", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		env.addPods(2, "web", 4)
		stale := env.buildObservation()
		require.Equal(t, nodeCounts{"a": 2}, env.runPass().addedNodes())
		assert.Empty(t, env.runPassAfter(time.Minute).addedNodes())
		env.acceptGrowths()
		for range 3 {
			env.now = env.now.Add(30 * time.Second)
			stale.Now = env.now
			assert.Empty(t, env.runPassWith(stale).addedNodes())
		}
	})
	runScenario(t, "if the next pass finds a looser packing", func(t *testing.T, env *testEnv) {
		env.config.ScaleUp.Rounds = new(0)
		env.addGroup("a", 10)
		for _, cores := range []float64{5, 4, 3, 3, 3, 2} {
			env.addPod(fmt.Sprint("of-", cores), cores)
		}
		addedCount := env.runPass().addedNodes()["a"]
		env.acceptGrowths()
		plan := env.runPassAfter(time.Minute)
		assert.Empty(t, plan.addedNodes())
		assert.Equal(t, 6, len(plan.Packing.Placements)+len(plan.Ignored))

		env.addPods(addedCount, "late", 10, env.setCreatedNow)
		assert.Equal(t, nodeCounts{"a": addedCount}, env.runPassAfter(time.Minute).addedNodes(), "later pods do not wait")
	})
	runScenario(t, "while a node waits for its startup taint or its GPUs", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		g.Template.Status.Allocatable[gpuResource] = resource.MustParse("1")
		env.addPods(2, "train", 1, withGPUs("1"))
		env.runPass()
		env.provisionNodes()
		env.Nodes[0].Spec.Taints = []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}}
		delete(env.Nodes[1].Status.Allocatable, gpuResource)
		plan := env.runPassAfter(14 * time.Minute)
		assert.Empty(t, plan.addedNodes())
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonStarting, "a-2": nodegroup.ReasonStarting}, plan.keptReasons())
	})
	runScenario(t, "while a new group is in neither list", func(t *testing.T, env *testEnv) {
		env.addGroup("small", 4).HourlyPrice = new(9.0)
		env.catalog = []cloud.Group{newGroup("new", 4)}
		env.addPod("web", 4)
		stale := env.buildObservation()
		require.Equal(t, nodeCounts{"new": 1}, env.runPass().addedNodes())
		env.acceptGrowths()
		stale.Catalog = nil
		plan := env.runPassWith(stale)
		assert.Empty(t, plan.addedNodes())
		assert.Equal(t, nodegroup.ReasonGroupNotObserved, plan.groupStatus("small").Blocked.Reason)
	})
	runScenario(t, "if nodes are smaller than their template", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		env.addPod("big", 4)
		env.runPass()
		env.provisionNodes()
		env.Nodes[0].Status.Allocatable["cpu"] = resource.MustParse("3900m")
		require.Len(t, env.waitForUnneededTime().startedRemovals(), 1)
		env.completeRemovals()
		assert.Empty(t, env.runPassAfter(time.Hour).addedNodes())

		env.groups[0].Template.Status.Allocatable["cpu"] = resource.MustParse("5")
		assert.Equal(t, nodeCounts{"a": 1}, env.runPass().addedNodes(), "until the template changes")
	})
}

func TestPlan_BalancesSimilarGroups(t *testing.T) {
	zones := func(env *testEnv) {
		env.config.ScaleUp.Balance = true
		for _, name := range []string{"a", "b", "c"} {
			env.addGroup(name, 4, zoneLabel, name)
		}
		*env.addGroup("unlike", 4, "disk", "ssd").HourlyPrice = 4.1
		env.addNode(env.groups[0], env.addPod("old", 4))
	}
	for name, choose := range map[string]expander.Expander{"by cost": nil, "by an expander": expander.Price} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			zones(env)
			env.config.ScaleUp.Expander = choose
			env.addPods(5, "web", 4)
			plan := env.runPass()
			assert.Equal(t, nodeCounts{"a": 1, "b": 2, "c": 2}, plan.addedNodes())
			assert.Len(t, plan.Packing.Placements, 5)
		})
	}
	runScenario(t, "around pods that need one zone", func(t *testing.T, env *testEnv) {
		zones(env)
		env.addPods(2, "db", 4, withNodeSelector(zoneLabel, "a"))
		env.addPods(4, "web", 4)
		assert.Equal(t, nodeCounts{"a": 2, "b": 2, "c": 2}, env.runPass().addedNodes())
	})
}

func TestPlan_CapacityBuffers(t *testing.T) {
	env := newTestEnv(t)
	env.config.ScaleUp.Buffers = []nodegroup.Buffer{{Pod: newTestEnv(t).addPod("buffer", 2), Replicas: 3}}
	env.addGroup("a", 4)
	env.addPod("web", 2)
	plan := env.runPass()
	assert.Equal(t, nodeCounts{"a": 2}, plan.addedNodes())
	assert.Len(t, plan.BufferPacking.Placements, 3)
	env.provisionNodes()
	bindPod(env.Pods[0], "a-1")
	plan = env.waitForUnneededTime()
	assert.Empty(t, plan.addedNodes())
	assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonNeeded, "a-2": nodegroup.ReasonNeeded}, plan.keptReasons())

	bindPod(env.addPod("web", 2), "a-2")
	assert.Equal(t, nodeCounts{"a": 1}, env.runPass().addedNodes(), "consumed buffer capacity is restored")
}

func TestPlan_CreatesAndDeletesCatalogGroups(t *testing.T) {
	env := newTestEnv(t)
	env.config.Limits.MaxCreatedGroups = new(1)
	env.catalog = []cloud.Group{newGroup("of-3", 3), newGroup("of-8", 8)}
	env.addPods(2, "web", 8)
	env.addPod("job", 3)
	plan := env.runPass()
	require.Len(t, plan.Growths, 1)
	assert.Equal(t, nodeCounts{"of-8": 3}, plan.addedNodes())
	assert.True(t, plan.Growths[0].Create)
	assert.Len(t, plan.Groups, 1)

	env.provisionNodes()
	env.Pods = nil
	require.Len(t, env.waitForUnneededTime().startedRemovals(), 3)
	env.completeRemovals()
	assert.Empty(t, env.runPassAfter(time.Minute).EmptyGroups)
	assert.Equal(t, []string{"of-8"}, env.runPassAfter(10*time.Minute).EmptyGroups)
}

func TestPlan_NodeTemplates(t *testing.T) {
	runScenario(t, "come from existing nodes, without labels and taints that they do not share", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4, "disk", "ssd")
		outlier := env.addNode(g, env.addPod("old", 3), env.addPod("proxy", 1, withAnnotation(corev1.MirrorPodAnnotationKey, "x")))
		outlier.Labels["canary"], outlier.Spec.Taints = "true", []corev1.Taint{{Key: "debugging", Effect: corev1.TaintEffectNoSchedule}}
		env.addNode(g, env.addPod("old", 4))
		g.Template = nil
		env.addPods(2, "web", 2, withNodeSelector("disk", "ssd"))
		env.addPod("canary", 1, withNodeSelector("canary", "true"))
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"a": 2}, plan.addedNodes(), "each runs the mirror pod too")
		assert.Equal(t, binpack.ReasonNodeAffinity, plan.Packing.Unplaced[0].Cause.Reason)
	})
	runScenario(t, "come from the provider if the nodes have drifted", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		env.addNode(g, env.addPod("old", 4))
		g.Revision, g.Template = "v2", newGroup("a", 8).Template
		env.addPod("big", 8)
		assert.Equal(t, nodeCounts{"a": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "a missing template is reported", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		g.Template, g.TemplateError = nil, "unknown instance type"
		env.addPod("web", 1)
		assert.Equal(t, "the group has no template: unknown instance type", env.runPass().groupStatus("a").Blocked.String())
	})
}

func TestPlan_ScaleUpRounds(t *testing.T) {
	// The scheduler prefers a large empty node for small pods, which would use the large pods' capacity.
	addMixedWorkload := func(env *testEnv) {
		env.addGroup("small", 2)
		*env.addGroup("large", 16).HourlyPrice = 32
		env.addPods(40, "web", 2)
		env.addPods(20, "train", 16)
	}
	runScenario(t, "a large scale-up is split into rounds, and its pods wait for each", func(t *testing.T, env *testEnv) {
		addMixedWorkload(env)
		plan := env.runPass()
		require.Equal(t, nodeCounts{"small": 40}, plan.addedNodes())
		assert.Equal(t, binpack.ReasonDeferred, plan.Packing.Unplaced[0].Cause.Reason)
		env.acceptGrowths()
		plan = env.runPassAfter(time.Minute)
		assert.Empty(t, plan.addedNodes())
		assert.Len(t, plan.Ignored, 60)

		env.addPod("late", 1, env.setCreatedNow)
		assert.Equal(t, nodeCounts{"small": 1}, env.runPassAfter(time.Minute).addedNodes(), "later pods do not wait")
	})
	runLoopScenario(t, "the next round starts once the nodes of the first have their pods", func(t *testing.T, loop *closedLoop) {
		large := newGroup("large", 16)
		*large.HourlyPrice = 32
		loop.addCloudGroup(newGroup("small", 2), 0)
		loop.addCloudGroup(large, 0)
		loop.addPods(40, "web", 2)
		loop.addPods(20, "train", 16)
		require.Equal(t, nodeCounts{"small": 40}, loop.step().addedNodes())
		assert.Equal(t, nodeCounts{"large": 20}, loop.step().addedNodes())
	})
	runScenario(t, "with zero rounds, all nodes are requested at once", func(t *testing.T, env *testEnv) {
		addMixedWorkload(env)
		env.config.ScaleUp.Rounds = new(0)
		assert.Equal(t, nodeCounts{"small": 40, "large": 20}, env.runPass().addedNodes())
	})
	runScenario(t, "pods that wait for a round keep the ready nodes needed", func(t *testing.T, env *testEnv) {
		addMixedWorkload(env)
		env.runPass()
		env.acceptGrowths()
		env.registerNode(env.groups[0], env.launchInstance(env.groups[0]), env.now)
		assert.Equal(t, reasonsByName{"small-1": nodegroup.ReasonNeeded}, env.runPassAfter(time.Minute).keptReasons())
	})
	runScenario(t, "pods that fit on existing nodes add no headroom", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		env.addUnmanagedNode(3)
		bindPod(env.addPod("existing", 2), env.addUnmanagedNode(3).Name)
		env.addPod("small", 1)
		env.addPod("large", 3)
		assert.Empty(t, env.runPass().addedNodes())
	})
}

func TestOffers_ListsGroupsWithTemplates(t *testing.T) {
	env := newTestEnv(t)
	env.addBusyGroup("live", 2).Template = nil
	env.addGroup("frozen", 8).Frozen = "rolling out"
	env.addGroup("unknown", 8).Template = nil
	offers, err := env.newPlanner().Offers(background, env.buildObservation(), env.state)
	require.NoError(t, err)
	maxNodes := nodeCounts{}
	for _, offer := range offers {
		maxNodes[offer.Name] = *offer.MaxNodes
	}
	require.Equal(t, nodeCounts{"frozen": 0, "live": 98}, maxNodes)
	assert.Equal(t, map[string]string{
		"pool": "live", "kubernetes.io/os": "linux", "beta.kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "beta.kubernetes.io/arch": "amd64",
	}, offers[1].Template.Labels)
}
