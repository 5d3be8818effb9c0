package nodegroup_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

const (
	zoneLabel     = corev1.LabelTopologyZone
	hostnameLabel = corev1.LabelHostname
	gpuResource   = "nvidia.com/gpu"
	safeToEvict   = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

var (
	epoch      = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	background = context.Background()
)

// testEnv is a fake cluster and cloud that change only when a test says so. Its state round-trips through JSON
// between any two passes.
type testEnv struct {
	t require.TestingT
	binpack.Objects
	now           time.Time
	config        nodegroup.Config
	state         nodegroup.State
	groups        []*cloud.Group
	catalog       []cloud.Group
	pdbs          []*policyv1.PodDisruptionBudget
	serialNumbers map[string]int
}

func newTestEnv(t require.TestingT) *testEnv {
	return &testEnv{t: t, now: epoch, serialNumbers: map[string]int{}, pdbs: []*policyv1.PodDisruptionBudget{}, Objects: binpack.Objects{
		DaemonSets: []*appsv1.DaemonSet{}, PersistentVolumes: []*corev1.PersistentVolume{}, PersistentVolumeClaims: []*corev1.PersistentVolumeClaim{},
		StorageClasses: []*storagev1.StorageClass{}, CSINodes: []*storagev1.CSINode{}, CSIDrivers: []*storagev1.CSIDriver{},
		CSIStorageCapacities: []*storagev1.CSIStorageCapacity{}, VolumeAttachments: []*storagev1.VolumeAttachment{},
	}}
}

func (env *testEnv) nextName(prefix string) string {
	env.serialNumbers[prefix]++
	return fmt.Sprint(prefix, "-", env.serialNumbers[prefix])
}

// newResources returns cores of CPU, and 4 GiB of memory for each.
func newResources(cores float64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(cores*1000), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(cores*(4<<30)), resource.BinarySI),
	}
}

// newGroup returns a group of up to 100 nodes that cost 1 for each core. labels alternates keys and values.
func newGroup(id string, cores float64, labels ...string) cloud.Group {
	template := &corev1.Node{Status: corev1.NodeStatus{Allocatable: newResources(cores)}}
	template.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	template.Labels = map[string]string{"pool": id}
	for pair := range slices.Chunk(labels, 2) {
		template.Labels[pair[0]] = pair[1]
	}
	return cloud.Group{ID: id, MaxSize: 100, Template: template, HourlyPrice: &cores, Revision: "v1", Can: cloud.Capabilities{Delete: true, Cancel: true}}
}

func (env *testEnv) addGroup(id string, cores float64, labels ...string) *cloud.Group {
	env.groups = append(env.groups, new(newGroup(id, cores, labels...)))
	return env.groups[len(env.groups)-1]
}

// launchInstance adds an instance that the target size of g already counts.
func (env *testEnv) launchInstance(g *cloud.Group) *cloud.Instance {
	id := env.nextName(g.ID)
	g.Instances = append(g.Instances, cloud.Instance{ID: id, ProviderID: "test://" + id, State: cloud.Running, Revision: g.Revision, Created: env.now})
	return &g.Instances[len(g.Instances)-1]
}

// registerNode adds the node of instance, created and ready at since.
func (env *testEnv) registerNode(g *cloud.Group, instance *cloud.Instance, since time.Time) *corev1.Node {
	node := g.Template.DeepCopy()
	node.Name, node.UID, node.Labels[hostnameLabel], node.Spec.ProviderID = instance.ID, types.UID(instance.ID), instance.ID, instance.ProviderID
	node.CreationTimestamp = metav1.NewTime(since)
	setReady(node, true, since)
	env.Nodes = append(env.Nodes, node)
	return node
}

func setReady(node *corev1.Node, ready bool, since time.Time) {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(since)}}
}

// addNode adds a day-old node to g, named as in "small-1", and binds pods to it.
func (env *testEnv) addNode(g *cloud.Group, pods ...*corev1.Pod) *corev1.Node {
	g.TargetSize++
	instance := env.launchInstance(g)
	instance.Created = env.now.Add(-24 * time.Hour)
	node := env.registerNode(g, instance, instance.Created)
	for _, pod := range pods {
		bindPod(pod, node.Name)
	}
	return node
}

// addUnmanagedNode adds an empty node of no group, as a destination for evicted pods.
func (env *testEnv) addUnmanagedNode(cores float64) *corev1.Node {
	g := newGroup("unmanaged", cores)
	return env.addNode(&g)
}

func bindPod(pod *corev1.Pod, node string) {
	pod.Spec.NodeName = node
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
}

