package hpa_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func TestNew_ErrorNamesField(t *testing.T) {
	behaving := func(r *rules) spec { return spec{MaxReplicas: 9, Behavior: &behavior{ScaleDown: r}} }
	for path, s := range map[string]spec{
		"spec.maxReplicas":                                   {},
		"spec.minReplicas":                                   hpatest.Spec(-1, 9),
		"spec.metrics":                                       hpatest.Spec(0, 9, hpatest.CPU(hpatest.Utilization(50))),
		"spec.metrics[0].type":                               hpatest.Spec(1, 9, autoscalingv2.MetricSpec{Type: "resource"}),
		"spec.metrics[0].pods":                               hpatest.Spec(1, 9, autoscalingv2.MetricSpec{Type: "Pods"}),
		"spec.metrics[0].pods.target.averageValue":           hpatest.Spec(1, 9, hpatest.PodsMetric(hpatest.Value("1"))),
		"spec.metrics[0].resource.target.averageUtilization": hpatest.Spec(1, 9, hpatest.CPU(hpatest.Utilization(0))),
		"spec.metrics[0].containerResource.container":        hpatest.Spec(1, 9, hpatest.ContainerCPU("", hpatest.Utilization(5))),
		"spec.metrics[0].object.target.value":                hpatest.Spec(1, 9, hpatest.ObjectMetric(hpatest.Value("0"))),
		"spec.metrics[0].external.target.averageValue":       hpatest.Spec(1, 9, hpatest.ExternalMetric(hpatest.AverageValue("1E"))),
		"spec.behavior.scaleDown.stabilizationWindowSeconds": behaving(hpatest.Rules(3601)),
		"spec.behavior.scaleDown.policies":                   behaving(&rules{Policies: []policy{}}),
		"spec.behavior.scaleDown.policies[0].periodSeconds":  behaving(hpatest.Rules(0, hpatest.PodsPolicy(1, 0))),
		"spec.behavior.scaleDown.tolerance":                  behaving(&rules{Tolerance: parseQuantity("-1")}),
	} {
		_, err := hpa.New(s, hpa.Config{})
		assert.ErrorContains(t, err, path+":")
	}
	for path, config := range map[string]hpa.Config{
		"Config.DownscaleStabilization":                   {DownscaleStabilization: new(2 * time.Hour)},
		"Config.Cooldown":                                 {Cooldown: new(-time.Second)},
		"Config.Metrics":                                  {Metrics: make([]hpa.MetricConfig, 2)},
		"Config.Metrics[0].ActivationThreshold":           only(hpa.MetricConfig{ActivationThreshold: parseQuantity("1")}),
		"Config.Metrics[0].Fallback.Mode":                 only(hpa.MetricConfig{Fallback: &hpa.Fallback{Mode: "Static"}}),
		"Config.Metrics[0].Windows.Panic":                 only(hpa.MetricConfig{Windows: &hpa.Windows{Panic: time.Hour}}),
		"Config.Metrics[0].Windows.PanicThresholdPercent": only(hpa.MetricConfig{Windows: &hpa.Windows{PanicThresholdPercent: 2}}),
	} {
		_, err := hpa.New(spec{MaxReplicas: 9}, config)
		assert.ErrorContains(t, err, path+":")
	}
}

func TestValidate_ChecksScaleTargetRef(t *testing.T) {
	s := spec{MaxReplicas: 9, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "web"}}
	errs := hpa.Validate(s, field.NewPath("spec"))
	require.Len(t, errs, 1)
	assert.Equal(t, "spec.scaleTargetRef.apiVersion", errs[0].Field)
	s.ScaleTargetRef.APIVersion = "apps/v1"
	assert.Empty(t, hpa.Validate(s, nil))
}

func TestNew_CopiesInputs(t *testing.T) {
	s := hpatest.Spec(1, 99, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	s.Behavior = hpatest.UnlimitedBehavior()
	autoscaler := newAutoscaler(t, s, hpa.Config{})
	s.Behavior.ScaleUp.Policies[0].Value, s.Metrics[0].External.Metric.Name = 1, "changed"
	autoscaler.Metrics()[0].Spec().External.Metric.Name = "changed"
	assert.Equal(t, "2 -> 50 replicas: external queue is 50, target 1 a replica: asks for 50", decide(t, autoscaler, withReadings(hpatest.Observe(2), hpatest.Total(50)), nil).String())
}
