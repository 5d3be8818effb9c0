package timeline_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// A workload drops from 40 pods to 4 after two hours. The nodes that wait for their removal cause the
// excess over the lower bound.
func Example() {
	scenario := &timeline.Timeline{
		Warmup:   time.Hour,
		Duration: 4 * time.Hour,
		Groups:   []memory.GroupSpec{simulator.NewGroup("small", 4, 16, 0.20)},
		Workloads: []timeline.Workload{{
			Name:     "web",
			Spec:     simulator.NewPodTemplate(1000, 2048).Spec,
			Replicas: []timeline.ReplicaChange{{At: 0, Count: 40}, {At: 2 * time.Hour, Count: 4}},
		}},
	}
	ctx := context.Background()
	cluster, err := scenario.NewCluster(simulator.Config{})
	check(err)
	autoscaler, err := simulator.NewNodeGroupAutoscaler(cluster, nodegroup.Config{}, actuator.Config{})
	check(err)
	report, err := scenario.Replay(ctx, cluster, autoscaler)
	check(err)
	bound, err := scenario.LowerBound(ctx)
	check(err)
	fmt.Printf("cost $%.2f, lower bound $%.2f\n", report.Cost, bound.Total)
	// Output:
	// cost $2.73, lower bound $2.40
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
