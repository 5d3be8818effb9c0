package balancer

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Ease slows the shrinking in a decision that [Place] made for the same targets.
// Growing targets get their new count at once. For each replica that is not yet
// available where it belongs, a shrinking target keeps one, up to its
// CurrentReplicas and its maximum. Available pods are kept first, and stuck pods
// never.
func Ease(decision Decision, targets []Target) (Decision, error) {
	states, err := newTargetStates(targets)
	if err != nil {
		return Decision{}, err
	}
	sameTarget := func(p Placement, s targetState) bool { return p.Name == s.Name }
	if !slices.EqualFunc(decision.Targets, states, sameTarget) {
		return Decision{}, field.Invalid(field.NewPath("decision", "Targets"), field.OmitValueType{}, "must name each target once, in sorted order")
	}
	decision.Targets = slices.Clone(decision.Targets)
	return ease(decision, states)
}

func ease(decision Decision, states []targetState) (Decision, error) {
	// missingAvailable is how many more available pods the shares call for, and
	// missingInShrinking how many of those belong to targets that are shrinking.
	var missingAvailable, missingInShrinking int64
	for i, p := range decision.Targets {
		current := states[i].CurrentReplicas
		if current == nil {
			return Decision{}, field.Required(states[i].path("CurrentReplicas"), "easing needs it")
		}
		serving := min(p.Replicas, p.Pods.Available)
		shortfall := int64(p.Replicas-p.Held-p.Fallback) - int64(serving)
		missingAvailable += shortfall
		if *current > p.Replicas-p.Held {
			missingInShrinking += max(0, shortfall)
		}
	}
	for i := range decision.Targets {
		p := &decision.Targets[i]
		missingAvailable -= p.hold(missingAvailable, min(*states[i].CurrentReplicas, p.Pods.Available), states[i].limit)
	}
	// A source whose pods turn unready in mid-move keeps them, since they may be back
	// before the destination is up. A plain scale-down does not wait for unready pods.
	missingAvailable -= missingInShrinking
	for i := range decision.Targets {
		p := &decision.Targets[i]
		missingAvailable -= p.hold(missingAvailable, *states[i].CurrentReplicas-p.Pods.Stuck, states[i].limit)
	}
	return decision, nil
}

// hold raises the count by up to n, but not above keepable or limit, and returns by how much.
func (p *Placement) hold(n int64, keepable int32, limit int64) int64 {
	n = min(n, min(int64(keepable), limit)-int64(p.Replicas))
	if n <= 0 {
		return 0
	}
	p.Replicas += int32(n)
	p.Held += int32(n)
	p.Reason = ReasonEasing
	return n
}
