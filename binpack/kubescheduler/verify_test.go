package kubescheduler_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func placing(pods []*corev1.Pod, nodes ...string) *binpack.Packing {
	packing := &binpack.Packing{}
	for i, node := range nodes {
		packing.Placements = append(packing.Placements, binpack.Placement{Pod: pods[i], Node: node})
	}
	return packing
}

func twoNodes(pods ...*corev1.Pod) binpack.Objects {
	return binpack.Objects{Nodes: []*corev1.Node{newNode("a", "4"), newNode("b", "4")}, Pods: pods}
}

func TestVerifyNamesTheFirstRefusal(t *testing.T) {
	for name, test := range map[string]struct {
		objects   binpack.Objects
		pods      []*corev1.Pod
		good, bad []string
		refusedBy string // for the second pod
	}{
		"resources":     {twoNodes(), replicas("web", 2, "3"), []string{"a", "b"}, []string{"a", "a"}, names.NodeResourcesFit},
		"anti-affinity": {twoNodes(), replicas("web", 2, "1", avoiding("web")), []string{"a", "b"}, []string{"a", "a"}, names.InterPodAffinity},
		"anti-affinity of a placed pod": {
			twoNodes(), append(replicas("db", 1, "1", avoiding("web")), replicas("web", 1, "1")...),
			[]string{"a", "b"}, []string{"a", "a"}, names.InterPodAffinity,
		},
		"order of a spread": {
			twoNodes(), replicas("web", 4, "1", spreading("web", corev1.LabelHostname)),
			[]string{"a", "b", "b", "a"}, []string{"a", "a", "b", "b"}, names.PodTopologySpread,
		},
		"reserved claim": {
			withWaitingClaims(twoNodes(), "data"), replicas("web", 2, "1", claiming("data")),
			[]string{"a", "a"}, []string{"a", "b"}, names.VolumeBinding,
		},
		"nominee": {twoNodes(newPod("next", "4", nominated("b"))), replicas("web", 2, "1"), []string{"a", "a"}, []string{"a", "b"}, names.NodeResourcesFit},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, kubescheduler.Verify(t.Context(), test.objects, placing(test.pods, test.good...), kubescheduler.Config{}))
			err := kubescheduler.Verify(t.Context(), test.objects, placing(test.pods, test.bad...), kubescheduler.Config{})
			requireRefusal(t, err, test.refusedBy, test.pods[1], test.bad[1])
			require.ErrorContains(t, err, "placements[1]: ")
		})
	}
}

func TestVerifyAddsWhatComesWithANewNode(t *testing.T) {
	daemon := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "logs"}}
	daemon.Spec.Template.Spec = newPod("", "1").Spec
	objects := withWaitingClaims(binpack.Objects{DaemonSets: []*appsv1.DaemonSet{daemon}}, "one", "two")
	offer := binpack.Offer{Name: "small", Template: newNode("", "4"), CSINode: &storagev1.CSINode{Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}},
	}}}
	packing := pack(t, objects, []*corev1.Pod{newPod("web", "2", claiming("one"))}, offer)
	node := packing.NewNodes[0].Name

	with := func(extra *corev1.Pod) error {
		more := *packing
		more.Placements = append(slices.Clone(packing.Placements), binpack.Placement{Pod: extra, Node: node})
		return kubescheduler.Verify(t.Context(), objects, &more, kubescheduler.Config{})
	}
	large, mounting := newPod("large", "1001m"), newPod("mounting", "1", claiming("two"))
	require.NoError(t, with(newPod("small", "1")))
	requireRefusal(t, with(large), names.NodeResourcesFit, large, node)
	requireRefusal(t, with(mounting), names.NodeVolumeLimits, mounting, node)
}

func TestVerifyMovesBoundPods(t *testing.T) {
	// The old claim ties the pod to its node, but its replacement gets a new one.
	scratch := newPod("scratch", "4", on("a"), func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{}},
		}}}
	})
	objects := withWaitingClaims(twoNodes(scratch), "scratch-tmp")
	objects.PersistentVolumeClaims[0].Annotations = map[string]string{"volume.kubernetes.io/selected-node": "a"}
	newcomer := newPod("newcomer", "4")

	require.NoError(t, kubescheduler.Verify(t.Context(), objects, placing([]*corev1.Pod{scratch, newcomer}, "b", "a"), kubescheduler.Config{}))
	err := kubescheduler.Verify(t.Context(), objects, placing([]*corev1.Pod{newcomer, scratch}, "b", "b"), kubescheduler.Config{})
	requireRefusal(t, err, names.NodeResourcesFit, scratch, "b")
}

