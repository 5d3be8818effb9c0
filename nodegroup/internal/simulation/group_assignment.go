package simulation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/preference"
)

// AssignOptions says among which groups AssignGroups chooses.
type AssignOptions struct {
	// Candidates is the result of ListCandidates for the new nodes.
	Candidates map[*clusterstate.Group][]*clusterstate.Group
	// PinnedOwners holds podkey.OwnerHasher's hashes of the pods whose nodes keep their group.
	PinnedOwners map[uint32]bool
	// PreferSmallestGroup ranks groups by their size before the capacity of their zone.
	PreferSmallestGroup bool
}

// A CandidateFinder returns those of groups that may replace reference, including reference itself.
type CandidateFinder func(reference *clusterstate.Group, groups []*clusterstate.Group) []*clusterstate.Group

// ListCandidates maps each group of newNodes to its candidates among groups.
func (s *Simulation) ListCandidates(newNodes []binpack.NewNode, groups []*clusterstate.Group, findCandidates CandidateFinder) map[*clusterstate.Group][]*clusterstate.Group {
	candidates := map[*clusterstate.Group][]*clusterstate.Group{}
	for group := range s.cluster.CountByGroup(newNodes) {
		candidates[group] = findCandidates(group, groups)
	}
	return candidates
}

// An Assignment has a group for each of a list of new nodes.
type Assignment struct {
	Groups []*clusterstate.Group
	Counts map[*clusterstate.Group]int
}

// An assigner holds the state of one AssignGroups.
type assigner struct {
	sim     *Simulation
	options AssignOptions
	hasher  podkey.OwnerHasher

	counts         map[*clusterstate.Group]int
	creatableCount int
	capacities     ZoneCapacities
	// podCounts counts by domain the pods that a term selects, including those of the assigned nodes.
	podCounts map[*preference.Term]map[string]int
	// affinityResults caches whether the pods of an owner select the nodes of a group.
	affinityResults map[ownerAndGroup]bool
}

type ownerAndGroup struct {
	ownerHash uint32
	group     *clusterstate.Group
}

// AssignGroups chooses a group for each of newNodes: the candidate that its pods prefer, and then the one whose zone
// has the least capacity. It runs no filter but node affinity, so the caller must verify the result. It returns
// nil if there is no choice, or if the groups' maximum sizes leave a node without a group.
func (s *Simulation) AssignGroups(newNodes []binpack.NewNode, options AssignOptions) (*Assignment, error) {
	hasChoice := false
	for _, candidates := range options.Candidates {
		hasChoice = hasChoice || len(candidates) > 1
	}
	if !hasChoice {
		return nil, nil
	}
	if err := s.applyQueuedPackings(); err != nil {
		return nil, err
	}
	a := &assigner{
		sim: s, options: options, counts: map[*clusterstate.Group]int{},
		creatableCount: s.cluster.CountCreatableGroups(), capacities: s.ComputeZoneCapacities(),
		podCounts: map[*preference.Term]map[string]int{}, affinityResults: map[ownerAndGroup]bool{},
	}
	candidates, order := make([][]*clusterstate.Group, len(newNodes)), make([]int, len(newNodes))
	for i, newNode := range newNodes {
		original := s.cluster.GroupByID(newNode.Offer)
		candidates[i], order[i] = a.filterCandidates(newNode.Pods, original, options.Candidates[original]), i
	}
	// The nodes with the most candidates come last, so that they can even out the others.
	slices.SortStableFunc(order, func(i, j int) int { return len(candidates[i]) - len(candidates[j]) })
	assignment := &Assignment{Groups: make([]*clusterstate.Group, len(newNodes)), Counts: a.counts}
	for _, i := range order {
		assignment.Groups[i] = a.assignNode(newNodes[i], candidates[i])
		if assignment.Groups[i] == nil {
			return nil, nil
		}
	}
	return assignment, nil
}

// filterCandidates returns original, and those of candidates that all of pods may use.
func (a *assigner) filterCandidates(pods []*corev1.Pod, original *clusterstate.Group, candidates []*clusterstate.Group) []*clusterstate.Group {
	for _, pod := range pods {
		ownerHash := a.hasher.Hash(pod)
		if a.options.PinnedOwners[ownerHash] {
			return []*clusterstate.Group{original}
		}
		if len(pod.Spec.NodeSelector) == 0 && pod.Spec.Affinity == nil {
			continue
		}
		candidates = sliceutil.Filter(candidates, func(group *clusterstate.Group) bool {
			key := ownerAndGroup{ownerHash, group}
			if _, isCached := a.affinityResults[key]; !isCached {
				matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(group.NextNodeTemplate())
				a.affinityResults[key] = matches && err == nil
			}
			return group == original || a.affinityResults[key]
		})
	}
	return candidates
}

