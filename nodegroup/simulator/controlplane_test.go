package simulator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/autoscale/autoscale/internal/controlplane"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const (
	// waitTimeout allows for an overloaded test machine.
	waitTimeout, pollInterval = 3 * time.Minute, 20 * time.Millisecond
	scaleInNodeCount          = 4
)

// replicaState is what the ReplicaSet controller reads of a pod. A readyAge of 0 means not ready.
type replicaState struct {
	nodeName     string
	phase        corev1.PodPhase
	deletionCost int
	readyAge     time.Duration
}

// drawReplicaStates returns the ready pods first. No two pods tie, because ties depend on random UIDs.
func drawReplicaStates(random *rand.Rand) []replicaState {
	drawNodeName := func() string { return fmt.Sprint("pool-", 1+random.IntN(scaleInNodeCount)) }
	var states []replicaState
	for exponent := 53; exponent >= 40; exponent-- {
		// From 156 days to 27 minutes, each in the middle of a power-of-2 range of nanoseconds.
		readyAge := time.Duration(3) << (exponent - 1)
		states = append(states, replicaState{drawNodeName(), corev1.PodRunning, []int{-5, 0, 0, 0, 7}[random.IntN(5)], readyAge})
	}
	costs := random.Perm(6)
	for index := range 2 {
		states = append(states,
			replicaState{drawNodeName(), corev1.PodRunning, costs[index], 0},
			replicaState{drawNodeName(), corev1.PodPending, costs[2+index], 0},
			replicaState{"", corev1.PodPending, costs[4+index], 0})
	}
	return states
}

func TestIntegration_ScaleInOrderMatchesReplicaSetController(t *testing.T) {
	plane := controlplane.Start(t, controlplane.Config{Controllers: []string{"deployment", "replicaset"}})
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		states, name := drawReplicaStates(random), fmt.Sprint("app", seed)
		deployment := realDeployment{t, plane.Client, name}
		podNames := deployment.create(states)
		f := newSimulatedDeployment(t, name, podNames, states)

		for replicas := len(states); replicas > 0; {
			replicas = max(0, replicas-1-random.IntN(3))
			require.NoError(t, f.Scale(name, replicas))
			f.advance(0)
			simulated := listNames(sliceutil.Filter(f.WorkloadPods(name), isActive))
			require.Equal(t, listNames(deployment.scale(replicas)), simulated, "seed %d, %d replicas", seed, replicas)
		}
	}
}

func newSimulatedDeployment(t *testing.T, name string, podNames []string, states []replicaState) fixture {
	f := newFixture(t, scaleInNodeCount, simulator.Config{})
	require.NoError(t, f.SetWorkload(newWorkload(name, len(states))))
	for index, state := range states {
		_, err := f.CreateReplica(name, func(pod *corev1.Pod) {
			pod.Name, pod.Spec.NodeName = podNames[index], state.nodeName
			pod.Annotations = map[string]string{corev1.PodDeletionCost: strconv.Itoa(state.deletionCost)}
			if state.nodeName == "" {
				pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}}
			}
		})
		require.NoError(t, err)
		require.NoError(t, f.UpdatePod("", podNames[index], func(pod *corev1.Pod) { pod.Status = state.toPodStatus(f.Now()) }))
	}
	return f
}

func (s replicaState) toPodStatus(now time.Time) corev1.PodStatus {
	status := corev1.PodStatus{Phase: s.phase}
	if s.readyAge > 0 {
		status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-s.readyAge))}}
	}
	return status
}

// realDeployment is a Deployment in the default namespace of a real control plane.
type realDeployment struct {
	t      *testing.T
	client kubernetes.Interface
	name   string
}

// create returns the name of the pod for each state.
func (d realDeployment) create(states []replicaState) []string {
	ctx, pods := d.t.Context(), d.client.CoreV1().Pods(metav1.NamespaceDefault)
	template := simulator.NewPodTemplate(100, 100)
	template.Labels = map[string]string{"app": d.name}
	deployments := d.client.AppsV1().Deployments(metav1.NamespaceDefault)
	_, err := deployments.Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: d.name},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(len(states))), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	require.NoError(d.t, err)
	names := listNames(d.waitForPods(len(states)))

	// The last write makes a pod ready. Once the Deployment counts that pod, the controller has seen all writes.
	readyCount := 0
	for index, state := range slices.Backward(states) {
		if state.nodeName != "" {
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: names[index]}, Target: corev1.ObjectReference{Name: state.nodeName}}
			require.NoError(d.t, pods.Bind(ctx, binding, metav1.CreateOptions{}))
		}
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, corev1.PodDeletionCost, state.deletionCost)
		pod, err := pods.Patch(ctx, names[index], types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(d.t, err)
		status := state.toPodStatus(time.Now())
		pod.Status.Phase, pod.Status.Conditions = status.Phase, status.Conditions
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		require.NoError(d.t, err)
		readyCount += len(status.Conditions)
	}
	require.Eventually(d.t, func() bool {
		deployment, err := deployments.Get(ctx, d.name, metav1.GetOptions{})
		return err == nil && int(deployment.Status.ReadyReplicas) == readyCount
	}, waitTimeout, pollInterval)
	return names
}

// scale returns the pods that remain active.
func (d realDeployment) scale(replicas int) []*corev1.Pod {
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	_, err := d.client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(d.t.Context(), d.name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(d.t, err)
	return d.waitForPods(replicas)
}

func (d realDeployment) waitForPods(expectedCount int) []*corev1.Pod {
	var active []*corev1.Pod
	require.EventuallyWithT(d.t, func(t *assert.CollectT) {
		list, err := d.client.CoreV1().Pods(metav1.NamespaceDefault).List(d.t.Context(), metav1.ListOptions{LabelSelector: "app=" + d.name})
		require.NoError(t, err)
		active = nil
		for index := range list.Items {
			if pod := &list.Items[index]; isActive(pod) {
				active = append(active, pod)
			}
		}
		assert.Equal(t, expectedCount, len(active))
	}, waitTimeout, pollInterval)
	return active
}
