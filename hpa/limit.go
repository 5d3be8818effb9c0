package hpa

import (
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/autoscale/autoscale/internal/saturate"
)

// Limit is the last stage: it applies the rate policies, counting the scales in
// history, and then [Autoscaler.BoundsAt]. A spec without behavior may
// double, or grow to 4, in each sync.
func (a *Autoscaler) Limit(now time.Time, current, desired int32, history *History) Step {
	history = history.advance(now, current)
	step := Step{desired, ReasonDesiredWithinRange}
	switch {
	case desired > current:
		if scaleUpLimit := a.scaleUpLimit(current, history); desired > scaleUpLimit {
			step = Step{scaleUpLimit, ReasonScaleUpLimit}
		}
	case desired < current && a.behavior != nil:
		if floor := applyPolicies(a.behavior.ScaleDown, -1, current, history); desired < floor {
			step = Step{floor, ReasonScaleDownLimit}
		}
	}
	bounds := a.getBounds(now)
	switch {
	case desired < bounds.MinReplicas && step.Replicas <= bounds.MinReplicas:
		step = bounds.minStep(ReasonTooFewReplicas)
	case desired > bounds.MaxReplicas && step.Replicas >= bounds.MaxReplicas:
		step = bounds.maxStep(ReasonTooManyReplicas)
	}
	return step.clamp(desired, bounds.MinReplicas, bounds.MaxReplicas)
}

// clamp lets the bounds overrule a rate, which matters only if the current count
// is outside them.
func (s Step) clamp(desired, low, high int32) Step {
	s.Replicas = min(max(s.Replicas, low), high)
	if s.Replicas == desired {
		s.Reason = ReasonDesiredWithinRange
	}
	return s
}

func (a *Autoscaler) scaleUpLimit(current int32, history *History) int32 {
	if a.behavior == nil {
		return saturate.Int32(max(2*int64(current), 4))
	}
	return applyPolicies(a.behavior.ScaleUp, 1, current, history)
}

// applyPolicies returns how far the rules let the count go in a direction, 1 or -1.
func applyPolicies(rules *autoscalingv2.HPAScalingRules, direction int64, current int32, history *History) int32 {
	if *rules.SelectPolicy == autoscalingv2.DisabledPolicySelect {
		return current
	}
	var chosen int64
	for i, policy := range rules.Policies {
		start := int64(saturate.Int32(int64(current) - history.getChangeWithin(seconds(policy.PeriodSeconds))))
		allowance := int64(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			// At least one pod, or a workload at zero could never scale up.
			allowance = max(1, saturate.MulDivCeil(start, allowance, 100))
		}
		change := direction*(start-int64(current)) + allowance
		if i == 0 || (change > chosen) == (*rules.SelectPolicy == autoscalingv2.MaxChangePolicySelect) {
			chosen = change
		}
	}
	return saturate.Int32(int64(current) + direction*max(0, chosen))
}
