package balancer

import (
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A targetState is a target while replicas are being placed. Counts are int64 so that
// their sums cannot overflow.
type targetState struct {
	*Target
	pods   Summary
	limit  int64
	weight int64
	placed int64 // includes copies
	copies int64
}

// Place divides replicas among targets, with fallback for the stuck pods in
// summaries, which is keyed by target name. It does not read Target.Pods. A
// target with no summary has no pods.
func Place(replicas int32, targets []Target, policy Policy, summaries map[string]Summary) (Decision, error) {
	states, err := newTargetStates(targets)
	if err != nil {
		return Decision{}, err
	}
	if name, found := findUnknownKey(states, summaries); found {
		return Decision{}, field.NotFound(field.NewPath("summaries"), name)
	}
	for i := range states {
		s := &states[i]
		s.pods = summaries[s.Name]
		if err := s.pods.validate(s.Name); err != nil {
			return Decision{}, err
		}
	}
	return place(replicas, states, policy)
}

// newTargetStates returns the targets at their minimums, sorted by name.
func newTargetStates(targets []Target) ([]targetState, error) {
	if len(targets) == 0 {
		return nil, field.Required(field.NewPath("targets"), "")
	}
	states := make([]targetState, len(targets))
	for i := range targets {
		target := &targets[i]
		if target.Name == "" {
			return nil, field.Required(field.NewPath("targets").Index(i).Child("Name"), "")
		}
		states[i] = targetState{Target: target, limit: math.MaxInt32, placed: int64(target.MinReplicas)}
		if target.MaxReplicas != nil {
			states[i].limit = int64(*target.MaxReplicas)
		}
	}
	slices.SortFunc(states, func(a, b targetState) int { return strings.Compare(a.Name, b.Name) })
	for i := range states {
		if i > 0 && states[i].Name == states[i-1].Name {
			return nil, field.Duplicate(field.NewPath("targets"), states[i].Name)
		}
		if err := states[i].validate(); err != nil {
			return nil, err
		}
	}
	return states, nil
}

func findTarget(states []targetState, name string) (int, bool) {
	return slices.BinarySearchFunc(states, name, func(s targetState, name string) int { return strings.Compare(s.Name, name) })
}

// findUnknownKey returns the first key, in sorted order, that names no target.
func findUnknownKey[V any](states []targetState, byName map[string]V) (string, bool) {
	known := 0
	for i := range states {
		if _, ok := byName[states[i].Name]; ok {
			known++
		}
	}
	if known < len(byName) {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if _, found := findTarget(states, name); !found {
				return name, true
			}
		}
	}
	return "", false
}

func place(replicas int32, states []targetState, policy Policy) (Decision, error) {
	if replicas < 0 {
		return Decision{}, field.Invalid(field.NewPath("replicas"), replicas, notNegative)
	}
	remaining := int64(replicas)
	for i := range states {
		remaining -= states[i].placed
	}
	decision := Decision{Missing: max(0, -remaining)}
	var err error
	switch {
	case (len(policy.Proportions) == 0) == (len(policy.Priorities) == 0):
		err = field.Required(field.NewPath("policy"), "exactly one of Proportions and Priorities")
	case len(policy.Priorities) > 0:
		decision.Overflow, err = placeByPriority(max(0, remaining), states, policy.Priorities)
	default:
		decision.Overflow, err = placeByProportion(max(0, remaining), states, policy.Proportions)
	}
	if err != nil {
		return Decision{}, err
	}
	decision.Targets = make([]Placement, len(states))
	for i := range states {
		s := &states[i]
		decision.Targets[i] = Placement{Name: s.Name, Replicas: int32(s.placed), Fallback: int32(s.copies), Reason: s.reason(), Pods: s.pods}
	}
	return decision, nil
}

// placeByPriority returns the overflow. Copies go only down the list.
func placeByPriority(remaining int64, states []targetState, order []string) (int64, error) {
	listed := make([]bool, len(states))
	var copies int64
	for position, name := range order {
		i, found := findTarget(states, name)
		if !found {
			return 0, field.NotFound(field.NewPath("policy", "Priorities").Index(position), name)
		}
		if listed[i] {
			return 0, field.Duplicate(field.NewPath("policy", "Priorities").Index(position), name)
		}
		listed[i] = true
		s := &states[i]
		remaining -= s.assign(remaining)
		s.copies = s.assign(copies)
		copies += s.fallbackReplicas() - s.copies
	}
	return remaining + copies, nil
}

// placeByProportion returns the overflow. Copies go only to targets with no stuck pod.
func placeByProportion(remaining int64, states []targetState, weights map[string]int32) (int64, error) {
	if name, found := findUnknownKey(states, weights); found {
		return 0, field.NotFound(field.NewPath("policy", "Proportions"), name)
	}
	for i := range states {
		s := &states[i]
		s.weight = int64(weights[s.Name])
		if s.weight < 0 {
			return 0, field.Invalid(field.NewPath("policy", "Proportions").Key(s.Name), s.weight, notNegative)
		}
	}
	if overflow := apportion(remaining, states); overflow > 0 {
		return overflow, nil
	}
	var copies int64
	for i := range states {
		s := &states[i]
		copies += s.fallbackReplicas()
		if s.pods.Stuck > 0 {
			s.weight = 0
		}
		s.copies = -s.placed
	}
	overflow := apportion(copies, states)
	for i := range states {
		states[i].copies += states[i].placed
	}
	return overflow, nil
}

// assign places up to n more replicas, and returns how many fit under the limit.
func (s *targetState) assign(n int64) int64 {
	n = min(n, s.limit-s.placed)
	s.placed += n
	return n
}

// fallbackReplicas is how many of the target's replicas need a copy elsewhere. Once one pod is
// stuck, those that are yet to be created are expected to stick too.
func (s *targetState) fallbackReplicas() int64 {
	if s.pods.Stuck == 0 {
		return 0
	}
	return max(0, s.placed-int64(s.pods.Total-s.pods.Stuck))
}

func (s *targetState) reason() Reason {
	switch {
	case s.copies > 0:
		return ReasonFallback
	case s.placed == s.limit:
		return ReasonMaximum
	case s.placed > 0 && s.placed == int64(s.MinReplicas):
		return ReasonMinimum
	}
	return ReasonPolicy
}
