package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

func TestPlan_UtilizationThresholds(t *testing.T) {
	env := newTestEnv(t)
	env.addUnmanagedNode(64).Status.Allocatable[gpuResource] = resource.MustParse("8")
	plain, accelerated := env.addGroup("plain", 4), env.addGroup("gpu", 4)
	accelerated.Template.Status.Allocatable[gpuResource] = resource.MustParse("2")
	daemon := withOwner("apps/v1", "DaemonSet")
	env.addNode(plain, env.addPod("half", 2))
	env.addNode(plain, env.addPod("over", 2.001))
	env.addNode(plain, env.addPod("high-memory", 1, func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests["memory"] = resource.MustParse("9Gi") }))
	env.addNode(plain, env.addPod("agent", 2, daemon), env.addPod("web", 1))
	env.addNode(plain, env.addPod("agent", 3, daemon))
	env.addNode(plain, env.addPod("filler", 3, withPriority(-100)), env.addPod("web", 1))
	env.addNode(accelerated, env.addPod("train", 4, withGPUs("1")))
	env.addNode(accelerated, env.addPod("train", 1, withGPUs("2")))
	assert.Equal(t, []string{"gpu-1", "plain-1", "plain-5", "plain-6"}, env.runPass().removableNodes())

	env.config.ScaleDown.IgnoreDaemons = new(true)
	accelerated.Options = map[string]string{"scaledowngpuutilizationthreshold": "0.4"}
	assert.Equal(t, []string{"plain-1", "plain-4", "plain-5", "plain-6"}, env.runPass().removableNodes())

	plain.Options = map[string]string{"scaledownunneededtime": "soon"}
	assert.Equal(t, nodegroup.ReasonInvalidOption, env.runPass().keptReasons()["plain-1"], "an invalid option blocks only its group")
}

func TestPlan_ScaleDownTimersAndLimits(t *testing.T) {
	runScenario(t, "unneeded for 10 consecutive minutes, or 20 if unready", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		env.addNode(g)
		env.addNode(g)
		setReady(env.addNode(g), false, env.now)
		env.runPass()
		bindPod(env.addPod("brief", 4), "a-2")
		env.runPassAfter(5 * time.Minute)
		env.Pods = nil
		assert.Empty(t, env.runPassAfter(5*time.Minute-time.Second).startedRemovals())
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonEmpty}, env.runPassAfter(time.Second).startedRemovals())
		assert.Equal(t, reasonsByName{"a-2": nodegroup.ReasonEmpty, "a-3": nodegroup.ReasonUnready}, env.runPassAfter(10*time.Minute).startedRemovals())
	})
	runScenario(t, "an accepted scale-up starts the cooldown, and a rejected one does not", func(t *testing.T, env *testEnv) {
		env.addNode(env.addGroup("idle", 8)).Spec.Unschedulable = true
		env.runPass()
		env.now = env.now.Add(9 * time.Minute)
		env.addPod("web", 8)
		env.runPass()
		before := env.state.Clone()
		env.rejectGrowths()
		assert.Len(t, env.runPassAfter(time.Minute).startedRemovals(), 1)

		env.state = before
		env.provisionNodes()
		assert.Equal(t, nodegroup.ReasonCooldown, env.runPassAfter(9 * time.Minute).delayReasons()["idle-1"])
		assert.Len(t, env.runPassAfter(time.Minute).startedRemovals(), 1)
	})
	runScenario(t, "ten removals run in parallel, of which one drains pods", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(8)
		g := env.addGroup("a", 4)
		env.addNode(g, env.addPod("web", 1))
		env.addNode(g, env.addPod("web", 1))
		for range 12 {
			env.addNode(g)
		}
		assert.Len(t, env.waitForUnneededTime().startedRemovals(), 10)
		assert.Empty(t, env.runPassAfter(time.Second).startedRemovals())
		env.completeRemovals()
		assert.Len(t, env.runPassAfter(time.Second).startedRemovals(), 3)
	})
	runScenario(t, "a rolled-back removal is not retried for five minutes", func(t *testing.T, env *testEnv) {
		env.addNode(env.addGroup("a", 4))
		env.waitForUnneededTime()
		env.advanceRemovals(nodegroup.RemovalRolledBack)
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonRecentlyUnremovable}, env.runPassAfter(4*time.Minute).keptReasons())
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonNotUnneededLongEnough}, env.runPassAfter(time.Minute).delayReasons())
	})
}

