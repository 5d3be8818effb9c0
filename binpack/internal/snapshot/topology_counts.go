package snapshot

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
)

// topologyIndex keeps the counts behind pod affinity, anti-affinity and spread up to date, so that a
// filter never iterates over the cluster. A domain is one value of a topology key.
type topologyIndex struct {
	selectors       intern.Table[podSelector]
	matchSets       intern.Table[SelectorMatches]
	labelIndexes    []*labelIndex
	domainSets      []*eligibleDomains
	domainSetsByKey intern.Table[eligibleDomains]
	counterCount    int
	key             intern.Key // scratch space
}

// size returns the number of interned values, for Snapshot.Compact.
func (t *topologyIndex) size() int { return t.selectors.Len() + t.counterCount + len(t.domainSets) }

// domainCounts maps a domain to a count. It has no entry for a count of zero.
type domainCounts map[string]int

// add adds delta to the count of domain, and returns the new count.
func (d domainCounts) add(domain string, delta int) int {
	count := d[domain] + delta
	if count == 0 {
		delete(d, domain)
	} else {
		d[domain] = count
	}
	return count
}

// antiAffinityTerm is a required anti-affinity term, with the domains of the bound pods that have it.
type antiAffinityTerm struct {
	selector    *podSelector
	topologyKey string
	ownerCounts domainCounts
}

func (t *antiAffinityTerm) hasOwners() bool { return len(t.ownerCounts) > 0 }

func (t *antiAffinityTerm) updateOwnerCount(node *NodeInfo, delta int) {
	if domain, found := node.Label(t.topologyKey); found {
		t.ownerCounts.add(domain, delta)
	}
}

func addAntiAffinityTermsToKey(key *intern.Key, terms []*antiAffinityTerm) {
	for _, term := range terms {
		key.AddInt(term.selector.index)
		key.AddString(term.topologyKey)
	}
}

func (s *podSelector) internAntiAffinityTerm(topologyKey string) *antiAffinityTerm {
	for _, term := range s.antiAffinityTerms {
		if term.topologyKey == topologyKey {
			return term
		}
	}
	term := &antiAffinityTerm{selector: s, topologyKey: topologyKey, ownerCounts: domainCounts{}}
	s.antiAffinityTerms = append(s.antiAffinityTerms, term)
	return term
}

// DomainCounter counts, by domain, the bound pods that a selector matches.
type DomainCounter struct {
	selector           *podSelector
	topologyKey        string
	counts             domainCounts
	indeterminateCount int // pods whose match depends on a missing Namespace object

	// Only for topology spread:
	eligible  *eligibleDomains
	histogram []int // histogram[c] is the number of domains with count c, for c > 0
	minHint   int   // no domain has a positive count below it
}

// internCounter returns the counter for selector and topologyKey. eligible is nil except for spread.
func (s *Snapshot) internCounter(selector *podSelector, topologyKey string, eligible *eligibleDomains) *DomainCounter {
	for _, counter := range selector.counters {
		if counter.topologyKey == topologyKey && counter.eligible == eligible {
			return counter
		}
	}
	counter := &DomainCounter{selector: selector, topologyKey: topologyKey, eligible: eligible, counts: domainCounts{}, minHint: 1}
	for pod := range s.findCandidatePods(selector) {
		if pod.node == nil || pod.nominated || !pod.node.IsPresent() {
			continue
		}
		if matched, indeterminate := s.matchPod(selector, pod.object); matched {
			counter.update(pod, pod.node, indeterminate, +1)
		}
	}
	selector.counters = append(selector.counters, counter)
	s.topology.counterCount++
	return counter
}

// IsPerNode reports whether the topology key is the hostname.
func (c *DomainCounter) IsPerNode() bool { return c.topologyKey == corev1.LabelHostname }

// IsEmpty reports whether every domain has a count of zero.
func (c *DomainCounter) IsEmpty() bool { return len(c.counts) == 0 }

// CountInDomain returns the count in node's domain.
func (c *DomainCounter) CountInDomain(node *NodeInfo) int {
	domain, _ := node.Label(c.topologyKey)
	return c.counts[domain]
}

// Selects reports whether the counter's selector matches pod. MatchSelectors must have been called for pod.
func (c *DomainCounter) Selects(pod *PodInfo) bool { return pod.matches.definitelyMatches(c.selector) }

// isSpreadWithEmptySelector identifies a constraint for which kube-scheduler counts only nominated pods.
func (c *DomainCounter) isSpreadWithEmptySelector() bool {
	return c.eligible != nil && c.selector.terms[0].labelSelector.Empty()
}

// update adds delta for a matching pod on node.
func (c *DomainCounter) update(pod *PodInfo, node *NodeInfo, indeterminate bool, delta int) {
	domain, found := node.Label(c.topologyKey)
	switch {
	case !found:
	case indeterminate:
		c.indeterminateCount += delta
	case c.eligible == nil:
		c.counts.add(domain, delta)
	case (pod.nominated || !pod.terminating && !c.isSpreadWithEmptySelector()) && c.eligible.includes(node):
		count := c.counts.add(domain, delta)
		for len(c.histogram) <= count {
			c.histogram = append(c.histogram, 0)
		}
		c.histogram[count-delta]--
		c.histogram[count]++
		c.minHint = max(1, min(c.minHint, count))
	}
}

// globalMinimum returns the lowest count among a spread constraint's eligible domains, or 0 if there
// are fewer than minDomains of them.
func (c *DomainCounter) globalMinimum(minDomains int) int {
	if domainCount := len(c.eligible.nodeCounts); domainCount < minDomains || len(c.counts) < domainCount {
		return 0
	}
	for c.histogram[c.minHint] == 0 {
		c.minHint++
	}
	return c.minHint
}

// updateTopologyCounts adds delta to every count that includes pod on node.
func (s *Snapshot) updateTopologyCounts(pod *PodInfo, node *NodeInfo, delta int) {
	for _, term := range pod.usage.antiAffinityTerms {
		term.updateOwnerCount(node, delta)
	}
	if s.topology.counterCount == 0 {
		return
	}
	for _, match := range s.MatchSelectors(pod).matches {
		for _, counter := range match.counters {
			counter.update(pod, node, match.indeterminate, delta)
		}
	}
}

// AssumePodInDomains counts delta copies of pod in the domains of template other than the hostname,
// without adding a node. It writes no undo entry: the caller reverts it with the negated total.
func (s *Snapshot) AssumePodInDomains(pod *PodInfo, template *NodeTemplate, delta int) {
	for _, term := range pod.usage.antiAffinityTerms {
		if term.topologyKey != corev1.LabelHostname {
			term.updateOwnerCount(template.sampleNode, delta)
		}
	}
	for _, match := range s.MatchSelectors(pod).matches {
		for _, counter := range match.counters {
			if !counter.IsPerNode() {
				counter.update(pod, template.sampleNode, match.indeterminate, delta)
			}
		}
	}
}
