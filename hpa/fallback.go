package hpa

import (
	"math"
	"time"
)

// FallBack is an optional stage after [Metric.Propose], called once in each sync.
// It counts the metric's failures in a row, and once its [Fallback] is due, puts
// that count in place of a failed proposal. Without one it returns p.
//
// The other metrics may still ask for more, and stabilization and limits apply.
func (m *Metric) FallBack(observation Observation, p Proposal, history *History) Proposal {
	if m.fallback == nil {
		return p
	}
	history = history.advance(observation.Now, observation.Replicas)
	state := history.getMetricState(m)
	// At zero there are no pods to measure, and that must not cause a scale-up.
	if p.Err == nil || m.perPod && observation.Replicas == 0 {
		state.failures = 0
		return p
	}
	if state.failures == 0 {
		state.failingSince = history.now
	}
	state.failures = min(state.failures, math.MaxInt32-1) + 1
	if state.failures <= m.fallback.FailureThreshold || time.Duration(history.now-state.failingSince) < m.fallback.After {
		return p
	}

	p.Replicas, p.Reason = m.fallback.Replicas, ReasonFallingBack
	switch m.fallback.Mode {
	case FallbackCurrentReplicas:
		p.Replicas = observation.Replicas
	case FallbackCurrentReplicasIfHigher:
		p.Replicas = max(p.Replicas, observation.Replicas)
	case FallbackCurrentReplicasIfLower:
		p.Replicas = min(p.Replicas, observation.Replicas)
	}
	return p
}
