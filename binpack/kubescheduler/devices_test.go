package kubescheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

const gpuDriver = "gpu.example.com"

// gpus is a node's pool. With no node, every node reaches it.
func gpus(node string, count int, edits ...func(*resourcev1.Device)) []*resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{
		Driver: gpuDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: "pool-" + node, ResourceSliceCount: 1},
	}}
	if node == "" {
		slice.Spec.NodeName, slice.Spec.AllNodes = nil, new(true)
	}
	for i := range count {
		device := resourcev1.Device{Name: fmt.Sprint("gpu-", i)}
		for _, edit := range edits {
			edit(&device)
		}
		slice.Spec.Devices = append(slice.Spec.Devices, device)
	}
	return []*resourcev1.ResourceSlice{slice}
}

func divisible(device *resourcev1.Device) {
	device.AllowMultipleAllocations = new(true)
	device.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("80Gi")}}
}

func asking(request resourcev1.ExactDeviceRequest) resourcev1.ResourceClaimSpec {
	request.DeviceClassName = "gpu"
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &request}}}}
}

// withGPUClass adds a class, templates and the claims team-0 to team-15, and supplies the other kinds.
func withGPUClass(objects binpack.Objects) binpack.Objects {
	objects.DeviceClasses = []*resourcev1.DeviceClass{{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{
		Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: `device.driver == "` + gpuDriver + `"`}}},
	}}}
	for name, request := range map[string]resourcev1.ExactDeviceRequest{
		"one-gpu": {}, "three-gpus": {Count: 3}, "all-gpus": {AllocationMode: resourcev1.DeviceAllocationModeAll}, "monitor": {AdminAccess: new(true)},
		"30Gi": {Capacity: &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse("30Gi")}}},
	} {
		objects.ResourceClaimTemplates = append(objects.ResourceClaimTemplates, &resourcev1.ResourceClaimTemplate{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: asking(request)},
		})
	}
	for i := range 16 {
		objects.ResourceClaims = append(objects.ResourceClaims, &resourcev1.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}, Spec: asking(resourcev1.ExactDeviceRequest{}),
		})
	}
	objects.ResourceSlices, objects.DeviceTaintRules = binpack.Supplied(objects.ResourceSlices), binpack.Supplied(objects.DeviceTaintRules)
	objects.DaemonSets = binpack.Supplied(objects.DaemonSets)
	return objects
}

func from(template string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template}}
	}
}

func sharing(claim string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &claim}}
	}
}

func gpuOffer(name string, price float64, slices []*resourcev1.ResourceSlice) binpack.Offer {
	return binpack.Offer{Name: name, Template: newNode("", "32"), Price: &price, ResourceSlices: slices}
}

func deviceCluster(t testing.TB, objects binpack.Objects) *binpack.Cluster {
	t.Helper()
	cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{Devices: kubescheduler.NewDeviceAllocator()})
	require.NoError(t, err)
	return cluster
}

