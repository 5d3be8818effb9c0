package snapshot

// eligibleDomains is the set of domains over which a spread constraint computes its global minimum.
type eligibleDomains struct {
	topologyKey string
	// predicates require the pod's topology keys, and whatever the node inclusion policies honor.
	predicates []*nodePredicate
	nodeCounts domainCounts
}

func (e *eligibleDomains) includes(node *NodeInfo) bool {
	return findRejection(e.predicates, node) == nil
}

// update adds delta to the node count of node's domain, if node is eligible.
func (e *eligibleDomains) update(node *NodeInfo, delta int) {
	if e.includes(node) {
		domain, _ := node.Label(e.topologyKey)
		e.nodeCounts.add(domain, delta)
	}
}

func (s *Snapshot) internEligibleDomains(topologyKey string, predicates []*nodePredicate) *eligibleDomains {
	t := &s.topology
	t.key.Reset()
	t.key.AddString(topologyKey)
	addPredicatesToKey(&t.key, predicates)
	return t.domainSetsByKey.Intern(t.key, func() *eligibleDomains {
		eligible := &eligibleDomains{topologyKey: topologyKey, predicates: predicates, nodeCounts: domainCounts{}}
		for node := range s.AllNodes {
			eligible.update(node, +1)
		}
		t.domainSets = append(t.domainSets, eligible)
		return eligible
	})
}

// updateEligibleDomains adds (delta +1) or removes (-1) node in every set. Where workloads select
// their own nodes, most sets exclude most node classes, so each class caches the sets that may include it.
func (t *topologyIndex) updateEligibleDomains(node *NodeInfo, delta int) {
	class := node.class
	for _, eligible := range t.domainSets[class.checkedDomainSetCount:] {
		if anyReadsNodeName(eligible.predicates) || eligible.includes(node) {
			class.domainSets = append(class.domainSets, eligible)
		}
	}
	class.checkedDomainSetCount = len(t.domainSets)
	for _, eligible := range class.domainSets {
		eligible.update(node, delta)
	}
}

// AssumeEligibleDomains makes the spread constraints of c count delta empty nodes of template, without
// adding them. It writes no undo entry: the caller reverts it with -delta.
func (s *Snapshot) AssumeEligibleDomains(c *Constraints, template *NodeTemplate, delta int) {
	for _, constraint := range c.rules.spreadConstraints {
		constraint.eligible.update(template.sampleNode, delta)
	}
}
