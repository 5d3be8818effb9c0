package simulator_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// This library's autoscaler adds nodes for 12 pods, and removes some after a scale-in.
func Example() {
	cluster, err := simulator.New(simulator.Config{})
	check(err)
	check(cluster.Cloud().AddGroup(simulator.NewGroup("small", 4, 16, 0.20), 0))
	check(cluster.SetWorkload(simulator.Workload{Name: "web", Replicas: 12, Template: simulator.NewPodTemplate(1000, 2048)}))
	cluster.After(time.Hour, func() error { return cluster.Scale("web", 3) })

	autoscaler, err := simulator.NewNodeGroupAutoscaler(cluster, nodegroup.Config{}, actuator.Config{})
	check(err)
	check(cluster.Run(context.Background(), autoscaler, 2*time.Hour))

	results := cluster.Results()
	fmt.Printf("launched %d nodes, kept %d, paid $%.2f\n", results.NodesLaunched, len(cluster.Objects().Nodes), results.Cost)
	fmt.Printf("longest wait %v, %d violations\n", results.PodWaits.Max, len(results.Violations))
	// Output:
	// launched 3 nodes, kept 1, paid $0.87
	// longest wait 1m45s, 0 violations
}

// The autoscaler under test grows the first group that reports no failure. It falls back to
// on-demand nodes 15 seconds after its request for a spot node.
func ExampleCluster_Run_stockOut() {
	cluster, err := simulator.New(simulator.Config{})
	check(err)
	provider := cluster.Cloud()
	check(provider.AddGroup(simulator.NewGroup("spot", 4, 16, 0.07), 0))
	check(provider.AddGroup(simulator.NewGroup("on-demand", 4, 16, 0.20), 0))
	check(provider.SetStock("spot", 0))
	check(cluster.SetWorkload(simulator.Workload{Name: "web", Replicas: 4, Template: simulator.NewPodTemplate(1000, 2048)}))

	autoscaler := simulator.AutoscalerFunc(func(ctx context.Context) error {
		for _, id := range []string{"spot", "on-demand"} {
			group, err := provider.Group(ctx, id)
			switch {
			case err != nil:
				return err
			case len(group.Failures) > 0:
				continue
			case len(cluster.PendingPods()) > 0 && group.TargetSize == 0:
				return provider.Grow(ctx, group, 1)
			}
			break
		}
		return nil
	})
	check(cluster.Run(context.Background(), autoscaler, 10*time.Minute))

	fmt.Println("node:", cluster.WorkloadPods("web")[0].Spec.NodeName)
	fmt.Println("longest wait:", cluster.Results().PodWaits.Max)
	// Output:
	// node: on-demand-1
	// longest wait: 1m45s
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
