package simulator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// After any sequence of operations: the events add up to the cluster's objects, no published object has
// been modified, no node is overcommitted, the cost breakdown is complete, and the workloads converge.
func TestCluster_StaysConsistent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shutdown := rapid.SampledFrom([]*time.Duration{nil, new(time.Duration(0))}).Draw(t, "shutdown")
		cluster, err := simulator.New(simulator.Config{PodShutdown: shutdown})
		require.NoError(t, err)
		require.NoError(t, cluster.Cloud().AddGroup(simulator.NewGroup(groupID, 4, 16, 1), 2))
		mirror := watchCluster(t, cluster)
		workloads := map[string]simulator.Workload{}
		for _, kind := range []simulator.Kind{simulator.Deployment, simulator.StatefulSet, simulator.DaemonSet, simulator.Job} {
			workloads[string(kind)] = simulator.Workload{Name: string(kind), Kind: kind, RunTime: time.Minute}
		}
		require.NoError(t, cluster.SetBudget(newBudget("budget", "Deployment", budgetSpec{MaxUnavailable: new(intstr.FromInt32(1))})))
		t.Repeat(listOperations(cluster, workloads))

		cluster.Faults = simulator.Faults{}
		for _, node := range cluster.Objects().Nodes {
			require.NoError(t, cluster.DeleteNode(node.Name))
		}
		require.NoError(t, cluster.Cloud().AddGroup(simulator.NewGroup("large", 64, 256, 1), 1))
		require.NoError(t, cluster.Advance(context.Background(), 15*time.Minute))
		for _, name := range []string{"Deployment", "StatefulSet"} {
			pods := cluster.WorkloadPods(name)
			require.Len(t, pods, workloads[name].Replicas)
			require.Equal(t, len(pods), countPods(pods, isHealthy))
		}
		require.Empty(t, cluster.WorkloadPods("Job"))
		for _, pod := range cluster.Objects().Pods {
			require.Same(t, pod, mirror[formatObjectKey(pod)].object)
		}
		results := cluster.Results()
		use := results.CostByUse
		require.InDelta(t, results.Cost, use.Requested+use.Idle+use.Empty+use.Unregistered, 1e-9)
	})
}

// mirroredObject is a published object and a deep copy from that moment.
type mirroredObject struct {
	object   simulator.Object
	deepCopy runtime.Object
}

func formatObjectKey(object simulator.Object) string {
	return fmt.Sprintf("%T/%s", object, object.GetName())
}

// watchCluster checks each event against the previous one for its object.
func watchCluster(t *rapid.T, cluster *simulator.Cluster) map[string]mirroredObject {
	mirror := map[string]mirroredObject{}
	cluster.Watch(func(event simulator.Event) {
		if event.Old != nil {
			previous := mirror[formatObjectKey(event.Old)]
			require.Same(t, previous.object, event.Old)
			require.Equal(t, previous.deepCopy, event.Old)
			delete(mirror, formatObjectKey(event.Old))
		}
		if event.New != nil {
			_, exists := mirror[formatObjectKey(event.New)]
			require.False(t, exists)
			mirror[formatObjectKey(event.New)] = mirroredObject{event.New, event.New.DeepCopyObject()}
		}
	})
	return mirror
}

func listOperations(cluster *simulator.Cluster, workloads map[string]simulator.Workload) map[string]func(*rapid.T) {
	ctx := context.Background()
	return map[string]func(*rapid.T){
		"advance": func(t *rapid.T) {
			require.NoError(t, cluster.Advance(ctx, rapid.SampledFrom([]time.Duration{0, 10 * time.Second, 2 * time.Minute}).Draw(t, "duration")))
		},
		"set workload": func(t *rapid.T) {
			workload := workloads[rapid.SampledFrom([]string{"Deployment", "StatefulSet", "DaemonSet", "Job"}).Draw(t, "name")]
			workload.Replicas = rapid.IntRange(0, 4).Draw(t, "replicas")
			workload.Template = simulator.NewPodTemplate(rapid.SampledFrom([]int64{500, 1500}).Draw(t, "milliCPU"), 1024)
			workloads[workload.Name] = workload
			require.NoError(t, cluster.SetWorkload(workload))
		},
		"set faults": func(t *rapid.T) {
			delay := rapid.SampledFrom([]time.Duration{0, 20 * time.Second}).Draw(t, "delay")
			cluster.Faults = simulator.Faults{NodeRemovalDelay: delay, BindDelay: func(*corev1.Pod) time.Duration { return delay }}
		},
		"resize": func(t *rapid.T) {
			require.NoError(t, cluster.Cloud().Resize(groupID, rapid.IntRange(0, 3).Draw(t, "size")))
		},
		"delete pod": func(t *rapid.T) {
			pod := drawItem(t, cluster.Objects().Pods)
			require.NoError(t, cluster.DeletePod(pod.Namespace, pod.Name, nil))
		},
		"set readiness": func(t *rapid.T) {
			require.NoError(t, cluster.SetNodeReady(drawItem(t, cluster.Objects().Nodes).Name, rapid.Bool().Draw(t, "ready")))
		},
		"": func(t *rapid.T) {
			milliCPUByNode := map[string]int64{}
			for _, pod := range cluster.Objects().Pods {
				milliCPUByNode[pod.Spec.NodeName] += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
			}
			delete(milliCPUByNode, "")
			for name, milliCPU := range milliCPUByNode {
				_, err := cluster.Node(ctx, name)
				require.NoError(t, err)
				require.LessOrEqual(t, milliCPU, int64(4000))
			}
		},
	}
}

// drawItem skips the operation if there is no item.
func drawItem[T any](t *rapid.T, items []T) T {
	if len(items) == 0 {
		t.Skip("no item")
	}
	return items[rapid.IntRange(0, len(items)-1).Draw(t, "index")]
}
