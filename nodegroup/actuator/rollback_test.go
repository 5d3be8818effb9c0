package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestRollback_PreservesAdminCordonAcrossRestart(t *testing.T) {
	for name, cordon := range map[string]func(scenario){
		"cordoned before the removal": func(s scenario) { s.cordonNode("pool-1") },
		"cordoned between the read and the patch": func(s scenario) {
			s.runBeforeNextCall("PatchNode", func() { s.cordonNode("pool-1") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			protected := newProtectedWorkload(notSafeToEvict)
			config := newPoolConfig(1, protected)
			config.actuator.MaxCandidateWrites = new(0)
			s := newScenario(t, config)
			cordon(s)
			s.stepUntil(actuator.Tainted)
			s.restartAutoscaler()
			s.addReplicaIgnoringTaints(protected, s.getNode("pool-1"))
			s.stepUntil(actuator.Restored)
			assert.True(t, s.getNode("pool-1").Spec.Unschedulable)
			s.assertRestored("pool-1")
		})
	}
}

func TestRollback_UncordonCancelsRemoval(t *testing.T) {
	s := newScenario(t, newPoolConfig(2, newSmallWorkload(2)))
	nodeName := s.stepUntil(actuator.Tainted).Node
	s.uncordonNode(nodeName)
	s.stepUntil(actuator.Restored)
	s.assertRestored(nodeName)
	assert.Zero(t, s.countEvents(actuator.Evicted))
}

func TestRollback_BlockedRemovalRestoresNode(t *testing.T) {
	pdbCause := nodegroup.Cause{Reason: nodegroup.ReasonBudgetSpent}
	for expectedDetail, blockRemoval := range map[string]func(s scenario, nodeName string){
		pdbCause.String():    func(s scenario, _ string) { s.setPDB(s.workloads[0], 0) },
		"eviction timed out": func(s scenario, _ string) { s.rejectAllCalls("Evict") },
		"check drain status": func(s scenario, _ string) { s.rejectAllCalls("Pods") },
		"deletion timed out": func(s scenario, _ string) { s.rejectAllCalls("Delete") },
		"exceeds MaxGrace": func(s scenario, nodeName string) {
			pod := s.listPodsOnNode(nodeName)[0]
			require.NoError(s.t, s.cluster.DeletePod(pod.Namespace, pod.Name, new(2*time.Hour)))
		},
		"Invalid": func(s scenario, _ string) {
			s.runBeforeNextCall("Delete", func() {
				s.updateGroup("pool", func(spec *memory.GroupSpec) { spec.MinSize = 2 })
			})
		},
	} {
		t.Run(expectedDetail, func(t *testing.T) {
			config := newPoolConfig(2, newSmallWorkload(2))
			config.actuator.MaxGrace = 10 * time.Minute
			s := newScenario(t, config)
			nodeName := s.stepUntil(actuator.Tainted).Node
			blockRemoval(s, nodeName)
			assert.Contains(t, s.stepUntil(actuator.Restored).Detail, expectedDetail)
			s.assertRestored(nodeName)
			assert.Equal(t, 2, s.countInstances())
		})
	}
}

func TestRollback_WaitsForInFlightDeletion(t *testing.T) {
	protected := newProtectedWorkload(noController)
	s := newScenario(t, newPoolConfig(1, protected))
	s.failNextCall("Delete", rejected)
	failed := s.stepUntil(actuator.Failed)
	s.addReplicaIgnoringTaints(protected, s.getNode("pool-1"))
	assert.Greater(t, s.stepUntil(actuator.Restored).Time.Sub(failed.Time), 2*time.Minute)
	assert.Equal(t, 1, s.countInstances())
}