func TestPlan_UnremovableNodes(t *testing.T) {
	for expected, modify := range map[nodegroup.Reason]func(*testEnv, *cloud.Group, *corev1.Node){
		nodegroup.ReasonAnnotated: func(_ *testEnv, _ *cloud.Group, n *corev1.Node) {
			n.Annotations = map[string]string{doNotDisrupt: "true"}
		},
		nodegroup.ReasonGroupMinimum:   func(_ *testEnv, g *cloud.Group, _ *corev1.Node) { g.MinSize = 1 },
		nodegroup.ReasonClusterMinimum: func(env *testEnv, _ *cloud.Group, _ *corev1.Node) { env.config.Limits.Min = newResources(1) },
		nodegroup.ReasonCannotDelete:   func(_ *testEnv, g *cloud.Group, _ *corev1.Node) { g.Can.Delete = false },
		nodegroup.ReasonFrozen:         func(_ *testEnv, g *cloud.Group, _ *corev1.Node) { g.Frozen = "rolling out" },
		nodegroup.ReasonDisabled:       func(env *testEnv, _ *cloud.Group, _ *corev1.Node) { env.config.ScaleDown.Disabled = true },
		nodegroup.ReasonNotAutoscaled:  func(_ *testEnv, _ *cloud.Group, n *corev1.Node) { n.Spec.ProviderID = "test://other" },
		nodegroup.ReasonNeeded:         func(env *testEnv, _ *cloud.Group, _ *corev1.Node) { env.addPod("new", 1, withoutConditions) },
		"":                             func(env *testEnv, _ *cloud.Group, _ *corev1.Node) { env.addPod("fits-nowhere", 64) },
	} {
		runScenario(t, string(expected), func(t *testing.T, env *testEnv) {
			g := env.addGroup("a", 4)
			modify(env, g, env.addNode(g))
			plan := env.waitForUnneededTime()
			assert.Equal(t, expected, plan.keptReasons()["a-1"])
			assert.Equal(t, expected == "", len(plan.Removals) == 1)
		})
	}
	runScenario(t, "upcoming nodes are no destinations", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		env.addNode(g, env.addPod("web", 1))
		g.TargetSize++
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonNoPlace}, env.runPass().keptReasons())
	})
	runScenario(t, "a group that can only be emptied scales down atomically", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(4)
		g := env.addGroup("a", 4)
		g.Can = cloud.Capabilities{Empty: true}
		env.addNode(g, env.addPod("web", 1))
		env.addNode(g, env.addPod("web", 3))
		assert.Equal(t, nodegroup.ReasonAtomicScaleDownFailed, env.runPass().keptReasons()["a-1"])
		env.Pods[1].Spec.Containers[0].Resources.Requests = newResources(2)
		plan := env.waitForUnneededTime()
		require.Len(t, plan.Removals, 2)
		assert.True(t, plan.Removals[0].Atomic)

		env.advanceRemovals(nodegroup.RemovalEvicting)
		env.state.Removals[0].Advance(nodegroup.RemovalRollingBack, env.now)
		env.runPass()
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalRollingBack, "a-2": nodegroup.RemovalRollingBack}, env.removalPhases())
	})
}

func TestPlan_NilListIsNotSuppliedError(t *testing.T) {
	for kind, drop := range map[string]func(*testEnv){
		"Budgets":           func(env *testEnv) { env.pdbs = nil },
		"PersistentVolumes": func(env *testEnv) { env.PersistentVolumes = nil },
		"DaemonSets":        func(env *testEnv) { env.DaemonSets = nil; env.addPod("big", 4) },
	} {
		env := newTestEnv(t)
		env.addNode(env.addGroup("a", 4), env.addPod("web", 1))
		drop(env)
		_, _, err := env.newPlanner().Plan(background, env.buildObservation(), env.state)
		var missing *binpack.NotSuppliedError
		require.ErrorAs(t, err, &missing)
		assert.Equal(t, kind, missing.Kind)
	}
}

