package binpack_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestRounds(t *testing.T) {
	const gpu = "example.com/gpu"
	// The small pods prefer the large nodes, and each large pod needs a whole one.
	newGPUPods := func(small, large int) []*corev1.Pod {
		return slices.Concat(bt.NewReplicas(small, "small", "cpu=1 "+gpu+"=1"), bt.NewReplicas(large, "large", "cpu=8 "+gpu+"=8"))
	}
	gpuOffers := []binpack.Offer{bt.NewOffer("one", 1, "cpu=4 "+gpu+"=1", ""), bt.NewOffer("eight", 12, "cpu=64 "+gpu+"=8", "")}
	// These fill ten nodes exactly, but only if the large ones do not come last.
	exact := slices.Concat(bt.NewReplicas(50, "small", "cpu=1"), bt.NewReplicas(10, "large", "cpu=5"))
	ten := bt.NewOffer("ten", 1, "cpu=10", "")

	for name, c := range map[string]struct {
		pods             []*corev1.Pod
		offers           []binpack.Offer
		rounds           int
		expectedNodes    map[string]int
		expectedUnplaced map[string]int
		expectedVerified bool
	}{
		"minimal by default":                         {exact, []binpack.Offer{ten}, 0, map[string]int{"ten": 10}, map[string]int{}, false},
		"identical pods need no headroom":            {bt.NewReplicas(100, "web", "cpu=1"), []binpack.Offer{ten}, 1, map[string]int{"ten": 10}, map[string]int{}, true},
		"minimal with two offers":                    {newGPUPods(80, 10), gpuOffers, 0, map[string]int{"one": 80, "eight": 10}, map[string]int{}, false},
		"large nodes are deferred":                   {newGPUPods(80, 10), gpuOffers, 3, map[string]int{"one": 80}, map[string]int{"large:Deferred": 10}, true},
		"large nodes are deferred in the last round": {newGPUPods(80, 10), gpuOffers, 1, map[string]int{"one": 80}, map[string]int{"large:Deferred": 10}, true},
		"cheap headroom replaces deferral":           {newGPUPods(2, 10), gpuOffers, 1, map[string]int{"eight": 12}, map[string]int{}, true},
		"a homogeneous plan replaces headroom": {
			slices.Concat(bt.NewReplicas(2, "small", "cpu=2"), bt.NewReplicas(1, "large", "cpu=8")),
			[]binpack.Offer{bt.NewOffer("four", 1, "cpu=4", ""), bt.NewOffer("eight", 2, "cpu=8", ""), bt.NewOffer("twelve", 3.2, "cpu=12", "")},
			3, map[string]int{"twelve": 1}, map[string]int{}, true,
		},
		"limits leave no headroom": {
			slices.Concat(bt.NewReplicas(10, "small", "cpu=5"), bt.NewReplicas(5, "large", "cpu=10")), []binpack.Offer{bt.LimitOffer(10, ten)},
			1, map[string]int{"ten": 10}, map[string]int{}, false,
		},
		"other causes are kept": {
			append(newGPUPods(80, 10), bt.NewReplicas(1, "huge", "cpu=100")...), gpuOffers,
			3, map[string]int{"one": 80}, map[string]int{"large:Deferred": 10, "huge:InsufficientResource": 1}, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			packing := packAndCheck(t, newCluster(t, binpack.Objects{}), c.pods, c.offers, binpack.Config{Rounds: c.rounds})
			require.Equal(t, c.expectedNodes, countNewNodes(packing))
			require.Equal(t, c.expectedUnplaced, countUnplaced(packing))
			require.Equal(t, c.expectedVerified, packing.SchedulerVerified)
		})
	}
}

func TestRounds_DoesNotDeferPastLimits(t *testing.T) {
	pods := slices.Concat(bt.NewReplicas(40, "small", "cpu=1"), bt.NewReplicas(10, "large", "cpu=15"))
	offers := []binpack.Offer{bt.NewOffer("four", 1, "cpu=4", ""), bt.NewOffer("sixteen", 5, "cpu=16", "")}
	packing := packAndCheck(t, newCluster(t, binpack.Objects{}), pods, offers, binpack.Config{Rounds: 1, MaxNodes: new(12)})
	require.Empty(t, packing.Unplaced)
	require.False(t, packing.SchedulerVerified)
}

