package simulator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

type budgetSpec = policyv1.PodDisruptionBudgetSpec

func TestEvict_HonorsLiveBudget(t *testing.T) {
	for name, test := range map[string]struct {
		spec          budgetSpec
		expectedCount int
	}{
		"maxUnavailable 0":   {budgetSpec{MaxUnavailable: new(intstr.FromInt32(0))}, 0},
		"maxUnavailable 25%": {budgetSpec{MaxUnavailable: new(intstr.FromString("25%"))}, 2},
		"minAvailable 5":     {budgetSpec{MinAvailable: new(intstr.FromInt32(5))}, 1},
		"minAvailable 40%":   {budgetSpec{MinAvailable: new(intstr.FromString("40%"))}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 3, simulator.Config{})
			f.start(newWorkload("web", 6))
			require.NoError(t, f.SetBudget(newBudget("web", "web", test.spec)))
			for round := 1; round <= 2; round++ {
				for _, pod := range f.WorkloadPods("web") {
					if err := f.evict(pod, nil); err != nil {
						require.True(t, apierrors.IsTooManyRequests(err), err)
					}
				}
				assert.Equal(t, round*test.expectedCount, f.Results().Evictions)
				f.advance(30 * time.Second) // the replacements become ready
			}
		})
	}
}

func TestEvict_UnreadyPods(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	pods := f.start(newWorkload("web", 3))
	budget := newBudget("web", "web", budgetSpec{MinAvailable: new(intstr.FromInt32(2))})
	require.NoError(t, f.SetBudget(budget))
	markUnready := func(pod *corev1.Pod) {
		require.NoError(t, f.UpdatePod(pod.Namespace, pod.Name, func(pod *corev1.Pod) { pod.Status.Conditions = nil }))
	}
	dryRun := &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}

	markUnready(pods[0])
	assert.NoError(t, f.evict(pods[0], dryRun), "enough others are healthy")
	markUnready(pods[1])
	assert.True(t, apierrors.IsTooManyRequests(f.evict(pods[0], dryRun)))
	budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	require.NoError(t, f.SetBudget(budget))
	assert.NoError(t, f.evict(pods[0], dryRun))

	require.NoError(t, f.SetBudget(newBudget("second", "web", budget.Spec)))
	assert.True(t, apierrors.IsInternalError(f.evict(pods[0], dryRun)))
	assert.Equal(t, 3, countPods(f.WorkloadPods("web"), isActive))

	require.NoError(t, f.DeleteBudget("", "second"))
	require.NoError(t, f.UpdatePod("", pods[2].Name, func(pod *corev1.Pod) { pod.Labels["app"] = "other" }))
	assert.NoError(t, f.evict(pods[2], nil), "no budget selects the pod any longer")
}

func TestEvict_ChecksNameAndUID(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	pod := f.start(newWorkload("web", 1))[0]
	assert.True(t, apierrors.IsConflict(f.evict(pod, metav1.NewPreconditionDeleteOptions("other"))))
	assert.NoError(t, f.evict(pod, metav1.NewPreconditionDeleteOptions(string(pod.UID))))
	assert.NoError(t, f.evict(pod, nil))
	assert.Equal(t, 1, f.Results().Evictions)
	f.advance(30 * time.Second)
	assert.True(t, apierrors.IsNotFound(f.evict(pod, nil)))
}

func TestDeletePod_TerminatingPodOccupiesItsNode(t *testing.T) {
	for name, test := range map[string]struct {
		podShutdown, gracePeriod *time.Duration
		expectedWait             time.Duration
	}{
		"whole grace period": {nil, nil, 30 * time.Second},
		"quick shutdown":     {new(15 * time.Second), nil, 15 * time.Second},
		"slow shutdown":      {new(time.Hour), new(time.Minute), time.Minute},
		"force":              {nil, new(time.Duration(0)), 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, simulator.Config{PodShutdown: test.podShutdown})
			pod := f.start(newWorkload("web", 4))[0]
			require.NoError(t, f.DeletePod(pod.Namespace, pod.Name, test.gracePeriod))
			f.advance(5 * time.Minute)
			assert.Equal(t, test.expectedWait, f.Results().PodWaits.Max)
		})
	}
}

func TestPatchNode_ConflictsWithOtherWrites(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	before := f.getNode("pool-1")
	after := before.DeepCopy()
	after.Spec.Unschedulable = true
	require.NoError(t, f.PatchNode(t.Context(), before, after))
	assert.True(t, f.getNode("pool-1").Spec.Unschedulable)
	assert.False(t, before.Spec.Unschedulable)
	assert.True(t, apierrors.IsConflict(f.PatchNode(t.Context(), before, after)))
	require.NoError(t, f.DeleteNode("pool-1"))
	assert.True(t, apierrors.IsNotFound(f.PatchNode(t.Context(), before, after)))
}

func TestCluster_RejectsInvalidArguments(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	pod := f.start(newWorkload("web", 1))[0]
	_, tickErr := simulator.New(simulator.Config{Tick: -1})
	for expected, err := range map[string]error{
		"Tick":                      tickErr,
		"duration: -1s is negative": f.Advance(t.Context(), -time.Second),
		"autoscaler is nil":         f.Run(t.Context(), nil, time.Second),
		"node: required":            f.AddNode(nil),
		`"pool-1" already exists`:   f.AddNode(f.getNode("pool-1")),
		"pod: required":             f.CreatePod(nil),
		"budget: required":          f.SetBudget(nil),
		"exactly one of":            f.SetBudget(newBudget("web", "web", budgetSpec{})),
		"spec.minAvailable":         f.SetBudget(newBudget("web", "web", budgetSpec{MinAvailable: new(intstr.FromInt32(-1))})),
		"eviction is required":      f.Evict(t.Context(), nil),
		"already assigned":          f.Bind("", pod.Name, "pool-1", 0),
		"is not running":            f.RegisterNode("missing"),
		"nodeName are immutable":    f.UpdatePod("", pod.Name, func(pod *corev1.Pod) { pod.Spec.NodeName = "" }),
	} {
		assert.ErrorContains(t, err, expected)
	}
}
