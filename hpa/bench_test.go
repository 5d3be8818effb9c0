package hpa_test

import (
	"testing"
	"time"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

// BenchmarkAroundDecide times the rest of a sync. Decide itself is timed against
// Kubernetes in internal/peers.
func BenchmarkAroundDecide(b *testing.B) {
	s := hpatest.Spec(1, 1000, hpatest.CPU(hpatest.Utilization(50)))
	s.Behavior = &behavior{}
	autoscaler, history, observation := newAutoscaler(b, s, hpa.Config{}), &hpa.History{}, hpatest.Observe(10, hpatest.Pods(10, 0))
	var decision hpa.Decision
	for i := range int64(240) {
		observation.Now, observation.Readings[0].Samples[0].MilliValue = observation.Now.Add(15*time.Second), i*i%97*100
		decision = decide(b, autoscaler, observation, history)
	}
	previous := decision.Status(status{}, 1, nil)

	for _, part := range []struct {
		name string
		run  func()
	}{
		{"New", func() { _, _ = hpa.New(s, hpa.Config{}) }},
		{"Status", func() { decision.Status(previous, 1, nil) }},
		{"SaveHistory", func() { _, _ = history.MarshalJSON() }},
	} {
		b.Run(part.name, func(b *testing.B) {
			for b.Loop() {
				part.run()
			}
		})
	}
}
