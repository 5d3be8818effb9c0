package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup"
)

func TestPlan_PendingPodCauses(t *testing.T) {
	runScenario(t, "names each blocked group that would take the pod", func(t *testing.T, env *testEnv) {
		env.addGroup("small", 2)
		env.addGroup("large", 8)
		env.addGroup("frozen", 8).Frozen = "maintenance"
		env.addPod("fits", 6)
		env.addPod("huge", 64)
		require.Equal(t, nodeCounts{"large": 1}, env.runPass().addedNodes())
		env.rejectGrowths()
		unplaced := env.runPassAfter(time.Minute).Packing.Unplaced
		require.Len(t, unplaced, 2)
		assert.Equal(t, binpack.ReasonOfferUnavailable, unplaced[0].Cause.Reason)
		assert.Equal(t, "offer frozen: the group is frozen: maintenance; offer large: the group is backed off: OutOfStock; offer small: not enough cpu",
			unplaced[0].Cause.String())
		assert.Equal(t, "3 offers: not enough cpu", unplaced[1].Cause.String())
	})
	runScenario(t, "names the scheduling gate", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4)
		pod := env.addPod("web", 1)
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}}
		pod.Status.Conditions[0].Reason = corev1.PodReasonSchedulingGated
		assert.Equal(t, reasonsByName{"web-1": nodegroup.ReasonGated}, env.runPass().ignoredReasons())
	})
	runScenario(t, "names the rejection by the node that a pod is pinned to", func(t *testing.T, env *testEnv) {
		env.addNode(env.addGroup("a", 4), env.addPod("full", 4))
		env.addPod("pinned", 1, withNodeSelector(hostnameLabel, "a-1"))
		unplaced := env.runPass().Packing.Unplaced
		require.Len(t, unplaced, 1)
		assert.Equal(t, binpack.ReasonInsufficientResource, unplaced[0].Cause.Reason)
	})
}