func TestVerifyRejectsMalformedPackings(t *testing.T) {
	pod, bound := newPod("web", "1"), newPod("db", "1", on("a"))
	offer := binpack.Offer{Name: "small", Template: newNode("", "4")}
	empty, clashing := pack(t, binpack.Objects{}, []*corev1.Pod{pod}, offer), pack(t, binpack.Objects{}, []*corev1.Pod{pod}, offer)
	empty.Placements[0].Node = "a"
	objects := twoNodes(bound)
	for expected, packing := range map[string]*binpack.Packing{
		"packing is nil":           nil,
		"placements[0].Pod is nil": placing([]*corev1.Pod{nil}, "a"),
		"placements[1]: pod default/web is already on node a": placing([]*corev1.Pod{pod, pod}, "a", "b"),
		"placements[1]: pod default/db is already on node b":  placing([]*corev1.Pod{bound, bound}, "b", "a"),
		`no node is named "c"`:                                placing([]*corev1.Pod{pod}, "c"),
		"newNodes[0]: no pod is placed":                       empty,
		"newNodes[0]: not made by binpack": {
			NewNodes: []binpack.NewNode{{Name: "c"}}, Placements: []binpack.Placement{{Pod: pod, Node: "c"}},
		},
	} {
		require.ErrorContains(t, kubescheduler.Verify(t.Context(), objects, packing, kubescheduler.Config{}), expected)
	}
	objects.Nodes = append(objects.Nodes, newNode(clashing.NewNodes[0].Name, "4"))
	require.ErrorContains(t, kubescheduler.Verify(t.Context(), objects, clashing, kubescheduler.Config{}), "two nodes are named")
}

func TestVerifyUsesTheCallersPodIdentity(t *testing.T) {
	east, west := newPod("web", "4"), newPod("web", "4")
	east.UID, west.UID = "east", "west"
	config := kubescheduler.Config{PodID: func(pod *corev1.Pod) string { return string(pod.UID) }}
	require.NoError(t, kubescheduler.Verify(t.Context(), twoNodes(), placing([]*corev1.Pod{east, west}, "a", "b"), config))
}

func TestVerifyStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, kubescheduler.Verify(ctx, twoNodes(), placing(replicas("web", 1, "1"), "a"), kubescheduler.Config{}), context.Canceled)
}

// A bubble fails if a goroutine that started in it is still there at its end.
func TestVerifyLeavesNoGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := replicas("web", 2, "1", spreading("web", corev1.LabelHostname), avoiding("web"))
		require.NoError(t, kubescheduler.Verify(context.Background(), twoNodes(), placing(pods, "a", "b"), kubescheduler.Config{}))
	})
}

// BenchmarkVerify replays Deployments of 100 replicas onto new nodes in three zones. A third of them
// spread over zones, and a third allow one replica on a node.
func BenchmarkVerify(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var pending []*corev1.Pod
			for i := 0; len(pending) < count; i++ {
				app := fmt.Sprint("app", i)
				rules := [][]func(*corev1.Pod){nil, {spreading(app, corev1.LabelTopologyZone)}, {avoiding(app)}}
				pending = append(pending, replicas(app, 100, fmt.Sprint(500+100*(i%10), "m"), rules[i%3]...)...)
			}
			var offers []binpack.Offer
			for _, zone := range []string{"a", "b", "c"} {
				offer := binpack.Offer{Name: zone, Template: newNode("", "16")}
				offer.Template.Labels[corev1.LabelTopologyZone] = zone
				offers = append(offers, offer)
			}
			packing := pack(b, binpack.Objects{}, pending, offers...)
			for b.Loop() {
				require.NoError(b, kubescheduler.Verify(b.Context(), binpack.Objects{}, packing, kubescheduler.Config{}))
			}
		})
	}
}

func TestReplacementsGetTheDefaultClassByEitherAnnotation(t *testing.T) {
	scratch := newPod("scratch", "4", on("a"), func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{}},
		}}}
	})
	for _, annotation := range []string{"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"} {
		objects := withWaitingClaims(twoNodes(scratch), "scratch-tmp")
		objects.StorageClasses[0].Annotations = map[string]string{annotation: "true"}
		cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
		require.NoError(t, err)
		packing, err := cluster.Relocate(t.Context(), "a")
		require.NoError(t, err)
		require.Empty(t, packing.Unplaced, annotation)
		require.NoError(t, kubescheduler.Verify(t.Context(), objects, packing, kubescheduler.Config{}))
	}
}
