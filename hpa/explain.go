package hpa

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// String explains the decision in one line, for an event or a log.
func (d Decision) String() string {
	return fmt.Sprintf("%d -> %d replicas: %s", d.Current, d.Desired, strings.Join(d.Explain(), "; "))
}

// Explain returns a line for each proposal, and then one for each later step that
// affected the count. The wording may change; programs should read the Reasons.
func (d Decision) Explain() []string {
	var lines []string
	for _, p := range d.Proposals {
		lines = append(lines, p.String())
	}
	switch {
	case d.Err != nil && len(d.Proposals) == 0:
		lines = append(lines, fmt.Sprintf("held at %d: %v", d.Current, d.Err))
	case d.Err != nil:
		lines = append(lines, fmt.Sprintf("held at %d: a failed metric may need these replicas", d.Current))
	}
	steps := []Step{d.Stabilized, d.Activated, d.Limited}
	if d.Limited.Reason == "" {
		steps = []Step{{d.Desired, d.Reason}}
	}
	count := d.Recommended
	for _, step := range steps {
		switch {
		case step.Reason == ReasonScalingDisabled:
			lines = append(lines, step.Reason.describe())
		case step.Reason == ReasonScheduledMaximum && count == 0 && step.Replicas == 0:
			lines = append(lines, d.describe(step.Reason))
		case step.Replicas != count:
			lines = append(lines, fmt.Sprintf("%d becomes %d: %s", count, step.Replicas, d.describe(step.Reason)))
			count = step.Replicas
		}
	}
	return lines
}

// describe names the schedule behind a bound. It also tells a direction that is turned off from a rate that waiting would lift,
// which Kubernetes gives the same reason.
func (d *Decision) describe(reason Reason) string {
	switch b := d.behavior; {
	case reason == ReasonScheduledMinimum:
		return fmt.Sprintf("schedule %q allows no fewer", d.Bounds.MinSchedule)
	case reason == ReasonScheduledMaximum:
		return fmt.Sprintf("schedule %q allows no more", d.Bounds.MaxSchedule)
	case b == nil:
	case reason == ReasonScaleUpLimit && *b.ScaleUp.SelectPolicy == autoscalingv2.DisabledPolicySelect:
		return "behavior.scaleUp.selectPolicy is Disabled"
	case reason == ReasonScaleDownLimit && *b.ScaleDown.SelectPolicy == autoscalingv2.DisabledPolicySelect:
		return "behavior.scaleDown.selectPolicy is Disabled"
	}
	return reason.describe()
}

// String explains the proposal in one line, as in
// "cpu is 90% of requests, target 50%, over 4 ready pods: asks for 8".
func (p Proposal) String() string {
	m := p.Metric
	switch {
	case p.Failed() && m != nil && p.Reason == m.failure:
		return fmt.Sprintf("%s failed: %v", m, p.Err)
	case p.Failed():
		return fmt.Sprintf("%s failed: %v%s", m, p.Err, p.Reason.formatSuffix())
	case p.Err != nil:
		return fmt.Sprintf("%s failed: %v: falls back to %d", m, p.Err, p.Replicas)
	case m == nil:
		return fmt.Sprintf("%s asks for %d%s", m, p.Replicas, p.Reason.formatSuffix())
	}
	var line string
	switch {
	case m.targetType == autoscalingv2.UtilizationMetricType:
		line = fmt.Sprintf("%s is %d%% of requests, target %d%%, %s", m, p.Utilization, m.target, p.describePods())
	case m.perPod:
		line = fmt.Sprintf("%s averages %s, target %s, %s", m, m.formatAmount(p.MilliValue), m.formatAmount(m.target), p.describePods())
	case m.targetType == autoscalingv2.ValueMetricType:
		line = fmt.Sprintf("%s is %s, target %s, %s", m, m.formatAmount(p.MilliValue), m.formatAmount(m.target), p.describePods())
	default:
		line = fmt.Sprintf("%s is %s, target %s a replica", m, m.formatAmount(p.MilliValue), m.formatAmount(m.target))
	}
	line += fmt.Sprintf(": asks for %d", p.Replicas)
	if p.Reason == ReasonAboveTarget || p.Reason == ReasonBelowTarget {
		return line // the values already show it
	}
	return line + p.Reason.formatSuffix()
}

