package scaleup

import (
	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/expander"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// selectGroups scales up those of groups that take the remaining pods of req.
func (p *Planner) selectGroups(req *request, groups []*clusterstate.Group) error {
	if p.sim.EnforcesPreferences() {
		return p.selectGroupsEnforcingPreferences(req, groups)
	}
	return p.selectGroupsOnce(req, groups)
}

// selectGroupsOnce is selectGroups for the requirements that the pods of req have.
func (p *Planner) selectGroupsOnce(req *request, groups []*clusterstate.Group) error {
	switch {
	case req.chosenGroupID != nil:
		req.rounds = 0 // an expander's options are tight packings
		return p.scaleUpWithExpander(req, groups, newFixedExpander(*req.chosenGroupID), 1)
	case p.settings.Expander != nil:
		req.rounds = 0
		return p.scaleUpWithExpander(req, groups, p.settings.Expander, maxExpanderCalls)
	}
	return p.scaleUpByCost(req, groups)
}

func (p *Planner) listHealthyGroups() []*clusterstate.Group {
	return sliceutil.Filter(p.cluster.Groups, func(group *clusterstate.Group) bool { return group.CheckHealth().OK() })
}

// scaleUpByCost offers groups in this order, each step for the pods that the earlier ones leave:
//
//  1. Groups that can add any number of nodes, in the zone of their next node.
//  2. The other zones of multi-zone groups, which take surplus nodes to reach.
//  3. Groups that scale only from zero to their maximum size.
func (p *Planner) scaleUpByCost(req *request, groups []*clusterstate.Group) error {
	var incremental, zeroOrMax []*clusterstate.Group
	for _, group := range groups {
		if group.Settings.ZeroOrMaxNodeScaling {
			zeroOrMax = append(zeroOrMax, group)
		} else {
			incremental = append(incremental, group)
		}
	}
	if err := p.scaleUpCheapest(req, incremental); err != nil {
		return err
	}
	if err := p.scaleUpToReachZones(req, incremental); err != nil {
		return err
	}
	if req.hasPacking && len(zeroOrMax) == 0 {
		return nil
	}
	return p.scaleUpWithExpander(req, zeroOrMax, expander.Chain(expander.MostPods, expander.Price, expander.LeastWaste), maxExpanderCalls)
}

// scaleUpCheapest accepts one packing across groups.
func (p *Planner) scaleUpCheapest(req *request, groups []*clusterstate.Group) error {
	if len(groups) == 0 || len(req.remainingPods) == 0 {
		return nil
	}
	packing, err := p.sim.Pack(req.remainingPods, groups, req.rounds)
	if err != nil {
		return err
	}
	// Headroom for the scheduler is worth adding only along with nodes that are necessary.
	if nodeCount := len(packing.NewNodes); req.rounds > 0 && nodeCount > 0 && nodeCount < expectations.LargeScaleUp {
		tight, err := p.sim.Pack(req.remainingPods, groups, 0)
		if err != nil {
			return err
		}
		if len(tight.NewNodes) == 0 {
			packing = tight
		}
	}
	return p.breakTiesAndAccept(req, packing, groups, simulation.FindTiedGroups)
}

// breakTiesAndAccept accepts packing, or a variant on groups that is better for preferences and zones.
func (p *Planner) breakTiesAndAccept(req *request, packing *binpack.Packing, groups []*clusterstate.Group, findTies simulation.CandidateFinder) error {
	packing, copies, err := p.honorFreePreferences(packing, req.remainingPods, groups, req.rounds)
	if err != nil {
		return err
	}
	tiedGroups := p.sim.ListCandidates(packing.NewNodes, groups, findTies)
	packing, err = p.reassignGroups(packing, simulation.AssignOptions{Candidates: tiedGroups})
	if err == nil && p.settings.Balance {
		similarGroups := p.sim.ListCandidates(packing.NewNodes, groups, p.findSimilarGroups)
		packing, err = p.reassignGroups(packing, simulation.AssignOptions{Candidates: similarGroups, PreferSmallestGroup: true})
	}
	if err != nil {
		return err
	}
	copies.RestorePacking(packing)
	p.acceptPacking(req, packing)
	return nil
}
