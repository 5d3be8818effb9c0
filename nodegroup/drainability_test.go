package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

func TestPlan_DrainabilityRules(t *testing.T) {
	withoutOwner := func(pod *corev1.Pod) { pod.OwnerReferences = nil }
	withEmptyDir := withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	withAge := func(age time.Duration) podOption {
		return func(pod *corev1.Pod) { pod.Status.StartTime = new(metav1.NewTime(epoch.Add(-age))) }
	}
	for name, test := range map[string]struct {
		options  []podOption
		expected nodegroup.Reason
	}{
		"replicated":                            {nil, ""},
		"no controller":                         {[]podOption{withoutOwner}, nodegroup.ReasonUncontrolled},
		"no controller, safe to evict":          {[]podOption{withoutOwner, withAnnotation(safeToEvict, "true")}, ""},
		"no controller, finished":               {[]podOption{withoutOwner, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }}, ""},
		"mirror":                                {[]podOption{withoutOwner, withAnnotation(corev1.MirrorPodAnnotationKey, "x")}, ""},
		"custom controller":                     {[]podOption{withOwner("apps.kruise.io/v1", "StatefulSet")}, nodegroup.ReasonCustomController},
		"system":                                {[]podOption{func(pod *corev1.Pod) { pod.Namespace = "kube-system" }}, nodegroup.ReasonSystemPod},
		"emptyDir":                              {[]podOption{withEmptyDir}, nodegroup.ReasonLocalData},
		"emptyDir that is listed":               {[]podOption{withEmptyDir, withAnnotation(safeToEvict+"-local-volumes", "logs, data")}, ""},
		"emptyDir in memory":                    {[]podOption{withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: "Memory"}})}, ""},
		"hostPath":                              {[]podOption{withVolume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}})}, nodegroup.ReasonLocalData},
		"not safe, in mixed letter case":        {[]podOption{withAnnotation(safeToEvict, "False")}, nodegroup.ReasonDoNotEvict},
		"safe and not to disrupt":               {[]podOption{withAnnotation(safeToEvict, "true"), withAnnotation(doNotDisrupt, "true")}, nodegroup.ReasonDoNotEvict},
		"daemon that is not safe":               {[]podOption{withOwner("apps/v1", "DaemonSet"), withAnnotation(safeToEvict, "false")}, nodegroup.ReasonDoNotEvict},
		"expendable and not safe":               {[]podOption{withPriority(-100), withAnnotation(safeToEvict, "false")}, nodegroup.ReasonDoNotEvict},
		"on completion":                         {[]podOption{withAnnotation(safeToEvict, "on-completion")}, nodegroup.ReasonRunsToCompletion},
		"within its duration":                   {[]podOption{withAnnotation(doNotDisrupt, "1h"), withAge(59 * time.Minute)}, nodegroup.ReasonDoNotEvict},
		"past its duration":                     {[]podOption{withAnnotation(doNotDisrupt, "1h"), withAge(time.Hour)}, ""},
		"fits on no other node":                 {[]podOption{withNodeSelector("pool", "a")}, nodegroup.ReasonNoPlace},
		"expendable, and fits on no other node": {[]podOption{withNodeSelector("pool", "a"), withPriority(-100)}, ""},
		"not supported by the simulation":       {[]podOption{func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }}, nodegroup.ReasonNoPlace},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.addUnmanagedNode(4)
			pod := env.addPod("web", 1)
			env.addNode(env.addGroup("a", 4), pod)
			for _, modify := range test.options {
				modify(pod)
			}
			plan := env.runPass()
			assert.Equal(t, test.expected, plan.keptReasons()["a-1"])
			assert.Equal(t, test.expected == "", len(plan.Shrinks) == 1)
		})
	}
}

func TestPlan_PDBsMatchEvictionAPI(t *testing.T) {
	type budget = *policyv1.PodDisruptionBudget
	setNotReady := func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	}
	for name, test := range map[string]struct {
		modify      func(budget, *corev1.Pod)
		isRemovable bool
	}{
		"no disruption allowed":  {func(budget, *corev1.Pod) {}, false},
		"one disruption allowed": {func(b budget, _ *corev1.Pod) { b.Status.DisruptionsAllowed = 1 }, true},
		"status out of date":     {func(b budget, _ *corev1.Pod) { b.Status.DisruptionsAllowed, b.Generation = 1, 2 }, false},
		"another namespace":      {func(b budget, _ *corev1.Pod) { b.Namespace = "other" }, true},
		"no selector":            {func(b budget, _ *corev1.Pod) { b.Spec.Selector = nil }, true},
		"empty selector":         {func(b budget, _ *corev1.Pod) { b.Spec.Selector = &metav1.LabelSelector{} }, false},
		"a pod not yet started":  {func(_ budget, pod *corev1.Pod) { pod.Status.Phase = corev1.PodPending }, true},
		"unready, enough healthy pods": {func(b budget, pod *corev1.Pod) {
			setNotReady(pod)
			b.Status.CurrentHealthy, b.Status.DesiredHealthy = 2, 2
		}, true},
		"no conditions, enough healthy pods": {func(b budget, pod *corev1.Pod) {
			pod.Status.Conditions, b.Status.CurrentHealthy, b.Status.DesiredHealthy = nil, 2, 2
		}, false},
		"unready, too few healthy pods": {func(b budget, pod *corev1.Pod) {
			setNotReady(pod)
			b.Status.CurrentHealthy, b.Status.DesiredHealthy = 1, 2
		}, false},
		"unready, always allowed": {func(b budget, pod *corev1.Pod) {
			setNotReady(pod)
			b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		}, true},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.addUnmanagedNode(4)
			env.addNode(env.addGroup("a", 4), env.addPod("web", 1))
			test.modify(env.addPDB("web", 0), env.Pods[0])
			assert.Equal(t, test.isRemovable, len(env.runPass().Shrinks) == 1)
		})
	}
	runScenario(t, "one allowed eviction starts one drain", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 8)
		for range 3 {
			env.addNode(g, env.addPods(2, "web", 1)...)
		}
		env.addPDB("web", 1)
		plan := env.waitForUnneededTime()
		assert.Len(t, plan.removableNodes(), 1)
		require.Len(t, plan.Removals, 1)
		assert.Len(t, plan.Removals[0].Moves, 2)
	})
	runScenario(t, "evictions accumulate, those of active removals included", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(16)
		g := env.addGroup("a", 8)
		env.addNode(g, env.addPods(3, "web", 1)...)
		for range 3 {
			env.addNode(g, env.addPod("web", 1))
		}
		env.addPDB("web", 2)
		plan := env.waitForUnneededTime()
		assert.Equal(t, reasonsByName{"a-2": "", "a-3": nodegroup.ReasonRemovalLimit}, plan.delayReasons())
		assert.Equal(t, []string{"a-3"}, env.runPassAfter(time.Second).removableNodes())
	})
}
