package kube_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/client-go/rest"

	"github.com/autoscale/autoscale/hpa/kube"
)

// A complete controller for every HorizontalPodAutoscaler, to run in a pod with [kube.ClusterRules].
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	restConfig, err := rest.InClusterConfig()
	if err == nil {
		err = runController(ctx, restConfig)
	}
	if err != nil {
		log.Print(err)
	}
}

func runController(ctx context.Context, restConfig *rest.Config) error {
	controller, err := kube.NewController(restConfig, kube.Config{
		OnSync: func(object *autoscalingv2.HorizontalPodAutoscaler, result kube.Result, err error) {
			if result.Scaled || err != nil {
				log.Printf("%s/%s: %v, error: %v", object.Namespace, object.Name, result.Decision, err)
			}
		},
	})
	if err != nil {
		return err
	}
	return controller.Run(ctx)
}