func TestPlan_ActiveRemovals(t *testing.T) {
	startDrains := func(env *testEnv) {
		env.addUnmanagedNode(2)
		env.addNode(env.addGroup("a", 8), env.addPod("web", 2))
		require.Len(env.t, env.waitForUnneededTime().startedRemovals(), 1)
		env.advanceRemovals(nodegroup.RemovalEvicting)
		env.Nodes[1].Spec.Unschedulable = true
		env.Nodes[1].Spec.Taints = []corev1.Taint{{Key: nodegroup.LeavingTaint, Effect: corev1.TaintEffectNoSchedule}}
	}
	runScenario(t, "are canceled for a pending pod that fits on the node", func(t *testing.T, env *testEnv) {
		startDrains(env)
		env.addPod("big", 6)
		assert.Empty(t, env.runPass().addedNodes())
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalRollingBack}, env.removalPhases())
	})
	runScenario(t, "are not canceled for a pod that fits nowhere", func(t *testing.T, env *testEnv) {
		startDrains(env)
		env.addPod("huge", 64)
		env.runPass()
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalEvicting}, env.removalPhases())
	})
	runScenario(t, "are canceled when their pods no longer fit", func(t *testing.T, env *testEnv) {
		startDrains(env)
		bindPod(env.addPod("other", 1), "unmanaged-1")
		env.runPass()
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalRollingBack}, env.removalPhases())
		assert.Contains(t, env.state.Removals[0].Failure, "default/web-1")
	})
	runScenario(t, "end when the instance is preempted", func(t *testing.T, env *testEnv) {
		startDrains(env)
		env.groups[0].Instances[0].State, env.groups[0].TargetSize = cloud.Deleting, 0
		assert.NotContains(t, env.runPass().keptReasons(), "a-1")
		assert.Equal(t, phasesByName{"a-1": nodegroup.RemovalDeleted}, env.removalPhases())
	})
	runScenario(t, "are not repeated after a stale read, and respect the minimum size", func(t *testing.T, env *testEnv) {
		env.config.ScaleDown.Unneeded = new(time.Duration(0))
		g := env.addGroup("a", 4)
		g.MinSize = 1
		env.addNode(g)
		env.addNode(g)
		require.Len(t, env.runPass().startedRemovals(), 1)
		env.advanceRemovals(nodegroup.RemovalDeleted)
		plan := env.runPassAfter(time.Minute)
		assert.Empty(t, plan.startedRemovals())
		assert.Equal(t, 1, plan.groupStatus("a").Size)
	})
}

func TestPlan_PreventsEvictionScaleUpLoop(t *testing.T) {
	runScenario(t, "a drain does not start if the scheduler could leave a pod pending", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(3)
		bindPod(env.addPod("existing", 2), env.addUnmanagedNode(3).Name)
		env.addNode(env.addGroup("a", 8), env.addPod("small", 1), env.addPod("large", 3))
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonMayBeStranded}, env.waitForUnneededTime().delayReasons())
	})
	runScenario(t, "a failed validation blocks no other node", func(t *testing.T, env *testEnv) {
		env.config.Disruption.Consolidate = true
		env.addUnmanagedNode(3)
		bindPod(env.addPod("existing", 2), env.addUnmanagedNode(3).Name)
		env.addNode(env.addGroup("a", 8), env.addPod("small", 1), env.addPod("large", 3))
		env.waitForUnneededTime()
		env.addNode(env.addGroup("b", 1))
		assert.Equal(t, reasonsByName{"b-1": nodegroup.ReasonEmpty}, env.waitForUnneededTime().startedRemovals())
	})
	runScenario(t, "a drain does not start if a pod tolerates all taints", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(4)
		env.addNode(env.addGroup("a", 4), env.addPod("web", 1, func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }))
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonWouldReturn}, env.waitForUnneededTime().delayReasons())
	})
	runScenario(t, "an eviction that caused a scale-up is backed off until demand falls", func(t *testing.T, env *testEnv) {
		bindPod(env.addPod("base", 8), env.addUnmanagedNode(10).Name)
		env.addNode(env.addGroup("a", 4), env.addPod("web", 1))
		require.Len(t, env.waitForUnneededTime().startedRemovals(), 1)
		env.completeRemovals()
		env.Pods = env.Pods[:1]
		env.addPod("web", 1, env.setCreatedNow, withNodeSelector("pool", "a"))
		require.Equal(t, nodeCounts{"a": 1}, env.runPassAfter(time.Minute).addedNodes())
		env.provisionNodes()
		bindPod(env.Pods[1], "a-2")
		env.Pods[1].Spec.NodeSelector = nil
		assert.Equal(t, nodegroup.ReasonMovedInVain, env.runPassAfter(time.Hour).keptReasons()["a-2"])
		bindPod(env.addPod("peak", 8), env.addUnmanagedNode(8).Name)
		assert.Equal(t, nodegroup.ReasonMovedInVain, env.runPassAfter(time.Hour).keptReasons()["a-2"])
		env.Pods = env.Pods[:2]
		assert.Equal(t, []string{"a-2"}, env.runPassAfter(5*time.Minute).removableNodes(), "demand has fallen from its peak")
	})
}

