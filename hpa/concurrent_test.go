package hpa_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/hpa"
)

// Under -race, this also shows that nothing writes to an Autoscaler or to its input.
func TestAutoscaler_IsSafeForConcurrentUse(t *testing.T) {
	autoscaler, err := hpa.New(parse(`
maxReplicas: 20
metrics:
- {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}
- {type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "1.5"}}}
`), hpa.Config{})
	require.NoError(t, err)
	pods, usage := fetch(4, "1800m")

	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			readings := []hpa.Reading{hpa.ResourceReading(pods, usage, corev1.ResourceCPU, ""), {MilliValues: []int64{3000}}}
			decision, err := autoscaler.Decide(hpa.Observation{Now: noon, Replicas: 4, Pods: pods, Readings: readings}, &hpa.History{})
			assert.NoError(t, err)
			assert.Contains(t, decision.String(), "4 -> 8 replicas")
			assert.Len(t, decision.Status(autoscalingv2.HorizontalPodAutoscalerStatus{}, 1, nil).CurrentMetrics, 2)
		})
	}
	group.Wait()
}
