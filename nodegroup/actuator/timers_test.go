package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/nodegroup/actuator"
)

// clockFaults are applied between two steps.
var clockFaults = map[string]func(scenario){
	"correct clock":         func(scenario) {},
	"16 minutes ahead":      func(s scenario) { s.cluster.Faults.ClockSkew = 16 * time.Minute },
	"48 hours ahead":        func(s scenario) { s.cluster.Faults.ClockSkew = 48 * time.Hour },
	"48 hours behind":       func(s scenario) { s.cluster.Faults.ClockSkew = -48 * time.Hour },
	"48 hours ahead, once":  func(s scenario) { s.stepWithClockSkew(48 * time.Hour) },
	"48 hours behind, once": func(s scenario) { s.stepWithClockSkew(-48 * time.Hour) },
}

func (s scenario) stepWithClockSkew(skew time.Duration) {
	s.cluster.Faults.ClockSkew = skew
	_, _ = s.stepAfter(stepInterval) // stepAfter checks the error
	s.cluster.Faults.ClockSkew = 0
}

func TestTimers_WrongClockPreservesGracePeriod(t *testing.T) {
	for name, injectClockFault := range clockFaults {
		for _, isReachable := range []bool{true, false} {
			w := newSmallWorkload(2)
			w.gracePeriod = 10 * time.Minute
			s := newScenario(t, newPoolConfig(2, w))
			nodeName := s.stepUntil(actuator.Evicted).Node
			evictedAt := s.now()
			require.NoError(t, s.cluster.SetNodeReady(nodeName, isReachable))
			injectClockFault(s)
			s.stepUntil(actuator.Deleted)
			assert.WithinRange(t, s.now(), evictedAt.Add(10*time.Minute), evictedAt.Add(13*time.Minute), name)
			assert.Zero(t, s.countEvents(actuator.Aborted), name)
		}
	}
}

func TestTimers_WrongClockKeepsNodeCordonedDuringDeletion(t *testing.T) {
	for name, injectClockFault := range clockFaults {
		s := newScenario(t, newPoolConfig(1, newSmallWorkload(0)))
		s.rejectAllCalls("Delete")
		s.stepUntil(actuator.Failed)
		failedAt := s.now()
		injectClockFault(s)
		s.stepUntil(actuator.Restored)
		assert.WithinRange(t, s.now(), failedAt.Add(17*time.Minute), failedAt.Add(19*time.Minute), name)
	}
}