// formatSuffix returns the description in parentheses, or "" for an empty reason.
func (r Reason) formatSuffix() string {
	if r == "" {
		return ""
	}
	return " (" + r.describe() + ")"
}

// formatAmount avoids a Quantity's own spelling where it is hard to read: 12500m
// requests, or an average of memory in thousandths of a byte.
func (m *Metric) formatAmount(milli int64) string {
	const mebibyte = 1000 << 20
	switch {
	case m.resource == corev1.ResourceMemory && milli >= 10*mebibyte:
		return fmt.Sprintf("%dMi", milli/mebibyte)
	case m.resource == corev1.ResourceCPU:
		return fmt.Sprintf("%dm", milli)
	}
	return strings.TrimSuffix(strings.TrimRight(m.quantity(milli).AsDec().String(), "0"), ".")
}

// describePods calls the measured pods ready only if their Ready conditions were read
// and are all True. Per-pod metrics other than CPU do not read that condition.
func (p *Proposal) describePods() string {
	adjective, noun := "ready", "pods"
	if p.measuredUnreadyCount > 0 || p.Metric.perPod && p.Metric.resource != corev1.ResourceCPU {
		adjective = "measured"
	}
	if p.Pods.Ready == 1 {
		noun = "pod"
	}
	line := fmt.Sprintf("over %d %s %s", p.Pods.Ready, adjective, noun)
	if p.measuredUnreadyCount > 0 {
		line += fmt.Sprintf(" (%d not ready)", p.measuredUnreadyCount)
	}
	if p.Pods.Unready > 0 {
		line += fmt.Sprintf(", %d unready", p.Pods.Unready)
	}
	if p.Pods.Missing > 0 {
		line += fmt.Sprintf(", %d with no sample", p.Pods.Missing)
	}
	return line
}

// describe returns the reason as a phrase, or its own text if there is none, as for a caller's reason.
func (r Reason) describe() string {
	switch r {
	case ReasonScalingDisabled:
		return "paused, because someone else scaled the workload to zero"
	case ReasonAboveMaxReplicas, ReasonTooManyReplicas:
		return "maxReplicas allows no more"
	case ReasonBelowMinReplicas, ReasonTooFewReplicas:
		return "minReplicas allows no fewer"
	case ReasonWithinTolerance:
		return "within the tolerance"
	case ReasonAlreadySized:
		return "the count already fits this load"
	case ReasonUnmeasuredPods:
		return "the pods that are not measured could make up the difference"
	case ReasonStableWindow:
		return "by the mean of the stable window"
	case ReasonPanicking:
		return "the peak of a panic"
	case ReasonForecast:
		return "the forecast load, with headroom"
	case ReasonRecentPeak:
		return "the recent peak load, with headroom"
	case ReasonPresentLoad:
		return "the present load, which exceeds the forecast"
	case ReasonWarmingUp:
		return "the recent peak load, as the forecast has under a day of history"
	case ReasonDrainDeadline:
		return "empties the backlog by its deadline"
	case ReasonDeadlineUnreachable:
		return "the backlog cannot be emptied by its deadline"
	case ReasonReadyForNewScale:
		return "no recent recommendation limits the change"
	case ReasonScaleUpStabilized:
		return "the scale-up window has a lower recommendation"
	case ReasonScaleDownStabilized:
		return "the scale-down window has a higher recommendation"
	case ReasonActive:
		return "a metric is over its activation threshold"
	case ReasonCoolingDown:
		return "the cooldown has not passed"
	case ReasonIdle:
		return "no metric is over its activation threshold"
	case ReasonDesiredWithinRange:
		return "no limit applies"
	case ReasonScaleUpLimit:
		return "the scale-up rate allows no more for now"
	case ReasonScaleDownLimit:
		return "the scale-down rate allows no fewer for now"
	case succeededGetScale:
		return "the workload's scale was read"
	case scaledToZero:
		return "the autoscaler scaled the workload to zero, and will scale it up again"
	case notScaledToZero:
		return "the autoscaler's last scale was not to zero"
	}
	return string(r)
}
