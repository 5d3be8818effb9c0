package kubescheduler_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func newScheduler(t *testing.T, objects binpack.Objects, plugins ...kubescheduler.Plugin) *kubescheduler.Scheduler {
	t.Helper()
	scheduler, err := kubescheduler.New(t.Context(), objects, kubescheduler.Config{Plugins: plugins})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, scheduler.Close()) })
	return scheduler
}

// This fails when a newer Kubernetes adds a plugin to its default profile.
func TestDefaultPluginsFollowTheDefaultProfile(t *testing.T) {
	defaults, err := latest.Default()
	require.NoError(t, err)
	leftOut := []string{
		names.PrioritySort, names.DefaultPreemption, names.NodeResourcesBalancedAllocation, names.ImageLocality, names.DefaultBinder,
	}
	var expected []kubescheduler.Plugin
	for _, plugin := range defaults.Profiles[0].Plugins.MultiPoint.Enabled {
		if !slices.Contains(leftOut, plugin.Name) {
			expected = append(expected, kubescheduler.Plugin{Name: plugin.Name})
		}
	}
	require.Equal(t, expected, kubescheduler.DefaultPlugins())
}

func TestFits(t *testing.T) {
	finished := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }
	for name, test := range map[string]struct {
		other, pod *corev1.Pod
		refusedBy  string
	}{
		"exact fit":               {newPod("other", "1", on("a")), newPod("pod", "1"), ""},
		"limits become requests":  {newPod("other", "1", on("a")), newPod("pod", "1001m"), names.NodeResourcesFit},
		"finished pod":            {newPod("other", "2", on("a"), finished), newPod("pod", "1"), ""},
		"pod on an unknown node":  {newPod("other", "2", on("gone")), newPod("pod", "1"), ""},
		"nominee":                 {newPod("other", "2", nominated("a")), newPod("pod", "1"), names.NodeResourcesFit},
		"own nomination":          {newPod("pod", "2", nominated("a")), newPod("pod", "2"), ""},
		"nominee of less account": {newPod("other", "2", nominated("a")), newPod("pod", "1", func(p *corev1.Pod) { p.Spec.Priority = new(int32(1)) }), ""},
		"left out by PreFilter":   {newPod("other", "1"), newPod("pod", "1", on("b")), names.NodeName},
		"rejected by PreFilter":   {newPod("other", "1"), newPod("pod", "1", claiming("missing")), names.VolumeRestrictions},
		"gated": {newPod("other", "1"), newPod("pod", "1", func(p *corev1.Pod) {
			p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}}
		}), names.SchedulingGates},
		"resource claim": {newPod("other", "1"), newPod("pod", "1", func(p *corev1.Pod) {
			p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}}
		}), names.DynamicResources},
	} {
		t.Run(name, func(t *testing.T) {
			scheduler := newScheduler(t, binpack.Objects{Nodes: []*corev1.Node{newNode("a", "2")}, Pods: []*corev1.Pod{test.other}})
			if err := scheduler.Fits(t.Context(), test.pod, "a"); test.refusedBy == "" {
				require.NoError(t, err)
			} else {
				requireRefusal(t, err, test.refusedBy, test.pod, "a")
			}
		})
	}
}

func TestPlaceAndRemove(t *testing.T) {
	first, second := newPod("first", "2", nominated("b")), newPod("second", "2")
	scheduler := newScheduler(t, binpack.Objects{Nodes: []*corev1.Node{newNode("a", "2"), newNode("b", "2")}, Pods: []*corev1.Pod{first}})
	require.NoError(t, scheduler.Place(t.Context(), first, "a"))
	require.NoError(t, scheduler.Fits(t.Context(), second, "b"), "the nomination has ended")
	requireRefusal(t, scheduler.Place(t.Context(), second, "a"), names.NodeResourcesFit, second, "a")
	require.NoError(t, scheduler.Remove(first))
	require.NoError(t, scheduler.Place(t.Context(), second, "a"))
}

