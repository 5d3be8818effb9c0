package scoring

import (
	"math"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// maxNodeScore is the maximum of each of kube-scheduler's score plugins.
const maxNodeScore = 100

// cpuAndMemory holds the two resources that the default scores read.
type cpuAndMemory struct{ cpu, memory float64 }

// nodeScoreState is a copy of what scoring reads of a node for every pod. Contiguous copies are much faster
// to scan than the nodes.
type nodeScoreState struct {
	node               *snapshot.NodeInfo
	available          resources.Vector
	zoneIndex          int
	availableCPUMemory cpuAndMemory
	percentPerUnit     cpuAndMemory // of allocatable
	balanceScore       int          // without the incoming pod
}

// newNodeScoreState returns the state of node. It stores the available resources in buffer.
func newNodeScoreState(node *snapshot.NodeInfo, zoneIndex int, buffer []int64) nodeScoreState {
	allocatable := node.Allocatable()
	state := nodeScoreState{node: node, available: buffer, zoneIndex: zoneIndex}
	state.percentPerUnit = cpuAndMemory{100 / float64(max(1, allocatable[resources.CPU])), 100 / float64(max(1, allocatable[resources.Memory]))}
	state.refresh()
	return state
}

// refresh copies the node's available resources again.
func (n *nodeScoreState) refresh() {
	copy(n.available, n.node.Available())
	n.availableCPUMemory = cpuAndMemory{float64(n.available[resources.CPU]), float64(n.available[resources.Memory])}
	n.balanceScore = scoreBalance(n.percentAvailableAfter(cpuAndMemory{}))
}

// percentAvailableAfter returns the percentage of allocatable that a pod with requests leaves available.
func (n *nodeScoreState) percentAvailableAfter(requests cpuAndMemory) cpuAndMemory {
	return cpuAndMemory{
		(n.availableCPUMemory.cpu - requests.cpu) * n.percentPerUnit.cpu,
		(n.availableCPUMemory.memory - requests.memory) * n.percentPerUnit.memory,
	}
}

// score returns, in kube-scheduler's integer points and up to a constant, the sum of two scores for a pod that
// leaves percentAvailable: LeastAllocated, and BalancedAllocation, which is half of the change in balance.
func (n *nodeScoreState) score(percentAvailable cpuAndMemory) int {
	return (int(percentAvailable.cpu)+int(percentAvailable.memory))/2 + (maxNodeScore/2+scoreBalance(percentAvailable)-n.balanceScore)/2
}

// scoreBalance is maxNodeScore minus the standard deviation of the two percentages.
func scoreBalance(percentAvailable cpuAndMemory) int {
	return int(maxNodeScore - math.Abs(percentAvailable.cpu-percentAvailable.memory)/2)
}
