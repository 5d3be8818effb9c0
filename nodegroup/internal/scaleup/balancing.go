package scaleup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// maxBalanceAttempts bounds the retries of balancing. Each one pins the pods of at least one more owner.
const maxBalanceAttempts = 8

// A balancer reassigns the new nodes of one packing to other groups.
type balancer struct {
	cluster *clusterstate.Cluster
	sim     *simulation.Simulation
	packing *binpack.Packing
	// pinnedOwners holds the owner hashes of pods that another group rejected. Their nodes are not reassigned.
	pinnedOwners map[uint32]bool
	hasher       podkey.OwnerHasher
}

// reassignGroups returns packing with each new node in the best group under options that its pods allow.
func (p *Planner) reassignGroups(packing *binpack.Packing, options simulation.AssignOptions) (*binpack.Packing, error) {
	b := &balancer{cluster: p.cluster, sim: p.sim, packing: packing, pinnedOwners: map[uint32]bool{}}
	options.PinnedOwners = b.pinnedOwners
	for range maxBalanceAttempts {
		assignment, err := p.sim.AssignGroups(packing.NewNodes, options)
		if err != nil {
			return nil, err
		}
		if assignment == nil || maps.Equal(assignment.Counts, p.cluster.CountByGroup(packing.NewNodes)) {
			break
		}
		pinnedCount := len(b.pinnedOwners)
		var balanced *binpack.Packing
		err = p.sim.WithRollback(func() (err error) {
			balanced, err = b.simulateAssignment(assignment.Groups, assignment.Counts)
			return err
		})
		if err != nil || balanced != nil {
			return balanced, err
		}
		if len(b.pinnedOwners) == pinnedCount {
			break
		}
	}
	return packing, nil
}

// simulateAssignment replays the packing with its new nodes from the groups of assignment. It returns nil if
// that exceeds a cluster limit or a filter rejects a pod, whose owner it then pins.
func (b *balancer) simulateAssignment(assignment []*clusterstate.Group, counts map[*clusterstate.Group]int) (*binpack.Packing, error) {
	addedNodes, err := b.sim.AddNextNodes(counts)
	if err != nil {
		return nil, err
	}
	unusedByGroupID := map[string][]binpack.NewNode{}
	for _, node := range addedNodes {
		unusedByGroupID[node.Offer] = append(unusedByGroupID[node.Offer], node)
	}
	balanced := *b.packing
	balanced.NewNodes, balanced.Cost = nil, 0
	newNameByOldName := map[string]string{}
	for i, group := range assignment {
		original, substitute := b.packing.NewNodes[i], unusedByGroupID[group.ID][0]
		unusedByGroupID[group.ID] = unusedByGroupID[group.ID][1:]
		substitute.Pods = original.Pods
		newNameByOldName[original.Name] = substitute.Name
		balanced.NewNodes = append(balanced.NewNodes, substitute)
		balanced.Cost += group.Price()
		group.SimulateGrowth(1)
	}
	balanced.LowerBound = min(balanced.LowerBound, balanced.Cost)
	balanced.Placements = slices.Clone(b.packing.Placements)
	for i, placement := range balanced.Placements {
		balanced.Placements[i].Node = cmp.Or(newNameByOldName[placement.Node], placement.Node)
	}
	allFit, err := b.replayPlacements(balanced.Placements)
	if err != nil || !allFit || b.cluster.ExceedsMaxLimits() {
		return nil, err
	}
	return &balanced, nil
}

// replayPlacements places all pods in order, and pins the owner of each that the filters reject.
func (b *balancer) replayPlacements(placements []binpack.Placement) (allFit bool, err error) {
	allFit = true
	for _, placement := range placements {
		result, err := b.sim.CheckPodFits(placement.Pod, placement.Node)
		if err != nil {
			return false, err
		}
		if !result.OK() {
			b.pinnedOwners[b.hasher.Hash(placement.Pod)] = true
			allFit = false
		}
		if err := b.sim.PlacePod(placement.Pod, placement.Node); err != nil {
			return false, err
		}
	}
	return allFit, nil
}
