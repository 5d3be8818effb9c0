package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

func withDeletionTime(deadline time.Time) podOption {
	return func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(deadline)) }
}

func TestPlan_EmptinessIgnoresPodCount(t *testing.T) {
	for name, option := range map[string]podOption{
		"past their grace period": withDeletionTime(epoch.Add(-time.Hour)),
		"mirror":                  withAnnotation(corev1.MirrorPodAnnotationKey, "hash"),
		"annotated as daemons":    withAnnotation("cluster-autoscaler.kubernetes.io/daemonset-pod", "true"),
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.addNode(env.addGroup("a", 4), env.addPods(12, "web", 0.3, option)...)
			assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonEmpty}, env.waitForUnneededTime().startedRemovals())
		})
	}
}

func TestPlan_UtilizationExcludesPodsPastGracePeriod(t *testing.T) {
	env := newTestEnv(t)
	env.addUnmanagedNode(1)
	env.addNode(env.addGroup("a", 4), env.addPod("web", 1), env.addPod("old", 3, withDeletionTime(epoch)))
	assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonUtilized, "unmanaged-1": nodegroup.ReasonNotAutoscaled}, env.runPass().keptReasons())
	assert.Equal(t, []string{"a-1"}, env.runPassAfter(time.Minute).removableNodes())
}
