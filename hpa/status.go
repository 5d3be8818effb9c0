package hpa

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/saturate"
)

// Status returns the status that follows previous, with the conditions and reasons
// that Kubernetes would set. generation is the autoscaler object's. scaleErr is
// the result of writing Desired, and is not read if there was nothing to write.
func (d Decision) Status(previous autoscalingv2.HorizontalPodAutoscalerStatus, generation int64, scaleErr error) autoscalingv2.HorizontalPodAutoscalerStatus {
	w := statusWriter{now: metav1.NewTime(d.now), status: autoscalingv2.HorizontalPodAutoscalerStatus{
		ObservedGeneration: &generation,
		LastScaleTime:      previous.LastScaleTime.DeepCopy(),
		CurrentReplicas:    d.Current,
		DesiredReplicas:    previous.DesiredReplicas,
		CurrentMetrics:     d.buildMetricStatuses(),
		Conditions:         make([]autoscalingv2.HorizontalPodAutoscalerCondition, len(previous.Conditions), max(4, len(previous.Conditions))),
	}}
	for i := range previous.Conditions {
		previous.Conditions[i].DeepCopyInto(&w.status.Conditions[i])
	}

	rescaled := d.Desired != d.Current && scaleErr == nil
	switch {
	case rescaled:
		w.set(autoscalingv2.AbleToScale, true, "SucceededRescale", fmt.Sprintf("scaled from %d to %d", d.Current, d.Desired))
		w.status.LastScaleTime = new(w.now)
	case d.Desired != d.Current:
		w.set(autoscalingv2.AbleToScale, false, "FailedUpdateScale", fmt.Sprintf("scaling to %d: %v", d.Desired, scaleErr))
	default:
		w.explain(autoscalingv2.AbleToScale, true, cmp.Or(d.Stabilized.Reason, succeededGetScale))
	}
	if rescaled || d.Desired == d.Current && d.Err == nil {
		w.status.DesiredReplicas = d.Desired
	}

	d.setActive(&w)
	if d.Limited.Reason != "" {
		w.set(autoscalingv2.ScalingLimited, d.Limited.Reason != ReasonDesiredWithinRange, d.Limited.Reason, d.describe(d.Limited.Reason))
	}
	if rescaled && d.Desired > 0 {
		w.explain(autoscalingv2.ScaledToZero, false, notScaledToZero)
	} else if rescaled || d.isScaledToZero {
		w.explain(autoscalingv2.ScaledToZero, true, scaledToZero)
	}
	return w.status
}

// StatusWithoutScale returns the status that follows previous when the workload's
// scale could not be read, so that there is nothing to decide.
func StatusWithoutScale(previous autoscalingv2.HorizontalPodAutoscalerStatus, now time.Time, err error) autoscalingv2.HorizontalPodAutoscalerStatus {
	w := statusWriter{now: metav1.NewTime(now), status: *previous.DeepCopy()}
	w.set(autoscalingv2.AbleToScale, false, "FailedGetScale", fmt.Sprintf("reading the scale: %v", err))
	return w.status
}

// Reasons that only conditions have.
const (
	succeededGetScale Reason = "SucceededGetScale"
	scaledToZero      Reason = "ScaledToZero"
	notScaledToZero   Reason = "NotScaledToZero"
)

// setActive leaves measured values out of its messages, so that a steady status
// needs no write.
func (d *Decision) setActive(w *statusWriter) {
	deciding := d.getDecidingProposal()
	switch {
	case d.Reason == ReasonScalingDisabled:
		w.explain(autoscalingv2.ScalingActive, false, ReasonScalingDisabled)
	case deciding == nil && d.Err != nil:
		w.set(autoscalingv2.ScalingActive, false, getSelectorReason(d.Err), d.Err.Error())
	case deciding == nil:
	case deciding.Err != nil:
		w.set(autoscalingv2.ScalingActive, !deciding.Failed(), cmp.Or(deciding.Reason, "FailedGetMetric"), deciding.String())
	default:
		w.set(autoscalingv2.ScalingActive, true, "ValidMetricFound", "the count follows "+deciding.Metric.String())
	}
}

