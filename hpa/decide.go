package hpa

import (
	"errors"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Decision is the count that a workload should have, and how it came about.
type Decision struct {
	// Current is the observed count.
	Current int32
	// Recommended is what the metrics ask for, before stabilization and limits.
	// It is Current if they were not consulted, or if a failure prevents scaling.
	Recommended int32
	// Desired is the count to write, if it differs from Current.
	Desired int32

	// Reason is that of the last stage to change the count, or else of the
	// proposal that decided.
	Reason Reason
	// Err is the failure that prevents scaling, if one does: a metric's, or
	// [Observation.PodsErr]. A failure that does not is only in Proposals.
	Err error

	// Proposals has one entry for each metric, if they were consulted.
	Proposals []Proposal
	// DecidingProposalIndex is the index of the proposal behind Recommended, or -1.
	DecidingProposalIndex int

	// Bounds are the spec's, as replaced by any schedules.
	Bounds Bounds

	// The results of the later stages. One that did not run has no Reason.
	Stabilized, Activated, Limited Step

	now            time.Time
	statusReplicas int32
	isScaledToZero bool // at zero by the autoscaler's own doing
	behavior       *autoscalingv2.HorizontalPodAutoscalerBehavior
}

// Decide runs every stage, and updates history. Call it once in each sync; if you
// then scale the workload, call [History.RecordScale].
//
// An error means that the observation is malformed. A metric that failed is no
// error: the Decision keeps the count and has the cause.
func (a *Autoscaler) Decide(observation Observation, history *History) (d Decision, err error) {
	if err := a.validateObservation(&observation, history); err != nil {
		return Decision{}, err
	}
	history = history.advance(observation.Now, observation.Replicas)
	a.conclude(&observation, a.proposeAll(&observation, history), history, &d)
	return d, nil
}

// ProposeAll is the first half of [Autoscaler.Decide]: for each metric it runs
// Classify, Propose and the optional stages. It returns no proposals if the workload
// is paused or out of bounds, or its pods are not known.
func (a *Autoscaler) ProposeAll(observation Observation, history *History) ([]Proposal, error) {
	if err := a.validateObservation(&observation, history); err != nil {
		return nil, err
	}
	return a.proposeAll(&observation, history.advance(observation.Now, observation.Replicas)), nil
}

// Conclude is the second half of [Autoscaler.Decide]: Combine, Stabilize, Activate
// and Limit. The caller may change the proposals first, or add some of their own.
// The Decision keeps the slice.
func (a *Autoscaler) Conclude(observation Observation, proposals []Proposal, history *History) (Decision, error) {
	if err := a.validateObservation(&observation, history); err != nil {
		return Decision{}, err
	}
	for i := range proposals {
		if replicas := proposals[i].Replicas; replicas < 0 {
			return Decision{}, field.Invalid(field.NewPath("proposals").Index(i).Child("Replicas"), replicas, "must not be negative")
		}
	}
	if len(proposals) == 0 && a.precheck(&observation, history).Reason == "" {
		return Decision{}, field.Required(field.NewPath("proposals"), "")
	}
	var d Decision
	a.conclude(&observation, proposals, history.advance(observation.Now, observation.Replicas), &d)
	return d, nil
}

// precheck returns the count for a workload whose metrics play no part, or else a
// Step with no Reason.
func (a *Autoscaler) precheck(observation *Observation, history *History) Step {
	bounds := a.getBounds(observation.Now)
	switch current := observation.Replicas; {
	case current == 0 && !isScaledToZero(observation, history):
		return Step{0, ReasonScalingDisabled}
	case current > bounds.MaxReplicas || bounds.MaxReplicas == 0:
		return bounds.maxStep(ReasonAboveMaxReplicas)
	case current > 0 && current < bounds.MinReplicas:
		return bounds.minStep(ReasonBelowMinReplicas)
	case observation.PodsErr == nil:
		return Step{}
	}
	return Step{observation.Replicas, getSelectorReason(observation.PodsErr)}
}

func getSelectorReason(err error) Reason {
	if errors.Is(err, ErrAmbiguousSelector) {
		return ReasonAmbiguousSelector
	}
	return ReasonInvalidSelector
}

// isScaledToZero trusts either record, since one of the two writes may have been lost.
func isScaledToZero(observation *Observation, history *History) bool {
	if observation.Replicas != 0 {
		return false
	}
	condition := findCondition(observation.Conditions, autoscalingv2.ScaledToZero)
	return history != nil && history.scaledToZero || condition != nil && condition.Status == corev1.ConditionTrue
}

func (a *Autoscaler) proposeAll(observation *Observation, history *History) []Proposal {
	if a.precheck(observation, history).Reason != "" {
		return nil
	}
	if len(history.metrics) > 0 {
		history.pruneMetrics(a.metrics)
	}
	proposals := make([]Proposal, len(a.metrics))
	for i, m := range a.metrics {
		var census Census
		m.classify(observation, &census)
		m.propose(observation, &census, &proposals[i])
		if m.key != "" { // checked here to keep the call off the usual path
			m.applyOptionalStages(observation, &proposals[i], history)
		}
	}
	return proposals
}

func (m *Metric) applyOptionalStages(observation *Observation, p *Proposal, history *History) {
	*p = m.Smooth(*observation, *p, history)
	*p = m.Predict(*observation, *p, history)
	*p = m.FallBack(*observation, *p, history)
}

func (a *Autoscaler) conclude(observation *Observation, proposals []Proposal, history *History, d *Decision) {
	current := observation.Replicas
	d.Current, d.Recommended, d.Desired, d.DecidingProposalIndex = current, current, current, -1
	d.now, d.statusReplicas, d.isScaledToZero, d.behavior = observation.Now, observation.StatusReplicas, isScaledToZero(observation, history), a.behavior
	d.Bounds = *a.getBounds(observation.Now)

	if step := a.precheck(observation, history); step.Reason != "" {
		d.Desired, d.Reason = step.Replicas, step.Reason
		history.lastActive = history.now // metrics that were not read may have been active
		if step.Reason == ReasonInvalidSelector || step.Reason == ReasonAmbiguousSelector {
			d.keepCurrentReplicas(observation.PodsErr)
		}
		return
	}

	recommendation := Combine(current, proposals)
	deciding := &proposals[recommendation.Proposal]
	d.Proposals, d.DecidingProposalIndex, d.Reason = proposals, recommendation.Proposal, deciding.Reason
	if d.Reason == "" { // a caller's proposal need not give one
		d.Reason = getDirectionReason(current, recommendation.Replicas)
	}
	if recommendation.Held {
		a.Activate(observation.Now, current, current, proposals, history) // restarts the cooldown
		d.keepCurrentReplicas(deciding.Err)
		return
	}
	d.Recommended, d.Desired = recommendation.Replicas, recommendation.Replicas
	d.Stabilized = d.applyStep(a.Stabilize(observation.Now, current, d.Desired, history))
	d.Activated = d.applyStep(a.Activate(observation.Now, current, d.Desired, proposals, history))
	d.Limited = d.applyStep(a.Limit(observation.Now, current, d.Desired, history))
}

// keepCurrentReplicas records a failure that prevents scaling. A workload at zero under
// a raised minimum still scales up, as its metrics may need pods to work at all.
func (d *Decision) keepCurrentReplicas(err error) {
	d.Err = err
	if d.Current < d.Bounds.MinReplicas {
		d.applyStep(d.Bounds.minStep(ReasonBelowMinReplicas))
	}
}

func (d *Decision) applyStep(step Step) Step {
	if step.Replicas != d.Desired {
		d.Desired, d.Reason = step.Replicas, step.Reason
	}
	return step
}
