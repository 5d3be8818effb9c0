package karpenter

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/awslabs/operatorpkg/singleton"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/state/nodepoolbackoff"

	"github.com/autoscale/autoscale/internal/peers/karpentercloud"
)

// maxCommandCount is the capacity of the disruption queue's private channel, which only a controller
// manager reads. A command takes at least 15 s to validate, so this lasts for 41 hours or more.
const maxCommandCount = 10_000

// A disruptionLoop runs the disruption controller as a coroutine, which yields whenever the
// controller waits: for the validation of a command, or for its next pass.
type disruptionLoop struct {
	clock      *tickClock
	informer   *informer
	queue      *disruption.Queue
	controller *disruption.Controller
	next       func() (error, bool)
}

// passInputs identifies what a disruption pass reads.
type passInputs struct {
	changeCount int
	// consolidationState also changes every five minutes, to force a full pass.
	consolidationState time.Time
	// A nomination blocks a node's disruption, and expires without an event.
	hasNominatedNode bool
}

func newDisruptionLoop(ctx context.Context, clock *tickClock, informer *informer, offerings *karpentercloud.Provider, provisioner *provisioning.Provisioner) *disruptionLoop {
	recorder := karpentercloud.NopRecorder{}
	queue := disruption.NewQueue(informer.client, recorder, informer.state, clock, provisioner, nodepoolbackoff.NewState(clock))
	consolidation := disruption.MakeConsolidation(clock, informer.state, informer.client, provisioner, offerings, recorder, queue)
	// The default methods in their default order, without the two for drift.
	methods := disruption.WithMethods(
		disruption.NewEmptiness(consolidation),
		disruption.NewMultiNodeConsolidation(consolidation),
		disruption.NewSingleNodeConsolidation(consolidation))
	l := &disruptionLoop{clock: clock, informer: informer, queue: queue}
	l.controller = disruption.NewController(ctx, clock, informer.client, provisioner, offerings, recorder, informer.state, queue, informer.cost, methods)
	l.next, _ = iter.Pull(func(yield func(error) bool) {
		clock.waitForNextTick = func() { yield(nil) }
		yield(l.runPasses(ctx))
	})
	return l
}

// resume runs the loop until it waits for the next tick.
func (l *disruptionLoop) resume(context.Context) error {
	err, _ := l.next()
	return err
}

// runPasses returns only with an error. To save CPU time it does not repeat a pass that found no
// command until the pass's inputs have changed.
func (l *disruptionLoop) runPasses(ctx context.Context) error {
	for commandCount := 0; commandCount < maxCommandCount; {
		inputs, startTime := l.readInputs(), l.clock.cluster.Now()
		result, err := l.controller.Reconcile(ctx)
		if err != nil {
			return fmt.Errorf("disruption pass: %w", err)
		}
		if err := l.informer.sync(ctx); err != nil {
			return err
		}
		if result.RequeueAfter == singleton.RequeueImmediately {
			commandCount++
			continue
		}
		failedValidation := l.clock.cluster.Now().After(startTime)
		l.clock.waitForNextTick()
		for !failedValidation && !inputs.hasNominatedNode && l.readInputs() == inputs {
			l.clock.waitForNextTick()
		}
	}
	return fmt.Errorf("the timeline is too long: Karpenter's disruption queue holds %d commands", maxCommandCount)
}

func (l *disruptionLoop) readInputs() passInputs {
	return passInputs{
		changeCount:        l.informer.changeCount,
		consolidationState: l.informer.state.ConsolidationState(),
		hasNominatedNode:   containsFunc(l.informer.state.Nodes(), func(node *state.StateNode) bool { return node.Nominated(l.clock) }),
	}
}

// executeCommands deletes the NodeClaims of each command whose replacements are initialized.
func (l *disruptionLoop) executeCommands(ctx context.Context) error {
	for _, command := range l.queue.GetCommands() {
		if _, err := l.queue.Reconcile(ctx, command.Candidates[0].NodeClaim); err != nil {
			return fmt.Errorf("execute a disruption command: %w", err)
		}
	}
	return nil
}
