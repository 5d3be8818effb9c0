package hpa

import (
	"cmp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/autoscale/autoscale/internal/saturate"
)

// A Proposal is the count that one metric asks for.
type Proposal struct {
	// Metric is nil in a proposal of the caller's own, such as one from [ProposeDrain].
	Metric *Metric
	// Replicas is the current count if the metric failed.
	Replicas int32
	// Utilization is the Ready pods' usage as a whole percentage of their
	// requests, for a Utilization target.
	Utilization int32
	Reason      Reason
	// Err is why the metric has no value. It stays set under a fallback.
	Err error
	// MilliValue is the Ready pods' average, or an Object or External metric's
	// total, in thousandths.
	MilliValue int64
	// Pods is the census that the proposal rests on.
	Pods PodCounts

	measuredUnreadyCount int32
}

// Failed reports whether the proposal has no count to offer.
func (p Proposal) Failed() bool { return p.Err != nil && p.Reason != ReasonFallingBack }

// Propose is the second stage: it scales the count by the ratio of the metric to
// its target. A metric that is above its target never proposes fewer replicas
// than the workload has, nor one that is below it more. A negative value is no load.
func (m *Metric) Propose(observation Observation, census Census) Proposal {
	if err := m.validateObservation(&observation); err != nil {
		return Proposal{Metric: m, Replicas: observation.Replicas, Reason: m.failure, Err: err}
	}
	var p Proposal
	m.propose(&observation, &census, &p)
	return p
}

func (m *Metric) propose(observation *Observation, census *Census, p *Proposal) {
	reading := &observation.Readings[m.index]
	p.Metric, p.Pods = m, PodCounts{census.counts[Ready], census.counts[Unready], census.counts[Missing], census.counts[Ignored]}
	p.measuredUnreadyCount = census.measuredUnreadyCount
	switch {
	case m.specErr != nil:
		p.Err = m.specErr
	case reading.Err != nil:
		p.Err = reading.Err
	case census.err != nil:
		p.Err = census.err
	case m.perPod:
		p.Err = m.proposePerPod(observation.Replicas, census, p)
	default:
		p.Err = m.proposeForWorkload(observation.Replicas, reading.MilliValues, p)
	}
	if p.Err != nil {
		p.Replicas, p.Reason = observation.Replicas, m.failure
	}
}

func (m *Metric) proposePerPod(current int32, census *Census, p *Proposal) error {
	pods := p.Pods
	switch {
	case pods.liveCount() == 0:
		return ErrNoPods
	case pods.Ready == 0:
		return ErrNoSamples
	}
	p.MilliValue = census.usage.div(toInt128(int64(pods.Ready)))

	// The level of a set of pods is usage/weight, in the target's unit.
	usage, busy := census.usage, m.target
	weights := [...]int128{Ready: toInt128(int64(pods.Ready)), Unready: toInt128(int64(pods.Unready)), Missing: toInt128(int64(pods.Missing))}
	level := p.MilliValue
	if m.targetType == autoscalingv2.UtilizationMetricType {
		usage, weights, busy = usage.mul(100), census.requests, max(100, m.target)
		if weights[Ready] == (int128{}) {
			return &requestError{resource: m.resource}
		}
		level = usage.div(weights[Ready])
		p.Utilization = saturate.Int32(level)
	}

	// Impute to the other pods the value that most dampens the change.
	direction := cmp.Compare(level, m.target)
	counted, weight := pods.Ready+pods.Missing, weights[Ready].add(weights[Missing])
	if direction > 0 {
		counted, weight = counted+pods.Unready, weight.add(weights[Unready])
	} else {
		usage = usage.add(weights[Missing].mul(busy))
	}
	imputed := level
	if direction != 0 && counted > pods.Ready {
		imputed = usage.div(weight)
	}

	level, imputed = max(0, level), max(0, imputed)
	switch {
	case !m.tolerance.contains(imputed, toInt128(m.target)) && cmp.Compare(imputed, m.target) == direction:
		p.Replicas, p.Reason = m.scale(current, imputed, counted)
	case m.tolerance.contains(level, toInt128(m.target)):
		p.Replicas, p.Reason = current, ReasonWithinTolerance
	default:
		p.Replicas, p.Reason = current, ReasonUnmeasuredPods
	}
	return nil
}

// proposeForWorkload handles a metric that has one value for the whole workload.
func (m *Metric) proposeForWorkload(current int32, values []int64, p *Proposal) error {
	if len(values) == 0 {
		return ErrNoValue
	}
	var total int128
	for _, value := range values {
		total = total.add(toInt128(value))
	}
	p.MilliValue = total.clampToInt64()
	value, goal := max(0, p.MilliValue), toInt128(m.target)
	averaged := m.targetType == autoscalingv2.AverageValueMetricType
	if averaged || current == 0 {
		goal = goal.mul(int64(current))
	}
	switch {
	case m.tolerance.contains(value, goal):
		p.Replicas, p.Reason = current, ReasonWithinTolerance
	case averaged || current == 0:
		p.Replicas = saturate.Int32(saturate.MulDivCeil(value, 1, m.target))
		p.Reason = getDirectionReason(current, p.Replicas)
	case p.Pods.liveCount() == 0:
		return ErrNoPods
	case p.Pods.Ready == 0 && value < m.target:
		// Scaling no pods by the ratio would give zero, whatever the load.
		p.Replicas, p.Reason = m.scale(current, value, current)
	default:
		p.Replicas, p.Reason = m.scale(current, value, p.Pods.Ready)
		if p.Replicas == current && value > m.target && p.Pods.Unready > 0 {
			p.Reason = ReasonUnmeasuredPods
		}
	}
	return nil
}

// scale returns the count that brings a level, measured over some pods, to the
// target. Those pods may be more or fewer than current, so the count is kept from
// moving against the level.
func (m *Metric) scale(current int32, level int64, pods int32) (int32, Reason) {
	replicas := saturate.Int32(saturate.MulDivCeil(level, int64(pods), m.target))
	if level > m.target {
		replicas = max(replicas, current)
	} else {
		replicas = min(replicas, current)
	}
	return replicas, getDirectionReason(current, replicas)
}

func getDirectionReason(from, to int32) Reason {
	switch {
	case to > from:
		return ReasonAboveTarget
	case to < from:
		return ReasonBelowTarget
	}
	return ReasonAlreadySized
}
