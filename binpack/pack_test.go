package binpack_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func addVolumeForEachPod(objects binpack.Objects, pods []*corev1.Pod, inZone string) binpack.Objects {
	for _, pod := range pods {
		bt.AddVolume(&objects, pod.Name, inZone)
		bt.WithVolumeClaim(pod.Name)(pod)
	}
	return objects
}

// These are failures reported against Cluster Autoscaler and Karpenter.
func TestPack_UpstreamBugReports(t *testing.T) {
	stateful, inferred, pinned := bt.NewReplicas(10, "db", "cpu=100m"), bt.NewReplicas(10, "db", "cpu=100m"), bt.NewReplicas(1, "db", "cpu=1")
	limited := bt.NewOffer("a", 1, "cpu=8", "")
	limited.CSINode = bt.NewCSINode("", 5)
	defaults := &corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, DefaultRequest: bt.ParseResources("cpu=1")},
	}}}
	daemons := []*appsv1.DaemonSet{bt.NewDaemonSet("cni", "cpu=630m"), bt.NewDaemonSet("agent", "")}
	sizes := offers{bt.NewOffer("16", 16, "cpu=16", ""), bt.NewOffer("32", 32, "cpu=32", "")}
	withInitContainers := func(containers ...corev1.Container) bt.PodOption {
		return func(p *corev1.Pod) { p.Spec.InitContainers = containers }
	}
	sidecar := bt.NewContainer("cpu=1")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	cores := offers{bt.NewOffer("3", 3, "cpu=3", ""), bt.NewOffer("4", 4, "cpu=4", ""), bt.NewOffer("6", 6, "cpu=6", ""), bt.NewOffer("8", 8, "cpu=8", "")}

	runPackCases(t, []packCase{{
		name: "spread scales up both zones in one plan",
		objects: binpack.Objects{
			Nodes: nodes{bt.NewNode("a1", "cpu=4", "zone=a"), bt.NewNode("b1", "cpu=4", "zone=b")},
			Pods:  []*corev1.Pod{bt.NewPod("x", "cpu=4", bt.WithLabels("app=web"), bt.BoundTo("a1")), bt.NewPod("y", "cpu=4", bt.WithLabels("app=web"), bt.BoundTo("b1"))},
		},
		pods: bt.NewReplicas(10, "web", "cpu=4", bt.WithSpread(zone, 1)), offers: bt.NewZonalOffers(1, "cpu=4", "a", "b"),
		expectedNodes: counts{"a": 5, "b": 5},
	}, {
		name: "spread includes zones without nodes",
		pods: bt.NewReplicas(3, "web", "cpu=1", bt.WithSpread(zone, 1)), offers: bt.NewZonalOffers(1, "cpu=4", "a", "b", "c"),
		expectedNodes: counts{"a": 1, "b": 1, "c": 1},
	}, {
		name: "zone spread does not add a node for each pod",
		pods: bt.NewReplicas(100, "web", "cpu=200m", bt.WithSpread(zone, 1)), offers: bt.NewZonalOffers(1, "cpu=8", "a", "b", "c"),
		expectedNodes: counts{"a": 1, "b": 1, "c": 1},
	}, {
		name: "hostname spread does not add a node for each pod",
		pods: bt.NewReplicas(100, "web", "cpu=200m", bt.WithSpread(hostname, 1)), offers: bt.NewZonalOffers(1, "cpu=8", "a"),
		expectedNodes: counts{"a": 3},
	}, {
		name:    "hostname spread is bounded by a full node with no matching pod",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("full", "cpu=0", "")}},
		pods:    bt.NewReplicas(6, "web", "cpu=200m", bt.WithSpread(hostname, 2)), offers: bt.NewZonalOffers(1, "cpu=8", "a"),
		expectedNodes: counts{"a": 3},
	}, {
		name:    "anti-affinity uses upcoming nodes",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("up-1", "cpu=4", ""), bt.NewNode("up-2", "cpu=4", ""), bt.NewNode("up-3", "cpu=4", "")}},
		pods:    bt.NewReplicas(3, "web", "cpu=1", bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname))), offers: bt.NewZonalOffers(1, "cpu=4", "a", "b"),
	}, {
		name: "each new node has a hostname of its own, whatever the template says",
		pods: bt.NewReplicas(3, "web", "cpu=1", bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname))), offers: bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedNodes: counts{"a": 3},
	}, {
		name:    "the offer's attach limit applies",
		objects: addVolumeForEachPod(binpack.Objects{}, stateful, ""), pods: stateful, offers: offers{limited},
		expectedNodes: counts{"a": 2},
	}, {
		name: "an unregistered driver has the limit that it has elsewhere",
		objects: addVolumeForEachPod(binpack.Objects{
			Nodes: nodes{bt.NewNode("old", "cpu=0", "")}, CSINodes: []*storagev1.CSINode{bt.NewCSINode("old", 5)},
		}, inferred, ""),
		pods: inferred, offers: bt.NewZonalOffers(1, "cpu=8", "a"),
		expectedNodes: counts{"a": 2},
	}, {
		name:    "a zonal volume scales up its zone from zero",
		objects: addVolumeForEachPod(binpack.Objects{}, pinned, "b"), pods: pinned, offers: bt.NewZonalOffers(1, "cpu=4", "a", "b"),
		expectedNodes: counts{"b": 1},
	}, {
		name:    "DaemonSet requests come from the template",
		objects: binpack.Objects{DaemonSets: daemons}, pods: bt.NewReplicas(1, "big", "cpu=15"), offers: sizes,
		expectedNodes: counts{"16": 1},
	}, {
		name:    "DaemonSet requests include LimitRange defaults",
		objects: binpack.Objects{DaemonSets: daemons, LimitRanges: []*corev1.LimitRange{defaults}},
		pods:    bt.NewReplicas(1, "big", "cpu=15"), offers: sizes,
		expectedNodes: counts{"32": 1},
	}, {
		name: "DaemonSet requests include those of a running pod",
		objects: binpack.Objects{
			DaemonSets: daemons, Nodes: nodes{bt.NewNode("old", "cpu=2", "")},
			Pods: []*corev1.Pod{bt.NewPod("agent-x", "cpu=1", bt.BoundTo("old"), bt.OwnedByDaemonSet("agent"))},
		},
		pods: bt.NewReplicas(1, "big", "cpu=15"), offers: sizes,
		expectedNodes: counts{"32": 1},
	}, {
		name: "an init container counts if it is the larger",
		pods: bt.NewReplicas(1, "web", "cpu=1", withInitContainers(bt.NewContainer("cpu=7"))), offers: cores,
		expectedNodes: counts{"8": 1},
	}, {
		name: "a sidecar overlaps with later init containers",
		pods: bt.NewReplicas(1, "web", "cpu=2", withInitContainers(sidecar, bt.NewContainer("cpu=3"))), offers: cores,
		expectedNodes: counts{"4": 1},
	}})
}

