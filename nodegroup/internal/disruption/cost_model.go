package disruption

import (
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
)

// vector holds an amount of each resource by which nodes are priced.
type vector [3]float64

// The indexes of a vector.
const (
	cpuIndex = iota
	memoryIndex
	gpuIndex
)

func toVector(resources binpack.Amounts) vector {
	return vector{cpuIndex: float64(resources.MilliCPU), memoryIndex: float64(resources.Memory), gpuIndex: float64(resources.GPUs)}
}

func (v vector) dot(other vector) float64 { return v[0]*other[0] + v[1]*other[1] + v[2]*other[2] }

const (
	// The demand for memory is kept between these multiples of that for CPU. Sizes are relative to demand,
	// so a resource that hardly any pod requests would otherwise outweigh the other.
	minBytesPerMilliCPU = 1 << 20
	maxBytesPerMilliCPU = 16 << 20
	// maxResourceImbalance is how far free CPU may exceed free memory, or the reverse, relative to demand,
	// and still count as usable. It is above 1 because the search can partly choose which pods go where.
	maxResourceImbalance = 1.6
)

// A costModel holds the demand and the prices with which one pass values nodes and evictions.
type costModel struct {
	// demand is the sum of all pods' requests.
	demand vector
	// allPriced means that every candidate has a price.
	allPriced bool
	// costPerEviction is the hourly saving that moving one pod must bring.
	costPerEviction float64
	// minSaving is the fraction of their price that replacing nodes must save.
	minSaving float64

	// replaceableNodes may be replaced with cheaper nodes of replacementGroups.
	replaceableNodes  []*Candidate
	replacementGroups []*clusterstate.Group
	// lowestUnitPrices is the lowest price of one unit of each resource among replacementGroups.
	lowestUnitPrices vector
}

func (p *Planner) newCostModel(candidates []*Candidate) *costModel {
	m := &costModel{
		demand:           computeDemand(p.cluster.Nodes),
		allPriced:        !slices.ContainsFunc(candidates, func(candidate *Candidate) bool { return candidate.Group.HourlyPrice == nil }),
		minSaving:        p.settings.MinSaving,
		replaceableNodes: p.filterReplaceable(candidates),
	}
	totalPrice, podCount := sumPricedNodes(p.cluster.Nodes)
	m.costPerEviction = p.settings.MoveCost * totalPrice / float64(max(podCount, 1))
	if len(m.replaceableNodes) > 0 {
		m.replacementGroups = sliceutil.Filter(p.cluster.Groups, canSupplyReplacements)
		m.lowestUnitPrices = findLowestUnitPrices(m.replacementGroups)
	}
	return m
}

func computeDemand(nodes []*clusterstate.Node) vector {
	var total binpack.Amounts
	for _, node := range nodes {
		total = total.Add(node.Requested)
	}
	demand := toVector(total)
	demand[cpuIndex] = max(demand[cpuIndex], demand[memoryIndex]/maxBytesPerMilliCPU, 1)
	demand[memoryIndex] = max(demand[memoryIndex], demand[cpuIndex]*minBytesPerMilliCPU)
	return demand
}

// sumPricedNodes returns the total price of those of nodes that have one, and their pods other than daemons.
func sumPricedNodes(nodes []*clusterstate.Node) (totalPrice float64, podCount int) {
	for _, node := range nodes {
		if node.Group != nil && node.Group.HourlyPrice != nil && node.Condition != clusterstate.Deleted {
			allCount, daemonCount := node.View.PodCount()
			totalPrice += node.Group.Price()
			podCount += allCount - daemonCount
		}
	}
	return totalPrice, podCount
}

// canSupplyReplacements excludes a group whose nodes could not be removed one by one later.
func canSupplyReplacements(group *clusterstate.Group) bool {
	isAtomic := group.Settings.ZeroOrMaxNodeScaling || group.Exists && group.ScalesDownAtomically()
	return group.HourlyPrice != nil && !isAtomic && group.CheckCanScaleUp().OK()
}

