package binpack_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestNewCluster_RejectsInvalidInput(t *testing.T) {
	node, pod := bt.NewNode("n", "cpu=1", ""), bt.NewPod("p", "", bt.BoundTo("n"))
	for expected, objects := range map[string]binpack.Objects{
		"Nodes[0] is nil":                             {Nodes: nodes{nil}},
		"CSINodes[0] is nil":                          {CSINodes: []*storagev1.CSINode{nil}},
		"node n is listed twice":                      {Nodes: nodes{node, node}},
		"pod default/p is listed twice":               {Pods: []*corev1.Pod{pod, pod}},
		"a node has no metadata.name":                 {Nodes: nodes{{}}},
		"node n: status.allocatable: cpu is negative": {Nodes: nodes{bt.NewNode("n", "cpu=-1", "")}},
	} {
		_, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
		assert.EqualError(t, err, expected)
	}
	_, err := binpack.NewCluster(binpack.Objects{}, binpack.ClusterConfig{Version: "latest"})
	assert.ErrorContains(t, err, "ClusterConfig.Version")
}

func TestCluster_AcceptsEventsInAnyOrder(t *testing.T) {
	cluster, probe := newCluster(t, binpack.Objects{}), bt.NewPod("probe", "cpu=2")
	require.NoError(t, cluster.AddPod(bt.NewPod("early", "cpu=3", bt.BoundTo("n"))))
	_, err := cluster.Fits(probe, "n")
	require.EqualError(t, err, `node "n" is not in the cluster`)

	require.NoError(t, cluster.AddNode(bt.NewNode("n", "cpu=4", "")))
	assert.False(t, runFilters(t, cluster, probe, "n").OK(), "the pod came before its node")

	require.Error(t, cluster.AddPod(bt.NewPod("early", "cpu=-1", bt.BoundTo("n"))))
	assert.False(t, runFilters(t, cluster, probe, "n").OK(), "an invalid update changes nothing")

	require.NoError(t, cluster.AddPod(bt.NewPod("early", "cpu=2", bt.BoundTo("n"))))
	assert.True(t, runFilters(t, cluster, probe, "n").OK(), "an update replaces the pod")

	require.NoError(t, cluster.AddPod(bt.NewPod("early", "cpu=2", bt.BoundTo("n"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })))
	assert.Equal(t, map[string][]string{"n": nil}, listPodsByNode(cluster))
}

func TestRemovePod_ReleasesSaturatedRequestsExactly(t *testing.T) {
	huge := bt.NewReplicas(3, "huge", "memory=7Ei", bt.BoundTo("n"))
	cluster := newCluster(t, binpack.Objects{Nodes: nodes{bt.NewNode("n", "memory=1Gi", "")}, Pods: huge})
	for _, pod := range huge {
		assert.False(t, runFilters(t, cluster, bt.NewPod("p", "memory=1"), "n").OK())
		cluster.RemovePod(pod)
	}
	assert.True(t, runFilters(t, cluster, bt.NewPod("p", "memory=1Gi"), "n").OK())
	assert.False(t, runFilters(t, cluster, bt.NewPod("p", "memory=1025Mi"), "n").OK())
}

func TestMark_Nests(t *testing.T) {
	cluster := newCluster(t, binpack.Objects{Nodes: nodes{bt.NewNode("a", "cpu=4", "")}, Pods: bt.NewReplicas(1, "web", "cpu=1", bt.BoundTo("a"))})
	start := listPodsByNode(cluster)

	outer := cluster.Mark()
	require.NoError(t, cluster.AddNode(bt.NewNode("b", "cpu=4", "")))
	inner := cluster.Mark()
	require.NoError(t, cluster.Place(bt.NewReplicas(1, "web", "cpu=1")[0], "b"))
	cluster.RemoveNode("a")
	require.NoError(t, cluster.Commit(inner))
	assert.Equal(t, map[string][]string{"b": {"web-0"}}, listPodsByNode(cluster))
	require.ErrorContains(t, cluster.Refresh(binpack.Objects{}), "a mark is open")

	require.NoError(t, cluster.Rollback(outer))
	assert.Equal(t, start, listPodsByNode(cluster))
	assert.ErrorContains(t, cluster.Rollback(inner), "has ended")
	assert.ErrorContains(t, cluster.Rollback(newCluster(t, binpack.Objects{}).Mark()), "belongs to another cluster")
}

