package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/hpa"
)

func specWith(value string) []byte {
	return []byte("{maxReplicas: 3, metrics: [{type: Pods, pods: {metric: {name: queue123456}, target: {type: AverageValue, averageValue: " + value + "}}}]}")
}

func TestEndlessQuantitiesAreRefused(t *testing.T) {
	for _, value := range []string{`"1e-999999999"`, `" +1.5E999999999 "`, `"\x31e-999999999"`, `1e999999999`} {
		_, err := decode[autoscalingv2.HorizontalPodAutoscalerSpec](specWith(value))
		require.ErrorContains(t, err, "not a quantity of a sensible size", value)
	}
	spec, err := decode[autoscalingv2.HorizontalPodAutoscalerSpec](specWith(`"1e3"`))
	require.NoError(t, err)
	require.EqualValues(t, 1000, spec.Metrics[0].Pods.Target.AverageValue.Value())
}

// FuzzDecode looks for text that panics or does not end.
func FuzzDecode(f *testing.F) {
	f.Add(specWith(`"1e-999"`))
	f.Add([]byte("- {id: small, maxSize: 3}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = decode[[]memory.GroupSpec](text)
		if spec, err := decode[autoscalingv2.HorizontalPodAutoscalerSpec](text); err == nil {
			scaler, err := hpa.New(spec, hpa.Config{})
			require.NotEqual(t, scaler == nil, err == nil)
		}
	})
}
