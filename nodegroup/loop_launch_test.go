package nodegroup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const backoffReset = 3 * time.Hour

func cordonNode(node *corev1.Node) { node.Spec.Unschedulable = true }

func addTaint(key string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func removePoolLabel(node *corev1.Node) { delete(node.Labels, "pool") }

// runAgentOnEachNode binds a pod of 2.5 CPUs, whose controller has apiVersion and kind, to each new node.
func (l *closedLoop) runAgentOnEachNode(apiVersion, kind string) {
	l.breakNewNodes("", func(node *corev1.Node) {
		addTaint("startup-taint.cluster-autoscaler.kubernetes.io/agent")(node)
		l.After(time.Second, func() error {
			pod := &corev1.Pod{Spec: simulator.NewPodTemplate(2500, 128).Spec}
			pod.Name, pod.Spec.NodeName = "agent-"+node.Name, node.Name
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "agent", Controller: new(true)}}
			require.NoError(l.t, l.CreatePod(pod))
			return l.UpdateNode(node.Name, func(started *corev1.Node) { started.Spec.Taints = nil })
		})
	})
}

func TestLoop_NodesThatRejectTheirPodAreBackedOff(t *testing.T) {
	for name, injectFault := range map[string]func(*closedLoop){
		"cordoned":                       func(l *closedLoop) { l.breakNewNodes("", cordonNode) },
		"disk pressure":                  func(l *closedLoop) { l.breakNewNodes("", addTaint(corev1.TaintNodeDiskPressure)) },
		"DaemonSet of another API group": func(l *closedLoop) { l.runAgentOnEachNode("apps.kruise.io/v1alpha1", "DaemonSet") },
		"custom agent":                   func(l *closedLoop) { l.runAgentOnEachNode("example.com/v1", "Agent") },
		"agent that looks like a Job":    func(l *closedLoop) { l.runAgentOnEachNode("batch/v1", "Job") },
	} {
		for _, groupCount := range []int{1, 6} {
			t.Run(fmt.Sprint(name, ", groups: ", groupCount), func(t *testing.T) {
				loop := newClosedLoop(t, nodegroup.Config{})
				for i := range groupCount {
					loop.addGroup(fmt.Sprint("group", i), 1, 0)
				}
				injectFault(loop)
				loop.deploy("web", 1, "")

				assert.LessOrEqual(t, loop.run(2*time.Hour), 5)
				require.Len(t, loop.lastPlan.Ignored, 1)
				assert.Equal(t, nodegroup.ReasonIneffectiveScaleUp, loop.lastPlan.Ignored[0].Reason)
				loop.run(4 * time.Hour)
				assert.LessOrEqual(t, loop.run(2*backoffReset), 2)

				loop.Faults.OnRegister = nil
				loop.run(backoffReset + 10*time.Minute)
				assert.Empty(t, loop.PendingPods())
			})
		}
	}
}

func TestLoop_ReportsWhyNewNodesRejectTheirPod(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 0)
	loop.breakNewNodes("a", addTaint("dedicated"))
	loop.deploy("web", 1, "")
	loop.run(4 * time.Minute)

	cause := loop.getStatus("a").BlockedPods
	assert.Equal(t, nodegroup.ReasonIneffectiveScaleUp, cause.Reason)
	assert.Regexp(t, "new node a-1 rejects pod default/web-.*dedicated", cause.Subject)
}

func TestLoop_PodsFallBackToAGroupThatWorks(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("cheap", 1, 0)
	loop.addGroup("expensive", 2, 0)
	loop.breakNewNodes("cheap", cordonNode)
	loop.deploy("web", 3, "")

	assert.Equal(t, 6, loop.run(6*time.Minute))
	assert.Empty(t, loop.PendingPods())
}

