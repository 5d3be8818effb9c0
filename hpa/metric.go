package hpa

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/hpa/forecast"
	"github.com/autoscale/autoscale/internal/saturate"
)

// A Metric is one metric of an [Autoscaler], with the stages that turn its
// Reading into a Proposal. Get one from [Autoscaler.Metrics]. It never changes,
// and is safe for concurrent use.
type Metric struct {
	autoscaler *Autoscaler
	index      int
	spec       *autoscalingv2.MetricSpec

	perPod    bool
	resource  corev1.ResourceName // empty unless it is a resource metric
	container string
	failure   Reason

	// targetType goes by the field that is set, as the API lets a target's own
	// type disagree. target is a percentage, or else in thousandths.
	targetType autoscalingv2.MetricTargetType
	target     int64
	// specErr is an error that the API accepts, and that fails this metric alone.
	specErr error

	tolerance  tolerance
	threshold  int64
	fallback   *Fallback
	windows    *Windows
	forecaster *forecast.Forecaster
	key        string // names its state in a History, if it has any
}

// Spec returns a copy of the metric's spec, which says what to fetch.
func (m *Metric) Spec() autoscalingv2.MetricSpec { return *m.spec.DeepCopy() }

// String names the metric, as in "cpu", "memory of container app" or
// "external queue_depth{queue=mail}".
func (m *Metric) String() string {
	if m == nil {
		return "the caller's proposal"
	}
	switch spec := m.spec; spec.Type {
	case autoscalingv2.ContainerResourceMetricSourceType:
		return fmt.Sprintf("%s of container %s", m.resource, m.container)
	case autoscalingv2.PodsMetricSourceType:
		return "pods' " + formatIdentifier(spec.Pods.Metric)
	case autoscalingv2.ObjectMetricSourceType:
		return fmt.Sprintf("%s of %s %s", formatIdentifier(spec.Object.Metric), spec.Object.DescribedObject.Kind, spec.Object.DescribedObject.Name)
	case autoscalingv2.ExternalMetricSourceType:
		return "external " + formatIdentifier(spec.External.Metric)
	}
	return string(m.resource)
}

func formatIdentifier(id autoscalingv2.MetricIdentifier) string {
	if id.Selector == nil {
		return id.Name
	}
	return id.Name + "{" + metav1.FormatLabelSelector(id.Selector) + "}"
}

func isWorkloadMetric(spec autoscalingv2.MetricSpec) bool {
	return spec.Type == autoscalingv2.ObjectMetricSourceType || spec.Type == autoscalingv2.ExternalMetricSourceType
}

// addMetric compiles the next metric of a valid spec.
func (a *Autoscaler) addMetric(spec *autoscalingv2.MetricSpec, settings MetricConfig, shared tolerance) error {
	m := &Metric{autoscaler: a, index: len(a.metrics), spec: spec, perPod: !isWorkloadMetric(*spec), tolerance: shared}
	m.readSource()
	m.tolerance.up = toNanoUnits(settings.Tolerance, shared.up)
	m.tolerance.down = toNanoUnits(settings.Tolerance, shared.down)
	if settings.ActivationThreshold != nil {
		m.threshold = saturate.Milli(*settings.ActivationThreshold)
	}
	if settings.Fallback != nil {
		m.fallback = new(*settings.Fallback)
	}
	if settings.Windows != nil {
		m.windows = new(settings.Windows.withDefaults())
	}
	if settings.Forecast != nil && m.specErr == nil {
		forecaster, err := forecast.New(float64(m.target), *settings.Forecast)
		if err != nil {
			return err
		}
		m.forecaster = forecaster
	}
	if m.fallback != nil || m.windows != nil || m.forecaster != nil {
		m.key = a.newStateKey(m)
	}
	a.metrics = append(a.metrics, m)
	return nil
}

func (m *Metric) readSource() {
	var target autoscalingv2.MetricTarget
	var selector *metav1.LabelSelector
	switch spec := m.spec; spec.Type {
	case autoscalingv2.ResourceMetricSourceType:
		target, m.failure = spec.Resource.Target, ReasonFailedGetResourceMetric
		m.resource = spec.Resource.Name
	case autoscalingv2.ContainerResourceMetricSourceType:
		target, m.failure = spec.ContainerResource.Target, ReasonFailedGetContainerResourceMetric
		m.resource, m.container = spec.ContainerResource.Name, spec.ContainerResource.Container
	case autoscalingv2.PodsMetricSourceType:
		target, selector, m.failure = spec.Pods.Target, spec.Pods.Metric.Selector, ReasonFailedGetPodsMetric
	case autoscalingv2.ExternalMetricSourceType:
		target, selector, m.failure = spec.External.Target, spec.External.Metric.Selector, ReasonFailedGetExternalMetric
	case autoscalingv2.ObjectMetricSourceType:
		target, selector, m.failure = spec.Object.Target, spec.Object.Metric.Selector, ReasonFailedGetObjectMetric
		// Only this source may set both values, so its type chooses.
		if target.Type != autoscalingv2.AverageValueMetricType {
			target.AverageValue = nil
		}
		if target.Type != autoscalingv2.ValueMetricType {
			target.Value = nil
		}
	}
	switch {
	case target.AverageValue != nil:
		m.targetType, m.target = autoscalingv2.AverageValueMetricType, saturate.Milli(*target.AverageValue)
	case m.perPod:
		m.targetType, m.target = autoscalingv2.UtilizationMetricType, int64(*target.AverageUtilization)
	case target.Value != nil:
		m.targetType, m.target = autoscalingv2.ValueMetricType, saturate.Milli(*target.Value)
	default:
		m.specErr = fmt.Errorf("spec.metrics[%d].object.target: type %s does not name a value that is set", m.index, target.Type)
	}
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		m.specErr = fmt.Errorf("spec.metrics[%d]: metric.selector: %w", m.index, err)
	}
}

// newStateKey names a metric by what it measures, so that its state survives a new
// target or a new index in the spec.
func (a *Autoscaler) newStateKey(m *Metric) string {
	key := strings.ToValidUTF8(fmt.Sprintf("%s: %s", m.targetType, m), "?")
	for _, earlier := range a.metrics {
		if earlier.key == key {
			key += " again"
		}
	}
	return key
}
