package hpa

import "time"

// Activate is an optional stage between [Autoscaler.Stabilize] and
// [Autoscaler.Limit], called once in each sync. As in KEDA, it decides between zero
// and one replica, and leaves higher counts to the metrics. It needs minReplicas 0
// and the settings named at [Config.Cooldown]. Where it changes nothing, it returns
// desired with no Reason.
//
// The workload runs while any Object or External metric is over its threshold, and
// for the cooldown after that. Then it goes to zero, whatever the per-pod metrics
// and the scale-down window ask for. A failed metric does not scale up from zero, and
// restarts the cooldown of one that runs. A fallback or a proposal of the caller's
// own is active if it asks for any replicas.
func (a *Autoscaler) Activate(now time.Time, current, desired int32, proposals []Proposal, history *History) Step {
	history = history.advance(now, current)
	if !a.activates || a.getBounds(now).MinReplicas > 0 {
		history.lastActive = history.now // so that turning it on starts a whole cooldown
		return Step{Replicas: desired}
	}
	active, failed := false, false
	for i := range proposals {
		switch p := &proposals[i]; {
		case p.Failed():
			failed = true
		case p.Metric == nil || p.Reason == ReasonFallingBack:
			active = active || p.Replicas > 0
		case !p.Metric.perPod:
			active = active || p.MilliValue > p.Metric.threshold
		}
	}
	if active || failed && current > 0 {
		history.lastActive = history.now
	}

	step := Step{0, ReasonIdle}
	switch {
	case active:
		step = Step{max(1, desired), ReasonActive}
	case current > 0 && (failed || time.Duration(history.now-history.lastActive) < a.cooldown):
		step = Step{max(1, desired), ReasonCoolingDown}
	}
	if step.Replicas == desired {
		step.Reason = ""
	}
	return step
}
