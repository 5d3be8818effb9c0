package disruption

import (
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

const (
	// initialDrainBackoff exceeds the cooldown of a node whose removal was rolled back.
	initialDrainBackoff = 20 * time.Minute
	// drainBackoffReset exceeds the longest backoff plus the duration of an attempt.
	drainBackoffReset = 24 * time.Hour
)

// newDrainBackoffPolicy ends at one attempt for each BackoffReset, as the backoff of scale-ups does.
func (p *Planner) newDrainBackoffPolicy() backoff.Policy {
	maxLength := min(p.cluster.Settings.Backoff.ResetAfter, drainBackoffReset/2)
	return backoff.Policy{Initial: initialDrainBackoff, Max: maxLength, ResetAfter: drainBackoffReset}
}

// UpdateDrainBackoffs starts the backoffs for each removal that has stalled, and drops the expired ones.
// Call it before the simulation changes.
func (p *Planner) UpdateDrainBackoffs() {
	policy, now := p.newDrainBackoffPolicy(), p.cluster.Now
	for key, entry := range p.state.DrainBackoffs {
		if policy.Prune(entry, now) == (backoff.Backoff{}) {
			delete(p.state.DrainBackoffs, key)
		}
	}
	for _, removal := range p.cluster.Removals() {
		if removal.Stalled && removal.Target != nil {
			p.backOffDrain(removal)
		}
		removal.Stalled = false
	}
}

// backOffDrain backs off the node of removal, and the owners of the pods that are still on it. Those
// owners' pods would stall the drains of other nodes too.
func (p *Planner) backOffDrain(removal *clusterstate.Removal) {
	p.startDrainBackoff(removal.Node, removal.Failure)
	for pod := range removal.Target.View.Pods() {
		if drainability.ClassifyPod(pod, p.cluster.Now) == drainability.Workload {
			p.startDrainBackoff(podkey.Owner(pod), removal.Failure)
		}
	}
}

// startDrainBackoff starts the next backoff for key, unless key is empty or its backoff is active.
func (p *Planner) startDrainBackoff(key, failure string) {
	if p.state.DrainBackoffs == nil {
		p.state.DrainBackoffs = map[string]backoff.Backoff{}
	}
	if previous := p.state.DrainBackoffs[key]; key != "" && !previous.IsActive(p.cluster.Now) {
		p.state.DrainBackoffs[key] = p.newDrainBackoffPolicy().Next(previous, p.cluster.Now, failure)
	}
}

// checkNodeDrainBackoff is the only check for a replacement, which another node's stall must not delay.
func (p *Planner) checkNodeDrainBackoff(node *clusterstate.Node) reason.Cause {
	return p.checkDrainBackoff(node.Name)
}

// checkDrainBackoffs returns the failure for which the node of candidate, or an owner of its pods, is backed off.
func (p *Planner) checkDrainBackoffs(candidate *Candidate) reason.Cause {
	if len(p.state.DrainBackoffs) == 0 {
		return reason.Cause{}
	}
	for _, pod := range candidate.pods.Workloads {
		if cause := p.checkDrainBackoff(podkey.Owner(pod)); !cause.OK() {
			return cause
		}
	}
	return p.checkNodeDrainBackoff(candidate.Node)
}

func (p *Planner) checkDrainBackoff(key string) reason.Cause {
	if entry := p.state.DrainBackoffs[key]; entry.IsActive(p.cluster.Now) {
		return reason.Cause{Reason: reason.DrainStalled, Subject: entry.Failure}
	}
	return reason.Cause{}
}
