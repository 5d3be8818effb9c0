package forecast_test

import (
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/hpa/forecast"
)

// The load quadruples from 09:00 to 17:00 every day. After a week, the pods are requested before 09:00.
func Example() {
	// One pod serves 100 requests a minute, and takes 10 minutes to start.
	forecaster, err := forecast.New(100, forecast.Config{Startup: 10 * time.Minute, MaxUnserved: 0.001})
	if err != nil {
		log.Fatal(err)
	}
	var state forecast.State // one for each workload; save it as JSON

	start := time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC)
	for now := start; now.Before(start.AddDate(0, 0, 9)); now = now.Add(time.Minute) {
		load := 1000.0
		if now.Hour() >= 9 && now.Hour() < 17 {
			load = 4000
		}
		recommendation, err := forecaster.Recommend(now, load, &state)
		if err != nil {
			log.Fatal(err)
		}
		if clock := now.Format("2 15:04"); clock == "12 08:00" || clock == "12 08:55" {
			fmt.Printf("%s: load %.0f, ready for the peak: %t\n", now.Format("15:04"), load, recommendation.Replicas >= 40)
		}
	}
	// Output:
	// 08:00: load 1000, ready for the peak: false
	// 08:55: load 1000, ready for the peak: true
}
