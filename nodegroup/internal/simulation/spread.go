package simulation

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/preference"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// ListPreferences returns the preferences of pod, in the order in which they are relaxed.
func (s *Simulation) ListPreferences(pod *corev1.Pod) []*preference.Term {
	return s.preferences.ListPreferences(pod)
}

// EnforcesPreferences returns Settings.EnforcePreferences.
func (s *Simulation) EnforcesPreferences() bool { return s.settings.EnforcePreferences }

// locatePods yields the pods that term selects on ready and simulated nodes, each with its node.
func (s *Simulation) locatePods(term *preference.Term) iter.Seq2[*corev1.Pod, binpack.NodeView] {
	if s.podIndex == nil {
		s.podIndex = preference.NewIndex(s.snapshot)
	}
	return func(yield func(*corev1.Pod, binpack.NodeView) bool) {
		for pod, view := range s.podIndex.LocatePods(term) {
			node := s.cluster.NodeByName(view.Name())
			if (node == nil || node.Condition == clusterstate.Ready) && !yield(pod, view) {
				return
			}
		}
	}
}

// RestoreOriginals replaces the copies in packing, which the simulation has applied, by their originals. It does
// the same in the snapshot, where a copy's anti-affinity would reject other pods.
func (s *Simulation) RestoreOriginals(copies preference.Copies, packing *binpack.Packing) error {
	for _, placement := range packing.Placements {
		if original := copies.FindOriginal(placement.Pod); original != placement.Pod {
			if err := s.PlacePod(original, placement.Node); err != nil {
				return err
			}
		}
	}
	copies.RestorePacking(packing)
	return nil
}

// A spreadRisk is a workload that asks for spread and is in several domains, but that would be in at most one
// without the pods that are about to move.
type spreadRisk struct {
	term *preference.Term
	// pod is one of the moving pods that have term.
	pod *corev1.Pod
	// remainingDomains are those of the pods that do not move.
	remainingDomains map[string]bool
}

// listSpreadRisks returns the risks of moving pods, which must be bound in the snapshot.
func (s *Simulation) listSpreadRisks(pods []*corev1.Pod) (risks []spreadRisk) {
	var checkedTerms map[*preference.Term]bool
	var isMoving map[*corev1.Pod]bool
	for _, pod := range pods {
		for _, term := range s.preferences.ListSpreadTerms(pod) {
			if checkedTerms == nil {
				checkedTerms, isMoving = map[*preference.Term]bool{}, newPodSet(pods)
			}
			if checkedTerms[term] {
				continue
			}
			checkedTerms[term] = true
			if remainingDomains, isAtRisk := s.assessSpread(term, isMoving); isAtRisk {
				risks = append(risks, spreadRisk{term: term, pod: pod, remainingDomains: remainingDomains})
			}
		}
	}
	return risks
}

func newPodSet(pods []*corev1.Pod) map[*corev1.Pod]bool {
	set := make(map[*corev1.Pod]bool, len(pods))
	for _, pod := range pods {
		set[pod] = true
	}
	return set
}

func (s *Simulation) assessSpread(term *preference.Term, isMoving map[*corev1.Pod]bool) (remainingDomains map[string]bool, isAtRisk bool) {
	allDomains, remainingDomains := map[string]bool{}, map[string]bool{}
	for pod, node := range s.locatePods(term) {
		domain, _ := node.Label(term.TopologyKey)
		allDomains[domain] = true
		if !isMoving[pod] {
			remainingDomains[domain] = true
		}
		if len(remainingDomains) > 1 {
			return nil, false
		}
	}
	return remainingDomains, len(allDomains) > 1
}

// filterCollapsed returns those of risks whose workload packing leaves in one domain.
func (s *Simulation) filterCollapsed(risks []spreadRisk, packing *binpack.Packing) []spreadRisk {
	if len(risks) == 0 {
		return nil
	}
	labelsByNode := map[string]map[string]string{}
	for _, newNode := range packing.NewNodes {
		labelsByNode[newNode.Name] = newNode.Node().Labels
	}
	for _, placement := range packing.Placements {
		if view, found := s.snapshot.Node(placement.Node); found {
			labelsByNode[placement.Node] = view.Node().Labels
		}
	}
	return sliceutil.Filter(risks, func(risk spreadRisk) bool {
		domains := maps.Clone(risk.remainingDomains)
		for _, placement := range packing.Placements {
			if risk.term.SelectsPod(placement.Pod) {
				domains[labelsByNode[placement.Node][risk.term.TopologyKey]] = true
			}
		}
		return len(domains) < 2
	})
}