func TestPlan_ClusterHealth(t *testing.T) {
	for _, test := range []struct {
		unready, all int
		isUnhealthy  bool
	}{{3, 4, false}, {4, 8, true}, {9, 20, false}, {10, 20, true}} {
		env := newTestEnv(t)
		groups := []*cloud.Group{env.addGroup("a", 4), env.addGroup("b", 4)}
		env.addGroup("large", 8)
		for i := range test.all {
			setReady(env.addNode(groups[i%2]), i >= test.unready, env.now)
		}
		env.addPod("big", 8)
		plan := env.runPass()
		assert.Equal(t, test.isUnhealthy, plan.ClusterUnhealthy, test)
		assert.Equal(t, test.isUnhealthy, len(plan.Growths)+len(plan.Shrinks) == 0, test)
	}
	runScenario(t, "an instance that never registers is deleted, unless a node matches nothing", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		env.addNode(g).Spec.ProviderID = "other-spelling://a-1"
		env.runPass()
		plan := env.runPassAfter(15 * time.Minute)
		assert.Empty(t, plan.startedRemovals())
		assert.Equal(t, nodegroup.Cause{Reason: nodegroup.ReasonUnknownProviderID, Subject: "a-1"}, plan.groupStatus("a").CleanupBlockedBy)
		env.Nodes = nil
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonUnregistered}, env.runPass().startedRemovals())
	})
	runScenario(t, "an old instance whose node is missing gets the whole timeout", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		g.TargetSize, env.launchInstance(g).Created = 1, env.now.Add(-time.Hour)
		assert.Equal(t, 1, env.runPass().groupStatus("a").Overdue)
		assert.Empty(t, env.runPassAfter(14*time.Minute).startedRemovals())
		assert.Len(t, env.runPassAfter(time.Minute).startedRemovals(), 1)
	})
}

func TestPlan_NoPlaceCountsRejectionsByNode(t *testing.T) {
	env := newTestEnv(t)
	drained, plain, tainted := env.addGroup("drained", 8), env.addGroup("plain", 4), env.addGroup("tainted", 4)
	tainted.Template.Spec.Taints = []corev1.Taint{{Key: "special", Effect: corev1.TaintEffectNoSchedule}}
	pod := env.addPod("web", 3, withHostAntiAffinity)
	env.addNode(drained, pod)
	for range 3 {
		env.addNode(plain, env.addPod("full", 4))
		env.addNode(tainted, env.addPod("full", 4))
		env.addNode(plain, env.addPod("web", 1, withAnnotation(safeToEvict, "false")))
		env.addNode(plain, env.addPod("memory-only", 4, func(pod *corev1.Pod) { delete(pod.Spec.Containers[0].Resources.Requests, corev1.ResourceCPU) }))
	}
	countRejections := func() map[string]int {
		counts := map[string]int{}
		for _, rejection := range env.runPass().Kept[0].Cause.Rejection.Nodes {
			counts[string(rejection.Reason)+" "+rejection.Subject] = rejection.Count
		}
		return counts
	}
	assert.Equal(t, map[string]int{"InsufficientResource cpu": 3, "InsufficientResource memory": 3, "Taint special": 3, "PodAntiAffinity " + hostnameLabel: 3}, countRejections())
	withNodeSelector(hostnameLabel, "plain-1")(pod)
	assert.Equal(t, 1, countRejections()["InsufficientResource cpu"])
}
