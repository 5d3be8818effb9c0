package simulator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

func TestResults_ScaleUp(t *testing.T) {
	f := newFixture(t, 0, simulator.Config{})
	require.NoError(t, f.SetWorkload(newWorkload("web", 1)))
	f.grow(2)
	f.advance(time.Minute)
	assert.Equal(t, time.Minute, f.Results().PodWaits.Max, "a pod that is still pending counts")
	f.advance(59 * time.Minute)

	const hour = 3600.0
	results := f.Results()
	assert.Equal(t, 2, results.NodesLaunched)
	assert.InDelta(t, 2*(hour-15)/hour, results.Cost, 1e-9)
	assert.InDelta(t, results.Cost, results.NodeHours, 1e-9)
	assert.InDelta(t, 2*75/hour, results.CostByUse.Unregistered, 1e-9)
	assert.InDelta(t, (hour-90)/hour, results.CostByUse.Empty, 1e-9)
	assert.InDelta(t, 0.25*(hour-90)/hour, results.CostByUse.Requested, 1e-9)
	assert.InDelta(t, 0.75*(hour-90)/hour, results.CostByUse.Idle, 1e-9)
	assert.InDelta(t, (90+30)/hour, results.UnavailablePodHours, 1e-9)
	wait := 90 * time.Second
	assert.Equal(t, simulator.WaitStats{Count: 1, Median: wait, P99: wait, Max: wait}, results.PodWaits)

	f.ResetResults()
	assert.Zero(t, f.Results())
}

func TestResults_LargestZoneShare(t *testing.T) {
	f := newFixture(t, 2, simulator.Config{})
	for _, name := range []string{"pool-1", "pool-2"} {
		require.NoError(t, f.UpdateNode(name, func(node *corev1.Node) { node.Labels[corev1.LabelTopologyZone] = name }))
	}
	pinned := newWorkload("pinned", 2)
	pinned.Template.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "pool-1"}
	f.start(pinned)
	f.start(newWorkload("spread", 4))
	f.start(newWorkload("single", 1))
	f.ResetResults()
	f.advance(time.Hour)
	assert.InDelta(t, (2.0+2)/6, f.Results().LargestZoneShare, 1e-9)
	assert.Zero(t, f.Results().NodesLaunched)
}

func TestResults_Violations(t *testing.T) {
	type kinds = []simulator.ViolationKind
	setCordon := func(f fixture, unschedulable bool) {
		before := f.getNode("pool-1")
		after := before.DeepCopy()
		after.Spec.Unschedulable = unschedulable
		require.NoError(f.t, f.PatchNode(f.t.Context(), before, after))
	}
	protect := func(f fixture, pod *corev1.Pod) {
		require.NoError(f.t, f.UpdatePod("", pod.Name, func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
		}))
	}
	for name, test := range map[string]struct {
		act      func(fixture, *corev1.Pod)
		expected kinds
	}{
		"complete drain": {func(f fixture, pod *corev1.Pod) {
			setCordon(f, true)
			require.NoError(f.t, f.evict(pod, nil))
			f.advance(30 * time.Second)
			f.deleteFirstInstance()
		}, nil},
		"deletion during termination": {func(f fixture, pod *corev1.Pod) {
			setCordon(f, true)
			require.NoError(f.t, f.evict(pod, nil))
			f.advance(29 * time.Second)
			f.deleteFirstInstance()
		}, kinds{simulator.NodeDeletedWithPod}},
		"Node object deleted": {func(f fixture, _ *corev1.Pod) { require.NoError(f.t, f.DeleteNode("pool-1")) }, kinds{simulator.NodeDeletedWithPod}},
		"annotated pod": {func(f fixture, pod *corev1.Pod) {
			protect(f, pod)
			require.NoError(f.t, f.evict(pod, nil))
		}, kinds{simulator.ProtectedPodEvicted}},
		"annotated pod of an interrupted node": {func(f fixture, pod *corev1.Pod) {
			protect(f, pod)
			require.NoError(f.t, f.Interrupt("pool-1", time.Minute))
			require.NoError(f.t, f.evict(pod, metav1.NewDeleteOptions(5)))
		}, nil},
		"bare pod": {func(f fixture, _ *corev1.Pod) {
			bare := newWorkload("bare", 1)
			bare.Kind = simulator.BarePods
			require.NoError(f.t, f.evict(f.start(bare)[0], nil))
		}, kinds{simulator.ProtectedPodEvicted}},
		"short grace period": {func(f fixture, pod *corev1.Pod) {
			require.NoError(f.t, f.evict(pod, metav1.NewDeleteOptions(29)))
		}, kinds{simulator.GracePeriodShortened}},
		"own cordon": {func(f fixture, _ *corev1.Pod) {
			setCordon(f, true)
			setCordon(f, false)
		}, nil},
		"administrator's cordon": {func(f fixture, _ *corev1.Pod) {
			require.NoError(f.t, f.UpdateNode("pool-1", func(node *corev1.Node) { node.Spec.Unschedulable = true }))
			setCordon(f, false)
		}, kinds{simulator.CordonRemoved}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, simulator.Config{})
			test.act(f, f.start(newWorkload("web", 1))[0])
			f.advance(time.Hour)
			assert.Equal(t, test.expected, f.listViolationKinds())
		})
	}
}
