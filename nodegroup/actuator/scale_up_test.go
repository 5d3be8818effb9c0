package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestScaleUp_RestartDuringBootProvisionsNoExtraNode(t *testing.T) {
	for name, restart := range map[string]func(scenario){
		"with the state": func(s scenario) {
			s.stepUntil(actuator.Grown)
			s.restartAutoscaler()
		},
		"without the state": func(s scenario) {
			s.stepUntil(actuator.Grown)
			s.deleteSavedState()
		},
		"before the response": func(s scenario) { s.failNextCall("Grow", crashAfter) },
		"with a write in flight": func(s scenario) {
			s.interceptNextCall("Grow", func() fault {
				s.failNextCall("Load", crashBefore)
				return delayed
			})
		},
		"followed by a failed read": func(s scenario) {
			s.interceptNextCall("Grow", func() fault {
				s.failNextCall("Group", rejected)
				return crashAfter
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := newPoolConfig(0, newLargeWorkload(0))
			config.addGroup(newGroup("fallback", 4, "b", 1.1), 0)
			s := newScenario(t, config)
			s.scaleWorkload(s.workloads[0], 3)
			restart(s)
			s.runFor(10*time.Minute, stepInterval)
			assert.Empty(t, s.cluster.PendingPods())
			assert.Equal(t, 3, s.checker.peakSize)
		})
	}
}

func TestScaleUp_RejectedRetryWaitsForEarlierAttempt(t *testing.T) {
	for earlierAttemptSucceeds, expectedSizes := range map[bool][]int{true: {1, 0}, false: {0, 1}} {
		config := newPoolConfig(0, newLargeWorkload(1))
		config.addGroup(newGroup("fallback", 4, "b", 1.1), 0)
		s := newScenario(t, config)
		s.failNextCall("Grow", crashBefore)
		s.stepUntil(actuator.Failed)
		s.cloud.SetQuota(0)
		s.stepUntil(actuator.Failed)
		s.cloud.SetQuota(memory.Unlimited)
		s.runFor(time.Minute, stepInterval)
		if earlierAttemptSucceeds {
			require.NoError(t, s.cloud.Resize("pool", 1))
		}
		s.runFor(3*time.Minute, stepInterval)
		assert.Equal(t, expectedSizes, []int{s.getTargetSize("pool"), s.getTargetSize("fallback")})
	}
}

func TestScaleUp_IsNotRepeatedAfterDelayedDeletion(t *testing.T) {
	s := newScenario(t, newPoolConfig(1, newLargeWorkload(0)))
	s.failNextCall("Delete", rejected)
	s.stepUntil(actuator.Failed)
	s.scaleWorkload(s.workloads[0], 1)
	s.failAllCalls(map[string]fault{"Delete": rejected, "Grow": crashAfter})
	s.runFor(2*stepInterval, stepInterval)
	require.Equal(t, 2, s.getTargetSize("pool"))

	s.faults.script = nil
	group := s.cloud.Snapshot()[0]
	require.NoError(t, s.cloud.Delete(t.Context(), group, group.Instances[:1])) // the target size is 1 again
	s.runFor(2*time.Minute, stepInterval)
	assert.Equal(t, 1, s.getTargetSize("pool"))
	assert.Empty(t, s.cluster.PendingPods())
}

func TestScaleUp_RejectionIsEventWithoutError(t *testing.T) {
	s := newScenario(t, newPoolConfig(0, newLargeWorkload(1)))
	s.cloud.SetQuota(0)
	result, err := s.stepAfter(stepInterval)
	require.NoError(t, err)
	require.Len(t, result.Events, 1)
	assert.Equal(t, actuator.GrowthRefused, result.Events[0].Kind)
	assert.ErrorIs(t, result.Events[0].Err, cloud.Quota)
}
