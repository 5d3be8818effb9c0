package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// topologyMode selects which pod affinity and spread rules a filter applies.
type topologyMode uint8

const (
	// allTopologyRules is kube-scheduler's behavior.
	allTopologyRules topologyMode = iota
	// emptyNodeRules applies anti-affinity on the hostname, and checks that the topology labels exist.
	// Placing other pods may still satisfy the remaining rules.
	emptyNodeRules
	// nonHostnameRules applies only the rules on domains larger than a node, such as zones.
	nonHostnameRules
)

func (m topologyMode) includes(topologyKey string) bool {
	return m == allTopologyRules || (m == emptyNodeRules) == (topologyKey == corev1.LabelHostname)
}

// Filter runs kube-scheduler's filters for pod, whose constraints are c, on a present node. The pod
// must fit both with and without the node's nominated pods of equal or higher priority, because they
// may or may not be bound later.
func (s *Snapshot) Filter(c *Constraints, pod *PodInfo, node *NodeInfo) Status {
	if node.HasNominatedPods() {
		if status := s.filterWithNominatedPods(c, pod, node); !status.OK() {
			return status
		}
	}
	return s.runFilters(allTopologyRules, c, pod, node)
}

// FilterEmptyNode reports whether a new node could ever accept pod. It skips the topology rules that
// placing other pods may satisfy.
func (s *Snapshot) FilterEmptyNode(c *Constraints, pod *PodInfo, node *NodeInfo) Status {
	return s.runFilters(emptyNodeRules, c, pod, node)
}

// FilterDomains applies only pod's topology rules on keys other than the hostname, to a node of template.
func (s *Snapshot) FilterDomains(c *Constraints, pod *PodInfo, template *NodeTemplate) Status {
	return s.filterTopology(nonHostnameRules, c, pod, template.sampleNode)
}

func (s *Snapshot) filterWithNominatedPods(c *Constraints, pod *PodInfo, node *NodeInfo) Status {
	boundCount := len(node.pods)
	var claimConflict Status
	for _, nominated := range node.nominatedPods {
		if nominated.id != pod.id && schedulinghelpers.PodPriority(nominated.object) >= c.priority {
			if claimName, found := findClaimNameCollision(pod, nominated); found {
				claimConflict = Status{Reason: ReasonVolumeInUse, Subject: claimName}
			}
			s.attachPod(nominated, node)
		}
	}
	if len(node.pods) == boundCount {
		return Status{}
	}
	s.markNodeChanged(node)
	defer func() {
		for len(node.pods) > boundCount {
			s.detachPod(node.pods[len(node.pods)-1], node)
		}
		s.markNodeChanged(node)
	}()
	if !claimConflict.OK() {
		return claimConflict
	}
	return s.runFilters(allTopologyRules, c, pod, node)
}

// runFilters returns the first rejection. The cheapest filters run first.
func (s *Snapshot) runFilters(mode topologyMode, c *Constraints, pod *PodInfo, node *NodeInfo) Status {
	if rejection := c.evaluateNodePredicates(node); rejection != nil {
		return *rejection
	}
	if index := node.available.FirstInsufficient(c.usage.requests); index >= 0 {
		return Status{Reason: ReasonInsufficientResource, Subject: string(s.resourceIndex.Name(index))}
	}
	if status := filterExclusiveResources(c.usage.exclusiveResources, node); !status.OK() {
		return status
	}
	if c.volumes != nil {
		if status := s.filterVolumes(c.volumes, pod, node); !status.OK() {
			return status
		}
	}
	if status := s.filterTopology(mode, c, pod, node); !status.OK() {
		return status
	}
	if status := s.filterDevices(pod, node); !status.OK() {
		return status
	}
	return s.runUncachedFilters(pod.object, node)
}

// evaluateNodePredicates applies the rules that no other pod affects. It returns nil if node passes.
func (c *Constraints) evaluateNodePredicates(node *NodeInfo) *Status {
	if c.rejection.Reason != "" {
		return &c.rejection
	}
	rejection := findRejection(c.rules.predicates, node)
	if rejection == nil && c.volumes != nil {
		rejection = findRejection(c.volumes.predicates, node)
	}
	if rejection == nil {
		rejection = findRejection(c.customPredicates, node)
	}
	return rejection
}

// PassesNodePredicates reports whether node passes the rules that no other pod affects, such as node
// affinity and taints.
func (c *Constraints) PassesNodePredicates(node *NodeInfo) bool {
	return c.evaluateNodePredicates(node) == nil
}

// ReadsNodeName reports whether PassesNodePredicates can differ between nodes with the same ClassIndex.
func (c *Constraints) ReadsNodeName() bool {
	return anyReadsNodeName(c.rules.predicates) || anyReadsNodeName(c.customPredicates) ||
		c.volumes != nil && anyReadsNodeName(c.volumes.predicates)
}

func (s *Snapshot) filterTopology(mode topologyMode, c *Constraints, pod *PodInfo, node *NodeInfo) Status {
	matches := s.MatchSelectors(pod)
	if len(matches.matches) == 0 && !c.HasTopologyRules() {
		return Status{}
	}
	if status := filterPodAntiAffinity(mode, c.rules.antiAffinityCounters, matches, node); !status.OK() {
		return status
	}
	if status := filterPodAffinity(mode, c.rules.affinityCounters, matches, node); !status.OK() {
		return status
	}
	return filterTopologySpread(mode, c.rules.spreadConstraints, matches, node)
}
