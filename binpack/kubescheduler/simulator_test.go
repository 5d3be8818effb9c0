package kubescheduler_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func newSimulator(t testing.TB, seed uint64, nodes ...*corev1.Node) *kubescheduler.Simulator {
	t.Helper()
	simulator, err := kubescheduler.NewSimulator(t.Context(), binpack.Objects{Nodes: nodes}, kubescheduler.SimulatorConfig{Seed: seed})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, simulator.Close()) })
	return simulator
}

// schedule returns each pod's node by the pod's name, and "" for those left pending.
func schedule(t testing.TB, simulator *kubescheduler.Simulator, pods ...*corev1.Pod) map[string]string {
	t.Helper()
	placed, pending, err := simulator.Schedule(t.Context(), pods)
	require.NoError(t, err)
	nodes := map[string]string{}
	for _, placement := range placed {
		nodes[placement.Pod.Name] = placement.Node
	}
	for _, pod := range pending {
		nodes[pod.Name] = ""
	}
	require.Len(t, nodes, len(placed)+len(pending))
	require.Len(t, nodes, len(pods))
	return nodes
}

func ownedBy(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, Controller: new(true)}}
	}
}

func TestSimulatorQueue(t *testing.T) {
	urgent := func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(1)) }
	follower := newPod("follower", "1", func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: appSelector("db")}},
		}}
	})
	for name, test := range map[string]struct {
		pods     []*corev1.Pod
		expected map[string]string
	}{
		"the emptier node wins, which strands a later pod": {
			[]*corev1.Pod{newPod("a", "2"), newPod("b", "4")}, map[string]string{"a": "large", "b": ""},
		},
		"priority goes first": {
			[]*corev1.Pod{newPod("a", "2"), newPod("b", "4", urgent)}, map[string]string{"a": "small", "b": "large"},
		},
		"a nomination is tried first": {
			[]*corev1.Pod{newPod("a", "1", nominated("small"))}, map[string]string{"a": "small"},
		},
		"a nomination holds room": {
			[]*corev1.Pod{newPod("a", "2"), newPod("b", "4", nominated("large"))}, map[string]string{"a": "small", "b": "large"},
		},
		"a failed nomination frees its room": {
			[]*corev1.Pod{newPod("a", "3"), newPod("b", "5", nominated("large"))}, map[string]string{"a": "large", "b": ""},
		},
		"a pod is tried again": {
			append([]*corev1.Pod{follower}, replicas("db", 1, "1")...), map[string]string{"follower": "large", "db-0": "large"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.expected, schedule(t, newSimulator(t, 1, newNode("small", "2"), newNode("large", "4")), test.pods...))
		})
	}
}

func TestSimulatorTakesNodesBetweenRounds(t *testing.T) {
	simulator, pods := newSimulator(t, 1), replicas("web", 2, "2")
	require.Equal(t, map[string]string{"web-0": "", "web-1": ""}, schedule(t, simulator, pods...))
	require.NoError(t, simulator.AddNodes(binpack.Objects{Nodes: []*corev1.Node{newNode("a", "4")}, Pods: []*corev1.Pod{newPod("daemon", "1", on("a"))}}))
	require.Equal(t, map[string]string{"web-0": "a", "web-1": ""}, schedule(t, simulator, pods...))
	require.NoError(t, simulator.AddNodes(binpack.Objects{Nodes: []*corev1.Node{newNode("b", "4")}}))
	require.Equal(t, map[string]string{"web-1": "b"}, schedule(t, simulator, pods[1]))
}

func TestSimulatorBreaksTiesByItsSeed(t *testing.T) {
	run := func(seed uint64) map[string]string {
		nodes := make([]*corev1.Node, 20)
		for i := range nodes {
			nodes[i] = newNode(fmt.Sprint("node-", i), "4")
		}
		return schedule(t, newSimulator(t, seed, nodes...), replicas("web", 10, "1")...)
	}
	first := run(1)
	require.Equal(t, first, run(1))
	require.NotEqual(t, first, run(2))
}

func TestSimulatorRefusesBadPods(t *testing.T) {
	simulator := newSimulator(t, 1, newNode("a", "4"))
	schedule(t, simulator, newPod("placed", "1"))
	for expected, pods := range map[string][]*corev1.Pod{
		"pods[0] is nil": {nil},
		"pods[0]: default/placed has a node already":  {newPod("placed", "1")},
		"pods[0]: default/bound has a node already":   {newPod("bound", "1", on("a"))},
		`pods[1]: two pods are called "default/twin"`: {newPod("twin", "1"), newPod("twin", "1")},
	} {
		_, _, err := simulator.Schedule(t.Context(), pods)
		require.EqualError(t, err, expected)
	}
}

// BenchmarkSimulator shuffles Deployments of 50 replicas, a third with zone spread and a third with
// host anti-affinity, onto nodes that they nearly fill.
func BenchmarkSimulator(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	var pods []*corev1.Pod
	for i := range 200 {
		app := fmt.Sprint("app-", i)
		rule := []func(*corev1.Pod){func(*corev1.Pod) {}, spreading(app, corev1.LabelTopologyZone), avoiding(app)}[i%3]
		pods = append(pods, replicas(app, 50, fmt.Sprint(100*(1+random.IntN(36)), "m"), rule, ownedBy(app))...)
	}
	random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	nodes := make([]*corev1.Node, 1200)
	for i := range nodes {
		nodes[i] = newNode(fmt.Sprint("node-", i), "16")
		nodes[i].Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone-", i%3)
	}
	for b.Loop() {
		placed, _, err := newSimulator(b, 1, nodes...).Schedule(b.Context(), pods)
		require.NoError(b, err)
		b.ReportMetric(float64(len(placed)), "placed")
	}
}
