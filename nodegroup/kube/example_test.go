package kube_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/kube"
)

// A complete node autoscaler. In production, pass a real client and a real driver, and call Step
// every ten seconds.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	client := fake.NewSimpleClientset(newPod("web-1", "", 3000), newPod("web-2", "", 3000))
	driver := newCloud(time.Now, 0)

	factory := informers.NewSharedInformerFactory(client, 0)
	observer, err := kube.NewObserver(kube.FromFactory(factory), binpack.ClusterConfig{})
	check(err)
	factory.Start(ctx.Done())
	cluster, err := kube.NewCluster(client)
	check(err)
	store, err := kube.NewStore(client, "kube-system", "autoscaler-state")
	check(err)
	provider, err := cloud.NewProvider(driver)
	check(err)
	planner, err := nodegroup.New(nodegroup.Config{})
	check(err)
	autoscaler, err := actuator.New(planner, provider, cluster, store, time.Now, actuator.Config{})
	check(err)

	result, err := autoscaler.Step(ctx, observer)
	if err != nil {
		log.Print(err) // and step again
	}
	for _, event := range result.Events {
		fmt.Println(event)
	}
	// Output: Grown group=pool count=2 reason=PendingPods
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
