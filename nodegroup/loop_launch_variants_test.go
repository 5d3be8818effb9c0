package nodegroup_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

func TestLoop_TransientTaintLeavesNoRestriction(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 0)
	loop.breakNewNodes("a", func(node *corev1.Node) {
		addTaint("example.com/agent-not-ready")(node)
		loop.After(2*time.Minute, func() error {
			return loop.UpdateNode(node.Name, func(started *corev1.Node) { started.Spec.Taints = nil })
		})
	})
	for _, replicas := range []int{2, 10, 20} {
		loop.deploy("web", replicas, "")
		loop.run(7 * time.Minute)
		assert.Empty(t, loop.PendingPods(), "replicas: %d", replicas)
	}
}

func TestLoop_SeriesOfPodsSharesOneBackoff(t *testing.T) {
	for name, kind := range map[string]simulator.Kind{"Jobs": simulator.Job, "bare pods": simulator.BarePods} {
		for _, lifetime := range []time.Duration{2 * time.Minute, 10 * time.Minute} {
			t.Run(fmt.Sprint(name, " that last ", lifetime), func(t *testing.T) {
				loop := newClosedLoop(t, nodegroup.Config{})
				loop.addGroup("a", 1, 0)
				loop.runAgentOnEachNode("example.com/v1", "Agent")
				launchCount := 0
				for i := range int(2 * time.Hour / lifetime) {
					workload := simulator.Workload{Name: fmt.Sprint("task", i), Kind: kind, Replicas: 1, Template: simulator.NewPodTemplate(3000, 1024)}
					if kind == simulator.Job {
						workload.RunTime = time.Hour
					}
					require.NoError(t, loop.SetWorkload(workload))
					launchCount += loop.run(lifetime)
					require.NoError(t, loop.DeleteWorkload(workload.Name))
				}
				assert.Positive(t, launchCount)
				assert.LessOrEqual(t, launchCount, 5)
			})
		}
	}
}

func TestLoop_ProbeTakesAWholeGang(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{ScaleUp: nodegroup.ScaleUp{Gang: func(pod *corev1.Pod) string { return pod.Labels["app"] }}})
	loop.addGroup("a", 1, 0)
	loop.breakNewNodes("a", cordonNode)
	loop.deploy("train", 3, "")
	require.Equal(t, 3, loop.run(5*time.Minute))

	loop.Faults.OnRegister = nil
	assert.Equal(t, 3, loop.run(4*time.Minute))
}

func TestLoop_ProbeSkipsPodsThatNoGroupCanTake(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 0)
	loop.breakNewNodes("a", func(node *corev1.Node) { cordonNode(node); removePoolLabel(node) })
	loop.deploy("any", 1, "")
	loop.deploy("selective", 1, "a")
	loop.run(5 * time.Minute)

	loop.breakNewNodes("a", removePoolLabel)
	loop.run(10 * time.Minute)
	assert.NotEmpty(t, loop.WorkloadPods("any")[0].Spec.NodeName)
}

func TestLoop_CallerThatChoosesOrPacksIsBackedOff(t *testing.T) {
	for name, edit := range map[string]func(*testing.T, *nodegroup.Planner, *nodegroup.Observation, nodegroup.State){
		"Chosen": func(t *testing.T, planner *nodegroup.Planner, observation *nodegroup.Observation, state nodegroup.State) {
			options, err := planner.Options(background, *observation, state)
			require.NoError(t, err)
			observation.Chosen = new("")
			if len(options) > 0 {
				observation.Chosen = &options[0].Group
			}
		},
		"Packing": func(t *testing.T, planner *nodegroup.Planner, observation *nodegroup.Observation, state nodegroup.State) {
			observation.Packing = &binpack.Packing{}
			isStarting := func(node *corev1.Node) bool { return len(node.Spec.Taints) > 0 }
			if nodes := observation.Objects.Nodes; observation.Groups[0].TargetSize > len(nodes) || slices.ContainsFunc(nodes, isStarting) {
				return // this caller waits for upcoming nodes
			}
			offers, err := planner.Offers(background, *observation, state)
			require.NoError(t, err)
			cluster, err := binpack.NewCluster(observation.Objects, binpack.ClusterConfig{})
			require.NoError(t, err)
			var pendingPods []*corev1.Pod
			for _, pod := range observation.Objects.Pods {
				if pod.Spec.NodeName == "" {
					pendingPods = append(pendingPods, pod)
				}
			}
			observation.Packing, err = binpack.Pack(background, cluster, pendingPods, offers, binpack.Config{})
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			loop := newClosedLoop(t, nodegroup.Config{})
			loop.editObservations(nodegroup.Config{}, func(planner *nodegroup.Planner, observation *nodegroup.Observation, state nodegroup.State) {
				edit(t, planner, observation, state)
			})
			loop.addGroup("a", 1, 0)
			loop.runAgentOnEachNode("example.com/v1", "Agent")
			loop.deploy("web", 3, "")
			assert.Equal(t, 3+4, loop.run(2*time.Hour), "one node for each pod, and then probes")
			require.Len(t, loop.lastPlan.Ignored, 3)
			assert.Equal(t, nodegroup.ReasonIneffectiveScaleUp, loop.lastPlan.Ignored[0].Reason)

			loop.Faults.OnRegister = nil
			loop.run(time.Hour)
			assert.Empty(t, loop.PendingPods())
		})
	}
}

func TestLoop_SurgeNodesThatRejectTheirPodsAreBackedOff(t *testing.T) {
	for name, injectFault := range map[string]func(*closedLoop){
		"cordoned":     func(l *closedLoop) { l.breakNewNodes("", cordonNode) },
		"custom agent": func(l *closedLoop) { l.runAgentOnEachNode("example.com/v1", "Agent") },
	} {
		t.Run(name, func(t *testing.T) {
			loop := newClosedLoop(t, nodegroup.Config{Disruption: nodegroup.Disruption{Drift: true}})
			loop.addGroup("a", 1, 4)
			loop.deploy("web", 4, "")
			injectFault(loop)
			require.NoError(t, loop.Cloud().Update("a", func(spec *memory.GroupSpec) { spec.Revision = "v2" }))
			assert.LessOrEqual(t, loop.run(6*time.Hour), 5)
			assert.Zero(t, loop.Results().Evictions)

			loop.Faults.OnRegister = nil
			loop.run(backoffReset + 30*time.Minute)
			assert.Equal(t, 4, loop.Results().Evictions)
		})
	}
}

func TestLoop_NodesThatNeverStartDoNotBlockAGroupAtItsMinimum(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("minimum", 1, 0, func(spec *memory.GroupSpec) { spec.MinSize = 4 })
	loop.setRegistration("minimum", simulator.RegisterNotReady)
	loop.deploy("web", 4, "")
	loop.run(5 * time.Minute)

	loop.Faults.OnRegister = nil
	loop.run(time.Hour)
	assert.Empty(t, loop.PendingPods())
	assert.Equal(t, 4, loop.getTargetSize("minimum"))
}

func TestLoop_OneUnregisteredInstanceOfSeveralDoesNotBlockItsGroup(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 0, func(spec *memory.GroupSpec) { spec.Can = &cloud.Capabilities{Cancel: true} })
	loop.Faults.OnRegister = func(_ string, node *corev1.Node) simulator.Registration {
		if node.Name == "a-1" {
			return simulator.RegisterLater
		}
		return simulator.RegisterReady
	}
	loop.deploy("web", 3, "")

	assert.Equal(t, 4, loop.run(time.Hour))
	assert.Empty(t, loop.PendingPods())
}