func TestPodID_DistinguishesPodsWithSameName(t *testing.T) {
	pods := []*corev1.Pod{bt.NewPod("web", "cpu=1", bt.BoundTo("n"), bt.WithLabels("cluster=east")), bt.NewPod("web", "cpu=1", bt.BoundTo("n"), bt.WithLabels("cluster=west"))}
	cluster, err := binpack.NewCluster(binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "")}, Pods: pods},
		binpack.ClusterConfig{PodID: func(p *corev1.Pod) string { return p.Labels["cluster"] + "/" + p.Name }})
	require.NoError(t, err)
	cluster.RemovePod(pods[0])
	assert.Equal(t, map[string][]string{"n": {"web"}}, listPodsByNode(cluster))
}

func TestCluster_MemoryIsBoundedUnderChurn(t *testing.T) {
	cluster := newCluster(t, binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "")}, Pods: bt.NewReplicas(1, "web", "cpu=3", bt.BoundTo("n"))})
	measureHeapAfter := func(from, to int) int64 {
		for i := from; i < to; i++ {
			app := fmt.Sprint("job-", i)
			pod := bt.NewPod(app, fmt.Sprintf("memory=%d", i), bt.BoundTo("n"), bt.WithLabels("app="+app), bt.WithPodAntiAffinity(bt.NewAffinityTerm(app, hostname)), bt.WithSpread(hostname, 1))
			runFilters(t, cluster, pod, "n")
			require.NoError(t, cluster.AddPod(pod))
			cluster.RemovePod(pod)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early := measureHeapAfter(0, 1000)
	assert.Less(t, measureHeapAfter(1000, 20_000)-early, int64(5<<20), "without compaction, these would take 40 MB")
	assert.Equal(t, "not enough cpu", runFilters(t, cluster, bt.NewPod("p", "cpu=2"), "n").String())
}

func TestCluster_DoesNotRetainQueryArguments(t *testing.T) {
	cluster := newCluster(t, binpack.Objects{Nodes: nodes{bt.NewNode("plain", "cpu=1", ""), bt.NewNode("tainted", "cpu=1", "", "special")}})
	reused := bt.NewPod("p", "", bt.WithToleration("other"))
	runFilters(t, cluster, reused, "plain")
	reused.Spec.Tolerations[0].Key = "special"
	assert.True(t, runFilters(t, cluster, reused, "tainted").OK())
	assert.False(t, runFilters(t, cluster, bt.NewPod("q", "", bt.WithToleration("other")), "tainted").OK())

	pods, testOffers := bt.NewReplicas(2, "db", "cpu=4", bt.WithPodAntiAffinity(bt.NewAffinityTerm("db", zone))), bt.NewZonalOffers(1, "cpu=4", "a")
	packAndCheck(t, cluster, pods, testOffers, binpack.Config{})
	testOffers[0].Template.Labels[zone] = "b"
	assert.Len(t, packAndCheck(t, cluster, pods, append(testOffers, bt.NewOffer("second", 1, "cpu=4", "zone=a")), binpack.Config{}).NewNodes, 2)
}

// NewCluster deduplicates pods in batches, concurrently with adding them.
func TestNewCluster_CountsRequestsAcrossBatches(t *testing.T) {
	objects := binpack.Objects{Nodes: []*corev1.Node{bt.NewNode("node", "cpu=100 pods=5000", "")}}
	requested := 0
	for i := range 3000 {
		pod := bt.NewPod(fmt.Sprint("pod-", i), fmt.Sprintf("cpu=%dm", 1+i%37))
		if i%5 > 0 {
			pod.Spec.NodeName, requested = "node", requested+1+i%37
		}
		objects.Pods = append(objects.Pods, pod)
	}
	cluster := newCluster(t, objects)
	require.True(t, runFilters(t, cluster, bt.NewPod("rest", fmt.Sprintf("cpu=%dm", 100_000-requested)), "node").OK())
	require.False(t, runFilters(t, cluster, bt.NewPod("more", fmt.Sprintf("cpu=%dm", 100_001-requested)), "node").OK())

	objects.Pods[1001] = bt.NewPod("bad", "cpu=-1", bt.BoundTo("node"))
	_, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
	require.ErrorContains(t, err, "default/bad")
}
