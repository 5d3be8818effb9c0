package actuator_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// This example scales down a simulated cluster that has two nodes with one small pod each. Package
// kube has the example for a real cluster.
func ExampleActuator_Step() {
	ctx := context.Background()
	cluster, err := simulator.New(simulator.Config{Start: time.Date(2026, time.March, 2, 11, 0, 0, 0, time.UTC)})
	check(err)
	check(cluster.Cloud().AddGroup(simulator.NewGroup("pool", 4, 16, 0.2), 2))
	check(cluster.SetWorkload(simulator.Workload{Name: "web", Replicas: 2, Template: simulator.NewPodTemplate(500, 1024)}))
	check(cluster.Advance(ctx, time.Hour))

	planner, err := nodegroup.New(nodegroup.Config{})
	check(err)
	provider, err := cloud.NewProvider(cluster.Cloud())
	check(err)
	autoscaler, err := actuator.New(planner, provider, cluster, &actuator.MemoryStore{}, cluster.Now, actuator.Config{})
	check(err)

	for range 70 {
		result, err := autoscaler.Step(ctx, cluster) // the simulator is also the Observer
		check(err)
		for _, event := range result.Events {
			fmt.Println(event.Time.Format(time.TimeOnly), event.Kind, event.Node, event.Reason)
		}
		check(cluster.Advance(ctx, 10*time.Second))
	}
	// Output:
	// 12:10:00 Tainted pool-1 Underused
	// 12:10:10 Evicted pool-1 Underused
	// 12:10:40 Deleted pool-1 Underused
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