func TestPluginArgs(t *testing.T) {
	onlyB := &config.NodeAffinityArgs{AddedAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"b"}},
		}}},
	}}}
	scheduler := newScheduler(t, binpack.Objects{Nodes: []*corev1.Node{newNode("a", "1"), newNode("b", "1")}},
		kubescheduler.Plugin{Name: names.NodeAffinity, Args: onlyB})
	pod := newPod("pod", "64")
	requireRefusal(t, scheduler.Fits(t.Context(), pod, "a"), names.NodeAffinity, pod, "a")
	require.NoError(t, scheduler.Fits(t.Context(), pod, "b"))
}

type namedPlugin string

func (p namedPlugin) Name() string { return string(p) }

func TestBadInput(t *testing.T) {
	a := newNode("a", "1")
	noFilter := func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return namedPlugin("Idle"), nil }
	callsServer := func(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		_, err := handle.ClientSet().CoreV1().ConfigMaps("default").List(ctx, metav1.ListOptions{})
		return nil, err
	}
	for expected, test := range map[string]struct {
		objects binpack.Objects
		plugins []kubescheduler.Plugin
	}{
		"objects.Nodes[0] is nil":     {objects: binpack.Objects{Nodes: []*corev1.Node{nil}}},
		"objects.Pods[0]: pod is nil": {objects: binpack.Objects{Pods: []*corev1.Pod{nil}}},
		"objects.CSINodes[0] is nil":  {objects: binpack.Objects{CSINodes: []*storagev1.CSINode{nil}}},
		`two nodes are named "a"`:     {objects: binpack.Objects{Nodes: []*corev1.Node{a, a}}},
		`two pods are called "default/p"`: {objects: binpack.Objects{
			Nodes: []*corev1.Node{a}, Pods: []*corev1.Pod{newPod("p", "1", on("a")), newPod("p", "1", on("a"))},
		}},
		"pod default/p: spec.affinity": {objects: binpack.Objects{
			Nodes: []*corev1.Node{a}, Pods: []*corev1.Pod{newPod("p", "1", on("a"), avoiding("not a label"))},
		}},
		`plugins[0].New: required, since "ImageLocality"`: {plugins: []kubescheduler.Plugin{{Name: names.ImageLocality}}},
		"plugins[1].Name":   {plugins: []kubescheduler.Plugin{{Name: names.NodePorts}, {Name: names.NodePorts}}},
		"it has no Filter":  {plugins: []kubescheduler.Plugin{{Name: "Idle", New: noFilter}}},
		"has no API server": {plugins: []kubescheduler.Plugin{{Name: "Remote", New: callsServer}}},
	} {
		_, err := kubescheduler.New(t.Context(), test.objects, kubescheduler.Config{Plugins: test.plugins})
		require.ErrorContains(t, err, expected)
	}

	scheduler := newScheduler(t, binpack.Objects{Nodes: []*corev1.Node{a}})
	require.EqualError(t, scheduler.Place(t.Context(), nil, "a"), "pod is nil")
	require.EqualError(t, scheduler.Remove(nil), "pod is nil")
	require.EqualError(t, scheduler.Fits(t.Context(), newPod("p", "1"), "b"), `pod default/p: no node is named "b"`)
}

// An infeasible resize frees what the containers ask for, but not what the pod's own requests default to.
func TestPodLevelHugePagesOutlastAnInfeasibleResize(t *testing.T) {
	pages := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits["hugepages-2Mi"] = resource.MustParse("2Mi")
	}
	node, running := newNode("a", "4"), newPod("running", "1", pages, on("a"))
	node.Status.Capacity["hugepages-2Mi"] = resource.MustParse("2Mi")
	running.Spec.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1")}}
	running.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
	objects, pod := binpack.Objects{Nodes: []*corev1.Node{node}, Pods: []*corev1.Pod{running}}, newPod("new", "1", pages)

	requireRefusal(t, newScheduler(t, objects).Fits(t.Context(), pod, "a"), names.NodeResourcesFit, pod, "a")
	cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
	require.NoError(t, err)
	verdict, err := cluster.Fits(pod, "a")
	require.NoError(t, err)
	require.Equal(t, binpack.FilterResult{Reason: binpack.ReasonInsufficientResource, Subject: "hugepages-2Mi"}, verdict)
}
