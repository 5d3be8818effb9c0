package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// newInstantLoop returns a closedLoop whose nodes and pods start and stop without a delay.
func newInstantLoop(t require.TestingT) *closedLoop {
	noDelay := new(time.Duration(0))
	return newClosedLoopOn(t, simulator.Config{Tick: time.Minute, Cloud: &memory.Config{}, PodStartup: noDelay, PodShutdown: noDelay}, nodegroup.Config{})
}

// runLoopScenario runs a subtest with the result of newInstantLoop.
func runLoopScenario(t *testing.T, name string, run func(*testing.T, *closedLoop)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { run(t, newInstantLoop(t)) })
}

// addCloudGroup adds group, which comes from newGroup, with size nodes that are past their startup timeout.
func (l *closedLoop) addCloudGroup(group cloud.Group, size int) {
	spec := memory.GroupSpec{
		ID: group.ID, MinSize: group.MinSize, MaxSize: group.MaxSize, Template: group.Template, Zones: group.Zones,
		HourlyPrice: group.HourlyPrice, Revision: group.Revision,
	}
	require.NoError(l.t, l.Cloud().AddGroup(spec, size))
	require.NoError(l.t, l.Advance(background, 30*time.Minute))
}

func (l *closedLoop) updateGroup(id string, edit func(*memory.GroupSpec)) {
	require.NoError(l.t, l.Cloud().Update(id, edit))
}

// addPods adds count replicas of the pod of testEnv.addPod to the Deployment app, and lets them age by a minute.
func (l *closedLoop) addPods(count int, app string, cores float64, options ...podOption) {
	pod := newTestEnv(l.t).addPod(app, cores, options...)
	template := corev1.PodTemplateSpec{Spec: pod.Spec}
	template.Labels, template.Annotations = pod.Labels, pod.Annotations
	require.NoError(l.t, l.SetWorkload(simulator.Workload{Name: app, Replicas: len(l.WorkloadPods(app)) + count, Template: template}))
	require.NoError(l.t, l.Advance(background, time.Minute))
}

// step runs one pass, and advances the clock by a minute.
func (l *closedLoop) step() planSummary {
	l.run(time.Minute)
	return planSummary{l.lastPlan}
}

// loopResult summarizes runWithHook: the nodes added, the peak node count, and the pods left pending.
type loopResult struct{ addedCount, peakNodeCount, pendingCount int }

// runWithHook runs the loop for duration. From now on onRegister, unless it is nil, edits each new node.
func (l *closedLoop) runWithHook(duration time.Duration, onRegister func(*corev1.Node)) (result loopResult) {
	l.Faults.OnRegister = nil
	if onRegister != nil {
		l.breakNewNodes("", onRegister)
	}
	for range duration / time.Minute {
		result.addedCount += l.run(time.Minute)
		result.peakNodeCount = max(result.peakNodeCount, len(l.Objects().Nodes))
	}
	result.pendingCount = len(l.PendingPods())
	return result
}
