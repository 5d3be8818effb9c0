package disruption

import (
	"maps"
	"time"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

const (
	// evictionBackoffTTL is the longest time for which an owner's pods are not evicted to save cost.
	evictionBackoffTTL = 24 * time.Hour
	// minEvictionBackoff is the shortest such time. Demand dips while pods move between nodes.
	minEvictionBackoff = time.Hour
	// A backoff ends early when demand has fallen by its peak divided by demandDropDivisor.
	demandDropDivisor = 10
	// demandCheckInterval is the time between two sums of the demand, each of which reads every pod.
	demandCheckInterval = 5 * time.Minute
)

// An EvictionBackoff records that evicting an owner's pods caused a scale-up. It keeps the planner from
// evicting them again while the cluster is as full as it was then.
type EvictionBackoff struct {
	Since time.Time
	// PeakMilliCPU and PeakMemory are the highest total requests of workload pods since then.
	PeakMilliCPU, PeakMemory int64
}

// RecordScaleUpAfterEviction backs off each owner of an evicted pod that has a newer pod for which packing
// found no existing node.
func (p *Planner) RecordScaleUpAfterEviction(packing *binpack.Packing) {
	if len(p.cluster.Removals()) == 0 {
		return
	}
	pods := simulation.ListPods(packing.Unplaced)
	for _, newNode := range packing.NewNodes {
		pods = append(pods, newNode.Pods...)
	}
	newestByOwner := map[string]time.Time{}
	for _, pod := range pods {
		if owner := podkey.Owner(pod); owner != "" && pod.CreationTimestamp.After(newestByOwner[owner]) {
			newestByOwner[owner] = pod.CreationTimestamp.Time
		}
	}
	for _, removal := range p.cluster.Removals() {
		started := removal.Started.Truncate(time.Second) // the precision of a creation timestamp
		p.backOffEvictions(removal, func(move intent.Move) bool { return !newestByOwner[move.Owner].Before(started) })
	}
}

// RecordBufferScaleUp backs off the owners of all recently evicted pods, since any of them may have consumed
// a capacity buffer.
func (p *Planner) RecordBufferScaleUp() {
	for _, removal := range p.cluster.Removals() {
		p.backOffEvictions(removal, allMoves)
	}
}

func allMoves(intent.Move) bool { return true }

// backOffEvictions backs off the owner of each move of removal for which causedScaleUp is true. It skips a
// removal that is not for saving cost, or has not begun to evict.
func (p *Planner) backOffEvictions(removal *clusterstate.Removal, causedScaleUp func(intent.Move) bool) {
	isBeforeEviction := removal.Phase == intent.RemovalWaiting || removal.Phase == intent.RemovalPlanned || removal.Phase == intent.RemovalTainting
	if !removal.Reason.SavesCost() || isBeforeEviction {
		return
	}
	for _, move := range removal.Moves {
		if move.Owner == "" || move.To == "" || !causedScaleUp(move) {
			continue
		}
		if p.state.EvictionBackoffs == nil {
			p.state.EvictionBackoffs = map[string]EvictionBackoff{}
		}
		p.state.EvictionBackoffs[move.Owner] = EvictionBackoff{Since: p.cluster.Now}
		p.state.LastDemandCheck = time.Time{} // the next pass records the peak
	}
}

// ExpireEvictionBackoffs drops the backoffs that are too old, or whose demand has fallen. Call it before the
// simulation changes.
func (p *Planner) ExpireEvictionBackoffs() {
	backoffs := p.state.EvictionBackoffs
	maps.DeleteFunc(backoffs, func(_ string, entry EvictionBackoff) bool {
		return !p.cluster.IsWithin(evictionBackoffTTL, entry.Since)
	})
	if len(backoffs) == 0 || p.cluster.IsWithin(demandCheckInterval, p.state.LastDemandCheck) {
		return
	}
	p.state.LastDemandCheck = p.cluster.Now
	demand := p.sumWorkloadRequests()
	for owner, entry := range backoffs {
		entry.PeakMilliCPU = max(entry.PeakMilliCPU, demand.MilliCPU)
		entry.PeakMemory = max(entry.PeakMemory, demand.Memory)
		hasDropped := isBelowPeak(demand.MilliCPU, entry.PeakMilliCPU) || isBelowPeak(demand.Memory, entry.PeakMemory)
		if hasDropped && !p.cluster.IsWithin(minEvictionBackoff, entry.Since) {
			delete(backoffs, owner)
		} else {
			backoffs[owner] = entry
		}
	}
}

func isBelowPeak(demand, peak int64) bool { return demand < peak-peak/demandDropDivisor }

func (p *Planner) sumWorkloadRequests() (total binpack.Amounts) {
	for _, node := range p.cluster.Nodes {
		if node.Condition == clusterstate.Deleted {
			continue
		}
		for pod, requests := range node.View.Requests() {
			if drainability.ClassifyPod(pod, p.cluster.Now) == drainability.Workload {
				total = total.Add(requests)
			}
		}
	}
	return total
}

// checkEvictionBackoffs returns the first reschedulable pod of candidate whose owner is backed off.
func (p *Planner) checkEvictionBackoffs(candidate *Candidate) reason.Cause {
	if len(p.state.EvictionBackoffs) == 0 {
		return reason.Cause{}
	}
	for _, pod := range candidate.reschedulablePods {
		if _, found := p.state.EvictionBackoffs[podkey.Owner(pod)]; found {
			return reason.Cause{Reason: reason.MovedInVain, Subject: podkey.Name(pod)}
		}
	}
	return reason.Cause{}
}
