package hpatest

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
)

// A DecideFunc is the code under test. The method expression (*hpa.Autoscaler).Decide is one.
type DecideFunc func(*hpa.Autoscaler, hpa.Observation, *hpa.History) (hpa.Decision, error)

// A Sync is one sync of [RunSyncs], before it is decided. Its Check methods fail T if an
// invariant is violated, and change none of its fields.
type Sync struct {
	T *rapid.T
	Setup
	Autoscaler  *hpa.Autoscaler
	Observation hpa.Observation
	History     *hpa.History

	decide DecideFunc
}

// RunSyncs generates a setup and up to 20 syncs, and calls check before each. Between syncs, the
// clock sometimes goes back, the write of the scale fails, or someone else sets the count.
func RunSyncs(t *rapid.T, decide DecideFunc, check func(Sync)) {
	setup := Setups().Draw(t, "setup")
	autoscaler, err := hpa.New(setup.Spec, setup.Config)
	if err != nil {
		t.Fatalf("hpa.New: %v", err)
	}
	sync := Sync{T: t, Setup: setup, Autoscaler: autoscaler, History: &hpa.History{}, decide: decide}
	intervals := rapid.SampledFrom([]time.Duration{
		15 * time.Second, time.Second, 0, time.Minute + 1, 400 * time.Second, 4000 * time.Second, -20 * time.Second,
	})
	now, replicas := Now(), rapid.Int32Range(1, 12).Draw(t, "replicas")
	for range rapid.IntRange(1, 20).Draw(t, "syncs") {
		now = now.Add(intervals.Draw(t, "interval"))
		sync.Observation = Observations(setup.Spec, now, replicas).Draw(t, "observation")
		check(sync)
		decision := sync.decideWith(sync.Observation, sync.History)

		// rapid favors the ends of a range, so the rare outcomes are in the middle.
		const failedWrite, manualScale = 5, 6
		switch rapid.IntRange(0, 12).Draw(t, "outcome") {
		case failedWrite:
		case manualScale:
			replicas = rapid.Int32Range(0, 40).Draw(t, "manual count")
		default:
			sync.History.RecordScale(now, replicas, decision.Desired)
			replicas = decision.Desired
		}
	}
}

// Decide returns the decision for observation, made on a copy of the history.
func (s Sync) Decide(observation hpa.Observation) hpa.Decision {
	return s.decideWith(observation, s.CopyHistory())
}

func (s Sync) decideWith(observation hpa.Observation, history *hpa.History) hpa.Decision {
	decision, err := s.decide(s.Autoscaler, observation, history)
	if err != nil {
		s.T.Fatalf("a valid observation was rejected: %v", err)
	}
	return decision
}

// CopyHistory returns the history after a round trip through JSON.
func (s Sync) CopyHistory() *hpa.History {
	restored := &hpa.History{}
	data, err := json.Marshal(s.History)
	if err == nil {
		err = json.Unmarshal(data, restored)
	}
	if err != nil {
		s.T.Fatalf("copying the history: %v", err)
	}
	return restored
}

// CopyObservation returns a deep copy of the observation's pods and readings.
func (s Sync) CopyObservation() hpa.Observation {
	observation := s.Observation
	observation.Pods, observation.Readings = slices.Clone(observation.Pods), slices.Clone(observation.Readings)
	for i, pod := range observation.Pods {
		observation.Pods[i] = pod.DeepCopy()
	}
	for i := range observation.Readings {
		reading := &observation.Readings[i]
		reading.MilliValues, reading.Samples = slices.Clone(reading.MilliValues), slices.Clone(reading.Samples)
		for j, sample := range reading.Samples {
			if sample != nil {
				reading.Samples[j] = new(*sample)
			}
		}
	}
	return observation
}

// CheckBounds checks that a paused workload stays at zero, that any other ends within its bounds,
// and that the decision has a reason and an explanation.
func (s Sync) CheckBounds() {
	decision, bounds := s.Decide(s.Observation), s.Autoscaler.BoundsAt(s.Observation.Now)
	if decision.Reason == hpa.ReasonScalingDisabled && decision.Current == 0 {
		bounds = hpa.Bounds{}
	}
	if decision.Desired < bounds.MinReplicas || decision.Desired > bounds.MaxReplicas {
		s.T.Fatalf("the count is outside %+v: %v", bounds, decision)
	}
	if decision.Reason == "" || len(decision.Explain()) == 0 {
		s.T.Fatalf("the decision has no reason or no explanation: %+v", decision)
	}
}

// CheckMonotonic checks that more load never gives fewer replicas.
func (s Sync) CheckMonotonic() {
	increased := s.CopyObservation()
	for _, reading := range increased.Readings {
		increment := max(0, MilliValues().Draw(s.T, "increment"))
		for i := range reading.MilliValues {
			reading.MilliValues[i] += increment
		}
		for _, sample := range reading.Samples[:rapid.IntRange(0, len(reading.Samples)).Draw(s.T, "increased pods")] {
			if sample != nil {
				sample.MilliValue += increment
			}
		}
	}
	before, after := s.Decide(s.Observation), s.Decide(increased)
	if after.Recommended < before.Recommended || after.Desired < before.Desired {
		s.T.Fatalf("more load gave fewer replicas:\nbefore: %v\nafter: %v", before, after)
	}
}

// CheckFailedMetric checks that only the maximum lowers the count while a metric with no fallback fails.
func (s Sync) CheckFailedMetric() {
	index := slices.IndexFunc(s.Config.Metrics, func(c hpa.MetricConfig) bool { return c.Fallback == nil })
	if index < 0 {
		return
	}
	observation := s.CopyObservation()
	observation.Readings[index] = hpa.Reading{Err: ErrMetricUnavailable}
	decision := s.Decide(observation)
	if decision.Desired < min(observation.Replicas, s.Autoscaler.BoundsAt(observation.Now).MaxReplicas) {
		s.T.Fatalf("scaled down although metric %d failed: %v", index, decision)
	}
}

// CheckOrderIndependent checks that neither the order of pods and series nor a finished pod affects the decision.
func (s Sync) CheckOrderIndependent() {
	observation := s.CopyObservation()
	phase := rapid.SampledFrom([]corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}).Draw(s.T, "phase")
	observation.Pods = append(observation.Pods, &corev1.Pod{Status: corev1.PodStatus{Phase: phase}})
	slices.Reverse(observation.Pods)
	for i := range observation.Readings {
		reading := &observation.Readings[i]
		if len(reading.Samples) > 0 {
			reading.Samples = append(reading.Samples, &hpa.Sample{MilliValue: 5000})
		}
		slices.Reverse(reading.Samples)
		slices.Reverse(reading.MilliValues)
	}
	if expected, actual := s.Decide(s.Observation).String(), s.Decide(observation).String(); actual != expected {
		s.T.Fatalf("the decision changed:\nexpected: %s\nactual: %s", expected, actual)
	}
}

// CheckInputUnchanged checks that deciding does not modify the observation.
func (s Sync) CheckInputUnchanged() {
	observation := s.CopyObservation()
	s.Decide(observation)
	if !reflect.DeepEqual(observation, s.Observation) {
		s.T.Fatalf("the observation was modified: %+v", observation)
	}
}
