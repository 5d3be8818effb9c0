package binpack_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
)

// In these examples newNode, newPod, replicas, daemonSet and on are shorthands for the builders of
// package binpacktest.

func ExamplePack() {
	ctx := context.Background()
	nodes := []*corev1.Node{newNode("node-1", "cpu=4 memory=16Gi", "")}
	running := []*corev1.Pod{newPod("db", "cpu=2 memory=8Gi", on("node-1"))}
	daemonSets := []*appsv1.DaemonSet{daemonSet("logs", "cpu=100m memory=256Mi")}
	small, large := newNode("", "cpu=4 memory=16Gi", ""), newNode("", "cpu=16 memory=64Gi", "")
	pending := append(replicas(20, "web", "cpu=1 memory=2Gi"), newPod("huge", "cpu=64"))

	cluster, err := binpack.NewCluster(binpack.Objects{Nodes: nodes, Pods: running, DaemonSets: binpack.Supplied(daemonSets)}, binpack.ClusterConfig{})
	if err != nil {
		log.Fatal(err)
	}
	packing, err := binpack.Pack(ctx, cluster, pending, []binpack.Offer{
		{Name: "small", Template: small, Price: new(0.20)},
		{Name: "large", Template: large, Price: new(0.75), MaxNodes: new(10)},
	}, binpack.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range packing.NewNodes {
		fmt.Println("add", node.Offer, "for", len(node.Pods), "pods")
	}
	for _, unplaced := range packing.Unplaced {
		fmt.Printf("%s stays pending: %v\n", unplaced.Pod.Name, unplaced.Cause)
	}
	fmt.Printf("cost %.2f, and no plan costs less than %.2f\n", packing.Cost, packing.LowerBound)
	// Output:
	// add large for 15 pods
	// add small for 3 pods
	// huge stays pending: 2 offers: not enough cpu; 3 nodes: not enough cpu
	// cost 0.95, and no plan costs less than 0.85
}

func ExamplePackEach() {
	cluster, _ := binpack.NewCluster(binpack.Objects{DaemonSets: []*appsv1.DaemonSet{}}, binpack.ClusterConfig{})
	pending := append(replicas(6, "web", "cpu=2"), newPod("db", "cpu=12"))
	offers := []binpack.Offer{{Name: "small", Template: newNode("", "cpu=4", "")}, {Name: "large", Template: newNode("", "cpu=16", "")}}

	packings, _ := binpack.PackEach(context.Background(), cluster, pending, offers, binpack.Config{})
	for i, packing := range packings {
		fmt.Println(len(packing.NewNodes), offers[i].Name, "nodes take", len(packing.Placements), "pods")
	}
	// Output:
	// 3 small nodes take 6 pods
	// 2 large nodes take 7 pods
}

func ExampleConfig_rounds() {
	ctx := context.Background()
	cluster, _ := binpack.NewCluster(binpack.Objects{DaemonSets: []*appsv1.DaemonSet{}}, binpack.ClusterConfig{})
	pending := append(replicas(80, "serve", "cpu=1 nvidia.com/gpu=1"), replicas(10, "train", "cpu=8 nvidia.com/gpu=8")...)
	offers := []binpack.Offer{
		{Name: "one-gpu", Template: newNode("", "cpu=4 nvidia.com/gpu=1", ""), Price: new(1.0)},
		{Name: "eight-gpus", Template: newNode("", "cpu=64 nvidia.com/gpu=8", ""), Price: new(12.0)},
	}

	// Offered both kinds at once, the small pods would take the large nodes.
	packing, _ := binpack.Pack(ctx, cluster, pending, offers, binpack.Config{Rounds: 3})
	fmt.Println("add", len(packing.NewNodes), packing.NewNodes[0].Offer)
	fmt.Println(len(packing.Unplaced), "pods are", packing.Unplaced[0].Cause.Reason)
	// Output:
	// add 80 one-gpu
	// 10 pods are Deferred
}

func ExampleCluster_Mark() {
	cluster, _ := binpack.NewCluster(binpack.Objects{Nodes: []*corev1.Node{newNode("node-1", "cpu=4", "")}}, binpack.ClusterConfig{})
	batch, web := newPod("batch", "cpu=3"), newPod("web", "cpu=2")

	mark := cluster.Mark()
	_ = cluster.Place(batch, "node-1")
	result, _ := cluster.Fits(web, "node-1")
	fmt.Println("beside batch:", result)

	_ = cluster.Rollback(mark)
	result, _ = cluster.Fits(web, "node-1")
	fmt.Println("alone:", result)
	// Output:
	// beside batch: not enough cpu
	// alone: fits
}

func ExampleCluster_Copies() {
	nodes := []*corev1.Node{newNode("node-1", "cpu=4", ""), newNode("node-2", "cpu=7", "")}
	cluster, _ := binpack.NewCluster(binpack.Objects{Nodes: nodes}, binpack.ClusterConfig{})

	copies, _ := cluster.Copies(context.Background(), newPod("web", "cpu=2"), 1000)
	fmt.Println(copies)
	// Output: 5
}

func ExampleCluster_Relocate() {
	cluster, _ := binpack.NewCluster(binpack.Objects{
		Nodes: []*corev1.Node{newNode("node-1", "cpu=8", ""), newNode("node-2", "cpu=4", "")},
		Pods:  []*corev1.Pod{newPod("web", "cpu=1", on("node-1")), newPod("db", "cpu=6", on("node-1"))},
	}, binpack.ClusterConfig{})

	moves, _ := cluster.Relocate(context.Background(), "node-1")
	for _, move := range moves.Placements {
		fmt.Println(move.Pod.Name, "can move to", move.Node)
	}
	for _, unplaced := range moves.Unplaced {
		fmt.Println(unplaced.Pod.Name, "cannot:", unplaced.Cause)
	}
	// Output:
	// web can move to node-2
	// db cannot: node node-2: not enough cpu
}

func ExampleFilter() {
	license := binpack.Filter{
		Name: "license",
		Key:  func(pod *corev1.Pod) string { return pod.Annotations["license"] },
		Check: func(pod *corev1.Pod, node binpack.NodeView) error {
			installed, _ := node.Label("license")
			if required := pod.Annotations["license"]; required != "" && installed != required {
				return errors.New("the node has no " + required + " license")
			}
			return nil
		},
	}
	cluster, _ := binpack.NewCluster(binpack.Objects{Nodes: []*corev1.Node{newNode("node-1", "cpu=4", "")}},
		binpack.ClusterConfig{Filters: []binpack.Filter{license}})

	pod := newPod("solver", "cpu=1")
	pod.Annotations = map[string]string{"license": "pro"}
	result, _ := cluster.Fits(pod, "node-1")
	fmt.Println(result)
	// Output: filter license: the node has no pro license
}
