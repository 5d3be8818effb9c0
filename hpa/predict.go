package hpa

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/autoscale/autoscale/internal/saturate"
)

// Predict is an optional stage after [Metric.Propose], called once in each sync. It replaces
// the proposal's count by that of the forecast package, with the metric's target as one pod's
// capacity. Without [MetricConfig.Forecast], or if p failed, it returns p.
//
// While a per-pod metric has unready or missing pods, the total load is uncertain, so the count
// does not fall further than p itself proposes.
func (m *Metric) Predict(observation Observation, p Proposal, history *History) Proposal {
	if m.forecaster == nil || p.Err != nil {
		return p
	}
	history = history.advance(observation.Now, observation.Replicas)
	// Pods with no sample are assumed to be as busy as the others.
	podCount := max(1, p.Pods.Ready+p.Pods.Missing)
	load := m.getTotalLoad(&p, podCount)
	if m.targetType == autoscalingv2.UtilizationMetricType && p.MilliValue > 0 {
		// Utilization is truncated to a whole percent, which would hide unserved load.
		load = saturate.Add(load, int64(podCount))
	}
	recommendation, err := m.forecaster.Recommend(observation.Now, float64(load), &history.getMetricState(m).forecast)
	if err != nil {
		p.Replicas, p.Reason, p.Err = observation.Replicas, m.failure, err
		return p
	}

	hasUnmeasuredPods := m.perPod && p.Pods.Unready+p.Pods.Missing > 0
	if floor := min(p.Replicas, observation.Replicas); hasUnmeasuredPods && recommendation.Replicas < floor {
		p.Replicas, p.Reason = floor, ReasonUnmeasuredPods
	} else {
		p.Replicas, p.Reason = recommendation.Replicas, Reason(recommendation.Reason)
	}
	return p
}

// getTotalLoad returns the load of the whole workload, in the unit of the target.
func (m *Metric) getTotalLoad(p *Proposal, podCount int32) int64 {
	level := p.MilliValue
	if m.targetType == autoscalingv2.UtilizationMetricType {
		level = int64(p.Utilization)
	}
	if m.perPod || m.targetType == autoscalingv2.ValueMetricType {
		level = saturate.Mul(level, int64(podCount))
	}
	return max(0, level)
}
