package actuator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

// zeroLatencyCluster is a stub of actuator.Cluster, so that the benchmark measures only the actuator.
// Evicted pods disappear immediately.
type zeroLatencyCluster struct {
	actuator.Cluster
	nodes   map[string]*corev1.Node
	pods    map[string][]*corev1.Pod // by node
	evicted map[string]bool
	budgets map[string][]*policyv1.PodDisruptionBudget // by namespace, and all of them under ""
}

func (c *zeroLatencyCluster) Node(_ context.Context, name string) (*corev1.Node, error) {
	return c.nodes[name], nil
}

func (c *zeroLatencyCluster) Pods(_ context.Context, node string) ([]*corev1.Pod, error) {
	return sliceutil.Filter(c.pods[node], func(pod *corev1.Pod) bool { return !c.evicted[pod.Name] }), nil
}

func (c *zeroLatencyCluster) Budgets(_ context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	return c.budgets[namespace], nil
}

func (c *zeroLatencyCluster) PatchNode(_ context.Context, _, after *corev1.Node) error {
	c.nodes[after.Name] = after
	return nil
}

func (c *zeroLatencyCluster) Evict(_ context.Context, eviction *policyv1.Eviction) error {
	c.evicted[eviction.Name] = true
	return nil
}

// newBenchmarkCluster returns groupCount groups of ten nodes, with ten pods on each node, and one PDB
// for each ten pods.
func newBenchmarkCluster(b *testing.B, groupCount, namespaceCount int) (*zeroLatencyCluster, *cloud.Provider, nodegroup.Observation) {
	fakeCloud, err := memory.New(func() time.Time { return startTime.Add(-time.Hour) }, memory.Config{})
	require.NoError(b, err)
	for i := range groupCount {
		require.NoError(b, fakeCloud.AddGroup(newGroup(fmt.Sprint("g", i), 16, fmt.Sprint("z", i%3), 1), 10))
	}
	provider, err := cloud.NewProvider(fakeCloud)
	require.NoError(b, err)
	c := &zeroLatencyCluster{nodes: map[string]*corev1.Node{}, pods: map[string][]*corev1.Pod{}, evicted: map[string]bool{}, budgets: map[string][]*policyv1.PodDisruptionBudget{}}
	objects := binpack.Objects{Nodes: fakeCloud.Nodes(), DaemonSets: []*appsv1.DaemonSet{}, PersistentVolumes: []*corev1.PersistentVolume{}}
	for i, node := range objects.Nodes {
		w, namespace := &workload{name: fmt.Sprint("app", i), milliCPU: 500, memoryMiB: 1024}, fmt.Sprint("team", i%namespaceCount)
		budget := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: w.name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: w.newSelector()},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 10},
		}
		c.nodes[node.Name] = node
		c.budgets[""] = append(c.budgets[""], budget)
		c.budgets[namespace] = append(c.budgets[namespace], budget)
		for replica := range 10 {
			nodeName := objects.Nodes[(i+replica*7)%len(objects.Nodes)].Name
			pod := w.newPod(fmt.Sprint(w.name, "-", replica))
			pod.Namespace, pod.Spec.NodeName, pod.Status.Phase = namespace, nodeName, corev1.PodRunning
			objects.Pods = append(objects.Pods, pod)
			c.pods[nodeName] = append(c.pods[nodeName], pod)
		}
	}
	return c, provider, nodegroup.Observation{Now: startTime, Groups: fakeCloud.Snapshot(), Objects: objects, Budgets: c.budgets[""]}
}

// BenchmarkAct measures the removal of 10% of the nodes, from the plan to their deletion.
func BenchmarkAct(b *testing.B) {
	for _, size := range []struct{ groups, namespaces int }{{10, 10}, {500, 300}, {500, 1}} {
		b.Run(fmt.Sprintf("nodes=%d/namespaces=%d", 10*size.groups, size.namespaces), func(b *testing.B) {
			planner, err := nodegroup.New(nodegroup.Config{ScaleDown: nodegroup.ScaleDown{
				MaxDrains: size.groups, Thresholds: nodegroup.Thresholds{Unneeded: new(time.Duration(0))},
			}})
			require.NoError(b, err)
			_, _, observation := newBenchmarkCluster(b, size.groups, size.namespaces)
			plan, planned, err := planner.Plan(b.Context(), observation, nodegroup.State{})
			require.NoError(b, err)
			require.Len(b, planned.Removals, size.groups)
			for b.Loop() {
				b.StopTimer()
				cluster, provider, _ := newBenchmarkCluster(b, size.groups, size.namespaces)
				autoscaler, err := actuator.New(planner, provider, cluster, &actuator.MemoryStore{}, func() time.Time { return startTime }, actuator.Config{BindWait: new(time.Duration(0))})
				require.NoError(b, err)
				b.StartTimer()
				result := actuator.Result{State: planned}
				for range 2 {
					result, err = autoscaler.Act(b.Context(), observation, plan, result.State)
					require.NoError(b, err)
				}
				require.Equal(b, nodegroup.RemovalDeleted, result.State.Removals[size.groups-1].Phase)
			}
		})
	}
}
