package binpack_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

const (
	zone     = corev1.LabelTopologyZone
	hostname = corev1.LabelHostname
)

type packCase struct {
	name             string
	objects          binpack.Objects
	pods             []*corev1.Pod
	offers           []binpack.Offer
	config           binpack.Config
	filters          []binpack.Filter
	expectedNodes    map[string]int
	expectedUnplaced map[string]int
}

func runPackCases(t *testing.T, cases []packCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			packing := packAndCheck(t, newCluster(t, c.objects, c.filters...), c.pods, c.offers, c.config)
			assert.Equal(t, fmt.Sprint(c.expectedNodes), fmt.Sprint(countNewNodes(packing)), "new nodes")
			assert.Equal(t, fmt.Sprint(c.expectedUnplaced), fmt.Sprint(countUnplaced(packing)), "unplaced pods")
		})
	}
}

type (
	counts = map[string]int
	nodes  = []*corev1.Node
	offers = []binpack.Offer
)

func newCluster(t require.TestingT, objects binpack.Objects, filters ...binpack.Filter) *binpack.Cluster {
	cluster, err := binpack.NewCluster(bt.SupplyAll(objects), binpack.ClusterConfig{Filters: filters})
	require.NoError(t, err)
	return cluster
}

func runFilters(t require.TestingT, cluster *binpack.Cluster, pod *corev1.Pod, nodeName string) binpack.FilterResult {
	result, err := cluster.Fits(pod, nodeName)
	require.NoError(t, err)
	return result
}

// packAndCheck calls Pack, and fails the test unless the result passes CheckPacking.
func packAndCheck(t testing.TB, cluster *binpack.Cluster, pods []*corev1.Pod, offers []binpack.Offer, config binpack.Config) *binpack.Packing {
	t.Helper()
	packing, err := binpack.Pack(t.Context(), cluster, pods, offers, config)
	require.NoError(t, err)
	require.NoError(t, bt.CheckPacking(cluster, pods, offers, config, packing))
	return packing
}

// countNewNodes counts the new nodes by offer.
func countNewNodes(packing *binpack.Packing) counts {
	result := counts{}
	for _, node := range packing.NewNodes {
		result[node.Offer]++
	}
	return result
}

// countUnplaced counts the unplaced pods by "<app label>:<reason>".
func countUnplaced(packing *binpack.Packing) counts {
	result := counts{}
	for _, unplaced := range packing.Unplaced {
		result[unplaced.Pod.Labels["app"]+":"+string(unplaced.Cause.Reason)]++
	}
	return result
}

// listPodsByNode returns the sorted pod names of each node.
func listPodsByNode(cluster *binpack.Cluster) map[string][]string {
	all := map[string][]string{}
	for node := range cluster.Nodes() {
		var names []string
		for pod := range node.Pods() {
			names = append(names, pod.Name)
		}
		slices.Sort(names)
		all[node.Name()] = names
	}
	return all
}
