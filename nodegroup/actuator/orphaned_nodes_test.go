package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestOrphanedNode_StaysCordonedUntilLostDeletionTakesEffect(t *testing.T) {
	w := newLargeWorkload(0)
	s := newScenario(t, newPoolConfig(1, w))
	s.failNextCall("Delete", delayed)
	s.stepUntil(actuator.Failed)
	s.deleteSavedState()
	s.scaleWorkload(w, 1)
	s.runFor(5*time.Minute, time.Second)
	assert.Zero(t, s.countEvents(actuator.Restored))
	assert.Len(t, s.listPodsOnNode("pool-2"), 1)
	assert.Equal(t, 1, s.countInstances())
}

func TestOrphanedNode_IsRestoredIfLostDeletionHasNoEffect(t *testing.T) {
	for _, test := range annotationCases {
		t.Run(test.name, func(t *testing.T) {
			s := newScenario(t, newPoolConfig(1, newSmallWorkload(0)))
			applyNodeFixture(s, test.name)
			assert.WithinRange(t, s.stepUntil(actuator.Restored).Time, startTime.Add(3*time.Minute), startTime.Add(4*time.Minute))
			assert.Empty(t, s.getNode("pool-1").Annotations)
			assert.Equal(t, test.expectedAfterRollback.Unschedulable, s.getNode("pool-1").Spec.Unschedulable)
			assert.Equal(t, 1, s.countInstances())
		})
	}
}
