package hpatest_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func ExampleObserve() {
	autoscaler, err := hpa.New(hpatest.Spec(1, 10, hpatest.CPU(hpatest.Utilization(50))), hpa.Config{})
	if err != nil {
		log.Fatal(err)
	}
	observation := hpatest.Observe(4, hpatest.Pods(3, 1000), hpatest.Pods(1, hpatest.NoSample, hpatest.WithPhase(corev1.PodPending)))
	decision, err := autoscaler.Decide(observation, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision)
	// Output: 4 -> 6 replicas: cpu is 100% of requests, target 50%, over 3 ready pods, 1 unready: asks for 6
}
