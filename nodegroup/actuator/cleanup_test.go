package actuator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestCleanUp_RestoresNodeAfterStateLoss(t *testing.T) {
	s := newScenario(t, newPoolConfig(2, newSmallWorkload(2)))
	nodeName := s.stepUntil(actuator.Tainted).Node
	s.deleteSavedState()
	s.stepUntil(actuator.Restored)
	s.assertRestored(nodeName)
}

func TestCleanUp_PreservesTaintsOfAnotherAutoscaler(t *testing.T) {
	s := newScenario(t, newPoolConfig(1, newLargeWorkload(1)))
	s.updateNode("pool-1", func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: nodegroup.LeavingTaint, Effect: corev1.TaintEffectNoSchedule}}
	})
	unmanaged := s.getNode("pool-1").DeepCopy()
	unmanaged.Name, unmanaged.UID, unmanaged.Spec.ProviderID = "unmanaged", "unmanaged", "other://1"
	unmanaged.Annotations = map[string]string{"autoscale.autoscale.github.io/undo": "taint"}
	unmanaged.Spec.Taints = append(unmanaged.Spec.Taints, corev1.Taint{Key: nodegroup.DeletionCandidateTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	require.NoError(t, s.cluster.AddNode(unmanaged))
	_, err := s.stepAfter(0)
	require.NoError(t, err)
	assert.Zero(t, s.checker.writeCount)
}

func TestCleanUp_CancelsStockOutAndDeletesEmptyGroup(t *testing.T) {
	config := newPoolConfig(0, newLargeWorkload(0))
	config.catalog = []memory.GroupSpec{newGroup("fallback", 4, "b", 2)}
	s := newScenario(t, config)
	require.NoError(t, s.cloud.SetStock("pool", 0))
	s.scaleWorkload(s.workloads[0], 2)
	s.runFor(2*time.Minute, stepInterval)
	require.Len(t, s.cloud.Snapshot(), 2)
	assert.Equal(t, 0, s.getTargetSize("pool"))
	assert.Equal(t, 2, s.getTargetSize("fallback"))
	assert.Equal(t, 1, s.countEvents(actuator.Canceled))
	assert.Equal(t, 1, s.countEvents(actuator.GroupCreated))

	s.scaleWorkload(s.workloads[0], 0)
	assert.Equal(t, "fallback", s.stepUntil(actuator.GroupDeleted).Group)
}

func TestCleanUp_LimitsCandidateTaintWrites(t *testing.T) {
	config := newPoolConfig(3, newLargeWorkload(0))
	config.actuator.MaxCandidateWrites = new(2)
	s := newScenario(t, config)
	stepAndCountCandidates := func() int {
		_, err := s.stepAfter(stepInterval)
		require.NoError(t, err)
		return len(sliceutil.Filter(s.listNodes(), func(node *corev1.Node) bool { return hasTaint(node, nodegroup.DeletionCandidateTaint) }))
	}
	assert.Equal(t, 2, stepAndCountCandidates())
	assert.Equal(t, 3, stepAndCountCandidates())
	s.scaleWorkload(s.workloads[0], 3)
	assert.Equal(t, 1, stepAndCountCandidates())
	assert.Equal(t, 0, stepAndCountCandidates())
}
