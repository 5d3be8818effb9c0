package scaleup

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/expander"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// maxExpanderCalls bounds the work of one pass, since each call packs the pods once for each group. Pods
// that are left wait for the next pass.
const maxExpanderCalls = 16

// newFixedExpander returns an expander that keeps only the option of the group with groupID.
func newFixedExpander(groupID string) expander.Expander {
	return func(options []expander.Option) []expander.Option {
		return sliceutil.Filter(options, func(option expander.Option) bool { return option.Group == groupID })
	}
}

// ListOptions returns the options from which an expander would make its first choice for the eligible pods.
func (p *Planner) ListOptions(pods PendingPods) ([]expander.Option, error) {
	if err := p.checkLaunchResults(pods.All()); err != nil {
		return nil, err
	}
	partition := p.expectations.PartitionPods(pods.Eligible, p.settings.Rounds)
	if _, err := p.placeCoveredPods(partition.Covered); err != nil {
		return nil, err
	}
	unrestrictedPods, restrictions := p.launches.PartitionPods(partition.Uncovered, p.cluster.Now)
	options, err := p.listOptionsForPods(unrestrictedPods, p.listHealthyGroups())
	for _, restriction := range restrictions {
		if len(options) > 0 || err != nil {
			break
		}
		groups := p.listAllowedGroups(restriction)
		if restriction.IsProbeDue {
			groups = p.listHealthyGroups()
		}
		options, err = p.listOptionsForPods(restriction.Pods, groups)
	}
	return options, err
}

// listOptionsForPods returns what each of groups alone would do for those of pods that fit on no node.
func (p *Planner) listOptionsForPods(pods []*corev1.Pod, groups []*clusterstate.Group) ([]expander.Option, error) {
	req := &request{reason: reason.PendingPods, remainingPods: pods}
	if err := p.placeWithoutScaleUp(req); err != nil || len(req.remainingPods) == 0 {
		return nil, err
	}
	options, _, err := p.computeOptions(req.remainingPods, groups)
	return options, err
}

func (p *Planner) placeWithoutScaleUp(req *request) error {
	packing, err := p.sim.PackWithoutScaleUp(req.remainingPods)
	if err != nil {
		return err
	}
	p.acceptPacking(req, packing)
	return nil
}

