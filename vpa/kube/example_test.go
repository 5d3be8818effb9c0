package kube_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// A complete Vertical Pod Autoscaler: recommender, updater and admission webhook.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	restConfig, err := rest.InClusterConfig()
	check(err)
	controller, err := kube.New(restConfig, kube.Config{})
	check(err)

	webhook := &http.Server{Addr: ":8443", Handler: controller, ReadHeaderTimeout: 10 * time.Second}
	go func() { check(webhook.ListenAndServeTLS("/etc/tls/tls.crt", "/etc/tls/tls.key")) }()
	check(controller.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleAddToScheme() {
	scheme := runtime.NewScheme()
	check(kube.AddToScheme(scheme))
	object, _, err := serializer.NewCodecFactory(scheme).UniversalDeserializer().Decode([]byte(`
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscalerList
items: [{spec: {updatePolicy: {updateMode: InPlace}}}]`), nil, nil)
	check(err)
	fmt.Println(object.(*vpa.AutoscalerList).Items[0].Spec.UpdatePolicy.UpdateMode)
	// Output: InPlace
}

func ExampleRecordUsage() {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	autoscaler := vpatest.Autoscaler("web")
	metrics := []metricsv1beta1.PodMetrics{{
		ObjectMeta: metav1.ObjectMeta{Name: "web-1"},
		Timestamp:  metav1.NewTime(now),
		Containers: []metricsv1beta1.ContainerMetrics{{Name: "app", Usage: vpatest.Resources(500, 1<<30)}},
	}}
	history, err := vpa.NewHistory(vpa.HistoryConfig{})
	check(err)
	check(kube.RecordUsage(history, autoscaler, nil, metrics, now))

	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	check(err)
	recommendation, err := recommender.Recommend(history, autoscaler, nil)
	check(err)
	fmt.Println(recommendation.Containers[0].CPU.Target)
	// Output: 587
}
