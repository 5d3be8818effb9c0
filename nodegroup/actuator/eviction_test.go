package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

// newTightPDBWorkload returns a workload of 100m pods with maxUnavailable 1.
func newTightPDBWorkload(replicas int) *workload {
	return &workload{name: "web", replicas: replicas, milliCPU: 100, memoryMiB: 128, maxUnavailable: new(1)}
}

func TestEviction_DrainsInTurnsUnderMaxUnavailableOne(t *testing.T) {
	config := newPoolConfig(20, newTightPDBWorkload(40))
	config.groups[0].MaxSize = 100
	config.planner = nodegroup.Config{}
	s := newScenario(t, config)
	require.Len(t, s.listPodsOnNode("pool-1"), 2)
	s.runFor(6*time.Hour, 30*time.Second)
	assert.LessOrEqual(t, s.countInstances(), 2)
	assert.Zero(t, s.countEvents(actuator.Aborted)+s.countEvents(actuator.EvictionRefused)+s.countEvents(actuator.Grown))
}

func TestEviction_TimeoutRestartsWithEachTurn(t *testing.T) {
	w := newTightPDBWorkload(6)
	w.isStatefulSet, w.gracePeriod = true, 20*time.Minute
	s := newScenario(t, newPoolConfig(2, w))
	evicted := s.stepUntil(actuator.Evicted)
	assert.Greater(t, s.stepUntil(actuator.Deleted).Time.Sub(evicted.Time), time.Hour)
	assert.Zero(t, s.countEvents(actuator.Aborted))
}

func TestEviction_AtomicGroupDrainsInTurns(t *testing.T) {
	config := newPoolConfig(2, newTightPDBWorkload(6))
	config.groups[0].Can = &cloud.Capabilities{Empty: true}
	fixed := newGroup("fixed", 4, "a", 1)
	fixed.MinSize = 1
	config.addGroup(fixed, 1)
	s := newScenario(t, config)
	s.stepUntil(actuator.Deleted)
	assert.Zero(t, s.getTargetSize("pool"))
	assert.Equal(t, 4, s.countEvents(actuator.Evicted))
}

func TestEviction_StalledDrainIsRetriedWithGrowingBackoff(t *testing.T) {
	s := newScenario(t, newPoolConfig(4, newTightPDBWorkload(8)))
	s.rejectAllCalls("Evict")
	s.stepUntil(actuator.Tainted)
	for _, expectedBackoff := range []time.Duration{20 * time.Minute, 40 * time.Minute, time.Hour} {
		restored := s.stepUntil(actuator.Restored)
		s.assertRestored(restored.Node)
		s.restartAutoscaler()
		s.runFor(15*time.Minute, time.Minute)
		result, err := s.stepAfter(0)
		require.NoError(t, err)
		require.Len(t, result.Plan.Kept, 4)
		for _, kept := range result.Plan.Kept {
			assert.Equal(t, nodegroup.ReasonDrainStalled, kept.Cause.Reason)
		}
		assert.InDelta(t, expectedBackoff.Minutes(), s.stepUntil(actuator.Tainted).Time.Sub(restored.Time).Minutes(), 2)
	}
	s.faults.script = nil
	s.runFor(time.Hour, stepInterval)
	assert.Equal(t, 1, s.countInstances())
}

func TestEviction_StalledReplacementIsBackedOff(t *testing.T) {
	config := newPoolConfig(1, newLargeWorkload(1))
	config.planner.Disruption.Drift = true
	s := newScenario(t, config)
	s.updateGroup("pool", func(spec *memory.GroupSpec) { spec.Revision = "1" })
	s.rejectAllCalls("Evict")
	restored := s.stepUntil(actuator.Restored)
	s.runFor(19*time.Minute, time.Minute)
	s.assertRestored(restored.Node)
}