func TestPackBuysTheNodesThatDevicesNeed(t *testing.T) {
	daemon := func(template string) []*appsv1.DaemonSet {
		return []*appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Name: "daemon"}, Spec: appsv1.DaemonSetSpec{
			Template: corev1.PodTemplateSpec{Spec: newPod("", "0", from(template)).Spec},
		}}}
	}
	var teams []*corev1.Pod
	for i := range 16 {
		claim := sharing(fmt.Sprint("team-", i))
		teams = slices.Concat(teams, replicas(fmt.Sprint("worker-", i), 2, "1", claim), replicas(fmt.Sprint("leader-", i), 1, "2", claim))
	}
	typed := func(node *corev1.Node) *corev1.Node {
		node.Labels[corev1.LabelInstanceTypeStable] = "g4"
		return node
	}
	plain, one, eight := gpuOffer("plain", 1, nil), gpuOffer("one", 2, gpus("x", 1)), gpuOffer("eight", 10, gpus("x", 8))
	live := binpack.Objects{Nodes: []*corev1.Node{typed(newNode("live", "32"))}, ResourceSlices: gpus("live", 4)}
	tainted := live
	tainted.DeviceTaintRules = []*resourcev1.DeviceTaintRule{{Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: new("pool-live")}, Taint: resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule},
	}}}
	likeLive := binpack.Offer{Name: "g4", Template: typed(newNode("", "32"))}
	for name, test := range map[string]struct {
		objects  binpack.Objects
		pending  []*corev1.Pod
		offers   []binpack.Offer
		expected map[string]int
		unplaced int
	}{
		"the cheapest mix": {
			pending: replicas("train", 18, "1", from("one-gpu")), offers: []binpack.Offer{plain, one, eight}, expected: map[string]int{"eight": 2, "one": 2},
		},
		"claims of two sizes share nodes": {
			pending: slices.Concat(replicas("large", 8, "1", from("three-gpus")), replicas("small", 8, "1", from("one-gpu"))),
			offers:  []binpack.Offer{one, eight}, expected: map[string]int{"eight": 4},
		},
		"pods without claims use what is left": {
			pending: slices.Concat(replicas("train", 8, "1", from("one-gpu")), replicas("web", 56, "1")),
			offers:  []binpack.Offer{plain, eight}, expected: map[string]int{"eight": 1, "plain": 1},
		},
		"all of a node's devices": {
			pending: replicas("train", 3, "1", from("all-gpus")), offers: []binpack.Offer{plain, eight}, expected: map[string]int{"eight": 3},
		},
		"shares of devices": {
			pending: replicas("serve", 12, "1", from("30Gi")), offers: []binpack.Offer{gpuOffer("two", 1, gpus("x", 2, divisible))}, expected: map[string]int{"two": 3},
		},
		"pods that share claims": {pending: teams, offers: []binpack.Offer{one, eight}, expected: map[string]int{"eight": 2}},
		"a daemon takes a device": {
			objects: binpack.Objects{DaemonSets: daemon("one-gpu")},
			pending: replicas("train", 16, "1", from("one-gpu")), offers: []binpack.Offer{eight}, expected: map[string]int{"eight": 3},
		},
		"a monitor takes none": {
			objects: binpack.Objects{DaemonSets: daemon("monitor")},
			pending: replicas("train", 16, "1", from("one-gpu")), offers: []binpack.Offer{eight}, expected: map[string]int{"eight": 2},
		},
		"devices on a network are promised once": {
			objects: binpack.Objects{ResourceSlices: gpus("", 3)},
			pending: replicas("train", 5, "20", from("one-gpu")), offers: []binpack.Offer{plain}, expected: map[string]int{"plain": 3}, unplaced: 2,
		},
		"free devices first, then nodes like the live one": {
			objects: live, pending: replicas("train", 12, "1", from("one-gpu")), offers: []binpack.Offer{likeLive}, expected: map[string]int{"g4": 2},
		},
		"tainted devices": {
			objects: tainted, pending: replicas("train", 12, "1", from("one-gpu")), offers: []binpack.Offer{likeLive}, expected: map[string]int{"g4": 3},
		},
		"without prices, devices are not provisioned needlessly": {
			pending: replicas("web", 1, "1"), expected: map[string]int{"plain": 1},
			offers: []binpack.Offer{{Name: "gpu", Template: eight.Template, ResourceSlices: eight.ResourceSlices}, {Name: "plain", Template: plain.Template}},
		},
		"no offer has devices": {pending: replicas("train", 1, "1", from("one-gpu")), offers: []binpack.Offer{plain}, expected: map[string]int{}, unplaced: 1},
	} {
		t.Run(name, func(t *testing.T) {
			objects := withGPUClass(test.objects)
			packing, err := binpack.Pack(t.Context(), deviceCluster(t, objects), test.pending, test.offers, binpack.Config{})
			require.NoError(t, err)
			nodeCounts := map[string]int{}
			for _, node := range packing.NewNodes {
				nodeCounts[node.Offer]++
			}
			require.Equal(t, test.expected, nodeCounts)
			require.Len(t, packing.Unplaced, test.unplaced)
			for _, unplaced := range packing.Unplaced {
				require.Equal(t, binpack.ReasonInsufficientDevices, unplaced.Cause.Reason)
			}
			require.NoError(t, kubescheduler.Verify(t.Context(), objects, packing, kubescheduler.Config{}))
		})
	}
}

