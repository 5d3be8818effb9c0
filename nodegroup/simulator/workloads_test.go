package simulator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

func TestDeployment_RollingUpdateKeepsItsBounds(t *testing.T) {
	for name, test := range map[string]struct {
		maxSurge, maxUnavailable              *intstr.IntOrString
		expectedMaxActive, expectedMinHealthy int
	}{
		"defaults":   {nil, nil, 13, 8},
		"only surge": {new(intstr.FromInt32(1)), new(intstr.FromInt32(0)), 11, 10},
		"no surge":   {new(intstr.FromInt32(0)), new(intstr.FromString("30%")), 10, 7},
		"both zero":  {new(intstr.FromInt32(0)), new(intstr.FromInt32(0)), 10, 9},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 6, simulator.Config{})
			web := newWorkload("web", 10)
			web.MaxSurge, web.MaxUnavailable = test.maxSurge, test.maxUnavailable
			f.start(web)
			web.Template.Spec.Containers[0].Image = "app:2"
			require.NoError(t, f.SetWorkload(web))

			maxActive, minHealthy := 0, 10
			for range 60 {
				f.advance(15 * time.Second)
				pods := f.WorkloadPods("web")
				maxActive, minHealthy = max(maxActive, countPods(pods, isActive)), min(minHealthy, countPods(pods, isHealthy))
			}
			assert.Equal(t, test.expectedMaxActive, maxActive)
			assert.Equal(t, test.expectedMinHealthy, minHealthy)
			pods := f.WorkloadPods("web")
			assert.Len(t, pods, 10)
			assert.Equal(t, 10, countPods(pods, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == "app:2" }))
		})
	}
}

func TestDeployment_RolloutWithoutCapacityKeepsOldPods(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	web := newWorkload("web", 4)
	web.MaxUnavailable = new(intstr.FromInt32(0))
	oldPods := f.start(web)
	require.NoError(t, f.Restart("web"))
	f.advance(time.Hour)
	assert.Equal(t, listNames(oldPods), listNames(sliceutil.Filter(f.WorkloadPods("web"), isHealthy)))
	assert.Len(t, f.PendingPods(), 1)

	// A second rollout drops the pending pod of the first.
	require.NoError(t, f.Restart("web"))
	f.advance(0)
	require.Len(t, f.PendingPods(), 1)
	assert.Equal(t, "web-3", f.PendingPods()[0].OwnerReferences[0].Name)
}

func TestDeployment_OnDeleteChangesOnlyNewPods(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	web := newWorkload("web", 1)
	f.start(web)
	web.Template, web.Replicas, web.OnDelete = simulator.NewPodTemplate(500, 1024), 2, true
	pods := f.start(web)
	require.Len(t, pods, 2)
	assert.Equal(t, "1", pods[0].Spec.Containers[0].Resources.Requests.Cpu().String())
	assert.Equal(t, "500m", pods[1].Spec.Containers[0].Resources.Requests.Cpu().String())
}

func TestDeployment_ScaleInOrder(t *testing.T) {
	f := newFixture(t, 4, simulator.Config{})
	require.NoError(t, f.SetWorkload(newWorkload("web", 0)))
	replicas := 0
	addPod := func(name, nodeName, deletionCost string, delay time.Duration) {
		_, err := f.CreateReplica("web", func(pod *corev1.Pod) {
			pod.Name, pod.Spec.NodeName = name, nodeName
			pod.Annotations = map[string]string{corev1.PodDeletionCost: deletionCost}
			if nodeName == "" {
				pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}}
			}
		})
		require.NoError(t, err)
		replicas++
		require.NoError(t, f.Scale("web", replicas))
		f.advance(delay)
	}
	addPod("cheap", "pool-1", "-1", 8*time.Hour)
	addPod("old", "pool-2", "invalid", 2*time.Hour)
	addPod("colocated", "pool-2", "0", 30*time.Minute)
	addPod("new", "pool-3", "0", 5*time.Minute)
	addPod("costly", "pool-4", "1", time.Minute)
	addPod("starting", "pool-4", "9", 0)
	addPod("unbound", "", "9", 0)

	for _, expected := range []string{"unbound", "starting", "cheap", "colocated", "new", "old", "costly"} {
		replicas--
		require.NoError(t, f.Scale("web", replicas))
		f.advance(0)
		active := listNames(sliceutil.Filter(f.WorkloadPods("web"), isActive))
		require.Len(t, active, replicas)
		require.NotContains(t, active, expected)
	}
}

func TestStatefulSet_ReusesNamesAndUpdatesOneAtATime(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	database := newWorkload("db", 3)
	database.Kind = simulator.StatefulSet
	pods := f.start(database)
	require.Equal(t, []string{"db-0", "db-1", "db-2"}, listNames(pods))

	require.NoError(t, f.evict(pods[1], nil))
	f.advance(29 * time.Second)
	assert.Equal(t, pods[1].UID, f.Pod("", "db-1").UID, "the name is in use until the pod has terminated")
	f.advance(31 * time.Second)
	assert.NotEqual(t, pods[1].UID, f.Pod("", "db-1").UID)

	f.advance(time.Minute)
	pods = f.WorkloadPods("db")
	require.NoError(t, f.Restart("db"))
	for range 20 {
		f.advance(15 * time.Second)
		require.GreaterOrEqual(t, countPods(f.WorkloadPods("db"), isHealthy), 2)
	}
	for _, old := range pods {
		assert.NotEqual(t, old.UID, f.Pod("", old.Name).UID)
	}
	database.Replicas = 1
	assert.Equal(t, []string{"db-0"}, listNames(f.start(database)))
}

