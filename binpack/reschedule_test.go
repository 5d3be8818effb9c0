package binpack_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestRelocate_KeepsDrainedNodeAsDomain(t *testing.T) {
	for policy, expected := range map[corev1.NodeInclusionPolicy]counts{
		corev1.NodeInclusionPolicyIgnore: {"web:TopologySpread": 1},
		corev1.NodeInclusionPolicyHonor:  {},
	} {
		objects := binpack.Objects{Pods: bt.NewReplicas(3, "web", "cpu=1", bt.WithSpread(hostname, 1, func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = &policy }))}
		for i, pod := range objects.Pods {
			objects.Nodes = append(objects.Nodes, bt.NewNode(fmt.Sprint("n", i), "cpu=4", ""))
			pod.Spec.NodeName = objects.Nodes[i].Name
		}
		objects.Pods = append(objects.Pods, bt.NewPod("logs", "cpu=3", bt.BoundTo("n0"), bt.OwnedByDaemonSet("logs")))
		cluster := newCluster(t, objects)
		before := listPodsByNode(cluster)

		moves, err := cluster.Relocate(t.Context(), "n0")
		require.NoError(t, err)
		assert.Equal(t, expected, countUnplaced(moves))
		assert.Len(t, moves.Placements, 1-len(expected), "the daemon's pod stays")
		assert.Equal(t, before, listPodsByNode(cluster))
	}
}

func TestRelocate_TaintsCordonedNode(t *testing.T) {
	spreadHonoringTaints := bt.WithSpread(hostname, 1, func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) })
	nodes, pods := []*corev1.Node{bt.NewNode("a", "cpu=4", ""), bt.NewNode("b", "cpu=4", "")}, bt.NewReplicas(2, "web", "cpu=1", spreadHonoringTaints)
	nodes[0].Spec.Unschedulable, pods[0].Spec.NodeName, pods[1].Spec.NodeName = true, "a", "b"
	packing, err := newCluster(t, binpack.Objects{Nodes: nodes, Pods: pods}).Relocate(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, []binpack.Placement{{Pod: pods[0], Node: "b"}}, packing.Placements)
}

func TestRelocate_SkipsPodsThatNeedNoRescheduling(t *testing.T) {
	annotate := func(key, value string) bt.PodOption {
		return func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
	}
	const daemonSetPod = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	for name, c := range map[string]struct {
		option        bt.PodOption
		expectedMoves int
	}{
		"DaemonSet pod":                  {bt.OwnedByDaemonSet("logs"), 0},
		"daemonset-pod annotation true":  {annotate(daemonSetPod, "true"), 0},
		"daemonset-pod annotation false": {annotate(daemonSetPod, "false"), 1},
		"mirror pod":                     {annotate(corev1.MirrorPodAnnotationKey, "hash"), 0},
		"terminating pod":                {func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, binpack.Objects{
				Nodes: nodes{bt.NewNode("a", "cpu=4", ""), bt.NewNode("b", "cpu=4", "")},
				Pods:  []*corev1.Pod{bt.NewPod("agent", "cpu=1", bt.BoundTo("a"), c.option)},
			})
			packing, err := cluster.Relocate(t.Context(), "a")
			require.NoError(t, err)
			assert.Len(t, packing.Placements, c.expectedMoves)
			assert.Empty(t, packing.Unplaced)
		})
	}
}

func TestDrain_AccumulatesMovesAndRollsBackFailures(t *testing.T) {
	pods := []*corev1.Pod{bt.NewPod("web", "cpu=3", bt.BoundTo("a")), bt.NewPod("db", "cpu=3", bt.BoundTo("b"))}
	cluster := newCluster(t, binpack.Objects{
		Nodes: nodes{bt.NewNode("a", "cpu=4", ""), bt.NewNode("b", "cpu=4", ""), bt.NewNode("c", "cpu=4", "")}, Pods: pods,
	})
	mark := cluster.Mark()
	hosts, err := cluster.Hosts(slices.Collect(cluster.Nodes()), nil)
	require.NoError(t, err)

	moves, unplaced, err := hosts.Drain("a", pods[:1], nil)
	require.NoError(t, err)
	require.Nil(t, unplaced)
	assert.Equal(t, []binpack.Placement{{Pod: pods[0], Node: "c"}}, moves)

	_, unplaced, err = hosts.Drain("b", pods[1:], nil)
	require.NoError(t, err)
	require.NotNil(t, unplaced)
	assert.Equal(t, "node c: not enough cpu; node a: cordoned", unplaced.Cause.String())
	assert.Equal(t, map[string][]string{"a": nil, "b": {"db"}, "c": {"web"}}, listPodsByNode(cluster))
	require.NoError(t, cluster.Rollback(mark))

	_, err = cluster.Hosts(nil, []binpack.NodeView{{}})
	assert.EqualError(t, err, "fallback[0] is not a node of this cluster")
}
