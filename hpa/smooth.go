package hpa

import (
	"time"

	"github.com/autoscale/autoscale/internal/saturate"
)

// Smooth is an optional stage after [Metric.Propose], called once in each sync. It
// applies Knative's two [Windows]. Without them, or if p failed, it returns p.
//
// The count follows the mean load of the syncs in the stable window. When the mean
// in the short panic window calls for twice the ready pods, a panic begins: the
// count follows the higher of the two means and never falls, until a stable window
// has passed without such a burst. A metric with no history starts in a panic if
// more than one pod is ready, as one reading is too little for scaling down.
//
// The count never falls further than p itself asks, so the tolerance and the
// imputation for missing and unready pods still apply to a scale-down.
func (m *Metric) Smooth(observation Observation, p Proposal, history *History) Proposal {
	if m.windows == nil || p.Err != nil {
		return p
	}
	history = history.advance(observation.Now, observation.Replicas)
	state, now, ready := history.getMetricState(m), history.now, p.Pods.Ready
	if p.Pods.liveCount() == 0 {
		ready = observation.Replicas // the caller gave no pods
	}
	if len(state.loads) == 0 && ready > 1 {
		state.panicking, state.lastBurst, state.panicPeak = true, now, min(ready, observation.Replicas)
	}
	ready = max(1, ready)

	state.loads.dropBefore(now - int64(m.windows.Stable))
	state.loads = append(state.loads, point{now, m.getTotalLoad(&p, ready)})
	stable := m.getMeanDemand(state.loads.after(now - int64(m.windows.Stable)))
	burst := m.getMeanDemand(state.loads.after(now - int64(m.windows.Panic)))
	if int64(burst)*100 >= int64(ready)*int64(m.windows.PanicThresholdPercent) {
		state.panicking, state.lastBurst = true, now
	} else if time.Duration(now-state.lastBurst) > m.windows.Stable {
		state.panicking, state.panicPeak = false, 0
	}

	smoothed := Step{stable, ReasonStableWindow}
	if state.panicking {
		state.panicPeak = max(state.panicPeak, stable, burst)
		smoothed = Step{state.panicPeak, ReasonPanicking}
	}
	switch {
	case smoothed.Replicas >= min(p.Replicas, observation.Replicas):
		p.Replicas, p.Reason = smoothed.Replicas, smoothed.Reason
	case p.Replicas > observation.Replicas:
		p.Replicas, p.Reason = observation.Replicas, smoothed.Reason
	}
	return p
}

func (m *Metric) getMeanDemand(loads timeline) int32 {
	return saturate.Int32(loads.sum().divCeil(toInt128(m.target).mul(int64(len(loads)))))
}