func TestPodsThatGatherAndSpreadMayOutgrowTheOffersBesideDevices(t *testing.T) {
	gathering := func(pod *corev1.Pod) {
		term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: appSelector("db")}
		elsewhere := corev1.PodAffinityTerm{TopologyKey: corev1.LabelTopologyZone, LabelSelector: appSelector("other")}
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity:     &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}},
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{elsewhere}},
		}
	}
	objects := withGPUClass(binpack.Objects{})
	large := binpack.Offer{Name: "large", Template: newNode("", "4"), Price: new(0.7), MaxNodes: new(1)}
	small := binpack.Offer{Name: "small", Template: newNode("", "1"), Price: new(1.0)}
	large.Template.Status.Capacity["pods"], small.Template.Status.Capacity["pods"] = resource.MustParse("4"), resource.MustParse("1")
	for count := range 8 {
		for _, cpu := range []string{"0", "500m", "1", "3"} {
			pending := slices.Concat(
				replicas("db", count, "750m", gathering, spreading("db", corev1.LabelHostname)),
				replicas("web", 1, cpu), replicas("train", 1, "0", sharing("team-0")),
				replicas("agent", 1, "0", gathering, spreading("db", corev1.LabelHostname)),
			)
			packing, err := binpack.Pack(t.Context(), deviceCluster(t, objects), pending, []binpack.Offer{large, small}, binpack.Config{})
			require.NoError(t, err)
			require.NoError(t, kubescheduler.Verify(t.Context(), objects, packing, kubescheduler.Config{}))
		}
	}
}

func TestDevicesAreNotPromisedTwice(t *testing.T) {
	objects := withGPUClass(binpack.Objects{})
	cluster, pods := deviceCluster(t, objects), replicas("train", 3, "1", from("one-gpu"))
	packing, err := binpack.Pack(t.Context(), cluster, pods[:2], []binpack.Offer{gpuOffer("two", 1, gpus("x", 2))}, binpack.Config{})
	require.NoError(t, err)
	require.NoError(t, cluster.Apply(packing))
	node := packing.NewNodes[0].Name
	requireReason := func(expected binpack.Reason) {
		t.Helper()
		verdict, err := cluster.Fits(pods[2], node)
		require.NoError(t, err)
		require.Equal(t, expected, verdict.Reason)
	}
	requireReason(binpack.ReasonInsufficientDevices)

	mark := cluster.Mark()
	cluster.RemovePod(pods[0])
	requireReason("")
	require.NoError(t, cluster.Rollback(mark))
	requireReason(binpack.ReasonInsufficientDevices)

	require.NoError(t, cluster.Refresh(binpack.Objects{Namespaces: []*corev1.Namespace{}})) // which builds the cluster again
	requireReason(binpack.ReasonInsufficientDevices)
	cluster.RemovePod(pods[1])
	requireReason("")

	packing.Placements = append(packing.Placements, binpack.Placement{Pod: pods[2], Node: node})
	requireRefusal(t, kubescheduler.Verify(t.Context(), objects, packing, kubescheduler.Config{}), "DynamicResources", pods[2], node)
}

func TestRollbackReturnsTheSameDevices(t *testing.T) {
	objects := withGPUClass(binpack.Objects{Nodes: []*corev1.Node{newNode("a", "8")}, ResourceSlices: gpus("a", 2, divisible)})
	cluster, pods := deviceCluster(t, objects), replicas("serve", 3, "1", from("30Gi"))
	whole := newPod("whole", "1", from("one-gpu"))
	fits := func() bool {
		verdict, err := cluster.Fits(whole, "a")
		require.NoError(t, err)
		return verdict.OK()
	}
	require.True(t, fits())
	for _, pod := range pods {
		require.NoError(t, cluster.Place(pod, "a"))
	}
	cluster.RemovePod(pods[0]) // which leaves one share of each device
	mark := cluster.Mark()
	cluster.RemovePod(pods[2])
	require.True(t, fits())
	require.NoError(t, cluster.Rollback(mark))
	require.False(t, fits())
}

func TestCopiesAndRelocationsGetClaimsOfTheirOwn(t *testing.T) {
	running := newPod("train", "1", from("three-gpus"), on("a"))
	objects := withGPUClass(binpack.Objects{
		Nodes: []*corev1.Node{newNode("a", "8"), newNode("b", "8"), newNode("c", "8")}, Pods: []*corev1.Pod{running},
		ResourceSlices: slices.Concat(gpus("a", 4), gpus("b", 2), gpus("c", 7)),
	})
	cluster := deviceCluster(t, objects)
	copies, err := cluster.Copies(t.Context(), running, 10)
	require.NoError(t, err)
	require.Equal(t, 2, copies)
	packing, err := cluster.Relocate(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, []binpack.Placement{{Pod: running, Node: "c"}}, packing.Placements)
}

