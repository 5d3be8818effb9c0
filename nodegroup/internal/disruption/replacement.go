package disruption

import (
	"cmp"
	"slices"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// dueReplacement is a node to which a replacementMethod applies.
type dueReplacement struct {
	node   *clusterstate.Node
	method replacementMethod
}

// startReplacements starts the replacements that are due, as far as the budget allows, and returns their
// commands. It records why each of the others is delayed.
func (p *Planner) startReplacements() (commands []Command, err error) {
	for _, group := range p.cluster.Groups {
		group.ReconcileUnusedSurgeNodes()
	}
	dueReplacements := p.listDueReplacements()
	if len(dueReplacements) == 0 {
		return nil, nil
	}
	budget := newBudget(p.cluster, p.settings)
	var groupAtSurgeLimit *clusterstate.Group // saves counting its replacements again for each node
	for _, due := range dueReplacements {
		disruption := Disruption{Node: due.node, Reason: due.method.Reason()}
		cause := p.checkReplacementAllowed(disruption, budget, groupAtSurgeLimit)
		var command Command
		if cause.OK() {
			command, cause, err = p.startReplacement(due.node, due.method)
			if err != nil {
				return nil, err
			}
		}
		p.keptBecause[due.node.Index] = cause
		switch {
		case cause.OK():
			budget.Consume(disruption)
			commands = append(commands, command)
		case cause.Reason == reason.SurgeLimit:
			groupAtSurgeLimit = due.node.Group
		}
	}
	return commands, nil
}

// listDueReplacements returns unready nodes before ready ones, and each kind oldest first.
func (p *Planner) listDueReplacements() (due []dueReplacement) {
	methods := p.listReplacementMethods()
	for _, node := range p.cluster.Nodes {
		hasStarted := node.Condition == clusterstate.Ready || node.Condition == clusterstate.Unready
		if node.Group == nil || node.IsBeingRemoved() || !hasStarted {
			continue
		}
		if method, found := findMethod(methods, node); found {
			due = append(due, dueReplacement{node: node, method: method})
		}
	}
	slices.SortStableFunc(due, func(a, b dueReplacement) int {
		return cmp.Or(cmp.Compare(b.node.Condition, a.node.Condition), clusterstate.CompareOldestFirst(a.node, b.node))
	})
	return due
}

func (p *Planner) checkReplacementAllowed(disruption Disruption, budget *Budget, groupAtSurgeLimit *clusterstate.Group) reason.Cause {
	node := disruption.Node
	if cause := p.checkNodeEligibility(node); !cause.OK() {
		return cause
	}
	if node.Group.ScalesDownAtomically() {
		return reason.Cause{Reason: reason.CannotDelete}
	}
	if allowed, limit := budget.Allowed(disruption); !allowed {
		return reason.Cause{Reason: limit}
	}
	if disruption.Reason == reason.Upgraded && node.Group == groupAtSurgeLimit {
		return reason.Cause{Reason: reason.SurgeLimit}
	}
	return reason.Cause{}
}

// replacementSource is where the capacity that replaces a node comes from.
type replacementSource uint8

const (
	newSurgeNode      replacementSource = iota // requested now, and ready before the drain
	unusedSurgeNode                            // left over from a replacement that was rolled back
	nodeAfterDeletion                          // requested once the old node is deleted
)

// chooseReplacementSource returns how node can be replaced now, or why it cannot.
func chooseReplacementSource(node *clusterstate.Node, method replacementMethod) (replacementSource, reason.Cause) {
	group := node.Group
	// Replacing its unready nodes is what can make a group healthy again.
	if cause := group.CheckHealth(); !cause.OK() && (cause.Reason != reason.Unhealthy || node.Condition != clusterstate.Unready) {
		return 0, cause
	}
	headroom, limitedBy := group.Headroom()
	switch orders := method.AllowedOrders(node); {
	case orders.surge && group.UnusedSurgeNodes() > 0:
		return unusedSurgeNode, reason.Cause{}
	case orders.surge && headroom > 0:
		return newSurgeNode, reason.Cause{}
	case orders.removeFirst:
		if counts := group.CountReplacements(); counts.BaseSize-counts.Unavailable <= group.MinSize {
			return 0, reason.Cause{Reason: reason.GroupMinimum}
		}
		return nodeAfterDeletion, reason.Cause{}
	case orders.surge:
		return 0, limitedBy
	}
	return 0, reason.Cause{Reason: reason.SurgeLimit}
}

// startReplacement starts to replace node with a new one of its group, or returns what prevents that.
func (p *Planner) startReplacement(node *clusterstate.Node, method replacementMethod) (Command, reason.Cause, error) {
	group, removalReason := node.Group, method.Reason()
	source, cause := chooseReplacementSource(node, method)
	if cause.OK() && source != unusedSurgeNode {
		cause = p.checkReplacementBackoff(node)
	}
	if !cause.OK() {
		return Command{}, cause, nil
	}
	candidate, cause, err := p.loadDrainableCandidate(node)
	if err != nil || !cause.OK() {
		return Command{}, cause, err
	}
	if cause := cmp.Or(p.checkNodeDrainBackoff(node), candidate.pods.CheckTolerations(), candidate.pods.CheckPDBs()); !cause.OK() {
		return Command{}, cause, nil
	}

	var command Command
	committed, err := p.sim.RunTransaction(func() (_ bool, err error) {
		command, cause, err = p.simulateReplacement(candidate, removalReason, source)
		return cause.OK(), err
	})
	if source == unusedSurgeNode {
		group.ConsumeUnusedSurgeNode() // if the simulation failed, other pods have filled it
	}
	if err != nil || !committed {
		return Command{}, cause, err
	}

	removal := intent.Removal{Reason: removalReason, Surge: source != nodeAfterDeletion}
	switch source {
	case newSurgeNode:
		removal.RequiredReadyNodes = p.requestReplacements(command.NewNodes, removalReason)
	case unusedSurgeNode:
		removal.RequiredReadyNodes = map[string]int{group.ID: group.ReadyCount + group.UpcomingCount()}
		command.Saving = group.Price()
	case nodeAfterDeletion:
		group.SetRestoreSize(max(group.RestoreSize(), group.CountReplacements().BaseSize))
	}
	return command, reason.Cause{}, p.startRemoval(candidate, command.Removals[0].Moves, removal)
}

// simulateReplacement adds the replacement of candidate, unless it exists, and drains candidate. Call it in
// a transaction.
func (p *Planner) simulateReplacement(candidate *Candidate, removalReason reason.Code, source replacementSource) (command Command, cause reason.Cause, err error) {
	if source != unusedSurgeNode {
		command.NewNodes, err = p.sim.AddNextNodes(map[*clusterstate.Group]int{candidate.Group: 1})
		if err != nil {
			return Command{}, reason.Cause{}, err
		}
		p.sim.TrackUpcomingNodes(command.NewNodes)
	}
	pdbCause := candidate.pods.CheckPDBsAllowAllEvictions() // before the drain consumes the PDBs
	moves, cause, err := p.drainOntoReplacements(candidate)
	if err != nil || !cause.OK() {
		return Command{}, cause, err
	}
	// A pod that waits for a node that is requested only after the deletion cannot restore its PDB during
	// the drain. The PDBs must then allow all evictions at once.
	needsUpcomingNode := slices.ContainsFunc(moves, func(move binpack.Placement) bool { return p.cluster.NodeByName(move.Node) == nil })
	if source == nodeAfterDeletion && needsUpcomingNode && !pdbCause.OK() {
		return Command{}, pdbCause, nil
	}
	command.Removals = []NodeRemoval{{Candidate: candidate, Reason: removalReason, Moves: moves}}
	command.assignPodsToNewNodes()
	return command, reason.Cause{}, nil
}

// drainOntoReplacements prefers the upcoming nodes of candidate's group, so that its pods do not make another
// node needed and delay that one's replacement.
func (p *Planner) drainOntoReplacements(candidate *Candidate) ([]binpack.Placement, reason.Cause, error) {
	upcoming, err := p.sim.UpcomingNodes()
	if err != nil {
		return nil, reason.Cause{}, err
	}
	preferred := sliceutil.Filter(upcoming, func(node *clusterstate.Node) bool { return node.Group == candidate.Group })
	drainWithFallback := func(fallback []*clusterstate.Node) ([]binpack.Placement, reason.Cause, error) {
		destinations, err := p.sim.NewDestinations(preferred, fallback)
		if err != nil {
			return nil, reason.Cause{}, err
		}
		return p.drain(candidate, destinations, nil)
	}
	// The preferred nodes nearly always suffice, and listing the others takes longer than the drain.
	if moves, cause, err := drainWithFallback(nil); err != nil || cause.OK() {
		return moves, cause, err
	}
	return drainWithFallback(sliceutil.Filter(p.sim.Nodes(), func(node *clusterstate.Node) bool {
		return node != candidate.Node && p.sim.IsDestination(node)
	}))
}
