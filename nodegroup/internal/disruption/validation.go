package disruption

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

const (
	// validationFailureTTL is how long a node is ranked last after a command that removes it failed validation.
	validationFailureTTL = time.Hour
	// podRecreationTimeout is how long after a node's deletion its pods' controllers may take to recreate them.
	podRecreationTimeout = time.Minute
)

// A removalScheduler starts the commands of one search.
type removalScheduler struct {
	*Planner
	commands []Command
	budget   *Budget

	// These are set by prepareValidation, since most passes start no command.
	destinations *binpack.Hosts
	// hasReservations means that capacity is reserved for the replacements of evicted pods.
	hasReservations bool
}

// startCommands starts those of commands that need not wait, and sets DelayedBy of the others. The search
// assumed that all earlier commands run too, so each is validated on the cluster as it is.
func (p *Planner) startCommands(commands []Command) (err error) {
	if len(commands) == 0 {
		return nil
	}
	s := &removalScheduler{Planner: p, commands: commands, budget: newBudget(p.cluster, p.settings)}
	for i := range commands {
		command := &commands[i]
		command.DelayedBy = s.checkDelays(command)
		if !command.DelayedBy.OK() {
			continue
		}
		command.DelayedBy, err = s.validateAndStart(command)
		if err != nil {
			return err
		}
	}
	return nil
}

// isInCooldown reports whether the group of one of command's nodes has recently scaled up or failed to scale down.
func (p *Planner) isInCooldown(command *Command) bool {
	return slices.ContainsFunc(command.Removals, func(removal NodeRemoval) bool {
		group := removal.Group
		// A group that keeps retrying a zone without capacity would otherwise never leave the scale-up cooldown.
		isAfterScaleUp := group.IsInScaleUpCooldown(p.settings.CooldownAfterScaleUp) && !isSurplusFromZoneFailure(command)
		return isAfterScaleUp || group.IsInFailureCooldown(p.settings.CooldownAfterFailure)
	})
}

func (p *Planner) isUnneededLongEnough(node *clusterstate.Node) bool {
	period := node.Group.Settings.UnneededTime
	if node.Condition == clusterstate.Unready {
		period = node.Group.Settings.UnreadyTime
	}
	return !p.cluster.IsWithin(period, cmp.Or(p.state.UnneededSince[node.Name], p.cluster.Now))
}

// checkDelays returns the pod, timer, cooldown or budget that keeps command from starting now.
func (s *removalScheduler) checkDelays(command *Command) reason.Cause {
	for _, removal := range command.Removals {
		if cause := removal.pods.CheckTolerations(); !cause.OK() {
			s.recordValidationFailure(command)
			return cause
		}
		if s.isUnneededLongEnough(removal.Node) {
			continue
		}
		if _, hasFailed := s.state.ValidationFailures[removal.Name]; hasFailed {
			return reason.Cause{Reason: reason.MayBeStranded}
		}
		return reason.Cause{Reason: reason.NotUnneededLongEnough, Subject: removal.Name}
	}
	if s.isInCooldown(command) {
		return reason.Cause{Reason: reason.Cooldown}
	}
	if allowed, limit := s.budget.Allowed(command.listDisruptions()...); !allowed {
		return reason.Cause{Reason: limit}
	}
	return reason.Cause{}
}

// isSurplusFromZoneFailure reports whether command removes only empty nodes, which may have been requested
// for a zone that is out of capacity.
func isSurplusFromZoneFailure(command *Command) bool {
	hasOtherReason := slices.ContainsFunc(command.Removals, func(removal NodeRemoval) bool { return removal.Reason != reason.Empty })
	return !hasOtherReason && command.Removals[0].Group.HasZoneInBackoff()
}

// validateAndStart starts command if its validation succeeds, and otherwise returns why it is delayed.
func (s *removalScheduler) validateAndStart(command *Command) (delayedBy reason.Cause, err error) {
	if s.destinations == nil {
		if err := s.prepareValidation(); err != nil {
			return reason.Cause{}, err
		}
	}
	var moves [][]binpack.Placement
	_, err = s.sim.RunTransaction(func() (_ bool, err error) {
		moves, delayedBy, err = s.validateCommand(command)
		return delayedBy.OK(), err
	})
	switch {
	case err != nil:
		return reason.Cause{}, err
	case delayedBy.OK():
		return reason.Cause{}, s.startCommand(command, moves)
	case s.hasReservations:
		// The reservations, which are temporary, may be the only cause of the failure.
		return reason.Cause{Reason: reason.Cooldown}, nil
	case delayedBy.Reason == reason.MayBeStranded:
		s.recordValidationFailure(command)
	}
	return delayedBy, nil
}

// prepareValidation sets destinations, which prefer the nodes that no command removes.
func (s *removalScheduler) prepareValidation() (err error) {
	removable := s.cluster.NewNodeSet()
	for _, command := range s.commands {
		for _, removal := range command.Removals {
			removable[removal.Index] = true
		}
	}
	nodes := s.sim.FilterDestinations(s.sim.Nodes())
	kept := sliceutil.Filter(nodes, func(node *clusterstate.Node) bool { return !removable.Contains(node) })
	s.destinations, err = s.sim.NewDestinations(kept, sliceutil.Filter(nodes, removable.Contains))
	if err != nil {
		return err
	}
	return s.reserveForEvictedPods()
}

