package hpa_test

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

type (
	spec     = autoscalingv2.HorizontalPodAutoscalerSpec
	status   = autoscalingv2.HorizontalPodAutoscalerStatus
	behavior = autoscalingv2.HorizontalPodAutoscalerBehavior
	rules    = autoscalingv2.HPAScalingRules
	policy   = autoscalingv2.HPAScalingPolicy
)

var (
	errDown = errors.New("adapter is down")
	failed  = hpa.Reading{Err: errDown}
)

func parseQuantity(text string) *resource.Quantity { return new(resource.MustParse(text)) }

func newSidecar(name, request string) corev1.Container {
	c := hpatest.Container(name, request)
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return c
}

func withReadings(observation hpa.Observation, readings ...hpa.Reading) hpa.Observation {
	observation.Readings = readings
	return observation
}

func newAutoscaler(t require.TestingT, s spec, config hpa.Config) *hpa.Autoscaler {
	autoscaler, err := hpa.New(s, config)
	require.NoError(t, err)
	return autoscaler
}

func decide(t require.TestingT, autoscaler *hpa.Autoscaler, observation hpa.Observation, history *hpa.History) hpa.Decision {
	decision, err := autoscaler.Decide(observation, history)
	require.NoError(t, err)
	return decision
}

func marshalHistory(t require.TestingT, history *hpa.History) []byte {
	data, err := json.Marshal(history)
	require.NoError(t, err)
	return data
}

func roundTripHistory(t require.TestingT, history *hpa.History) *hpa.History {
	var restored hpa.History
	require.NoError(t, json.Unmarshal(marshalHistory(t, history), &restored))
	return &restored
}

// A loop is a controller whose writes succeed, and which restarts before each sync.
type loop struct {
	t          require.TestingT
	autoscaler *hpa.Autoscaler
	history    *hpa.History
	now        time.Time
	period     time.Duration
	replicas   int32
	last       hpa.Decision
}

func newLoop(t require.TestingT, s spec, config hpa.Config, replicas int32) *loop {
	return &loop{t: t, autoscaler: newAutoscaler(t, s, config), history: &hpa.History{}, now: noon, period: 15 * time.Second, replicas: replicas}
}

func (l *loop) sync(readings ...hpa.Reading) int32 {
	l.history = roundTripHistory(l.t, l.history)
	l.last = decide(l.t, l.autoscaler, hpa.Observation{Now: l.now, Replicas: l.replicas, Readings: readings}, l.history)
	l.history.RecordScale(l.now, l.replicas, l.last.Desired)
	l.now, l.replicas = l.now.Add(l.period), l.last.Desired
	return l.replicas
}

// failedLoad is a load whose reading fails.
const failedLoad = -1

// run syncs once for each load of the only metric, and returns the counts.
func (l *loop) run(loads ...int64) (counts []int32) {
	for _, load := range loads {
		if load == failedLoad {
			counts = append(counts, l.sync(failed))
		} else {
			counts = append(counts, l.sync(hpatest.Total(load)))
		}
	}
	return counts
}
