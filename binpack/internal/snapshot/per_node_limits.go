package snapshot

import corev1 "k8s.io/api/core/v1"

// PerNodeCounter identifies something by which the pods of one node are counted: a pod selector, a
// host port or a disk. It is comparable.
type PerNodeCounter struct {
	selector  *podSelector
	exclusive exclusiveResource
}

// PerNodeLimit is the maximum value of a counter that a pod accepts on its node.
type PerNodeLimit struct {
	Counter PerNodeCounter
	Max     int
	// CountsSelf reports whether the pod itself increments Counter.
	CountsSelf bool
	// FromSpread marks the maxSkew of a spread constraint on the hostname. That limit is sufficient
	// but not necessary, because the least-loaded node may have matching pods too.
	FromSpread bool
}

func newExclusiveCounter(item exclusiveResource, hostIP string) PerNodeCounter {
	return PerNodeCounter{exclusive: exclusiveResource{conflictReason: item.conflictReason, name: item.name, hostIP: hostIP}}
}

// PerNodeLimits expresses pod's host ports, disks, and anti-affinity and spread on the hostname as
// limits that a bin-packing solver can model. MatchSelectors must have been called for pod.
func (c *Constraints) PerNodeLimits(pod *PodInfo) (limits []PerNodeLimit) {
	for _, item := range c.usage.exclusiveResources {
		if !item.readOnly {
			limits = append(limits, PerNodeLimit{Counter: newExclusiveCounter(item, item.hostIP), Max: 1, CountsSelf: true})
		}
	}
	for _, term := range c.usage.antiAffinityTerms {
		if term.topologyKey != corev1.LabelHostname {
			continue
		}
		limit := PerNodeLimit{Counter: PerNodeCounter{selector: term.selector}}
		if pod.matches.definitelyMatches(term.selector) {
			limit.Max, limit.CountsSelf = 1, true
		}
		limits = append(limits, limit)
	}
	for _, spread := range c.rules.spreadConstraints {
		if spread.IsPerNode() && !spread.isSpreadWithEmptySelector() {
			counter := PerNodeCounter{selector: spread.selector}
			limits = append(limits, PerNodeLimit{Counter: counter, Max: spread.MaxSkew, CountsSelf: spread.Selects(pod), FromSpread: true})
		}
	}
	return limits
}

// PerNodeCounters yields the counters that the pod increments on its node, possibly with duplicates.
// MatchSelectors must have been called for the pod.
func (p *PodInfo) PerNodeCounters(yield func(PerNodeCounter) bool) {
	for _, item := range p.usage.exclusiveResources {
		if !yield(newExclusiveCounter(item, "")) || !yield(newExclusiveCounter(item, item.hostIP)) {
			return
		}
	}
	for _, match := range p.matches.matches {
		if !match.indeterminate && !yield(PerNodeCounter{selector: match.podSelector}) {
			return
		}
	}
}
