package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestDelete_FinalCheckFindsPodThatIgnoresTaints(t *testing.T) {
	protected := newProtectedWorkload(noController)
	s := newScenario(t, newPoolConfig(1, protected))
	s.stepUntil(actuator.Tainted)
	s.runBeforeNextCall("Group", func() {
		require.Equal(t, nodegroup.RemovalDeleting, s.getSavedState().Removals[0].Phase)
		s.addReplicaIgnoringTaints(protected, s.getNode("pool-1"))
	})
	s.stepUntil(actuator.Restored)
	assert.Equal(t, 1, s.countInstances())
}

// https://github.com/kubernetes/autoscaler/issues/9182 and 2386
func TestDelete_StaleSizesAndLostResponsesDeleteNoBusyNode(t *testing.T) {
	for _, injected := range []fault{noFault, responseLost, delayed, duplicated, crashAfter} {
		jobs := newLargeWorkload(76)
		config := newPoolConfig(76, jobs)
		config.groups[0].MaxSize = 100
		s := newScenario(t, config)
		s.faults.rates.StaleReads = 90
		s.failAllCalls(map[string]fault{"Grow": injected, "Delete": injected})
		s.scaleWorkload(jobs, 94)
		s.runFor(3*stepInterval, stepInterval)
		s.scaleWorkload(jobs, 62)
		s.advance(0)
		var busyNodeNames []string
		for _, pod := range s.cluster.WorkloadPods(jobs.name) {
			if pod.DeletionTimestamp == nil {
				busyNodeNames = append(busyNodeNames, pod.Spec.NodeName)
			}
		}
		require.Len(t, busyNodeNames, 62)

		s.runFor(45*time.Minute, 30*time.Second)
		assert.Equal(t, 62, s.getTargetSize("pool"), injected)
		for _, nodeName := range busyNodeNames {
			assert.Contains(t, s.checker.members, nodeName, injected)
		}
	}
}

func TestDelete_WaitsForUnconfirmedScaleUp(t *testing.T) {
	s := newScenario(t, newPoolConfig(2, newSmallWorkload(0)))
	s.stepUntil(actuator.Tainted)
	state := s.getSavedState().Clone()
	state.Growths = []nodegroup.Growth{{Group: "pool", From: 2, To: 3, Reason: nodegroup.ReasonPendingPods, Phase: nodegroup.GrowthPlanned, Since: s.now()}}
	stateJSON, err := state.MarshalJSON()
	require.NoError(t, err)
	s.storage.stateJSON = stateJSON
	s.failAllCalls(map[string]fault{"Grow": delayed})
	s.stepUntil(actuator.Failed)
	assert.Zero(t, s.countEvents(actuator.Deleted))
	s.stepUntil(actuator.Deleted)
	assert.Equal(t, 1, s.countEvents(actuator.Grown))
}

func TestDelete_EmptyOnlyGroupIsDeletedInOneCall(t *testing.T) {
	config := newPoolConfig(3, newSmallWorkload(0))
	config.groups[0].Can = &cloud.Capabilities{Empty: true}
	s := newScenario(t, config)
	s.stepUntil(actuator.Deleted)
	assert.Zero(t, s.countInstances())
	assert.Zero(t, s.countEvents(actuator.Failed))
}

func TestDelete_KeepsInstanceThatRegistersLate(t *testing.T) {
	s := newScenario(t, newPoolConfig(0, newLargeWorkload(1)))
	s.nodeDefects["pool"] = neverRegisters
	s.runBeforeNextCall("Nodes", func() { s.registerNode("pool-1") })
	assert.Contains(t, s.stepUntil(actuator.Aborted).Detail, "registered as node pool-1")
	assert.Contains(t, s.checker.members, "pool-1")
}
