package hpa_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func TestExplain_DoesNotCallUnreadyPodsReady(t *testing.T) {
	memory := hpatest.CPU(hpatest.AverageValue("1"))
	memory.Resource.Name = corev1.ResourceMemory
	for _, condition := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionUnknown} {
		observation := hpatest.Observe(4, hpatest.Pods(1, 1000), hpatest.Pods(3, 1000, hpatest.WithReadiness(time.Hour, time.Minute, condition)))
		for _, c := range []struct {
			metric   autoscalingv2.MetricSpec
			expected string
		}{
			{hpatest.CPU(hpatest.Utilization(50)), "over 4 measured pods (3 not ready):"},
			{hpatest.ContainerCPU("app", hpatest.AverageValue("1")), "over 4 measured pods (3 not ready):"},
			{memory, "over 4 measured pods:"},
			{hpatest.PodsMetric(hpatest.AverageValue("1")), "over 4 measured pods:"},
		} {
			decision := decide(t, newAutoscaler(t, hpatest.Spec(1, 9, c.metric), hpa.Config{}), observation, nil)
			assert.Contains(t, decision.Explain()[0], c.expected)
		}
	}
}

func TestExplain_IncludesCustomReason(t *testing.T) {
	custom := hpa.Proposal{Replicas: 10, Reason: "OfficeHours"}
	assert.Equal(t, "the caller's proposal asks for 10 (OfficeHours)", custom.String())
	assert.Equal(t, "the caller's proposal asks for 10", hpa.Proposal{Replicas: 10}.String())
	assert.Equal(t, "the caller's proposal failed: adapter is down (NoCalendar)", hpa.Proposal{Err: errDown, Reason: "NoCalendar"}.String())

	modified := decide(t, newAutoscaler(t, hpatest.Spec(1, 9, hpatest.CPU(hpatest.Utilization(50))), hpa.Config{}), hpatest.Observe(2, hpatest.Pods(2, 1000)), nil).Proposals[0]
	modified.Replicas, modified.Reason = 7, "Calibrated"
	assert.Contains(t, modified.String(), "asks for 7 (Calibrated)")
}