func TestPack_ReportsMissingTemplateLabel(t *testing.T) {
	for name, setZone := range map[string]func(*corev1.PersistentVolume){
		"by affinity": func(*corev1.PersistentVolume) {},
		"by label":    func(v *corev1.PersistentVolume) { v.Spec.NodeAffinity, v.Labels = nil, bt.ParseLabels("zone=b") },
	} {
		t.Run(name, func(t *testing.T) {
			var objects binpack.Objects
			setZone(bt.AddVolume(&objects, "data", "b"))
			testOffers := append(bt.NewZonalOffers(1, "cpu=4", "a"), bt.NewOffer("b", 1, "cpu=4", ""))
			packing := packAndCheck(t, newCluster(t, objects), bt.NewReplicas(1, "db", "cpu=1", bt.WithVolumeClaim("data")), testOffers, binpack.Config{})
			require.Len(t, packing.Unplaced, 1)
			assert.Equal(t, "offer b: volume not accessible: no label "+zone+"; offer a: volume not accessible", packing.Unplaced[0].Cause.String())
			assert.Equal(t, binpack.FilterResult{Reason: binpack.ReasonVolumeTopology, Subject: zone}, packing.Unplaced[0].Cause.FilterResult)
		})
	}
}

func TestPack_ChoosesNodes(t *testing.T) {
	removePrices := func(testOffers ...binpack.Offer) offers {
		for i := range testOffers {
			testOffers[i].Price = nil
		}
		return testOffers
	}
	static := bt.NewOffer("a", 1, "cpu=4", "")
	static.StaticPods = []*corev1.Pod{bt.NewPod("proxy", "cpu=1")}
	sandboxed := bt.NewDaemonSet("agent", "", func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("sandbox") })
	sandbox := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "sandbox"}, Overhead: &nodev1.Overhead{PodFixed: bt.ParseResources("cpu=1")}}
	unknown := bt.NewReplicas(1, "db", "cpu=1")

	runPackCases(t, []packCase{{
		name:    "existing capacity is used first",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=3", "")}},
		pods:    bt.NewReplicas(7, "web", "cpu=1"), offers: bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedNodes: counts{"a": 1},
	}, {
		name:          "sizes are mixed",
		pods:          bt.NewReplicas(10, "web", "cpu=1"),
		offers:        offers{bt.NewOffer("small", 3, "cpu=2", ""), bt.NewOffer("large", 8, "cpu=8", "")},
		expectedNodes: counts{"large": 1, "small": 1},
	}, {
		name: "pods with complementary requests share nodes",
		pods: slices.Concat(bt.NewReplicas(4, "cpu", "cpu=3 memory=1Gi"), bt.NewReplicas(4, "ram", "cpu=1 memory=3Gi")),
		offers: offers{
			bt.NewOffer("even", 1, "cpu=4 memory=4Gi", ""), bt.NewOffer("cpu", 0.7, "cpu=3 memory=1Gi", ""), bt.NewOffer("ram", 0.7, "cpu=1 memory=3Gi", ""),
		},
		expectedNodes: counts{"even": 4},
	}, {
		name:          "without prices, idle capacity is minimized",
		pods:          bt.NewReplicas(6, "web", "cpu=1 memory=1Gi"),
		offers:        removePrices(bt.NewOffer("four", 0, "cpu=4 memory=4Gi", ""), bt.NewOffer("three", 0, "cpu=3 memory=3Gi", ""), bt.NewOffer("gpu", 0, "cpu=6 memory=6Gi example.com/gpu=1", "")),
		expectedNodes: counts{"three": 2},
	}, {
		name:          "an offer with a price of zero is used first",
		pods:          bt.NewReplicas(12, "web", "cpu=1"),
		offers:        offers{bt.LimitOffer(2, bt.NewOffer("reserved", 0, "cpu=4", "")), bt.NewOffer("rented", 1, "cpu=4", "")},
		expectedNodes: counts{"reserved": 2, "rented": 1},
	}, {
		name:          "a limited offer is reserved for the pods that require it",
		pods:          slices.Concat(bt.NewReplicas(8, "any", "cpu=1"), bt.NewReplicas(4, "selective", "cpu=1", bt.WithNodeSelector("disk=ssd"))),
		offers:        offers{bt.LimitOffer(1, bt.NewOffer("ssd", 1, "cpu=4", "disk=ssd")), bt.NewOffer("plain", 2, "cpu=4", "")},
		expectedNodes: counts{"ssd": 1, "plain": 2},
	}, {
		name:    "only DaemonSets that match the node count",
		objects: binpack.Objects{DaemonSets: []*appsv1.DaemonSet{bt.NewDaemonSet("driver", "cpu=2", bt.WithNodeSelector("gpu=yes")), bt.NewDaemonSet("logs", "cpu=2")}},
		pods:    bt.NewReplicas(4, "web", "cpu=1", bt.WithToleration("special")), offers: offers{bt.NewOffer("a", 1, "cpu=4", "", "special")},
		expectedNodes: counts{"a": 1},
	}, {
		name:    "a DaemonSet pod's host port conflicts",
		objects: binpack.Objects{DaemonSets: []*appsv1.DaemonSet{bt.NewDaemonSet("proxy", "", bt.WithHostPort("", 80))}},
		pods:    bt.NewReplicas(1, "web", "cpu=1", bt.WithHostPort("", 80)), offers: bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedUnplaced: counts{"web:HostPort": 1},
	}, {
		name:    "static pods and RuntimeClass overhead count",
		objects: binpack.Objects{DaemonSets: []*appsv1.DaemonSet{sandboxed}, RuntimeClasses: []*nodev1.RuntimeClass{sandbox}},
		pods:    bt.NewReplicas(6, "web", "cpu=1"), offers: offers{static},
		expectedNodes: counts{"a": 3},
	}, {
		name: "a host port needs a node for each pod, across apps",
		pods: slices.Concat(bt.NewReplicas(2, "x", "cpu=1", bt.WithHostPort("", 80)), bt.NewReplicas(2, "y", "cpu=2", bt.WithHostPort("", 80))), offers: bt.NewZonalOffers(1, "cpu=8", "a"),
		expectedNodes: counts{"a": 4},
	}, {
		name: "pods with hostname affinity are packed together",
		pods: slices.Concat(
			bt.NewReplicas(3, "cache", "cpu=1", bt.WithPodAntiAffinity(bt.NewAffinityTerm("cache", hostname))),
			bt.NewReplicas(3, "web", "cpu=2", bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname)), bt.WithPodAffinity(bt.NewAffinityTerm("cache", hostname)))),
		offers:        offers{bt.NewOffer("tiny", 1, "cpu=1", ""), bt.NewOffer("large", 4, "cpu=4", "")},
		expectedNodes: counts{"large": 3},
	}, {
		name:          "pods with self-affinity skip a node that cannot hold them all",
		objects:       binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=1", "")}},
		pods:          bt.NewReplicas(4, "ring", "cpu=1", bt.WithPodAffinity(bt.NewAffinityTerm("ring", hostname))),
		offers:        offers{bt.NewOffer("tiny", 1, "cpu=2", ""), bt.NewOffer("large", 4, "cpu=4", "")},
		expectedNodes: counts{"large": 1},
	}, {
		name:          "zone affinity selects the target's zone",
		pods:          slices.Concat(bt.NewReplicas(1, "db", "cpu=4", bt.WithNodeSelector("zone=b")), bt.NewReplicas(4, "web", "cpu=1", bt.WithPodAffinity(bt.NewAffinityTerm("db", zone)))),
		offers:        offers{bt.NewOffer("a", 1, "cpu=4", "zone=a"), bt.NewOffer("b", 2, "cpu=4", "zone=b")},
		expectedNodes: counts{"b": 2},
	}, {
		name: "zone anti-affinity allows one pod for each zone",
		pods: bt.NewReplicas(4, "db", "cpu=1", bt.WithPodAntiAffinity(bt.NewAffinityTerm("db", zone))), offers: bt.NewZonalOffers(1, "cpu=4", "a", "b", "c"),
		expectedNodes: counts{"a": 1, "b": 1, "c": 1}, expectedUnplaced: counts{"db:PodAntiAffinity": 1},
	}, {
		name:    "a new node in one zone makes capacity in another usable",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("a1", "cpu=8", "zone=a"), bt.NewNode("b1", "cpu=0", "zone=b")}},
		pods:    bt.NewReplicas(8, "web", "cpu=1", bt.WithSpread(zone, 1)), offers: bt.NewZonalOffers(1, "cpu=4", "a", "b"),
		expectedNodes: counts{"b": 1},
	}, {
		name:    "a zone without an offer bounds the others",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("b1", "cpu=1", "zone=b")}},
		pods:    bt.NewReplicas(8, "web", "cpu=1", bt.WithSpread(zone, 1)), offers: offers{bt.NewOffer("a", 2, "cpu=2", "zone=a"), bt.NewOffer("big", 5, "cpu=8", "zone=a")},
		expectedNodes: counts{"a": 1}, expectedUnplaced: counts{"web:TopologySpread": 5},
	}, {
		name:    "an attach limit that no CSINode has is unknown",
		objects: addVolumeForEachPod(binpack.Objects{CSIDrivers: []*storagev1.CSIDriver{{ObjectMeta: metav1.ObjectMeta{Name: bt.CSIDriver}}}}, unknown, ""),
		pods:    unknown, offers: bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedUnplaced: counts{"db:Unknown": 1},
	}, {
		name:    "pods that are not schedulable add no node",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=1", "")}, Pods: bt.NewReplicas(1, "bound", "cpu=1", bt.BoundTo("n"))},
		pods: slices.Concat(
			bt.NewReplicas(1, "bound", "cpu=1"),
			bt.NewReplicas(1, "gated", "cpu=1", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }),
			bt.NewReplicas(1, "done", "cpu=1", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }),
			bt.NewReplicas(1, "terminating", "cpu=1", func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }),
			bt.NewReplicas(1, "device", "cpu=1", func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })),
		offers:           bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedUnplaced: counts{"bound:Bound": 1, "gated:Gated": 1, "done:Finished": 1, "terminating:Finished": 1, "device:Unknown": 1},
	}, {
		name:    "a nominated pod that waits for preemption adds no node",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=2", "")}, Pods: bt.NewReplicas(1, "victim", "cpu=2", bt.BoundTo("n"))},
		pods:    bt.NewReplicas(1, "urgent", "cpu=2", bt.WithPriority(10), bt.NominatedTo("n")), offers: bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedUnplaced: counts{"urgent:Nominated": 1},
	}, {
		name:             "a nominated pod keeps its reserved resources",
		objects:          binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=2", "")}},
		pods:             slices.Concat(bt.NewReplicas(1, "large", "cpu=2"), bt.NewReplicas(1, "nominated", "cpu=1", bt.NominatedTo("n"))),
		expectedUnplaced: counts{"large:InsufficientResource": 1},
	}, {
		name: "a nomination to a deleted node is ignored",
		pods: bt.NewReplicas(1, "urgent", "cpu=2", bt.NominatedTo("gone")), offers: bt.NewZonalOffers(1, "cpu=4", "a"),
		expectedNodes: counts{"a": 1},
	}, {
		name: "no nodes and no offers", pods: bt.NewReplicas(1, "web", "cpu=1"), expectedUnplaced: counts{"web:NoNodes": 1},
	}})
}