func TestRounds_BoundsPaddingOfCheapNodes(t *testing.T) {
	pods := slices.Concat(bt.NewReplicas(50, "small", "cpu=1"), bt.NewReplicas(10, "large", "cpu=5"), bt.NewReplicas(1, "expensive", "cpu=1", bt.WithToleration("expensive"), bt.WithNodeSelector("kind=expensive")))
	offers := []binpack.Offer{bt.NewOffer("prepaid", 1e-5, "cpu=10", ""), bt.NewOffer("expensive", 10, "cpu=1", "kind=expensive", "expensive")}
	packing := packAndCheck(t, newCluster(t, binpack.Objects{}), pods, offers, binpack.Config{Rounds: 3})
	require.Empty(t, packing.Unplaced)
	require.LessOrEqual(t, countNewNodes(packing)["prepaid"], 25)
}

func TestRounds_VerifiesExistingCapacityInEveryOrder(t *testing.T) {
	pods := slices.Concat(bt.NewReplicas(2, "small", "cpu=2"), bt.NewReplicas(1, "large", "cpu=4"))
	for nodeCount, expectedVerified := range map[int]bool{2: false, 3: true} {
		var objects binpack.Objects
		for i := range nodeCount {
			objects.Nodes = append(objects.Nodes, bt.NewNode(fmt.Sprint("node-", i), "cpu=4", ""))
		}
		packing := packAndCheck(t, newCluster(t, objects), pods, nil, binpack.Config{Rounds: 1})
		require.Empty(t, packing.Unplaced)
		require.Equal(t, expectedVerified, packing.SchedulerVerified, "%d nodes", nodeCount)
	}
}

func TestRounds_ConvergeToAllPodsPlaced(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var pending []*corev1.Pod
		for app := range rapid.IntRange(1, 6).Draw(rt, "apps") {
			name := fmt.Sprint("app", app)
			rule := rapid.SampledFrom([]bt.PodOption{
				bt.WithPriority(0), bt.WithPriority(5), bt.WithSpread(zone, 1), bt.WithPodAntiAffinity(bt.NewAffinityTerm(name, hostname)), bt.WithNodeSelector("kind=large"), bt.WithHostPort("", 80),
			}).Draw(rt, "rule")
			requests := fmt.Sprintf("cpu=%d memory=%dGi", rapid.IntRange(0, 16).Draw(rt, "cpu"), rapid.IntRange(0, 32).Draw(rt, "memory"))
			pending = append(pending, bt.NewReplicas(rapid.IntRange(1, 30).Draw(rt, "replicas"), name, requests, rule)...)
		}
		var offers []binpack.Offer
		for _, zoneName := range []string{"a", "b"} {
			offers = append(offers, bt.NewOffer("small-"+zoneName, 1, "cpu=4 memory=16Gi", "zone="+zoneName), bt.NewOffer("large-"+zoneName, 5, "cpu=16 memory=64Gi", "kind=large zone="+zoneName))
		}
		cluster := newCluster(t, binpack.Objects{})
		for round := 0; len(pending) > 0; round++ {
			require.Less(rt, round, 6)
			config := binpack.Config{Rounds: max(1, 3-round)}
			packing := packAndCheck(t, cluster, pending, offers, config)
			slices.Reverse(pending)
			require.Equal(rt, packing.Placements, packAndCheck(t, cluster, pending, offers, config).Placements)
			require.NoError(rt, cluster.Apply(packing))
			pending = pending[:0]
			for _, unplaced := range packing.Unplaced {
				require.Equal(rt, binpack.ReasonDeferred, unplaced.Cause.Reason)
				pending = append(pending, unplaced.Pod)
			}
		}
	})
}
