package hpa_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func conditions(s status) (summary []string) {
	for _, c := range s.Conditions {
		summary = append(summary, fmt.Sprintf("%s=%s %s", c.Type, c.Status, c.Reason))
	}
	return summary
}

func TestStatus_ScaleToZeroAndBack(t *testing.T) {
	s := hpatest.Spec(0, 5, hpatest.ExternalMetric(hpatest.AverageValue("10")))
	s.Behavior = hpatest.UnlimitedBehavior()
	autoscaler, now := newAutoscaler(t, s, hpa.Config{}), noon
	var current status
	// Every sync has a new history, so only the status knows who scaled to zero.
	sync := func(replicas int32, r hpa.Reading, scaleErr error) {
		now = now.Add(time.Minute)
		before := current.DeepCopy()
		observation := hpa.Observation{Now: now, Replicas: replicas, Readings: []hpa.Reading{r}, Conditions: current.Conditions}
		next := decide(t, autoscaler, observation, nil).Status(current, 7, scaleErr)
		require.Equal(t, *before, current)
		current = next
	}

	sync(2, hpatest.Total(0), nil)
	assert.Equal(t, []string{"AbleToScale=True SucceededRescale", "ScalingActive=True ValidMetricFound", "ScalingLimited=False DesiredWithinRange", "ScaledToZero=True ScaledToZero"}, conditions(current))
	assert.Equal(t, int64(7), *current.ObservedGeneration)

	sync(0, hpatest.Total(90), errDown)
	sync(0, hpatest.Total(90), errDown)
	assert.Equal(t, []string{"AbleToScale=False FailedUpdateScale", "ScalingActive=True ValidMetricFound", "ScalingLimited=True TooManyReplicas", "ScaledToZero=True ScaledToZero"}, conditions(current))
	assert.Equal(t, noon.Add(2*time.Minute), current.Conditions[0].LastTransitionTime.Time)
	assert.Equal(t, noon.Add(time.Minute), current.LastScaleTime.Time)
	assert.Equal(t, "90", current.CurrentMetrics[0].External.Current.AverageValue.String())
	assert.Zero(t, current.DesiredReplicas)

	sync(0, hpatest.Total(90), nil)
	sync(5, failed, nil)
	assert.Equal(t, []string{"AbleToScale=True SucceededGetScale", "ScalingActive=False FailedGetExternalMetric", "ScalingLimited=True TooManyReplicas", "ScaledToZero=False NotScaledToZero"}, conditions(current))
	assert.Equal(t, "external queue failed: adapter is down", current.Conditions[1].Message)
	assert.Equal(t, int32(5), current.DesiredReplicas)

	sync(0, hpatest.Total(90), nil)
	assert.Equal(t, "ScalingActive=False ScalingDisabled", conditions(current)[1])
	assert.Equal(t, "AbleToScale=False FailedGetScale", conditions(hpa.StatusWithoutScale(current, now, errDown))[0])
}

func TestStatus_MetricIndexesMatchSpec(t *testing.T) {
	autoscaler := newAutoscaler(t, hpatest.Spec(1, 9, hpatest.PodsMetric(hpatest.AverageValue("1")), hpatest.ContainerCPU("app", hpatest.Utilization(50)), hpatest.ObjectMetric(hpatest.Value("4"))), hpa.Config{})
	observation := hpatest.Observe(2, hpatest.Pods(2, 750))
	metrics := decide(t, autoscaler, withReadings(observation, failed, observation.Readings[0], hpatest.Total(3)), nil).Status(status{}, 1, nil).CurrentMetrics
	require.Len(t, metrics, 3)
	assert.Zero(t, metrics[0])
	assert.Equal(t, int32(75), *metrics[1].ContainerResource.Current.AverageUtilization)
	assert.Equal(t, "750m", metrics[1].ContainerResource.Current.AverageValue.String())
	assert.Equal(t, "3", metrics[2].Object.Current.Value.String())
}
