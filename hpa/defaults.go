package hpa

import (
	"cmp"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

const (
	defaultCPUPercent              = 80
	defaultPolicySeconds           = 15
	defaultTolerance               = nanoUnitsPerUnit / 10
	defaultDownscaleStabilization  = 5 * time.Minute
	defaultCPUInitializationPeriod = 5 * time.Minute
	defaultInitialReadinessDelay   = 30 * time.Second
	defaultCooldown                = 5 * time.Minute
	defaultStableWindow            = time.Minute
	defaultPanicThresholdPercent   = 200

	// The API's upper limits, and so how long a History remembers.
	maxWindow = time.Hour
	maxPeriod = 30 * time.Minute
)

// WithDefaults returns a deep copy of spec with the defaults that the API server
// fills in. A nil Behavior stays nil, since that has rules of its own, and a nil
// scale-down window stays nil for [Config.DownscaleStabilization] to decide.
func WithDefaults(spec autoscalingv2.HorizontalPodAutoscalerSpec) autoscalingv2.HorizontalPodAutoscalerSpec {
	var filled autoscalingv2.HorizontalPodAutoscalerSpec
	spec.DeepCopyInto(&filled)
	if filled.MinReplicas == nil {
		filled.MinReplicas = new(int32(1))
	}
	if len(filled.Metrics) == 0 {
		filled.Metrics = []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{
				Name: corev1.ResourceCPU,
				Target: autoscalingv2.MetricTarget{
					Type:               autoscalingv2.UtilizationMetricType,
					AverageUtilization: new(int32(defaultCPUPercent)),
				},
			},
		}}
	}
	if behavior := filled.Behavior; behavior != nil {
		fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: defaultPolicySeconds}
		allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: defaultPolicySeconds}
		behavior.ScaleUp = fillRules(behavior.ScaleUp, fourPods, allPods)
		behavior.ScaleDown = fillRules(behavior.ScaleDown, allPods)
		if behavior.ScaleUp.StabilizationWindowSeconds == nil {
			behavior.ScaleUp.StabilizationWindowSeconds = new(int32(0))
		}
	}
	return filled
}

func fillRules(rules *autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) *autoscalingv2.HPAScalingRules {
	if rules == nil {
		rules = &autoscalingv2.HPAScalingRules{}
	}
	if rules.SelectPolicy == nil {
		rules.SelectPolicy = new(autoscalingv2.MaxChangePolicySelect)
	}
	if rules.Policies == nil {
		rules.Policies = policies
	}
	return rules
}

func (c *Config) getDownscaleStabilization() time.Duration {
	isReactive := func(m MetricConfig) bool { return m.Forecast == nil }
	switch {
	case c.DownscaleStabilization != nil:
		return *c.DownscaleStabilization
	case len(c.Metrics) > 0 && !slices.ContainsFunc(c.Metrics, isReactive):
		return 0
	}
	return defaultDownscaleStabilization
}

func (w Windows) withDefaults() Windows {
	w.Stable = cmp.Or(w.Stable, defaultStableWindow)
	w.Panic = cmp.Or(w.Panic, w.Stable/10)
	w.PanicThresholdPercent = cmp.Or(w.PanicThresholdPercent, defaultPanicThresholdPercent)
	return w
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
