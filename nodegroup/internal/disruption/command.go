package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// A Command removes a set of nodes, after adding the nodes that replace them.
type Command struct {
	NewNodes []binpack.NewNode
	// Removals are in the order in which the nodes are drained.
	Removals []NodeRemoval
	// Saving is the hourly price of the removed nodes minus that of NewNodes, as far as prices are known.
	Saving float64
	// DelayedBy says why the command does not start in this pass. It is zero if it does.
	DelayedBy reason.Cause
}

// NodeRemoval is one node of a Command.
type NodeRemoval struct {
	*Candidate
	Reason reason.Code
	// Moves holds a destination for each of the node's reschedulable pods.
	Moves []binpack.Placement
}

func (c Command) consolidates() bool {
	return slices.ContainsFunc(c.Removals, func(removal NodeRemoval) bool { return removal.Reason == reason.Consolidated })
}

func (c Command) listDisruptions() []Disruption {
	disruptions := make([]Disruption, len(c.Removals))
	for i, removal := range c.Removals {
		disruptions[i] = Disruption{Node: removal.Node, Reason: removal.Reason, EvictionCount: len(removal.pods.Workloads)}
	}
	return disruptions
}

// assignPodsToNewNodes sets the Pods of each of NewNodes to those that the removals move to it.
func (c Command) assignPodsToNewNodes() {
	podsByNodeName := map[string][]*corev1.Pod{}
	for _, removal := range c.Removals {
		for _, move := range removal.Moves {
			podsByNodeName[move.Node] = append(podsByNodeName[move.Node], move.Pod)
		}
	}
	for i := range c.NewNodes {
		c.NewNodes[i].Pods = podsByNodeName[c.NewNodes[i].Name]
	}
}

// requestReplacements plans the growths for newNodes. It returns how many ready nodes each of their groups
// has once they are ready, or nil if there are none.
func (p *Planner) requestReplacements(newNodes []binpack.NewNode, growthReason reason.Code) (requiredReadyNodes map[string]int) {
	if len(newNodes) == 0 {
		return nil
	}
	requiredReadyNodes = map[string]int{}
	counts := p.cluster.CountByGroup(newNodes)
	for _, group := range p.cluster.Groups {
		if counts[group] > 0 {
			group.PlanGrowth(counts[group], growthReason)
			requiredReadyNodes[group.ID] = group.ReadyCount + group.UpcomingCount()
		}
	}
	return requiredReadyNodes
}

// startRemoval adds the moves of candidate's pods to removal, and starts it.
func (p *Planner) startRemoval(candidate *Candidate, placements []binpack.Placement, removal intent.Removal) (err error) {
	removal.Moves, err = p.buildMoves(candidate, placements)
	if err != nil {
		return err
	}
	p.cluster.StartNodeRemoval(candidate.Node, removal)
	return nil
}

// buildMoves returns a move for each workload pod of candidate, with its destination in placements.
func (p *Planner) buildMoves(candidate *Candidate, placements []binpack.Placement) ([]intent.Move, error) {
	nodeNameByPod := simulation.IndexByPod(placements)
	moves := make([]intent.Move, len(candidate.pods.Workloads))
	for i, pod := range candidate.pods.Workloads {
		requests, err := p.sim.ComputeRequests(pod)
		if err != nil {
			return nil, err
		}
		moves[i] = intent.Move{
			Namespace: kubeobj.Namespace(&pod.ObjectMeta), Name: pod.Name, UID: pod.UID, Owner: podkey.Owner(pod),
			To: nodeNameByPod[pod], MilliCPU: requests.MilliCPU, Memory: requests.Memory,
		}
	}
	return moves, nil
}
