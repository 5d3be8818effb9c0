package hpa

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// Validate returns what the API server would reject in a new object's spec, after
// defaulting it. It also rejects a target of 2^63 thousandths (about 9.2P) or
// more. Each error's path starts with path, such as field.NewPath("spec").
func Validate(spec autoscalingv2.HorizontalPodAutoscalerSpec, path *field.Path) field.ErrorList {
	var c checker
	spec = WithDefaults(spec)
	c.checkReference(path.Child("scaleTargetRef"), spec.ScaleTargetRef, spec.ScaleTargetRef.Kind != "ReplicationController")
	c.checkSpec(path, &spec)
	return c.Errors
}

// A checker collects the errors of a defaulted spec and its Config.
type checker struct{ validation.Checker }

func (c *checker) checkSpec(path *field.Path, spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	c.AtLeast(path, "minReplicas", *spec.MinReplicas, 0)
	c.AtLeast(path, "maxReplicas", spec.MaxReplicas, max(1, *spec.MinReplicas))
	metrics := path.Child("metrics")
	for i := range spec.Metrics {
		c.checkMetric(metrics.Index(i), &spec.Metrics[i])
	}
	if *spec.MinReplicas == 0 && !slices.ContainsFunc(spec.Metrics, isWorkloadMetric) {
		c.Add(field.Forbidden(metrics, "minReplicas 0 needs an Object or External metric, to scale the workload up from zero"))
	}
	if spec.Behavior != nil {
		c.checkRules(path.Child("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		c.checkRules(path.Child("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
}

func (c *checker) checkRules(path *field.Path, rules *autoscalingv2.HPAScalingRules) {
	c.InRange(path, "stabilizationWindowSeconds", ptr.Deref(rules.StabilizationWindowSeconds, 0), 0, int32(maxWindow/time.Second))
	c.OneOf(path, "selectPolicy", *rules.SelectPolicy,
		autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect, autoscalingv2.DisabledPolicySelect)
	c.checkNonNegativeQuantity(path, "tolerance", rules.Tolerance)
	policies := path.Child("policies")
	if len(rules.Policies) == 0 {
		c.Add(field.Required(policies, "give a policy, or leave the list out for the defaults"))
	}
	for i, policy := range rules.Policies {
		path := policies.Index(i)
		c.OneOf(path, "type", policy.Type, autoscalingv2.PodsScalingPolicy, autoscalingv2.PercentScalingPolicy)
		c.AtLeast(path, "value", policy.Value, 1)
		c.InRange(path, "periodSeconds", policy.PeriodSeconds, 1, int32(maxPeriod/time.Second))
	}
}

func (c *checker) checkMetric(path *field.Path, spec *autoscalingv2.MetricSpec) {
	c.OneOf(path, "type", spec.Type, autoscalingv2.ResourceMetricSourceType, autoscalingv2.ContainerResourceMetricSourceType,
		autoscalingv2.PodsMetricSourceType, autoscalingv2.ObjectMetricSourceType, autoscalingv2.ExternalMetricSourceType)
	// source returns the path of the one source that should be, and is, set.
	source := func(name string, kind autoscalingv2.MetricSourceType, set bool) *field.Path {
		switch expected := spec.Type == kind; {
		case expected && set:
			return path.Child(name)
		case expected:
			c.Add(field.Required(path.Child(name), "the metric's type names this source"))
		case set:
			c.Add(field.Forbidden(path.Child(name), "the metric's type names another source"))
		}
		return nil
	}
	if path := source("resource", autoscalingv2.ResourceMetricSourceType, spec.Resource != nil); path != nil {
		c.checkName(path, "name", string(spec.Resource.Name), func(string) []string { return nil })
		c.checkResourceTarget(path.Child("target"), &spec.Resource.Target)
	}
	if path := source("containerResource", autoscalingv2.ContainerResourceMetricSourceType, spec.ContainerResource != nil); path != nil {
		c.checkName(path, "name", string(spec.ContainerResource.Name), isContainerResource)
		c.checkName(path, "container", spec.ContainerResource.Container, content.IsDNS1123Label)
		c.checkResourceTarget(path.Child("target"), &spec.ContainerResource.Target)
	}
	if path := source("pods", autoscalingv2.PodsMetricSourceType, spec.Pods != nil); path != nil {
		c.checkCustomMetric(path, spec.Pods.Metric, &spec.Pods.Target, false)
	}
	if path := source("object", autoscalingv2.ObjectMetricSourceType, spec.Object != nil); path != nil {
		c.checkReference(path.Child("describedObject"), spec.Object.DescribedObject, false)
		c.checkCustomMetric(path, spec.Object.Metric, &spec.Object.Target, true)
	}
	if path := source("external", autoscalingv2.ExternalMetricSourceType, spec.External != nil); path != nil {
		target := &spec.External.Target
		c.checkCustomMetric(path, spec.External.Metric, target, true)
		if target.Value != nil && target.AverageValue != nil {
			c.Add(field.Forbidden(path.Child("target", "value"), "averageValue is set too"))
		}
	}
}

func (c *checker) checkResourceTarget(path *field.Path, target *autoscalingv2.MetricTarget) {
	c.checkTarget(path, target)
	switch {
	case target.AverageUtilization == nil && target.AverageValue == nil:
		c.Add(field.Required(path.Child("averageUtilization"), "set this or averageValue"))
	case target.AverageUtilization != nil && target.AverageValue != nil:
		c.Add(field.Forbidden(path.Child("averageValue"), "averageUtilization is set too"))
	}
}

func (c *checker) checkCustomMetric(path *field.Path, id autoscalingv2.MetricIdentifier, target *autoscalingv2.MetricTarget, takesValue bool) {
	c.checkName(path.Child("metric"), "name", id.Name, content.IsPathSegmentName)
	path = path.Child("target")
	c.checkTarget(path, target)
	switch {
	case target.AverageValue != nil:
	case !takesValue:
		c.Add(field.Required(path.Child("averageValue"), ""))
	case target.Value == nil:
		c.Add(field.Required(path.Child("averageValue"), "set this or value"))
	}
}

func (c *checker) checkTarget(path *field.Path, target *autoscalingv2.MetricTarget) {
	c.OneOf(path, "type", target.Type,
		autoscalingv2.UtilizationMetricType, autoscalingv2.ValueMetricType, autoscalingv2.AverageValueMetricType)
	c.AtLeast(path, "averageUtilization", ptr.Deref(target.AverageUtilization, 1), 1)
	c.checkTargetValue(path, "value", target.Value)
	c.checkTargetValue(path, "averageValue", target.AverageValue)
}

func (c *checker) checkTargetValue(path *field.Path, name string, value *resource.Quantity) {
	if value != nil && (value.Sign() <= 0 || saturate.Milli(*value) == math.MaxInt64) {
		c.Add(field.Invalid(path.Child(name), formatQuantity(*value), "must be above zero and at most 9.2P"))
	}
}

func (c *checker) checkNonNegativeQuantity(path *field.Path, name string, value *resource.Quantity) {
	if value != nil && value.Sign() < 0 {
		c.Add(field.Invalid(path.Child(name), formatQuantity(*value), "must not be negative"))
	}
}

// formatQuantity takes a copy because String caches its result in the Quantity.
func formatQuantity(q resource.Quantity) string { return q.String() }

func (c *checker) checkReference(path *field.Path, ref autoscalingv2.CrossVersionObjectReference, needsGroup bool) {
	c.checkName(path, "kind", ref.Kind, content.IsPathSegmentName)
	c.checkName(path, "name", ref.Name, content.IsPathSegmentName)
	if version, err := schema.ParseGroupVersion(ref.APIVersion); err != nil || needsGroup && version.Group == "" {
		c.Add(field.Invalid(path.Child("apiVersion"), ref.APIVersion, "must be a group and version, such as apps/v1"))
	}
}

func (c *checker) checkName(path *field.Path, name, value string, validateName func(string) []string) {
	if value == "" {
		c.Add(field.Required(path.Child(name), ""))
		return
	}
	for _, message := range validateName(value) {
		c.Add(field.Invalid(path.Child(name), value, message))
	}
}

func isContainerResource(name string) []string {
	switch {
	case name == string(corev1.ResourceCPU), name == string(corev1.ResourceMemory), name == string(corev1.ResourceEphemeralStorage):
		return nil
	case strings.Contains(name, corev1.ResourceDefaultNamespacePrefix), strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		return content.IsLabelKey(name)
	case strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.DefaultResourceRequestsPrefix):
		return content.IsLabelKey(name)
	}
	return []string{"must be a resource that a container can request"}
}

func (c *checker) checkConfig(config *Config, metrics []autoscalingv2.MetricSpec) {
	path := field.NewPath("Config")
	c.checkNonNegativeQuantity(path, "Tolerance", config.Tolerance)
	c.InRange(path, "DownscaleStabilization", ptr.Deref(config.DownscaleStabilization, 0), 0, maxWindow)
	c.AtLeast(path, "CPUInitializationPeriod", ptr.Deref(config.CPUInitializationPeriod, 0), 0)
	c.AtLeast(path, "InitialReadinessDelay", ptr.Deref(config.InitialReadinessDelay, 0), 0)
	c.AtLeast(path, "Cooldown", ptr.Deref(config.Cooldown, 0), 0)
	if len(config.Metrics) != 0 && len(config.Metrics) != len(metrics) {
		c.Add(newLengthError(path.Child("Metrics"), len(config.Metrics), len(metrics), "metrics"))
		return
	}
	for i, settings := range config.Metrics {
		path := path.Child("Metrics").Index(i)
		c.checkNonNegativeQuantity(path, "Tolerance", settings.Tolerance)
		if settings.ActivationThreshold != nil && !isWorkloadMetric(metrics[i]) {
			c.Add(field.Forbidden(path.Child("ActivationThreshold"), "only an Object or External metric can scale a workload up from zero"))
		}
		if fallback := settings.Fallback; fallback != nil {
			path := path.Child("Fallback")
			c.AtLeast(path, "Replicas", fallback.Replicas, 0)
			c.AtLeast(path, "FailureThreshold", fallback.FailureThreshold, 0)
			c.AtLeast(path, "After", fallback.After, 0)
			c.OneOf(path, "Mode", fallback.Mode,
				"", FallbackStatic, FallbackCurrentReplicas, FallbackCurrentReplicasIfHigher, FallbackCurrentReplicasIfLower)
		}
		if settings.Forecast != nil {
			c.Add(settings.Forecast.Validate(path.Child("Forecast"))...)
			if settings.Windows != nil {
				c.Add(field.Forbidden(path.Child("Forecast"), "Windows is set too"))
			}
		}
		if settings.Windows != nil {
			path, windows := path.Child("Windows"), settings.Windows.withDefaults()
			c.InRange(path, "Stable", windows.Stable, time.Millisecond, maxWindow)
			c.InRange(path, "Panic", windows.Panic, time.Microsecond, max(windows.Stable, time.Microsecond))
			c.AtLeast(path, "PanicThresholdPercent", windows.PanicThresholdPercent, 101)
		}
	}
}

func newLengthError(path *field.Path, actual, expected int, unit string) *field.Error {
	return field.Invalid(path, field.OmitValueType{}, fmt.Sprintf("has %d entries for %d %s", actual, expected, unit))
}