func TestClaimsNeedEachKindAndTheAllocator(t *testing.T) {
	all, pod := withGPUClass(binpack.Objects{Nodes: []*corev1.Node{newNode("a", "8")}, ResourceSlices: gpus("a", 1)}), newPod("train", "1", from("one-gpu"))
	for kind, drop := range map[string]func(*binpack.Objects){
		"ResourceClaims":         func(o *binpack.Objects) { o.ResourceClaims = nil },
		"ResourceClaimTemplates": func(o *binpack.Objects) { o.ResourceClaimTemplates = nil },
		"ResourceSlices":         func(o *binpack.Objects) { o.ResourceSlices = nil },
		"DeviceClasses":          func(o *binpack.Objects) { o.DeviceClasses = nil },
		"DeviceTaintRules":       func(o *binpack.Objects) { o.DeviceTaintRules = nil },
	} {
		objects := all
		drop(&objects)
		_, err := deviceCluster(t, objects).Fits(pod, "a")
		require.ErrorContains(t, err, kind+" were not supplied")
	}
	cluster, err := binpack.NewCluster(all, binpack.ClusterConfig{})
	require.NoError(t, err)
	verdict, err := cluster.Fits(pod, "a")
	require.NoError(t, err)
	require.Equal(t, binpack.ReasonUnknown, verdict.Reason)
}

func TestBindingConditionsAndBrokenSelectorsAreUnknown(t *testing.T) {
	objects := withGPUClass(binpack.Objects{Nodes: []*corev1.Node{newNode("a", "8")}, ResourceSlices: gpus("a", 1)})
	objects.DeviceClasses[0].Spec.Selectors[0].CEL.Expression = `device.attributes["other"].missing`
	objects.ResourceClaims[0].Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{
		Results: []resourcev1.DeviceRequestAllocationResult{{BindingConditions: []string{"Attached"}}},
	}}
	for expected, edit := range map[string]func(*corev1.Pod){"no such key: missing": from("one-gpu"), "binding conditions": sharing("team-0")} {
		verdict, err := deviceCluster(t, objects).Fits(newPod("train", "1", edit), "a")
		require.NoError(t, err)
		require.Equal(t, binpack.ReasonUnknown, verdict.Reason)
		require.Contains(t, verdict.String(), expected)
	}
}

func TestSimulatorAllocatesDevices(t *testing.T) {
	simulator, err := kubescheduler.NewSimulator(t.Context(), withGPUClass(binpack.Objects{}), kubescheduler.SimulatorConfig{})
	require.NoError(t, err)
	defer simulator.Close()
	require.NoError(t, simulator.AddNodes(binpack.Objects{
		Nodes: []*corev1.Node{newNode("a", "8"), newNode("b", "8")}, ResourceSlices: gpus("a", 3), Pods: []*corev1.Pod{newPod("daemon", "1", from("one-gpu"), on("a"))},
	}))
	nodes := schedule(t, simulator, replicas("train", 3, "1", from("one-gpu"))...)
	require.Equal(t, []string{"", "a", "a"}, slices.Sorted(maps.Values(nodes)))
}

// BenchmarkPackDevices packs pods with claims for one or three GPUs onto nodes with one or eight.
func BenchmarkPackDevices(b *testing.B) {
	objects := withGPUClass(binpack.Objects{})
	offers := []binpack.Offer{gpuOffer("plain", 1, nil), gpuOffer("one", 2, gpus("x", 1)), gpuOffer("eight", 10, gpus("x", 8))}
	for _, size := range []int{10_000, 100_000} {
		var pending []*corev1.Pod
		for i := range size / 100 {
			pending = append(pending, replicas(fmt.Sprint("job-", i), 100, fmt.Sprint(1+i%4), from([]string{"one-gpu", "one-gpu", "three-gpus"}[i%3]))...)
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				packing, err := binpack.Pack(b.Context(), deviceCluster(b, objects), pending, offers, binpack.Config{})
				require.NoError(b, err)
				require.Empty(b, packing.Unplaced)
				b.ReportMetric(packing.Cost, "cost")
			}
		})
	}
}