func TestPack_LowerBoundIsTight(t *testing.T) {
	for _, c := range []packCase{
		{name: "exact fit", pods: bt.NewReplicas(8, "web", "cpu=1")},
		{name: "one pod for each node", pods: bt.NewReplicas(2, "web", "cpu=2100m")},
		{name: "anti-affinity", pods: bt.NewReplicas(2, "web", "cpu=1", bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname)))},
		{name: "existing capacity", pods: bt.NewReplicas(12, "web", "cpu=1"), objects: binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "")}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			packing := packAndCheck(t, newCluster(t, c.objects), c.pods, bt.NewZonalOffers(3, "cpu=4", "a"), binpack.Config{})
			assert.InDelta(t, 6, packing.Cost, 1e-9)
			assert.InEpsilon(t, 6, packing.LowerBound, 1e-3)
		})
	}
}

func TestPackEach_IsolatesDaemonPodsOfOffers(t *testing.T) {
	withAntiAffinity, plain := bt.NewOffer("with-anti-affinity", 1, "cpu=4", ""), bt.NewOffer("plain", 1, "cpu=4", "")
	withAntiAffinity.StaticPods = []*corev1.Pod{bt.NewPod("agent", "", bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname)))}
	packings, err := binpack.PackEach(t.Context(), newCluster(t, binpack.Objects{}), bt.NewReplicas(5, "web", "cpu=1"), offers{plain, withAntiAffinity}, binpack.Config{})
	require.NoError(t, err)
	assert.Equal(t, counts{"plain": 2}, countNewNodes(packings[0]))
	assert.Len(t, packings[1].Unplaced, 5)

	_, err = binpack.PackEach(t.Context(), newCluster(t, binpack.Objects{}), nil, offers{plain, {}}, binpack.Config{})
	assert.EqualError(t, err, "offers[1].Name: required")
}

func TestPack_PlacementsOnly(t *testing.T) {
	cluster := newCluster(t, binpack.Objects{Nodes: []*corev1.Node{bt.NewNode("node", "cpu=4", "")}})
	pods := bt.NewReplicas(6, "web", "cpu=1")
	packing, err := binpack.Pack(t.Context(), cluster, pods, nil, binpack.Config{PlacementsOnly: true})
	require.NoError(t, err)
	require.Equal(t, packAndCheck(t, cluster, pods, nil, binpack.Config{}).Placements, packing.Placements)
	require.Len(t, packing.Placements, 4)
	require.Empty(t, packing.Unplaced)
}