func TestLoop_BackoffOfOnePodSparesOtherPods(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 0)
	loop.breakNewNodes("a", removePoolLabel)
	loop.deploy("selective", 1, "a")
	loop.run(2 * time.Hour)

	loop.deploy("web", 3, "")
	loop.run(4 * time.Minute)
	assert.Len(t, loop.PendingPods(), 1)
}

func TestLoop_TemplateMismatchOutlivesTheNodes(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Node){"missing label": removePoolLabel, "extra taint": addTaint("dedicated")} {
		start := func(t *testing.T, workloadCount int) *closedLoop {
			loop := newClosedLoop(t, nodegroup.Config{})
			loop.addGroup("a", 1, 0)
			loop.breakNewNodes("a", edit)
			for i := range workloadCount {
				loop.deploy(fmt.Sprint("app", i), 10/workloadCount, "a")
			}
			return loop
		}
		for _, workloadCount := range []int{1, 10} {
			t.Run(fmt.Sprint(name, ": a probe ends it, workloads: ", workloadCount), func(t *testing.T) {
				loop := start(t, workloadCount)
				assert.LessOrEqual(t, loop.run(24*time.Hour), 30)

				loop.Faults.OnRegister = nil
				loop.run(backoffReset + 10*time.Minute)
				assert.Empty(t, loop.PendingPods())
			})
		}
		t.Run(name+": it applies to new pods until the revision changes", func(t *testing.T) {
			loop := start(t, 1)
			loop.run(2 * time.Hour)
			require.Zero(t, loop.getTargetSize("a"))
			loop.deploy("later", 10, "a")
			assert.Zero(t, loop.run(10*time.Minute))

			loop.Faults.OnRegister = nil
			require.NoError(t, loop.Cloud().Update("a", func(spec *memory.GroupSpec) { spec.Revision = "v2" }))
			loop.run(4 * time.Minute)
			assert.Empty(t, loop.PendingPods())
		})
	}
}

func TestLoop_ZoneTieIsNotRetriedWithoutBound(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	// The provider breaks the tie in favor of zone b, and the planner predicts zone a.
	loop.addGroup("regional", 1, 0, func(spec *memory.GroupSpec) { spec.MaxSize, spec.Zones = 1, []string{"b", "a"} })
	template := simulator.NewPodTemplate(100, 128)
	template.Spec.NodeSelector = map[string]string{zoneLabel: "a"}
	require.NoError(t, loop.SetWorkload(simulator.Workload{Name: "web", Replicas: 10, Template: template}))

	assert.LessOrEqual(t, loop.run(24*time.Hour), 30)
	assert.Len(t, loop.PendingPods(), 10)
}

func TestLoop_AccidentOfTheOnlyNodeDoesNotStopItsGroup(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Node){"taint": addTaint("maintenance"), "missing label": removePoolLabel} {
		t.Run(name, func(t *testing.T) {
			loop := newClosedLoop(t, nodegroup.Config{ScaleDown: nodegroup.ScaleDown{Disabled: true}})
			loop.addGroup("a", 1, 1)
			require.NoError(t, loop.UpdateNode("a-1", edit))
			loop.deploy("web", 5, "a")

			assert.Equal(t, 5, loop.run(6*time.Minute))
			assert.Empty(t, loop.PendingPods())
		})
	}
}

func TestLoop_NodesThatEvictTheirPodAreBackedOff(t *testing.T) {
	loop := newClosedLoop(t, nodegroup.Config{})
	loop.addGroup("a", 1, 0)
	loop.breakNewNodes("a", func(node *corev1.Node) {
		loop.After(3*time.Minute, func() error {
			require.NoError(t, loop.UpdateNode(node.Name, addTaint(corev1.TaintNodeDiskPressure)))
			pod := loop.WorkloadPods("web")[0]
			return loop.DeletePod(pod.Namespace, pod.Name, new(time.Duration(0)))
		})
	})
	loop.deploy("web", 1, "")

	assert.LessOrEqual(t, loop.run(2*time.Hour), 6)
}