// reserveForEvictedPods reserves the capacity of pods that have been evicted. Their replacements may not
// exist yet, and a StatefulSet creates one only after the old pod has terminated.
func (s *removalScheduler) reserveForEvictedPods() error {
	for _, removal := range s.cluster.Removals() {
		isEvicting := removal.Phase == intent.RemovalEvicting || removal.Phase == intent.RemovalDeleting
		wasJustDeleted := removal.Phase == intent.RemovalDeleted && s.cluster.IsWithin(podRecreationTimeout, removal.Since)
		if !isEvicting && !wasJustDeleted {
			continue
		}
		// ReserveCapacityForRemovals has already moved the pods that are still on the node.
		var alreadyMoved []*corev1.Pod
		if removal.Target != nil && s.candidates[removal.Target.Index] != nil {
			alreadyMoved = s.candidates[removal.Target.Index].reschedulablePods
		}
		for _, move := range removal.Moves {
			destination := s.cluster.NodeByName(move.To)
			if destination == nil || !s.sim.IsDestination(destination) || slices.ContainsFunc(alreadyMoved, move.MatchesPod) {
				continue
			}
			if err := s.sim.PlacePod(newPlaceholderPod(move), destination.Name); err != nil {
				return err
			}
			s.sim.MarkNeeded(destination)
			s.hasReservations = true
		}
	}
	return nil
}

// newPlaceholderPod returns a pod with the requests of move. The colon keeps its name apart from real pods.
func newPlaceholderPod(move intent.Move) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: move.Namespace, Name: "successor:" + move.Name},
		Spec: corev1.PodSpec{Overhead: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(max(0, move.MilliCPU), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(max(0, move.Memory), resource.BinarySI),
		}},
	}
}

// validateCommand simulates command, and returns the moves of each of its removals. Call it in a transaction.
func (s *removalScheduler) validateCommand(command *Command) ([][]binpack.Placement, reason.Cause, error) {
	if err := s.sim.AddEmptyNodes(command.NewNodes); err != nil {
		return nil, reason.Cause{}, err
	}
	var pods []*corev1.Pod
	for _, removal := range command.Removals {
		if s.sim.IsNeeded(removal.Node) {
			return nil, reason.Cause{Reason: reason.Needed, Subject: removal.Name}, nil
		}
		s.sim.SetPlannedForRemoval(removal.Node, true)
		pods = append(pods, removal.reschedulablePods...)
	}
	if canReschedule, err := s.sim.CanReschedule(pods); !canReschedule {
		return nil, reason.Cause{Reason: reason.MayBeStranded}, err
	}
	for _, removal := range command.Removals {
		if err := s.sim.TaintAndCordon(removal.Node); err != nil {
			return nil, reason.Cause{}, err
		}
	}
	var movesByRemoval [][]binpack.Placement
	for _, removal := range command.Removals {
		moves, cause, err := s.drainKeepingSpread(removal.Candidate, s.destinations, simulation.IndexByPod(removal.Moves))
		if err != nil || !cause.OK() {
			return nil, cause, err
		}
		movesByRemoval = append(movesByRemoval, moves)
	}
	// Only this command waits for its new nodes, so they are no destinations for the next.
	s.sim.TrackUpcomingNodes(command.NewNodes)
	return movesByRemoval, reason.Cause{}, nil
}

// startCommand plans the growths of command, and starts its removals with movesByRemoval.
func (s *removalScheduler) startCommand(command *Command, movesByRemoval [][]binpack.Placement) error {
	s.budget.Consume(command.listDisruptions()...)
	requiredReadyNodes := s.requestReplacements(command.NewNodes, reason.Consolidated)
	for i, removal := range command.Removals {
		// The group is meant to shrink, so the node must be neither counted as surge nor restored.
		group := removal.Group
		group.ConsumeUnusedSurgeNode()
		group.SetRestoreSize(group.RestoreSize() - 1)
		details := intent.Removal{Reason: removal.Reason, Atomic: group.ScalesDownAtomically(), RequiredReadyNodes: requiredReadyNodes}
		if err := s.startRemoval(removal.Candidate, movesByRemoval[i], details); err != nil {
			return err
		}
	}
	return nil
}

// recordValidationFailure makes later searches try other nodes first, since command may never start.
func (p *Planner) recordValidationFailure(command *Command) {
	if p.state.ValidationFailures == nil {
		p.state.ValidationFailures = map[string]time.Time{}
	}
	for _, removal := range command.Removals {
		if !p.hasRecentValidationFailure(removal.Node) {
			p.state.ValidationFailures[removal.Name] = p.cluster.Now
		}
	}
}

func (p *Planner) hasRecentValidationFailure(node *clusterstate.Node) bool {
	return p.cluster.IsWithin(validationFailureTTL, p.state.ValidationFailures[node.Name])
}

// pruneValidationFailures drops the entries of nodes that no longer exist, or that are too utilized to be candidates.
func (p *Planner) pruneValidationFailures() {
	maps.DeleteFunc(p.state.ValidationFailures, func(nodeName string, _ time.Time) bool {
		node := p.cluster.NodeByName(nodeName)
		return node == nil || p.keptBecause[node.Index].Reason == reason.Utilized && !p.settings.Consolidate
	})
}
