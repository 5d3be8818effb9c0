package nodegroup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// addUnmanagedWorker adds a ready node of no group that takes no pods.
func (l *closedLoop) addUnmanagedWorker() {
	node := simulator.NewGroup("unmanaged", 4, 16, 0).Template
	node.Name = "unmanaged"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	addTaint("dedicated")(node)
	require.NoError(l.t, l.AddNode(node))
}

func TestLoop_NoGrowthOnTopOfOverdueCapacity(t *testing.T) {
	for name, test := range map[string]struct {
		can         cloud.Capabilities
		injectFault func(*closedLoop)
	}{
		"unregistered beside an older unmanaged worker": {cloud.Capabilities{Delete: true, Cancel: true}, func(l *closedLoop) {
			l.addUnmanagedWorker()
			l.run(time.Hour)
			l.setRegistration("a", simulator.RegisterLater)
		}},
		"unregistered beside a worker that could be its node": {cloud.Capabilities{Delete: true, Cancel: true}, func(l *closedLoop) {
			l.addUnmanagedWorker()
			l.setRegistration("a", simulator.RegisterLater)
		}},
		"unregistered in a group that cannot delete": {cloud.Capabilities{Cancel: true}, func(l *closedLoop) {
			l.setRegistration("a", simulator.RegisterLater)
		}},
		"out of stock in a group that cannot cancel": {cloud.Capabilities{Delete: true}, func(l *closedLoop) {
			require.NoError(l.t, l.Cloud().SetStock("a", 0))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			loop := newClosedLoop(t, nodegroup.Config{})
			loop.addGroup("a", 1, 0, func(spec *memory.GroupSpec) { spec.Can = &test.can })
			test.injectFault(loop)
			loop.deploy("web", 3, "")
			for range 24 {
				loop.run(20 * time.Minute)
				require.LessOrEqual(t, loop.getTargetSize("a"), 3)
			}

			loop.Faults.OnRegister = nil
			require.NoError(t, loop.Cloud().SetStock("a", 100))
			loop.run(backoffReset + 10*time.Minute)
			assert.Empty(t, loop.PendingPods())
		})
	}
}

func TestLoop_NodesThatNeverStartDoNotHaltTheCluster(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("broken", 1, 0)
	loop.addGroup("also-broken", 1, 0)
	loop.addGroup("good", 2, 0)
	loop.Faults.OnRegister = func(group string, _ *corev1.Node) simulator.Registration {
		if group == "good" {
			return simulator.RegisterReady
		}
		return simulator.RegisterNotReady
	}
	loop.deploy("first", 4, "broken")
	loop.deploy("second", 4, "also-broken")
	loop.run(20 * time.Minute)

	loop.deploy("web", 2, "good")
	loop.run(4 * time.Minute)
	assert.Len(t, loop.PendingPods(), 8)
	loop.run(20 * time.Minute)
	for _, node := range loop.Objects().Nodes {
		assert.Less(t, loop.Now().Sub(node.CreationTimestamp.Time), 30*time.Minute, node.Name)
	}
}

func TestLoop_NodesThatOutliveTheirInstancesDoNotHaltTheCluster(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.Faults.NodeRemovalDelay = 24 * time.Hour
	loop.addGroup("a", 1, 8)
	loop.run(time.Hour)
	require.Zero(t, loop.getTargetSize("a"))

	loop.deploy("web", 2, "")
	loop.run(4 * time.Minute)
	assert.Empty(t, loop.PendingPods())
}

func TestLoop_OutageOfOneGroupStaysLocal(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 6)
	loop.addGroup("b", 2, 0)
	loop.addGroup("c", 3, 1, func(spec *memory.GroupSpec) { spec.MinSize = 1 })
	loop.deploy("pinned", 1, "c")
	loop.run(time.Minute)
	loop.deploy("web", 6, "")
	loop.run(time.Hour)
	require.NoError(t, loop.SetNodeReady("c-7", false))
	for i := range 6 {
		require.NoError(t, loop.SetNodeReady(fmt.Sprint("a-", i+1), false))
	}

	loop.run(10 * time.Minute)
	assert.Empty(t, loop.PendingPods())
	assert.Equal(t, 6, loop.getTargetSize("b"))
	assert.Equal(t, 6, loop.getTargetSize("a"), "unreachable nodes may still be running")
}

func TestLoop_CooldownOfOneGroupSparesTheOthers(t *testing.T) {
	for name, stock := range map[string]int{"scale-ups": 100, "failed scale-ups": 0} {
		t.Run(name, func(t *testing.T) {
			loop := newClosedLoop(t, nodegroup.Config{ScaleUp: nodegroup.ScaleUp{MaxBackoff: 5 * time.Minute}})
			loop.addGroup("busy", 1, 0)
			loop.addGroup("idle", 1, 20)
			require.NoError(t, loop.Cloud().SetStock("busy", stock))
			for replicas := 1; replicas <= 2; replicas++ {
				loop.deploy("web", replicas, "busy")
				loop.run(8 * time.Minute)
			}
			assert.Zero(t, loop.getTargetSize("idle"))
		})
	}
}

func TestLoop_WrongClockHasNoLastingEffect(t *testing.T) {
	type skewByStep = func(step int) time.Duration
	skews := map[string]skewByStep{
		"always 16 minutes ahead":  func(int) time.Duration { return 16 * time.Minute },
		"always 16 minutes behind": func(int) time.Duration { return -16 * time.Minute },
	}
	for jumpStep := range 5 {
		for _, jump := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
			skews[fmt.Sprint(jump, " in step ", jumpStep)] = func(step int) time.Duration {
				if step == jumpStep {
					return jump
				}
				return 0
			}
		}
		skews[fmt.Sprint("48h from step ", jumpStep)] = func(step int) time.Duration {
			if step >= jumpStep {
				return 48 * time.Hour
			}
			return 0
		}
	}
	for name, getSkew := range skews {
		t.Run(name, func(t *testing.T) {
			loop := newClosedLoop(t, nodegroup.Config{})
			loop.addGroup("a", 1, 0)
			// Each node is unready for its first minute.
			loop.Faults.OnRegister = func(_ string, node *corev1.Node) simulator.Registration {
				loop.After(time.Minute, func() error { return loop.SetNodeReady(node.Name, true) })
				return simulator.RegisterNotReady
			}
			loop.deploy("web", 10, "")
			for step := range 6 {
				loop.Faults.ClockSkew = getSkew(step)
				loop.run(time.Minute)
			}
			assert.Empty(t, loop.PendingPods())
			assert.Equal(t, 10, loop.Results().NodesLaunched)

			loop.deploy("web", 12, "")
			assert.Equal(t, 2, loop.run(5*time.Minute))
			loop.deploy("web", 0, "")
			loop.run(20 * time.Minute)
			assert.Zero(t, loop.getTargetSize("a"))
		})
	}
}
