package disruption

import (
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// maxSearchInterval is the longest pause between two searches for consolidations.
const maxSearchInterval = 5 * time.Minute

// consolidation removes ready nodes whatever their utilization. While it is enabled, the search also
// replaces nodes with cheaper ones (cheaper_nodes.go).
type consolidation struct{}

func (consolidation) Reason() reason.Code { return reason.Consolidated }

func (consolidation) IsCandidate(node *clusterstate.Node) bool {
	return node.Condition == clusterstate.Ready
}

// isConsolidationDue reports whether this pass searches for consolidations. That is most of a pass's work,
// so a search without result is followed by a pause.
func (p *Planner) isConsolidationDue() bool {
	return p.settings.Consolidate && !p.isWithinSearchInterval(p.state.LastEmptySearch)
}

// isWithinSearchInterval keeps the pause short compared with the unneeded time that a result must then wait.
func (p *Planner) isWithinSearchInterval(lastSearch time.Time) bool {
	return p.cluster.IsWithin(min(maxSearchInterval, p.settings.DefaultUnneededTime/2), lastSearch)
}

// recordSearchCauses saves why each node is kept, if this pass has searched without
// result. The causes are dropped once no pause needs them.
func (p *Planner) recordSearchCauses(hasSearched bool) {
	switch {
	case !p.settings.Consolidate || p.isConsolidationDue():
		p.state.LastSearchCauses = nil
	case hasSearched:
		p.state.LastSearchCauses = map[string]SavedCause{}
		for _, node := range p.cluster.Nodes {
			if cause := p.keptBecause[node.Index]; !cause.OK() && p.checkNodeEligibility(node).OK() {
				p.state.LastSearchCauses[node.Name] = SavedCause{Reason: cause.Reason, Subject: cause.Subject}
			}
		}
	}
}

// getLastSearchCause returns why node is kept while the search for consolidations is paused. Its utilization is
// not the cause, and would alternate with the cause that each search finds.
func (p *Planner) getLastSearchCause(node *clusterstate.Node) reason.Cause {
	if saved := p.state.LastSearchCauses[node.Name]; saved.Reason != "" {
		return reason.Cause{Reason: saved.Reason, Subject: saved.Subject}
	}
	return reason.Cause{Reason: reason.ConsolidationPaused}
}

// filterReplaceable returns those of candidates that this pass tries to replace with cheaper nodes.
//
// That search has a pause of its own, because the search for removals must run in every pass while a node is
// unneeded. During the pause, only the replacements that were found before are tried again.
func (p *Planner) filterReplaceable(candidates []*Candidate) []*Candidate {
	if !p.isConsolidationDue() {
		return nil
	}
	isPaused := p.isWithinSearchInterval(p.state.LastFullReplacementSearch)
	return sliceutil.Filter(candidates, func(candidate *Candidate) bool {
		_, wasFound := slices.BinarySearch(p.state.ReplaceableNodes, candidate.Name)
		return !candidate.Group.ScalesDownAtomically() && (!isPaused || wasFound)
	})
}

// recordReplacementSearch saves the nodes that commands replace. It starts the pause after a search of all
// nodes, and ends it when one of the saved replacements has started or is no longer valid.
func (p *Planner) recordReplacementSearch(commands []Command) {
	var names []string
	for _, command := range commands {
		if len(command.NewNodes) == 0 {
			continue
		}
		for _, removal := range command.Removals {
			names = append(names, removal.Name)
		}
	}
	slices.Sort(names)
	switch {
	case !p.isWithinSearchInterval(p.state.LastFullReplacementSearch):
		p.state.LastFullReplacementSearch = p.cluster.Now
	case len(names) < len(p.state.ReplaceableNodes):
		p.state.LastFullReplacementSearch = time.Time{}
	}
	p.state.ReplaceableNodes = names
}
