package simulator_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const groupID = "pool"

// fixture is a cluster with one group of 4-CPU nodes that cost 1 an hour. Its methods fail the test on an error.
type fixture struct {
	*simulator.Cluster
	t *testing.T
}

// newFixture registers nodeCount nodes, named from pool-1.
func newFixture(t *testing.T, nodeCount int, config simulator.Config) fixture {
	cluster, err := simulator.New(config)
	require.NoError(t, err)
	require.NoError(t, cluster.Cloud().AddGroup(simulator.NewGroup(groupID, 4, 16, 1), nodeCount))
	f := fixture{cluster, t}
	f.advance(0)
	return f
}

func (f fixture) advance(duration time.Duration) {
	f.t.Helper()
	require.NoError(f.t, f.Advance(context.Background(), duration))
}

// newWorkload returns a Deployment whose pods request 1 CPU.
func newWorkload(name string, replicas int) simulator.Workload {
	return simulator.Workload{Name: name, Replicas: replicas, Template: simulator.NewPodTemplate(1000, 1024)}
}

// start creates the workload, and advances the clock until its pods have started.
func (f fixture) start(workload simulator.Workload) []*corev1.Pod {
	f.t.Helper()
	require.NoError(f.t, f.SetWorkload(workload))
	f.advance(30 * time.Second)
	return f.WorkloadPods(workload.Name)
}

func (f fixture) getNode(name string) *corev1.Node {
	f.t.Helper()
	node, err := f.Node(context.Background(), name)
	require.NoError(f.t, err)
	return node
}

func (f fixture) grow(count int) {
	f.t.Helper()
	group := f.Cloud().Snapshot()[0]
	require.NoError(f.t, f.Cloud().Grow(context.Background(), group, count))
}

func (f fixture) deleteFirstInstance() {
	f.t.Helper()
	group := f.Cloud().Snapshot()[0]
	require.NoError(f.t, f.Cloud().Delete(context.Background(), group, group.Instances[:1]))
}

func (f fixture) evict(pod *corev1.Pod, options *metav1.DeleteOptions) error {
	return f.Evict(context.Background(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options})
}

func (f fixture) listViolationKinds() []simulator.ViolationKind {
	var kinds []simulator.ViolationKind
	for _, violation := range f.Results().Violations {
		kinds = append(kinds, violation.Kind)
	}
	return kinds
}

func newBudget(name, app string, spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

func isActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }

func isHealthy(pod *corev1.Pod) bool {
	return isActive(pod) && kubeobj.TrueCondition(pod, corev1.PodReady) != nil
}

func countPods(pods []*corev1.Pod, matches func(*corev1.Pod) bool) int {
	count := 0
	for _, pod := range pods {
		if matches(pod) {
			count++
		}
	}
	return count
}

func listNames(pods []*corev1.Pod) []string {
	names := make([]string, len(pods))
	for index, pod := range pods {
		names[index] = pod.Name
	}
	return slices.Sorted(slices.Values(names))
}