func (env *testEnv) buildObservation() nodegroup.Observation {
	observation := nodegroup.Observation{Now: env.now, Catalog: env.catalog, Objects: env.Objects, Budgets: env.pdbs}
	for _, g := range env.groups {
		observation.Groups = append(observation.Groups, g.Clone())
	}
	return observation
}

func (env *testEnv) newPlanner() *nodegroup.Planner {
	planner, err := nodegroup.New(env.config)
	require.NoError(env.t, err)
	return planner
}

func (env *testEnv) runPass() planSummary { return env.runPassWith(env.buildObservation()) }

func (env *testEnv) runPassWith(observation nodegroup.Observation) planSummary {
	plan, next, err := env.newPlanner().Plan(background, observation, env.state)
	require.NoError(env.t, err)
	saved, err := json.Marshal(next)
	require.NoError(env.t, err)
	require.NoError(env.t, json.Unmarshal(saved, &env.state))
	return planSummary{plan}
}

// runPassAfter advances the clock by wait, and runs a pass.
func (env *testEnv) runPassAfter(wait time.Duration) planSummary {
	env.now = env.now.Add(wait)
	return env.runPass()
}

// waitForUnneededTime runs two passes, the default unneeded time apart, and returns the second.
func (env *testEnv) waitForUnneededTime() planSummary {
	env.runPass()
	return env.runPassAfter(10 * time.Minute)
}

func (env *testEnv) findGroup(id string) *cloud.Group {
	index := slices.IndexFunc(env.groups, func(g *cloud.Group) bool { return g.ID == id })
	if index < 0 {
		entry := env.catalog[slices.IndexFunc(env.catalog, func(g cloud.Group) bool { return g.ID == id })]
		entry.Can.DeleteGroup = true
		index, env.groups = len(env.groups), append(env.groups, &entry)
	}
	return env.groups[index]
}

// acceptGrowths applies the planned growths to the target sizes.
func (env *testEnv) acceptGrowths() {
	for i := range env.state.Growths {
		if growth := &env.state.Growths[i]; growth.Phase == nodegroup.GrowthPlanned {
			g := env.findGroup(growth.Group)
			require.Equal(env.t, g.TargetSize, growth.From)
			g.TargetSize = growth.To
			growth.Advance(nodegroup.GrowthAccepted, env.now)
		}
	}
}

func (env *testEnv) rejectGrowths() {
	for i := range env.state.Growths {
		env.state.Growths[i].Failure = "OutOfStock"
		env.state.Growths[i].Advance(nodegroup.GrowthRefused, env.now)
	}
}

// provisionNodes accepts the growths, and adds ready nodes up to each target size.
func (env *testEnv) provisionNodes() {
	env.acceptGrowths()
	for _, g := range env.groups {
		for range g.Unfulfilled() {
			env.registerNode(g, env.launchInstance(g), env.now)
		}
	}
}

// advanceRemovals sets phase on each removal that is planned, tainting or evicting.
func (env *testEnv) advanceRemovals(phase nodegroup.RemovalPhase) {
	for i := range env.state.Removals {
		if r := &env.state.Removals[i]; slices.Contains([]nodegroup.RemovalPhase{nodegroup.RemovalPlanned, nodegroup.RemovalTainting, nodegroup.RemovalEvicting}, r.Phase) {
			r.Advance(phase, env.now)
		}
	}
}

// completeRemovals deletes the instance, node and pods of each planned removal.
func (env *testEnv) completeRemovals() {
	for _, r := range env.state.Removals {
		if r.Phase != nodegroup.RemovalPlanned {
			continue
		}
		g := env.findGroup(r.Group)
		g.TargetSize--
		g.Instances = slices.DeleteFunc(g.Instances, func(i cloud.Instance) bool { return i.ID == r.Instance })
		env.Nodes = slices.DeleteFunc(env.Nodes, func(n *corev1.Node) bool { return n.Name == r.Node })
		env.Pods = slices.DeleteFunc(env.Pods, func(pod *corev1.Pod) bool { return r.Node != "" && pod.Spec.NodeName == r.Node })
	}
	env.advanceRemovals(nodegroup.RemovalDeleted)
}

func (env *testEnv) removalPhases() map[string]nodegroup.RemovalPhase {
	phases := map[string]nodegroup.RemovalPhase{}
	for _, r := range env.state.Removals {
		phases[cmp.Or(r.Node, r.Instance)] = r.Phase
	}
	return phases
}

// runScenario runs a subtest with a new testEnv.
func runScenario(t *testing.T, name string, run func(*testing.T, *testEnv)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { run(t, newTestEnv(t)) })
}
