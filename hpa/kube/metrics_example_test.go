package kube_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
	"github.com/autoscale/autoscale/hpa/kube"
)

func ExampleMetricsReader_Read() {
	server := httptest.NewServer(&fakeAdapter{}) // reports 900m for each of two pods
	defer server.Close()
	reader, err := kube.NewMetricsReader(&rest.Config{Host: server.URL})
	if err != nil {
		log.Print(err)
		return
	}
	autoscaler, err := hpa.New(hpatest.Spec(1, 10, hpatest.CPU(hpatest.Utilization(50))), hpa.Config{})
	if err != nil {
		log.Print(err)
		return
	}

	observation := hpatest.Observe(2, hpatest.Pods(2, hpatest.NoSample))
	observation.Readings = reader.Read(context.Background(), autoscaler, "shop", labels.Set{"app": "web"}.AsSelector(), observation.Pods)
	fmt.Println(autoscaler.Decide(observation, nil))
	// Output: 2 -> 4 replicas: cpu is 90% of requests, target 50%, over 2 ready pods: asks for 4 <nil>
}