// constrainMovingPods returns pods with the requirements of a move that only saves money. The pod of each of
// risks gets an anti-affinity to its replicas, which guarantees them a second domain.
func (s *Simulation) constrainMovingPods(pods []*corev1.Pod, risks []spreadRisk) preference.Copies {
	return preference.Require(pods, func(pod *corev1.Pod) (terms []*preference.Term) {
		if s.settings.EnforcePreferences {
			terms = slices.DeleteFunc(s.ListPreferences(pod), func(term *preference.Term) bool { return !s.isEnforcedOnMove(pod, term) })
		}
		for _, risk := range risks {
			if risk.pod == pod {
				terms = append(terms, risk.term.AsAntiAffinity())
			}
		}
		return terms
	})
}

// isEnforcedOnMove is false for an affinity that the current node of pod violates. It may be unsatisfiable, and
// would then keep the node indefinitely.
func (s *Simulation) isEnforcedOnMove(pod *corev1.Pod, term *preference.Term) bool {
	ownNode, isBound := s.snapshot.LocatePod(pod)
	if !isBound {
		return false
	}
	if term.Kind == preference.NodeAffinity {
		return term.MatchesNode(ownNode.Node())
	}
	ownDomain, hasDomain := ownNode.Label(term.TopologyKey)
	if !hasDomain || term.Kind == preference.TopologySpread {
		return hasDomain
	}
	for other, node := range s.locatePods(term) {
		if domain, _ := node.Label(term.TopologyKey); other != pod && domain == ownDomain {
			return term.Kind == preference.PodAffinity
		}
	}
	return term.Kind == preference.PodAntiAffinity
}

// DrainKeepingSpread is Drain for a removal that only saves money. It does not take a workload that asks for
// spread from several domains to one, and with Settings.EnforcePreferences it violates no preference.
func (s *Simulation) DrainKeepingSpread(node *clusterstate.Node, pods []*corev1.Pod, destinations *binpack.Hosts, hints map[*corev1.Pod]string) ([]binpack.Placement, reason.Cause, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return nil, reason.Cause{}, err
	}
	risks := s.listSpreadRisks(pods)
	// The pods of an unready node serve nothing where they are.
	if node.Condition != clusterstate.Ready || len(risks) == 0 && !s.settings.EnforcePreferences {
		return s.Drain(node, pods, destinations, hints)
	}
	var moves binpack.Packing
	var cause reason.Cause
	var collapsed []spreadRisk
	tryDrain := func(copies preference.Copies) (succeeded bool, err error) {
		return s.RunTransaction(func() (_ bool, err error) {
			copiedHints := make(map[*corev1.Pod]string, len(pods))
			for i, pod := range pods {
				copiedHints[copies.Pods[i]] = hints[pod]
			}
			moves.Placements, cause, err = s.Drain(node, copies.Pods, destinations, copiedHints)
			if err != nil || !cause.OK() {
				return false, err
			}
			collapsed = s.filterCollapsed(risks, &moves)
			return len(collapsed) == 0, s.RestoreOriginals(copies, &moves)
		})
	}
	if succeeded, err := tryDrain(s.constrainMovingPods(pods, nil)); succeeded || len(collapsed) == 0 || err != nil {
		return moves.Placements, cause, err
	}
	spreadCause := reason.Cause{Reason: reason.SpreadLost, Subject: podkey.Name(collapsed[0].pod)}
	if succeeded, err := tryDrain(s.constrainMovingPods(pods, risks)); !succeeded || err != nil {
		return nil, spreadCause, err
	}
	return moves.Placements, reason.Cause{}, nil
}

// repackKeepingSpread is binpack.Cluster.Repack with the constraints of DrainKeepingSpread.
func (s *Simulation) repackKeepingSpread(pods []*corev1.Pod, offers []binpack.Offer, rounds int) (*binpack.Packing, error) {
	excluded, config := s.listExcludedNodeNames(), s.buildPackConfig(PackOptions{Rounds: rounds})
	repack := func(copies preference.Copies) (*binpack.Packing, error) {
		packing, err := s.snapshot.Repack(s.ctx, copies.Pods, excluded, offers, config)
		if err == nil {
			copies.RestorePacking(packing)
		}
		return packing, err
	}
	packing, err := repack(s.constrainMovingPods(pods, nil))
	if err != nil || len(packing.Unplaced) > 0 {
		return packing, err
	}
	if risks := s.listSpreadRisks(pods); len(s.filterCollapsed(risks, packing)) > 0 {
		return repack(s.constrainMovingPods(pods, risks))
	}
	return packing, nil
}
