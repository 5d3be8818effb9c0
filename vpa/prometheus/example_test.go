package prometheus_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/prometheus"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	server := startFakeServer([]fakePod{{name: "web-5d8f7c9b4d-x2x7z", cores: 0.5, bytes: 1 << 30}})
	defer server.Close()
	ctx, autoscaler := context.Background(), newAutoscaler("Deployment", "web")
	history, err := vpa.NewHistory(vpa.HistoryConfig{})
	check(err)

	source, err := prometheus.New(server.URL, prometheus.Config{})
	check(err)
	check(source.LoadHistory(ctx, history, autoscaler, now))

	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	check(err)
	recommendation, err := recommender.Recommend(history, autoscaler, nil)
	check(err)
	app := recommendation.Containers[0]
	fmt.Println(app.Name, app.CPU.Target, app.Memory.Target)
	// Output: app 587 1238659775
}

func ExampleSource_ReadUsage() {
	server := startFakeServer([]fakePod{{name: "db-0", cores: 0.25, bytes: 1e9}})
	defer server.Close()

	source, err := prometheus.New(server.URL, prometheus.Config{Lookback: 2 * time.Minute})
	check(err)
	check(source.ReadUsage(context.Background(), "shop", now, func(sample prometheus.Sample) error {
		fmt.Println(sample.Time.Format(time.TimeOnly), sample.Workload, sample.Pod, sample.Resource, sample.Amount)
		return nil
	}))
	// Output:
	// 11:59:00 db db-0 cpu 250
	// 11:59:00 db db-0 memory 1000000000
	// 12:00:00 db db-0 cpu 250
	// 12:00:00 db db-0 memory 1000000000
}

func ExampleInferWorkload() {
	fmt.Println(prometheus.InferWorkload("web-5d8f7c9b4d-x2x7z"), prometheus.InferWorkload("db-0"), prometheus.InferWorkload("debug-shell"))
	// Output: web db debug-shell
}
