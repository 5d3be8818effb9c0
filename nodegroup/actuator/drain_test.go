package actuator_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestRemoval_CallOrder(t *testing.T) {
	config := newPoolConfig(2, newSmallWorkload(2))
	config.hasDaemonSet = true
	config.actuator.MaxCandidateWrites = new(0)
	s := newScenario(t, config)
	var calls []string
	s.faults.script = func(method string) fault {
		if !slices.Contains([]string{"Load", "Groups", "Catalog", "Budgets"}, method) {
			calls = append(calls, method)
		}
		return noFault
	}
	s.stepUntil(actuator.Deleted)
	assert.Equal(t, []string{
		"Save", "Node", "PatchNode", "Pods", "Save", // taint the node, and check its pods
		"Node", "Pods", "Evict", "Save", // evict the workload pod
		"Node", "Pods", "Evict", "Save", // evict the DaemonSet pod, after the workload pod has terminated
		"Group", "Node", "Pods", "Group", "Delete", "Save",
	}, slices.Compact(calls[slices.Index(calls, "Node")-1:]))
	assert.Equal(t, 1, s.countInstances())
}

// https://github.com/kubernetes/autoscaler/issues/3886
// https://github.com/kubernetes-sigs/karpenter/issues/3185
func TestDrain_ConcurrentBindingAbortsRemoval(t *testing.T) {
	for name, bindDelay := range map[string]time.Duration{
		"bound just before the taint":             0,
		"scheduled before the taint, bound after": maxBindDelay,
	} {
		t.Run(name, func(t *testing.T) {
			job := &workload{name: "job", milliCPU: 2500, memoryMiB: 1024}
			config := newPoolConfig(1, job)
			config.actuator.MaxCandidateWrites = new(0)
			s := newScenario(t, config)
			var pod *corev1.Pod
			s.runBeforeNextCall("PatchNode", func() { pod = s.addBoundReplica(job, "pool-1", bindDelay) })
			aborted := s.stepUntil(actuator.Aborted)
			assert.Contains(t, aborted.Detail, pod.Name)
			s.runFor(time.Hour, time.Minute)
			s.assertRestored("pool-1")
			assert.Zero(t, s.countEvents(actuator.Evicted)+s.countEvents(actuator.Deleted))
		})
	}
}

// https://github.com/kubernetes/autoscaler/issues/5048
func TestDrain_RecoversFromCrashAtAnyCall(t *testing.T) {
	for _, crash := range []fault{crashBefore, crashAfter} {
		for _, mustRollBack := range []bool{false, true} {
			callIndex := 0
			for runDrainWithCrash(t, crash, callIndex, mustRollBack) {
				callIndex++
			}
			assert.Greater(t, callIndex, 15, "number of calls in a drain")
		}
	}
}

// runDrainWithCrash injects crash into the call at callIndex of a drain, and checks the final cluster.
// If mustRollBack is true, the node becomes needed at the crash. It returns false if the drain has no
// such call.
func runDrainWithCrash(t *testing.T, crash fault, callIndex int, mustRollBack bool) (crashed bool) {
	s := newScenario(t, newPoolConfig(2, newSmallWorkload(2)))
	callCount, expectedInstanceCount := 0, 1
	s.faults.script = func(string) fault {
		if len(s.getSavedState().Removals) > 0 && s.countInstances() == 2 {
			callCount++
		}
		if callCount != callIndex+1 || crashed {
			return noFault
		}
		crashed = true
		if mustRollBack {
			s.scaleWorkload(s.workloads[0], 14)
			expectedInstanceCount = 2
		}
		return crash
	}
	s.runFor(20*time.Minute, stepInterval)
	s.checker.checkConvergedCluster()
	assert.Empty(t, s.cluster.PendingPods())
	assert.Equal(t, expectedInstanceCount, s.countInstances(), "call %d: %s", callIndex, crash)
	return crashed
}

func TestDrain_EvictionSkipsReplacementPodWithSameName(t *testing.T) {
	statefulSet := newSmallWorkload(2)
	statefulSet.isStatefulSet = true
	s := newScenario(t, newPoolConfig(2, statefulSet))
	nodeName := s.stepUntil(actuator.Tainted).Node
	pod := s.listPodsOnNode(nodeName)[0]
	s.runBeforeNextCall("Evict", func() { s.replaceWithProtectedPod(pod) })
	s.stepUntil(actuator.EvictionRefused)
	s.stepUntil(actuator.Deleted)
	assert.Nil(t, s.cluster.Pod(pod.Namespace, pod.Name).DeletionTimestamp)
	assert.Zero(t, s.countEvents(actuator.Evicted))
}

func TestDrain_ConcurrentDrainsShareOnePDB(t *testing.T) {
	w := newLargeWorkload(2)
	w.maxUnavailable = new(2)
	config := newPoolConfig(2, w)
	config.planner.Groups = map[string]nodegroup.GroupConfig{"pool": {Upgrade: &nodegroup.Upgrade{MaxSurge: new(2)}}}
	s := newScenario(t, config)
	s.updateGroup("pool", func(spec *memory.GroupSpec) { spec.Revision = "1" })
	s.stepUntil(actuator.Tainted)
	require.Equal(t, 2, s.countEvents(actuator.Tainted))
	s.setPDB(w, 1)
	s.stepUntil(actuator.Evicted)
	assert.Equal(t, 1, s.countEvents(actuator.Evicted))
	s.runFor(5*time.Minute, stepInterval)
	assert.Equal(t, 2, s.countEvents(actuator.Deleted))
	assert.Zero(t, s.countEvents(actuator.EvictionRefused))
}

func TestDrain_WaitsForGracePeriodUpToMaxGrace(t *testing.T) {
	for maxGrace, expectedWait := range map[time.Duration]time.Duration{0: time.Hour, 10 * time.Minute: 10 * time.Minute, 2 * time.Hour: time.Hour} {
		w := newSmallWorkload(2)
		w.gracePeriod = time.Hour
		config := newPoolConfig(2, w)
		config.actuator.MaxGrace = maxGrace
		s := newScenario(t, config)
		evicted := s.stepUntil(actuator.Evicted)
		assert.Equal(t, expectedWait, s.stepUntil(actuator.Deleted).Time.Sub(evicted.Time))
	}
}

func TestDrain_LongGracePeriodDoesNotBlockOtherDrains(t *testing.T) {
	w := newSmallWorkload(4)
	w.gracePeriod = time.Hour
	s := newScenario(t, newPoolConfig(4, w))
	first := s.stepUntil(actuator.Tainted)
	assert.InDelta(t, 11, s.stepUntil(actuator.Tainted).Time.Sub(first.Time).Minutes(), 1)
}

func TestDrain_CompletesWhenStepIntervalExceedsTimeouts(t *testing.T) {
	s := newScenario(t, newPoolConfig(2, newSmallWorkload(2)))
	s.runFor(2*time.Hour, 15*time.Minute)
	assert.Equal(t, 1, s.countInstances())
	assert.Zero(t, s.countEvents(actuator.Aborted))
}