func findLowestUnitPrices(groups []*clusterstate.Group) vector {
	lowest := vector{math.Inf(1), math.Inf(1), math.Inf(1)}
	for _, group := range groups {
		for i, amount := range toVector(binpack.AmountsFromList(kubeobj.Allocatable(group.NextNodeTemplate()))) {
			if amount > 0 {
				lowest[i] = min(lowest[i], group.Price()/amount)
			}
		}
	}
	return lowest
}

// normalize returns the sum of CPU and memory in amounts, each as a fraction of the demand.
func (m *costModel) normalize(amounts vector) float64 {
	return amounts[cpuIndex]/m.demand[cpuIndex] + amounts[memoryIndex]/m.demand[memoryIndex]
}

// computeUsableCapacity returns the free capacity of node that typical pods could fill. CPU is of little
// use without the memory that usually accompanies it, and the reverse.
func (m *costModel) computeUsableCapacity(node *clusterstate.Node) vector {
	free := toVector(node.View.Free())
	cpu := max(0, free[cpuIndex]) / m.demand[cpuIndex]
	memory := max(0, free[memoryIndex]) / m.demand[memoryIndex]
	return vector{
		cpuIndex:    min(cpu, maxResourceImbalance*memory) * m.demand[cpuIndex],
		memoryIndex: min(memory, maxResourceImbalance*cpu) * m.demand[memoryIndex],
		gpuIndex:    max(0, free[gpuIndex]),
	}
}

// computeMovedFraction returns the fraction of candidate's allocatable resources that its drain would move.
func (m *costModel) computeMovedFraction(candidate *Candidate) float64 {
	moved, allocatable := m.normalize(toVector(candidate.reschedulableRequests)), m.normalize(toVector(candidate.View.Allocatable()))
	return min(1, moved/max(allocatable, math.SmallestNonzeroFloat64))
}

// computeNodeCost returns the price of node, or its size if some candidate has no price.
func (m *costModel) computeNodeCost(node *clusterstate.Node) float64 {
	if m.allPriced {
		return node.Group.Price()
	}
	return m.normalize(toVector(node.View.Allocatable()))
}

func (m *costModel) computeEvictionCost(podCount int) float64 {
	return m.costPerEviction * float64(podCount)
}

// estimateMaxSaving returns an upper bound on the fraction of candidate's price that replacing it can save, if
// other nodes take up to freeCapacity of its requests.
func (m *costModel) estimateMaxSaving(candidate *Candidate, freeCapacity vector) float64 {
	lowestPrice := 0.0
	for i, amount := range toVector(candidate.reschedulableRequests) {
		if remaining := amount - freeCapacity[i]; remaining > 0 {
			lowestPrice = max(lowestPrice, remaining*m.lowestUnitPrices[i])
		}
	}
	return 1 - lowestPrice/candidate.Group.Price()
}

// meetsMinSavings reports whether saving justifies replacing nodes that cost oldPrice and evicting podCount pods.
func (m *costModel) meetsMinSavings(oldPrice, saving float64, podCount int) bool {
	return saving > oldPrice*roundingTolerance &&
		saving >= m.minSaving*oldPrice*(1-roundingTolerance) &&
		saving >= m.computeEvictionCost(podCount)
}

// computeNetSavings returns what commands save, minus the cost of their evictions. It skips a command with a
// node that has failed validation, since that may never start.
func (m *costModel) computeNetSavings(commands []Command) (total float64) {
	for _, command := range commands {
		if slices.ContainsFunc(command.Removals, func(removal NodeRemoval) bool { return removal.rank.tier == tierFailedValidation }) {
			continue
		}
		total += command.Saving
		for _, removal := range command.Removals {
			total -= m.computeEvictionCost(len(removal.pods.Workloads))
		}
	}
	return total
}
