package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/nodegroup"
)

func TestEvaluateDrain_ClassifiesPods(t *testing.T) {
	runCase := func(name string, change func(*testEnv), check func(*testing.T, *testEnv, nodegroup.DrainStatus)) {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.addNode(env.addGroup("a", 8), env.addPod("web", 1), env.addPod("web", 1), env.addPod("agent", 0, withOwner("apps/v1", "DaemonSet")))
			env.addUnmanagedNode(8)
			env.addPDB("web", 2)
			require.Len(t, env.waitForUnneededTime().Removals, 1)
			change(env)
			drain, err := env.newPlanner().EvaluateDrain(env.now, env.state.Removals[0], env.Nodes[0], env.Pods, env.pdbs)
			require.NoError(t, err)
			check(t, env, drain)
		})
	}
	runCase("as planned", func(*testEnv) {}, func(t *testing.T, env *testEnv, drain nodegroup.DrainStatus) {
		assert.Equal(t, nodegroup.DrainStatus{Evict: env.Pods[:2], Daemons: env.Pods[2:]}, drain)
	})
	for expected, change := range map[nodegroup.Reason]func(*testEnv){
		nodegroup.ReasonUnplannedPod:   func(env *testEnv) { env.Pods[0].UID = "recreated" },
		nodegroup.ReasonDoNotEvict:     func(env *testEnv) { withAnnotation(safeToEvict, "false")(env.Pods[0]) },
		nodegroup.ReasonBudgetSpent:    func(env *testEnv) { env.pdbs[0].Status.DisruptionsAllowed = 0 },
		nodegroup.ReasonNodeUIDChanged: func(env *testEnv) { env.Nodes[0].UID = "another" },
	} {
		runCase(string(expected), change, func(t *testing.T, _ *testEnv, drain nodegroup.DrainStatus) {
			assert.Equal(t, expected, drain.Blocked.Reason)
			assert.False(t, drain.Done())
		})
	}
	runCase("a drain that has begun waits for its budget", func(env *testEnv) {
		env.advanceRemovals(nodegroup.RemovalEvicting)
		env.pdbs[0].Status.DisruptionsAllowed = 1
	}, func(t *testing.T, env *testEnv, drain nodegroup.DrainStatus) {
		assert.Equal(t, [2][]*corev1.Pod{env.Pods[:1], env.Pods[1:2]}, [2][]*corev1.Pod{drain.Evict, drain.BlockedByPDB})
	})
	runCase("a pod is waited for until half a minute past its grace period", func(env *testEnv) {
		env.Pods[0].DeletionTimestamp = new(metav1.NewTime(env.now.Add(-30 * time.Second)))
		env.Pods[1].DeletionTimestamp = new(metav1.NewTime(env.now.Add(-31 * time.Second)))
	}, func(t *testing.T, env *testEnv, drain nodegroup.DrainStatus) {
		assert.Equal(t, env.Pods[:1], drain.Terminating)
		assert.Equal(t, env.Pods[1:2], drain.Overdue)
	})
}

func TestPlan_PDBSelectorsMatchAPI(t *testing.T) {
	key, value := rapid.SampledFrom([]string{"app", "tier", "team"}), rapid.SampledFrom([]string{"", "a", "b"})
	operators := rapid.SampledFrom([]metav1.LabelSelectorOperator{metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists})
	rapid.Check(t, func(t *rapid.T) {
		env := newTestEnv(t)
		pod := env.addPod("web", 1)
		env.addUnmanagedNode(4)
		env.addNode(env.addGroup("a", 4), pod)
		pod.Labels = rapid.MapOf(key, value).Draw(t, "labels")
		matching := 0
		for range rapid.IntRange(1, 4).Draw(t, "budgets") {
			given := &metav1.LabelSelector{MatchLabels: rapid.MapOfN(key, value, 0, 2).Draw(t, "match")}
			if rapid.Bool().Draw(t, "expression") {
				given.MatchExpressions = []metav1.LabelSelectorRequirement{{
					Key: key.Draw(t, "key"), Operator: operators.Draw(t, "operator"), Values: rapid.SliceOfN(value, 0, 3).Draw(t, "values"),
				}}
			}
			env.addPDB("", 0).Spec.Selector = given
			if selector, err := metav1.LabelSelectorAsSelector(given); err == nil && selector.Matches(labels.Set(pod.Labels)) {
				matching++
			}
		}
		expected := []nodegroup.Reason{"", nodegroup.ReasonBudgetSpent, nodegroup.ReasonOverlappingBudgets}[min(matching, 2)]
		require.Equal(t, expected, env.runPass().keptReasons()["a-1"])
	})
}
