package scoring

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/resources"
)

// QueueOrder is an order in which pods may reach kube-scheduler. Higher priority always comes first.
type QueueOrder uint8

const (
	// RandomPods shuffles all pods.
	RandomPods QueueOrder = iota
	// RandomClasses shuffles the classes, and keeps the pods of each class together.
	RandomClasses
	// SmallestFirst is the worst order for fragmentation.
	SmallestFirst
	// SmallestFirstWithoutSpread is SmallestFirst without the default spread score. That score can move a
	// pod to the emptiest node or away from it, depending on where its workload's other pods are.
	SmallestFirstWithoutSpread
)

// queuedClass is the state of one demand during one ScheduleAll.
type queuedClass struct {
	*placement.Demand
	requests      cpuAndMemory
	workloadIDs   []int32             // by pod; nil if the default spread score does not apply
	spread        *defaultSpreadState // for the workload of the latest pod
	fullNodes     bitset.Set          // indexes of nodes that lack the resources; nodes only get fuller
	unschedulable bool                // in the current pass over the queue
}

// buildQueue returns one entry for each remaining pod of demands.
func (s *Scheduler) buildQueue(demands []*placement.Demand, order QueueOrder) []*queuedClass {
	demands = slices.Clone(demands)
	if order == SmallestFirst || order == SmallestFirstWithoutSpread {
		slices.SortStableFunc(demands, func(a, b *placement.Demand) int {
			return cmp.Compare(s.state.WeighPod(a.PodClass), s.state.WeighPod(b.PodClass))
		})
	} else {
		shuffle(s.random, demands)
	}
	podCount := 0
	for _, demand := range demands {
		podCount += demand.RemainingCount()
	}
	classes, queue := make([]queuedClass, len(demands)), make([]*queuedClass, 0, podCount)
	for i, demand := range demands {
		requests := demand.Requests()
		classes[i] = queuedClass{Demand: demand, requests: cpuAndMemory{float64(requests.Get(resources.CPU)), float64(requests.Get(resources.Memory))}}
		if order != SmallestFirstWithoutSpread {
			classes[i].workloadIDs = s.findWorkloadIDs(demand)
		}
		for range demand.RemainingCount() {
			queue = append(queue, &classes[i])
		}
	}
	if order == RandomPods {
		shuffle(s.random, queue)
	}
	byPriority := func(a, b *queuedClass) int { return cmp.Compare(b.Priority(), a.Priority()) }
	if !slices.IsSortedFunc(queue, byPriority) {
		slices.SortStableFunc(queue, byPriority)
	}
	return queue
}

func shuffle[T any](random *rand.Rand, list []T) {
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}
