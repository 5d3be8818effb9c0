package scaleup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/pricing"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/preference"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

const (
	// maxRelaxations bounds the packings with enforced preferences. A pod with more then loses the rest at once.
	maxRelaxations = 6
	// costTolerance is the relative difference in cost that is attributed to rounding.
	costTolerance = 1e-9
)

// selectGroupsEnforcingPreferences is selectGroupsOnce with all preferences as requirements. A pod that remains
// pending then loses one preference at a time.
func (p *Planner) selectGroupsEnforcingPreferences(req *request, groups []*clusterstate.Group) error {
	for relaxedCount := 0; len(req.remainingPods) > 0; relaxedCount++ {
		copies := preference.Require(req.remainingPods, func(pod *corev1.Pod) []*preference.Term {
			terms := p.sim.ListPreferences(pod)
			if relaxedCount >= min(len(terms), maxRelaxations) {
				return nil
			}
			return terms[relaxedCount:]
		})
		attempt := req.withPods(copies.Pods)
		if err := p.selectGroupsOnce(attempt, groups); err != nil {
			return err
		}
		if err := p.sim.RestoreOriginals(copies, &attempt.packing); err != nil {
			return err
		}
		req.rounds = attempt.rounds
		req.remainingPods = simulation.ListPods(sliceutil.Filter(attempt.packing.Unplaced, func(unplaced binpack.Unplaced) bool { return !isDeferred(unplaced) }))
		if copies.IsUnchanged() {
			req.addResult(&attempt.packing)
			break
		}
		// These causes and the bound depend on requirements that the pods do not have.
		attempt.packing.Unplaced = sliceutil.Filter(attempt.packing.Unplaced, isDeferred)
		attempt.packing.LowerBound = 0
		req.addResult(&attempt.packing)
	}
	return nil
}

// honorFreePreferences returns a packing of pods on groups that satisfies their preferences, and that places the
// pods of baseline at no higher cost. It is for the pods of the returned copies. If there is none, it
// returns baseline.
func (p *Planner) honorFreePreferences(baseline *binpack.Packing, pods []*corev1.Pod, groups []*clusterstate.Group, rounds int) (*binpack.Packing, preference.Copies, error) {
	if len(baseline.NewNodes) == 0 || p.sim.EnforcesPreferences() {
		return baseline, preference.Copies{}, nil
	}
	isPerNode := func(term *preference.Term) bool { return term.TopologyKey == corev1.LabelHostname }
	attempts := []preference.Copies{preference.Require(pods, p.sim.ListPreferences)}
	if attempts[0].IsUnchanged() {
		return baseline, preference.Copies{}, nil
	}
	// Preferences about single nodes are the most likely to need more nodes.
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return slices.ContainsFunc(p.sim.ListPreferences(pod), isPerNode) }) {
		attempts = append(attempts, preference.Require(pods, func(pod *corev1.Pod) []*preference.Term {
			return slices.DeleteFunc(p.sim.ListPreferences(pod), isPerNode)
		}))
	}
	for _, copies := range attempts {
		if copies.IsUnchanged() {
			continue
		}
		packing, err := p.sim.Pack(copies.Pods, groups, rounds)
		if err != nil {
			return nil, preference.Copies{}, err
		}
		keepsHeadroom := packing.SchedulerVerified || !baseline.SchedulerVerified
		if keepsHeadroom && placesSamePods(packing, copies, baseline) && costsNoMore(packing, baseline, groups) {
			packing.Unplaced, packing.LowerBound = baseline.Unplaced, min(baseline.LowerBound, packing.Cost)
			return packing, copies, nil
		}
	}
	return baseline, preference.Copies{}, nil
}

// placesSamePods reports whether packing, which is for copies, places exactly the pods that baseline does.
func placesSamePods(packing *binpack.Packing, copies preference.Copies, baseline *binpack.Packing) bool {
	nodeNameByPod := simulation.IndexByPod(baseline.Placements)
	isExtra := func(placement binpack.Placement) bool { return nodeNameByPod[copies.FindOriginal(placement.Pod)] == "" }
	return len(packing.Placements) == len(baseline.Placements) && !slices.ContainsFunc(packing.Placements, isExtra)
}

// costsNoMore compares the new nodes of packing with those of baseline, all of which are from groups. A missing
// price is estimated.
func costsNoMore(packing, baseline *binpack.Packing, groups []*clusterstate.Group) bool {
	nodeTypes := make([]pricing.NodeType, len(groups))
	for i, group := range groups {
		size := binpack.AmountsFromList(kubeobj.Allocatable(group.NextNodeTemplate()))
		nodeTypes[i] = pricing.NodeType{MilliCPU: size.MilliCPU, Memory: size.Memory, GPUs: size.GPUs, Price: group.HourlyPrice}
	}
	priceByGroupID := make(map[string]float64, len(groups))
	for i, price := range pricing.FillPrices(nodeTypes) {
		priceByGroupID[groups[i].ID] = price
	}
	sumPrices := func(newNodes []binpack.NewNode) (total float64) {
		for _, newNode := range newNodes {
			total += priceByGroupID[newNode.Offer]
		}
		return total
	}
	return sumPrices(packing.NewNodes) <= sumPrices(baseline.NewNodes)*(1+costTolerance)
}
