package simulator_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

func TestOnRegister_ChangesTheNode(t *testing.T) {
	f := newFixture(t, 0, simulator.Config{})
	f.Faults.OnRegister = func(group string, node *corev1.Node) simulator.Registration {
		node.Spec.Taints = []corev1.Taint{{Key: group, Effect: corev1.TaintEffectNoSchedule}}
		return simulator.RegisterReady
	}
	f.grow(1)
	f.advance(90 * time.Second)
	pod := f.start(newWorkload("web", 1))[0]
	assert.Equal(t, groupID, f.getNode("pool-1").Spec.Taints[0].Key)
	assert.Equal(t, corev1.PodReasonUnschedulable, kubeobj.Condition(pod, corev1.PodScheduled).Reason)
	assert.Empty(t, f.Cloud().Snapshot()[0].Template.Spec.Taints)
}

func TestOnRegister_LateAndNotReady(t *testing.T) {
	f := newFixture(t, 0, simulator.Config{})
	registration := simulator.RegisterLater
	f.Faults.OnRegister = func(string, *corev1.Node) simulator.Registration { return registration }
	f.grow(2)
	f.advance(time.Hour)
	assert.Empty(t, f.Objects().Nodes)

	require.NoError(t, f.RegisterNode("pool-1"))
	registration = simulator.RegisterNotReady
	f.start(newWorkload("web", 8))
	assert.True(t, kubeobj.IsNodeReady(f.getNode("pool-1")))
	assert.False(t, kubeobj.IsNodeReady(f.getNode("pool-2")))
	assert.Len(t, f.PendingPods(), 4)

	require.NoError(t, f.SetNodeReady("pool-2", true))
	f.advance(0)
	assert.Empty(t, f.PendingPods())
}

func TestRegisterNode_RecreatedNodeKeepsItsPods(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	pods, old := f.start(newWorkload("web", 2)), f.getNode("pool-1")
	require.NoError(t, f.RegisterNode("pool-1"))
	assert.NotEqual(t, old.UID, f.getNode("pool-1").UID)
	assert.Equal(t, pods, f.WorkloadPods("web"))
}

func TestSetNodeReady_UnreachableNodeLosesItsPodsAfterFiveMinutes(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	name := f.start(newWorkload("web", 1))[0].Name
	require.NoError(t, f.SetNodeReady("pool-1", false))
	f.advance(4 * time.Minute)
	assert.False(t, isHealthy(f.Pod("", name)))
	require.NoError(t, f.SetNodeReady("pool-1", true))
	f.advance(time.Hour)
	assert.True(t, isHealthy(f.Pod("", name)))

	require.NoError(t, f.SetNodeReady("pool-1", false))
	f.advance(5*time.Minute - time.Second)
	assert.True(t, isActive(f.Pod("", name)))
	f.advance(time.Hour)
	assert.False(t, isActive(f.Pod("", name)), "the pod remains terminating")
	assert.Len(t, f.PendingPods(), 1)
	require.NoError(t, f.SetNodeReady("pool-1", true))
	assert.Nil(t, f.Pod("", name))
}

func TestNodeRemovalDelay_NodeOutlivesItsInstance(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	f.Faults.NodeRemovalDelay = time.Hour
	f.deleteFirstInstance()
	f.advance(59 * time.Minute)
	assert.False(t, kubeobj.IsNodeReady(f.getNode("pool-1")))
	f.advance(time.Minute)
	assert.Empty(t, f.Objects().Nodes)
	assert.Zero(t, f.Results().Cost)
}

func TestInterrupt_PreemptsAfterTheNotice(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	f.start(newWorkload("web", 3))
	require.NoError(t, f.Interrupt("pool-1", 2*time.Minute))
	f.advance(119 * time.Second)
	node := f.getNode("pool-1")
	assert.True(t, node.Spec.Unschedulable)
	assert.Equal(t, simulator.InterruptionTaint, node.Spec.Taints[0].Key)

	f.advance(time.Second + 2*time.Minute)
	assert.Equal(t, "pool-2", f.WorkloadPods("web")[0].Spec.NodeName)
	assert.Equal(t, 3, f.Results().PodsInterrupted)
	assert.Empty(t, f.Results().Violations)
}

func TestBindDelay_BindingArrivesOnACordonedNode(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	f.Faults.BindDelay = func(*corev1.Pod) time.Duration { return 4 * time.Second }
	require.NoError(t, f.SetWorkload(newWorkload("web", 5)))
	f.advance(0)
	assert.Len(t, f.PendingPods(), 5)
	assert.Len(t, f.BindingsInFlight(), 4, "bindings in flight occupy the node")

	require.NoError(t, f.UpdateNode("pool-1", func(node *corev1.Node) { node.Spec.Unschedulable = true }))
	f.advance(4 * time.Second)
	assert.Len(t, f.PendingPods(), 1)
	assert.Empty(t, f.BindingsInFlight())
}

func TestNodeGroupAutoscaler_ClockSkewAndLostState(t *testing.T) {
	for name, test := range map[string]struct {
		fault        func(fixture, *simulator.NodeGroupAutoscaler)
		expectedCost time.Duration // of a node that costs 1 an hour, and is removed 10 minutes after it is first seen empty
	}{
		"no fault":   {func(fixture, *simulator.NodeGroupAutoscaler) {}, 10 * time.Minute},
		"clock jump": {func(f fixture, _ *simulator.NodeGroupAutoscaler) { f.Faults.ClockSkew = 3 * time.Minute }, 7 * time.Minute},
		"lost state": {func(_ fixture, autoscaler *simulator.NodeGroupAutoscaler) { autoscaler.LoseState() }, 15 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, simulator.Config{})
			f.advance(time.Hour)
			f.ResetResults()
			autoscaler, err := simulator.NewNodeGroupAutoscaler(f.Cluster, nodegroup.Config{}, actuator.Config{})
			require.NoError(t, err)
			require.NoError(t, f.Run(t.Context(), autoscaler, 5*time.Minute))
			test.fault(f, autoscaler)
			require.NoError(t, f.Run(t.Context(), autoscaler, 30*time.Minute))
			assert.InDelta(t, test.expectedCost.Minutes(), 60*f.Results().Cost, 1)
		})
	}
}

func TestNodeGroupAutoscaler_RetriesFailedCloudCalls(t *testing.T) {
	f := newFixture(t, 0, simulator.Config{})
	require.NoError(t, f.SetWorkload(newWorkload("web", 1)))
	autoscaler, err := simulator.NewNodeGroupAutoscaler(f.Cluster, nodegroup.Config{}, actuator.Config{})
	require.NoError(t, err)
	errorCount := 0
	autoscaler.OnStep = func(_ actuator.Result, err error) {
		if err != nil {
			errorCount++
		}
	}
	f.Cloud().Inject(func(memory.Call) memory.Fault { return memory.Fault{Err: errors.New("unavailable")} })
	f.After(time.Minute, func() error {
		f.Cloud().Inject(nil)
		return nil
	})
	require.NoError(t, f.Run(t.Context(), autoscaler, 5*time.Minute))
	assert.Equal(t, 4, errorCount)
	assert.Empty(t, f.PendingPods())
}
