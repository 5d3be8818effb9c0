package scheduler

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// hardPodAffinityWeight is the score that an existing pod's required affinity gives to a pod that it selects.
const hardPodAffinityWeight = 1

type termKind int

const (
	requiredAffinity termKind = iota
	requiredAntiAffinity
	preferredTerm
)

// affinityTerm is a term of pod affinity or anti-affinity.
type affinityTerm struct {
	owner       *Class
	kind        termKind
	selector    podSelector
	topologyKey string
	// weight is negative for preferred anti-affinity, and zero for required anti-affinity.
	weight int
}

func (c *Class) parseAffinityTerms() error {
	affinity := c.pod.Spec.Affinity
	if affinity == nil {
		return nil
	}
	var errs []error
	if terms := affinity.PodAffinity; terms != nil {
		for _, term := range terms.RequiredDuringSchedulingIgnoredDuringExecution {
			errs = append(errs, c.addAffinityTerm(term, requiredAffinity, hardPodAffinityWeight))
		}
		for _, term := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			errs = append(errs, c.addAffinityTerm(term.PodAffinityTerm, preferredTerm, int(term.Weight)))
		}
	}
	if terms := affinity.PodAntiAffinity; terms != nil {
		for _, term := range terms.RequiredDuringSchedulingIgnoredDuringExecution {
			errs = append(errs, c.addAffinityTerm(term, requiredAntiAffinity, 0))
		}
		for _, term := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			errs = append(errs, c.addAffinityTerm(term.PodAffinityTerm, preferredTerm, -int(term.Weight)))
		}
	}
	return errors.Join(errs...)
}

func (c *Class) addAffinityTerm(term corev1.PodAffinityTerm, kind termKind, weight int) error {
	selector, err := newPodSelector(c.pod, term)
	if err != nil {
		return fmt.Errorf("spec.affinity: term with topologyKey %q: %w", term.TopologyKey, err)
	}
	c.affinityTerms = append(c.affinityTerms, &affinityTerm{c, kind, selector, term.TopologyKey, weight})
	return nil
}

// listIncomingTerms returns the terms of all classes that select the class.
func (s *Scheduler) listIncomingTerms(class *Class) []*affinityTerm {
	for _, term := range s.affinityTerms[class.checkedTermCount:] {
		if term.selector.matches(class) {
			class.incomingTerms = append(class.incomingTerms, term)
		}
	}
	class.checkedTermCount = len(s.affinityTerms)
	return class.incomingTerms
}

// affinityFilter is the InterPodAffinity filter for one pod.
type affinityFilter struct {
	// A feasible node has a positive count in each of required, and in none of forbidden.
	required, forbidden []domainCounts
	// isFirstPod is set if the pod satisfies its own terms and no assigned pod does. Its node then
	// needs only the topology keys.
	isFirstPod bool
}

func (s *Scheduler) newAffinityFilter(class *Class) affinityFilter {
	var filter affinityFilter
	for _, term := range s.listIncomingTerms(class) {
		if term.kind == requiredAntiAffinity && len(term.owner.podCounts) > 0 {
			filter.forbidden = append(filter.forbidden, countPodsByDomain(term.topologyKey, term.owner))
		}
	}
	var requiredTerms []*affinityTerm
	for _, term := range class.affinityTerms {
		switch term.kind {
		case requiredAntiAffinity:
			filter.forbidden = append(filter.forbidden, countPodsByDomain(term.topologyKey, s.listMatchingClasses(&term.selector)...))
		case requiredAffinity:
			requiredTerms = append(requiredTerms, term)
		}
	}
	if len(requiredTerms) == 0 {
		return filter
	}
	// Only a pod that matches all required terms counts for any of them.
	matchesAllTerms := func(other *Class) bool {
		return !slices.ContainsFunc(requiredTerms, func(term *affinityTerm) bool { return !term.selector.matches(other) })
	}
	targets := sliceutil.Filter(s.listMatchingClasses(&requiredTerms[0].selector), matchesAllTerms)
	filter.isFirstPod = matchesAllTerms(class)
	for _, term := range requiredTerms {
		counts := countPodsByDomain(term.topologyKey, targets...)
		filter.required = append(filter.required, counts)
		filter.isFirstPod = filter.isFirstPod && len(counts.byValue) == 0
	}
	return filter
}

func (f *affinityFilter) accepts(node *Node) bool {
	for _, counts := range f.forbidden {
		if count, _ := counts.lookUp(node); count > 0 {
			return false
		}
	}
	for _, counts := range f.required {
		count, hasKey := counts.lookUp(node)
		if !hasKey || count == 0 && !f.isFirstPod {
			return false
		}
	}
	return true
}

// scorePodAffinity is the InterPodAffinity score. It returns nil if no term applies.
func (s *Scheduler) scorePodAffinity(class *Class, nodes []*Node) []int64 {
	var scores []int64
	addTerm := func(term *affinityTerm, classes ...*Class) {
		if scores == nil {
			scores = make([]int64, len(nodes))
		}
		counts := countPodsByDomain(term.topologyKey, classes...)
		for index, node := range nodes {
			count, _ := counts.lookUp(node)
			scores[index] += int64(count * term.weight)
		}
	}
	for _, term := range class.affinityTerms {
		if term.kind == preferredTerm {
			addTerm(term, s.listMatchingClasses(&term.selector)...)
		}
	}
	for _, term := range s.listIncomingTerms(class) {
		if term.weight != 0 && len(term.owner.podCounts) > 0 {
			addTerm(term, term.owner)
		}
	}
	if scores == nil {
		return nil
	}
	lowest, highest := slices.Min(scores), slices.Max(scores)
	for index, score := range scores {
		scores[index] = maxScore * (score - lowest) / max(1, highest-lowest)
	}
	return scores
}
