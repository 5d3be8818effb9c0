package hpa

import (
	"cmp"
	"errors"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// An Observation is what a controller saw of a workload in one sync.
type Observation struct {
	// Now is required.
	Now time.Time

	// Replicas is the count that the workload is set to: its scale
	// subresource's spec.replicas.
	Replicas int32

	// StatusReplicas is the count that it has. It serves only to report the
	// average of an Object or External metric. Zero means Replicas.
	StatusReplicas int32

	// Pods are those that the workload's selector matches, in any phase. An
	// Object or External metric with an AverageValue target needs none.
	Pods []*corev1.Pod

	// PodsErr says why the pods are not known, and prevents scaling.
	// See [SelectPods].
	PodsErr error

	// Readings has one entry for each of [Autoscaler.Metrics], in order. It is
	// not read if PodsErr is set, or if the workload is paused or out of bounds.
	Readings []Reading

	// Conditions are those of the autoscaler's last status, if it keeps one.
	// Their ScaledToZero lets a workload leave zero even if its History was lost.
	Conditions []autoscalingv2.HorizontalPodAutoscalerCondition
}

// A Reading is what was fetched for one metric. The zero value is a failure, not
// a load of zero.
type Reading struct {
	// Samples holds a Resource, ContainerResource or Pods metric. Samples[i] is
	// that of [Observation.Pods][i], or nil if that pod has none. Names play no
	// part, so the pods and samples of several clusters can be appended.
	Samples []*Sample

	// MilliValues holds an Object metric's value, or an External metric's
	// series, in thousandths. They are summed.
	MilliValues []int64

	// Err says why the metric could not be fetched.
	Err error
}

// A Sample is one pod's value of a metric.
type Sample struct {
	// MilliValue is in thousandths: millicores, or thousandths of a byte.
	MilliValue int64

	// The value was measured over the Window that ends at Time. Only CPU uses
	// them, to leave out the cost of starting up. A zero Time means now.
	Time   time.Time
	Window time.Duration
}

// validate checks the fields that every decision reads.
func (o *Observation) validate() error {
	switch {
	case !inRange(o.Now):
		return field.Invalid(field.NewPath("Observation", "Now"), o.Now.String(), yearRange)
	case o.Replicas < 0:
		return field.Invalid(field.NewPath("Observation", "Replicas"), o.Replicas, "must not be negative")
	case o.StatusReplicas < 0:
		return field.Invalid(field.NewPath("Observation", "StatusReplicas"), o.StatusReplicas, "must not be negative")
	}
	return nil
}

// validateReadings checks the fields that are read only when the metrics are evaluated.
func (o *Observation) validateReadings(metricCount int) error {
	if len(o.Readings) != metricCount {
		return newLengthError(field.NewPath("Observation", "Readings"), len(o.Readings), metricCount, "metrics")
	}
	for i := range o.Readings {
		if reading := &o.Readings[i]; reading.Err == nil && len(reading.Samples) != 0 && len(reading.Samples) != len(o.Pods) {
			return newLengthError(field.NewPath("Observation", "Readings").Index(i).Child("Samples"), len(reading.Samples), len(o.Pods), "pods")
		}
	}
	if i := slices.Index(o.Pods, nil); i >= 0 {
		return field.Required(field.NewPath("Observation", "Pods").Index(i), "")
	}
	return nil
}

// validateObservation checks the input of a stage of one metric. If the readings are
// unusable because the pods are unknown, the error is PodsErr.
func (m *Metric) validateObservation(observation *Observation) error {
	if err := observation.validate(); err != nil {
		return err
	}
	if err := observation.validateReadings(len(m.autoscaler.metrics)); err != nil {
		return cmp.Or(observation.PodsErr, err)
	}
	return nil
}

// validateObservation checks the input of a decision. One that does not evaluate the
// metrics needs no readings.
func (a *Autoscaler) validateObservation(observation *Observation, history *History) error {
	if len(a.metrics) == 0 {
		return errors.New("an Autoscaler must come from New")
	}
	if err := observation.validate(); err != nil {
		return err
	}
	err := observation.validateReadings(len(a.metrics))
	if err != nil && a.precheck(observation, history).Reason != "" {
		return nil
	}
	return err
}

const yearRange = "must be a time from 1970 to 2200"

// inRange reports whether differences from t fit in an int64 of nanoseconds.
func inRange(t time.Time) bool {
	const year2201 = 7_289_654_400
	return t.Unix() >= 0 && t.Unix() < year2201
}