func TestJob_RunsFromReadinessAndRestartsAfterEviction(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	job := newWorkload("job", 2)
	job.Kind, job.RunTime = simulator.Job, 10*time.Minute
	pods := f.start(job)
	f.advance(5 * time.Minute)
	require.NoError(t, f.evict(pods[0], nil))
	f.advance(5*time.Minute - time.Second)
	assert.Len(t, f.WorkloadPods("job"), 2)
	f.advance(time.Second)
	assert.Len(t, f.WorkloadPods("job"), 1)
	f.advance(5*time.Minute + 30*time.Second)
	assert.Empty(t, f.WorkloadPods("job"))
	assert.InDelta(t, 3*30.0/3600, f.Results().UnavailablePodHours, 1e-9, "three pod startups")
}

func TestJob_CompletesWhenItsNodeReturns(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	job := newWorkload("job", 1)
	job.Kind, job.RunTime = simulator.Job, time.Minute
	f.start(job)
	require.NoError(t, f.SetNodeReady("pool-1", false))
	f.advance(2 * time.Minute)
	assert.Len(t, f.WorkloadPods("job"), 1)
	require.NoError(t, f.SetNodeReady("pool-1", true))
	f.advance(0)
	assert.Empty(t, f.WorkloadPods("job"))
}

func TestDaemonSet_FollowsNodes(t *testing.T) {
	f := newFixture(t, 3, simulator.Config{})
	require.NoError(t, f.UpdateNode("pool-1", func(node *corev1.Node) { node.Spec.Unschedulable = true }))
	require.NoError(t, f.UpdateNode("pool-2", func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}))
	f.start(newWorkload("web", 4))
	agent := newWorkload("agent", 0)
	agent.Kind = simulator.DaemonSet
	pods := f.start(agent)
	require.Len(t, pods, 2)
	assert.Equal(t, "pool-1", pods[0].Spec.NodeName, "a daemon tolerates a cordon")
	assert.Empty(t, pods[1].Spec.NodeName, "pool-3 is full")
	assert.Len(t, f.Objects().DaemonSets, 1)

	require.NoError(t, f.Scale("web", 3))
	f.grow(1)
	f.advance(2 * time.Minute)
	assert.Equal(t, "pool-3", f.Pod("", pods[1].Name).Spec.NodeName)
	assert.Equal(t, 3, countPods(f.WorkloadPods("agent"), isHealthy))

	f.deleteFirstInstance()
	f.advance(0)
	assert.Len(t, f.WorkloadPods("agent"), 2)
	assert.Empty(t, f.Results().Violations)
}

func TestDeleteWorkload_DeletesPodsAndReplicaSets(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	f.start(newWorkload("web", 2))
	deletedCount := 0
	f.Watch(func(event simulator.Event) {
		if _, ok := event.Old.(*appsv1.ReplicaSet); ok && event.New == nil {
			deletedCount++
		}
	})
	require.NoError(t, f.DeleteWorkload("web"))
	assert.Len(t, f.Objects().Pods, 2)
	f.ResetResults()
	f.advance(30 * time.Second)
	assert.Empty(t, f.Objects().Pods)
	assert.Equal(t, 1, deletedCount)
	assert.Zero(t, f.Results().UnavailablePodHours)
}

func TestSetWorkload_RejectsInvalidFields(t *testing.T) {
	f := newFixture(t, 0, simulator.Config{})
	require.NoError(t, f.SetWorkload(newWorkload("existing", 0)))
	for expected, edit := range map[string]func(*simulator.Workload){
		"Name is required":    func(w *simulator.Workload) { w.Name = "" },
		"Kind: Unsupported":   func(w *simulator.Workload) { w.Kind = "CronJob" },
		"Replicas: Invalid":   func(w *simulator.Workload) { w.Replicas = simulator.MaxReplicas + 1 },
		"RunTime":             func(w *simulator.Workload) { w.Kind = simulator.Job },
		"MaxSurge":            func(w *simulator.Workload) { w.MaxSurge = new(intstr.FromString("half")) },
		"NodeName":            func(w *simulator.Workload) { w.Template.Spec.NodeName = "node" },
		"immutable":           func(w *simulator.Workload) { w.Name, w.Kind = "existing", simulator.DaemonSet },
		"negative":            func(w *simulator.Workload) { w.Template = simulator.NewPodTemplate(-1, 1) },
		"spec.resourceClaims": func(w *simulator.Workload) { w.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{}} },
		"Constraints[0].maxSkew": func(w *simulator.Workload) {
			w.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{}}
		},
		"spec.volumes[0]": func(w *simulator.Workload) {
			w.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		},
	} {
		workload := newWorkload("web", 1)
		edit(&workload)
		assert.ErrorContains(t, f.SetWorkload(workload), expected)
	}
	f.advance(0)
	assert.Empty(t, f.Objects().Pods)
	assert.ErrorContains(t, f.Scale("web", 1), `workload "web" does not exist`)
	assert.ErrorContains(t, f.Scale("existing", -1), "Replicas")
}