func (d *Decision) getDecidingProposal() *Proposal {
	if d.DecidingProposalIndex < 0 || d.DecidingProposalIndex >= len(d.Proposals) {
		return nil
	}
	return &d.Proposals[d.DecidingProposalIndex]
}

// metricStatuses keeps an empty entry for a failed metric, because kubectl pairs
// them with the spec's metrics by position.
func (d *Decision) buildMetricStatuses() []autoscalingv2.MetricStatus {
	var statuses []autoscalingv2.MetricStatus
	for i := range d.Proposals {
		p := &d.Proposals[i]
		if p.Metric == nil {
			continue
		}
		if missing := len(p.Metric.autoscaler.metrics) - len(statuses); missing > 0 {
			statuses = append(statuses, make([]autoscalingv2.MetricStatus, missing)...)
		}
		if p.Err == nil {
			statuses[p.Metric.index] = p.Metric.status(p, cmp.Or(d.statusReplicas, d.Current, 1))
		}
	}
	return statuses
}

func (m *Metric) status(p *Proposal, replicas int32) autoscalingv2.MetricStatus {
	var current autoscalingv2.MetricValueStatus
	switch {
	case m.targetType == autoscalingv2.ValueMetricType:
		current.Value = m.quantity(p.MilliValue)
	case !m.perPod:
		current.AverageValue = m.quantity(saturate.MulDivCeil(p.MilliValue, 1, int64(replicas)))
	case m.targetType == autoscalingv2.UtilizationMetricType:
		current.AverageUtilization = new(p.Utilization)
		fallthrough
	default:
		current.AverageValue = m.quantity(p.MilliValue)
	}

	status := autoscalingv2.MetricStatus{Type: m.spec.Type}
	switch spec := m.spec; spec.Type {
	case autoscalingv2.ResourceMetricSourceType:
		status.Resource = &autoscalingv2.ResourceMetricStatus{Name: m.resource, Current: current}
	case autoscalingv2.ContainerResourceMetricSourceType:
		status.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: m.resource, Container: m.container, Current: current}
	case autoscalingv2.PodsMetricSourceType:
		status.Pods = &autoscalingv2.PodsMetricStatus{Metric: *spec.Pods.Metric.DeepCopy(), Current: current}
	case autoscalingv2.ObjectMetricSourceType:
		status.Object = &autoscalingv2.ObjectMetricStatus{Metric: *spec.Object.Metric.DeepCopy(), DescribedObject: spec.Object.DescribedObject, Current: current}
	case autoscalingv2.ExternalMetricSourceType:
		status.External = &autoscalingv2.ExternalMetricStatus{Metric: *spec.External.Metric.DeepCopy(), Current: current}
	}
	return status
}

func (m *Metric) quantity(milli int64) *resource.Quantity {
	if m.resource == corev1.ResourceMemory {
		return resource.NewMilliQuantity(milli, resource.BinarySI)
	}
	return resource.NewMilliQuantity(milli, resource.DecimalSI)
}

type statusWriter struct {
	status autoscalingv2.HorizontalPodAutoscalerStatus
	now    metav1.Time
}

func (w *statusWriter) explain(kind autoscalingv2.HorizontalPodAutoscalerConditionType, isTrue bool, reason Reason) {
	w.set(kind, isTrue, reason, reason.describe())
}

func (w *statusWriter) set(kind autoscalingv2.HorizontalPodAutoscalerConditionType, isTrue bool, reason Reason, message string) {
	condition := findCondition(w.status.Conditions, kind)
	if condition == nil {
		w.status.Conditions = append(w.status.Conditions, autoscalingv2.HorizontalPodAutoscalerCondition{Type: kind})
		condition = &w.status.Conditions[len(w.status.Conditions)-1]
	}
	status := corev1.ConditionFalse
	if isTrue {
		status = corev1.ConditionTrue
	}
	if condition.Status != status {
		condition.Status, condition.LastTransitionTime = status, w.now
	}
	condition.Reason, condition.Message = string(reason), message
}

func findCondition(conditions []autoscalingv2.HorizontalPodAutoscalerCondition, kind autoscalingv2.HorizontalPodAutoscalerConditionType) *autoscalingv2.HorizontalPodAutoscalerCondition {
	i := slices.IndexFunc(conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind })
	if i < 0 {
		return nil
	}
	return &conditions[i]
}