// groupRank orders the candidates for one node. Lower values are better, and earlier fields decide.
type groupRank struct {
	affinityPenalty, spreadPenalty, groupSize int
	zoneCapacity                              float64
	// changePenalty keeps the original group if nothing else differs.
	changePenalty int
}

func (r groupRank) isBetterThan(other groupRank) bool {
	return cmp.Or(r.affinityPenalty-other.affinityPenalty, r.spreadPenalty-other.spreadPenalty, r.groupSize-other.groupSize,
		cmp.Compare(r.zoneCapacity, other.zoneCapacity), r.changePenalty-other.changePenalty) < 0
}

// assignNode returns the best of candidates that can add a node, and counts newNode there. It returns nil if none can.
func (a *assigner) assignNode(newNode binpack.NewNode, candidates []*clusterstate.Group) (best *clusterstate.Group) {
	podCountByTerm := map[*preference.Term]int{}
	for _, pod := range newNode.Pods {
		for _, term := range a.sim.ListPreferences(pod) {
			if term.TopologyKey != corev1.LabelHostname { // any new node is a new domain of that key
				podCountByTerm[term]++
			}
		}
	}
	var bestRank groupRank
	for _, group := range candidates {
		if a.counts[group] >= group.NodesUntilMaxSize() || a.needsCreation(group) && a.creatableCount == 0 {
			continue
		}
		rank := a.rankByPreferences(group.NextNodeTemplate(), podCountByTerm)
		rank.zoneCapacity = a.capacities.ForGroup(group)
		if a.options.PreferSmallestGroup {
			rank.groupSize = group.Size() + a.counts[group]
		}
		if group.ID != newNode.Offer {
			rank.changePenalty = 1
		}
		if best == nil || rank.isBetterThan(bestRank) {
			best, bestRank = group, rank
		}
	}
	if best != nil {
		a.recordNode(best, newNode.Pods, podCountByTerm)
	}
	return best
}

func (a *assigner) needsCreation(group *clusterstate.Group) bool {
	return group.NeedsCreation() && a.counts[group] == 0
}

// rankByPreferences returns the penalties of template for pods that have the terms of podCountByTerm.
func (a *assigner) rankByPreferences(template *corev1.Node, podCountByTerm map[*preference.Term]int) (rank groupRank) {
	for term, podCount := range podCountByTerm {
		weight := term.Weight * podCount
		domain, hasDomain := template.Labels[term.TopologyKey]
		switch term.Kind {
		case preference.NodeAffinity:
			if !term.MatchesNode(template) {
				rank.affinityPenalty += weight
			}
		case preference.PodAffinity:
			if !hasDomain || a.countPodsByDomain(term)[domain] == 0 {
				rank.affinityPenalty += weight
			}
		case preference.PodAntiAffinity, preference.TopologySpread:
			rank.spreadPenalty += weight * a.countPodsByDomain(term)[domain]
		}
	}
	return rank
}

func (a *assigner) countPodsByDomain(term *preference.Term) map[string]int {
	if counts, found := a.podCounts[term]; found {
		return counts
	}
	counts := map[string]int{}
	for _, view := range a.sim.locatePods(term) {
		if node := a.sim.cluster.NodeByName(view.Name()); node == nil || !a.sim.IsPlannedForRemoval(node) {
			domain, _ := view.Label(term.TopologyKey)
			counts[domain]++
		}
	}
	a.podCounts[term] = counts
	return counts
}

// recordNode counts a new node of group, and its pods for the terms of podCountByTerm.
func (a *assigner) recordNode(group *clusterstate.Group, pods []*corev1.Pod, podCountByTerm map[*preference.Term]int) {
	if a.needsCreation(group) {
		a.creatableCount--
	}
	template := group.NextNodeTemplate()
	a.counts[group]++
	a.capacities.addNodes(group, 1)
	for term := range podCountByTerm {
		for _, pod := range pods {
			if term.SelectsPod(pod) {
				a.countPodsByDomain(term)[template.Labels[term.TopologyKey]]++
			}
		}
	}
}
