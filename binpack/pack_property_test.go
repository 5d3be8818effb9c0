package binpack_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestPack_GuaranteesHoldForGeneratedInput(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		cluster := newCluster(rt, binpack.Objects{Nodes: bt.Nodes().Draw(rt, "nodes")})
		pending, testOffers := bt.Pods().Draw(rt, "pending"), bt.Offers().Draw(rt, "offers")
		config := binpack.Config{
			Effort:   0.1,
			Rounds:   rapid.IntRange(0, 3).Draw(rt, "rounds"),
			MaxNodes: rapid.Ptr(rapid.IntRange(0, 12), true).Draw(rt, "maxNodes"),
		}
		if rapid.Bool().Draw(rt, "hasGangs") {
			config.Gang = func(pod *corev1.Pod) string { return pod.Labels["app"] }
		}
		packing, err := binpack.Pack(t.Context(), cluster, pending, testOffers, config)
		require.NoError(rt, err)
		require.NoError(rt, bt.CheckPacking(cluster, pending, testOffers, config, packing))

		slices.Reverse(pending)
		slices.Reverse(testOffers)
		reversed, err := binpack.Pack(t.Context(), cluster, pending, testOffers, config)
		require.NoError(rt, err)
		require.Equal(rt, packing.Placements, reversed.Placements, "the result depends on the order of the input")
	})
}
