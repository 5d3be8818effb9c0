package drain

import (
	"math"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/saturate"
)

const (
	// sampleSize is the number of nodes with enough resources that a pod chooses from. It keeps the time for
	// one pod independent of the cluster's size.
	sampleSize = 48
	// The lower bounds of the totals that normalize CPU and memory. For empty nodes they give the usual ratio
	// of 4 GiB per core.
	minTotalMilliCPU = 1000
	minTotalMemory   = 4 << 30
	// slackDivisor scales a node's available resources down, so that under balanceResources they mostly break ties.
	slackDivisor = 100
)

// fitStrategy selects among the nodes that accept a pod.
type fitStrategy uint8

const (
	// balanceResources prefers the node whose available CPU and memory the pod makes most equal, because
	// either is unusable without the other.
	balanceResources fitStrategy = iota
	// tightestFit prefers the node with the least available CPU and memory.
	tightestFit
)

type cpuAndMemory struct{ cpu, memory float64 }

func (v cpuAndMemory) sum() float64 { return v.cpu + v.memory }

// Destinations are the nodes that may receive the pods of drained nodes. A pod goes to a preferred node if it
// can, then to a fallback node that has already received one, and then to the first other fallback node.
type Destinations struct {
	snapshot                     *snapshot.Snapshot
	preferred                    []*snapshot.NodeInfo
	usedFallback, unusedFallback []*snapshot.NodeInfo
	weights                      cpuAndMemory      // one unit as a fraction of what the destinations' pods request
	lastSearchIndex              int               // where findBestNode stopped
	rejectionCache               []cachedRejection // scratch space of diagnose, by node class
}

// NewDestinations takes ownership of preferred and fallback, which are nodes of cluster.
func NewDestinations(cluster *snapshot.Snapshot, preferred, fallback []*snapshot.NodeInfo) *Destinations {
	sumRequested := func(index int) (total int64) {
		for _, nodes := range [2][]*snapshot.NodeInfo{preferred, fallback} {
			for _, node := range nodes {
				total = saturate.Add(total, saturate.Sub(node.Allocatable().Get(index), node.Available().Get(index)))
			}
		}
		return total
	}
	weights := cpuAndMemory{
		cpu:    1 / float64(max(sumRequested(resources.CPU), minTotalMilliCPU)),
		memory: 1 / float64(max(sumRequested(resources.Memory), minTotalMemory)),
	}
	return &Destinations{snapshot: cluster, preferred: preferred, unusedFallback: fallback, weights: weights}
}

// normalize makes milliCPU and memory comparable.
func (d *Destinations) normalize(milliCPU, memory int64) cpuAndMemory {
	return cpuAndMemory{float64(milliCPU) * d.weights.cpu, float64(memory) * d.weights.memory}
}

// accepts runs the filters for pod on node. A cordoned node accepts no pod, whatever the pod tolerates.
func (d *Destinations) accepts(pod *evictedPod, node *snapshot.NodeInfo) bool {
	return node.IsPresent() && !node.IsCordoned() && d.snapshot.Filter(&pod.Constraints, &pod.replacement, node).OK()
}

// findDestination returns a node that accepts pod, or nil. If that is an unused fallback node, it becomes used.
func (d *Destinations) findDestination(pod *evictedPod, strategy fitStrategy) *snapshot.NodeInfo {
	if !pod.Rejection().OK() {
		return nil
	}
	if pod.hint != nil && d.accepts(pod, pod.hint) {
		return pod.hint
	}
	if node := d.findBestNode(d.preferred, pod, strategy); node != nil {
		return node
	}
	if node := d.findBestNode(d.usedFallback, pod, strategy); node != nil {
		return node
	}
	for _, node := range d.unusedFallback {
		if node.Available().Fits(pod.Requests()) && d.accepts(pod, node) {
			d.usedFallback = append(d.usedFallback, node)
			return node
		}
	}
	return nil
}

// findBestNode returns the node with the lowest penalty in the next sample of nodes that accepts pod, or nil.
func (d *Destinations) findBestNode(nodes []*snapshot.NodeInfo, pod *evictedPod, strategy fitStrategy) (best *snapshot.NodeInfo) {
	minPenalty, sampledCount, requests := math.Inf(1), 0, pod.Requests()
	for range nodes {
		d.lastSearchIndex++
		if d.lastSearchIndex >= len(nodes) {
			d.lastSearchIndex = 0
		}
		node := nodes[d.lastSearchIndex]
		if !node.Available().Fits(requests) {
			continue
		}
		// Filtering is slower than scoring, so only a node that would be the new best is filtered.
		if penalty := d.computePenalty(pod, node, strategy); penalty < minPenalty {
			if !d.accepts(pod, node) {
				continue
			}
			best, minPenalty = node, penalty
		}
		sampledCount++
		if sampledCount == sampleSize {
			break
		}
	}
	return best
}

func (d *Destinations) computePenalty(pod *evictedPod, node *snapshot.NodeInfo, strategy fitStrategy) float64 {
	available := d.normalize(node.Available()[resources.CPU], node.Available()[resources.Memory])
	if strategy == tightestFit {
		return available.sum()
	}
	imbalanceBefore := math.Abs(available.cpu - available.memory)
	imbalanceAfter := math.Abs(available.cpu - pod.size.cpu - available.memory + pod.size.memory)
	return imbalanceAfter - imbalanceBefore + available.sum()/slackDivisor
}
