package binpacktest_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/binpacktest"
)

// A property of binpack itself: the guarantees hold for any generated input. In a test, pass the property to
// rapid.Check. An example has no *testing.T, so this one draws its inputs from fixed seeds.
func Example_property() {
	property := func(t *rapid.T) error {
		objects := binpacktest.SupplyAll(binpack.Objects{Nodes: binpacktest.Nodes().Draw(t, "nodes")})
		pending, offers := binpacktest.Pods().Draw(t, "pending"), binpacktest.Offers().Draw(t, "offers")

		cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
		if err != nil {
			return err
		}
		packing, err := binpack.Pack(context.Background(), cluster, pending, offers, binpack.Config{})
		if err != nil {
			return err
		}
		return binpacktest.CheckPacking(cluster, pending, offers, binpack.Config{}, packing)
	}
	for seed := range 3 {
		fmt.Println(rapid.Custom(property).Example(seed))
	}
	// Output:
	// <nil>
	// <nil>
	// <nil>
}

func ExampleCheckPacking() {
	nodes := []*corev1.Node{binpacktest.NewNode("node-1", "cpu=4", "zone=a")}
	cluster, _ := binpack.NewCluster(binpack.Objects{Nodes: nodes}, binpack.ClusterConfig{})
	pending := binpacktest.NewReplicas(2, "web", "cpu=3")

	// A packing from some other algorithm, which overcommits the node.
	packing := &binpack.Packing{Placements: []binpack.Placement{{Pod: pending[0], Node: "node-1"}, {Pod: pending[1], Node: "node-1"}}}
	fmt.Println(binpacktest.CheckPacking(cluster, pending, nil, binpack.Config{}, packing))
	// Output: pod web-1 does not fit on node node-1: not enough cpu
}