// scaleUpWithExpander lets choose pick one of groups at a time, at most maxCalls times.
func (p *Planner) scaleUpWithExpander(req *request, groups []*clusterstate.Group, choose expander.Expander, maxCalls int) error {
	if !req.hasPacking {
		if err := p.placeWithoutScaleUp(req); err != nil {
			return err
		}
	}
	for range maxCalls {
		if len(req.remainingPods) == 0 {
			break
		}
		options, needsOtherZones, err := p.computeOptions(req.remainingPods, groups)
		if err != nil {
			return err
		}
		if len(options) == 0 {
			return p.explainRejectedOffers(req, groups)
		}
		best := sliceutil.Filter(choose(options), func(kept expander.Option) bool {
			return slices.ContainsFunc(options, func(option expander.Option) bool { return option.Group == kept.Group })
		})
		if len(best) == 0 {
			break
		}
		if chosen := p.cluster.GroupByID(best[0].Group); needsOtherZones[chosen] {
			err = p.scaleUpToReachZones(req, []*clusterstate.Group{chosen})
		} else {
			err = p.scaleUpChosenGroup(req, best, groups)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scaleUpChosenGroup scales up the group of the first of best, and those of the others that tie with it. With
// Balance, it scales up those of groups that are similar to it.
func (p *Planner) scaleUpChosenGroup(req *request, best []expander.Option, groups []*clusterstate.Group) error {
	chosen := p.cluster.GroupByID(best[0].Group)
	isZeroOrMax := chosen.Settings.ZeroOrMaxNodeScaling
	var keptGroups []*clusterstate.Group
	for _, option := range best {
		group := p.cluster.GroupByID(option.Group)
		if !slices.Contains(keptGroups, group) && (!isZeroOrMax || option.Nodes == best[0].Nodes) {
			keptGroups = append(keptGroups, group)
		}
	}
	tiedGroups := simulation.FindSubstituteGroups(chosen, keptGroups)
	switch {
	case isZeroOrMax: // its nodes cannot be divided among groups
		capacities := p.sim.ComputeZoneCapacities()
		chosen = slices.MinFunc(tiedGroups, func(a, b *clusterstate.Group) int { return cmp.Compare(capacities.ForGroup(a), capacities.ForGroup(b)) })
		tiedGroups = []*clusterstate.Group{chosen}
	case p.settings.Balance:
		similarGroups := p.findSimilarGroups(chosen, groups)
		return p.scaleUpCheapest(req, sliceutil.Filter(groups, func(group *clusterstate.Group) bool {
			return slices.Contains(similarGroups, group) || slices.Contains(tiedGroups, group)
		}))
	}
	packing, err := p.sim.Pack(req.remainingPods, []*clusterstate.Group{chosen}, 0)
	if err != nil {
		return err
	}
	return p.breakTiesAndAccept(req, packing, tiedGroups, simulation.FindSubstituteGroups)
}

// explainRejectedOffers replaces the causes in req with ones that say why each of groups rejects the
// remaining pods, unless they already do.
func (p *Planner) explainRejectedOffers(req *request, groups []*clusterstate.Group) error {
	mentionsOffers := func(unplaced binpack.Unplaced) bool { return len(unplaced.Cause.Offers) > 0 }
	if len(groups) == 0 || slices.ContainsFunc(req.packing.Unplaced, mentionsOffers) {
		return nil
	}
	var offers simulation.OfferSet
	for _, group := range groups {
		offers.AddGroup(group, 0)
	}
	packing, err := p.sim.PackWithOffers(req.remainingPods, &offers, simulation.PackOptions{})
	if err != nil {
		return err
	}
	if len(packing.Placements) == 0 {
		req.packing.Unplaced = packing.Unplaced
	}
	return nil
}

// computeOptions returns what each of groups alone would do for pods. needsOtherZones holds the groups
// that can help only in another zone than that of their next node.
func (p *Planner) computeOptions(pods []*corev1.Pod, groups []*clusterstate.Group) (options []expander.Option, needsOtherZones map[*clusterstate.Group]bool, err error) {
	requestsByPod := make(map[*corev1.Pod]binpack.Amounts, len(pods))
	for _, pod := range pods {
		requestsByPod[pod], err = p.sim.ComputeRequests(pod)
		if err != nil {
			return nil, nil, err
		}
	}
	mayCreateGroup := p.cluster.CountCreatableGroups() > 0
	groups = sliceutil.Filter(groups, func(group *clusterstate.Group) bool {
		return group.CheckCanScaleUp().OK() && (mayCreateGroup || !group.NeedsCreation())
	})
	packings, err := p.sim.PackEachGroup(pods, groups)
	if err != nil {
		return nil, nil, err
	}
	needsOtherZones = map[*clusterstate.Group]bool{}
	for i, group := range groups {
		packing := packings[i]
		if len(packing.NewNodes) == 0 && canTargetZones(group) {
			needsOtherZones[group] = true
			packing, err = p.packAcrossZones(pods, []*clusterstate.Group{group}, simulation.PackOptions{PlacementsOnly: true})
			if err != nil {
				return nil, nil, err
			}
		}
		if len(packing.NewNodes) > 0 {
			options = append(options, p.buildOption(group, packing.NewNodes, needsOtherZones[group], requestsByPod))
		}
	}
	return options, needsOtherZones, nil
}

func (p *Planner) buildOption(group *clusterstate.Group, newNodes []binpack.NewNode, needsOtherZones bool, requestsByPod map[*corev1.Pod]binpack.Amounts) expander.Option {
	option := expander.Option{Group: group.ID, Template: group.NextNodeTemplate(), Nodes: len(newNodes), HourlyPrice: group.HourlyPrice}
	switch {
	case needsOtherZones:
		option.Template = group.OfferInZone(zones.FromNode(newNodes[0].Node())).Template
		option.Nodes += p.countSurplusNodes(newNodes)[group]
	case group.Settings.ZeroOrMaxNodeScaling:
		option.Nodes, _ = group.Headroom()
	}
	option.Allocatable = binpack.AmountsFromList(kubeobj.Allocatable(option.Template))
	for _, newNode := range newNodes {
		option.Pods = append(option.Pods, newNode.Pods...)
	}
	for _, pod := range option.Pods {
		option.Requested = option.Requested.Add(requestsByPod[pod])
	}
	return option
}
