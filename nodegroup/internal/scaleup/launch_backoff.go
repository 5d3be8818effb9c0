package scaleup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/launches"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// listAllowedGroups returns the healthy groups that restriction lets grow without a probe.
func (p *Planner) listAllowedGroups(restriction *launches.Restriction) []*clusterstate.Group {
	return sliceutil.Filter(p.listHealthyGroups(), func(group *clusterstate.Group) bool { return restriction.AllowsGroup(group.ID) })
}

// listUntriedGroups returns the healthy groups that have not failed for the pods of restriction.
func (p *Planner) listUntriedGroups(restriction *launches.Restriction) []*clusterstate.Group {
	return sliceutil.Filter(p.listHealthyGroups(), func(group *clusterstate.Group) bool {
		return !slices.Contains(restriction.FailedGroupIDs, group.ID)
	})
}

// placeRestrictedPods places the pods of restriction with the settings of parent, and adds the result to parent.
// Pods that only a backed-off group could take are ignored.
func (p *Planner) placeRestrictedPods(parent *request, restriction *launches.Restriction) error {
	req := parent.withPods(restriction.Pods)
	if err := p.selectGroups(req, p.listAllowedGroups(restriction)); err != nil {
		return err
	}
	p.recordLaunches(req.packing.NewNodes)

	if len(req.remainingPods) > 0 && restriction.IsProbeDue {
		if err := p.probeGroups(req, restriction); err != nil {
			return err
		}
	}
	if req.reason == reason.PendingPods {
		p.ignorePods(req.remainingPods, reason.IneffectiveScaleUp)
		req.packing.Unplaced = sliceutil.Filter(req.packing.Unplaced, isDeferred)
	}
	parent.addResult(&req.packing)
	return nil
}

// probeGroups scales up for one of the remaining pods of req, preferably a group that has not failed yet.
func (p *Planner) probeGroups(req *request, restriction *launches.Restriction) error {
	pods := req.remainingPods
	for _, groups := range [...][]*clusterstate.Group{p.listUntriedGroups(restriction), p.listHealthyGroups()} {
		probePods, err := p.chooseProbePods(pods, groups, restriction.FailureCount)
		if err != nil {
			return err
		}
		probe := req.withPods(probePods)
		if err := p.selectGroups(probe, groups); err != nil {
			return err
		}
		if newNodes := probe.packing.NewNodes; len(newNodes) > 0 {
			p.recordProbe(p.cluster.GroupByID(newNodes[0].Offer), pods)
			req.packing.Unplaced = sliceutil.Filter(req.packing.Unplaced, func(unplaced binpack.Unplaced) bool { return !slices.Contains(probePods, unplaced.Pod) })
			req.remainingPods = sliceutil.Filter(pods, func(pod *corev1.Pod) bool { return !slices.Contains(probePods, pod) })
			req.addResult(&probe.packing)
			return nil
		}
	}
	return p.probeProviderTemplate(req, func(group *clusterstate.Group) bool { return slices.Contains(restriction.FailedGroupIDs, group.ID) })
}

// chooseProbePods returns one of pods, preferably one that a new node of groups could take, with the rest of its gang.
// The choice depends on failureCount, so that a pod that never binds does not block the others.
func (p *Planner) chooseProbePods(pods []*corev1.Pod, groups []*clusterstate.Group, failureCount int) ([]*corev1.Pod, error) {
	options, _, err := p.computeOptions(pods, groups)
	if err != nil {
		return nil, err
	}
	isPlaceable := map[*corev1.Pod]bool{}
	for _, option := range options {
		for _, pod := range option.Pods {
			isPlaceable[pod] = true
		}
	}
	candidates := sliceutil.Filter(pods, func(pod *corev1.Pod) bool { return isPlaceable[pod] })
	if len(candidates) == 0 {
		candidates = pods // a gang may need several groups
	}
	return p.sim.ListGangMembers(candidates[failureCount%len(candidates)], pods), nil
}

// probeProviderTemplate adds one node to a group whose observed nodes reject remaining pods of req that its
// provider's template accepts. A taint or a missing label may be an accident of those nodes, which only a new
// node can show. It considers the groups for which isInDoubt is true.
func (p *Planner) probeProviderTemplate(req *request, isInDoubt func(*clusterstate.Group) bool) error {
	if len(req.remainingPods) == 0 {
		return nil
	}
	for _, group := range p.cluster.Groups {
		isChosen := req.chosenGroupID == nil || *req.chosenGroupID == group.ID
		if !isChosen || group.UpcomingCount() > 0 || group.Settings.ZeroOrMaxNodeScaling || !isInDoubt(group) {
			continue
		}
		offer := group.BuildProviderOffer()
		if offer == nil || !group.CheckCanScaleUp().OK() {
			continue
		}
		pods, err := p.listPodsThatNeed(offer, group, req.remainingPods)
		if err != nil {
			return err
		}
		if len(pods) > 0 {
			growWithinLimits(group, 1, req.reason)
			p.recordProbe(group, pods)
			return nil
		}
	}
	return nil
}

// listPodsThatNeed returns those of pods that fit on nodes of offer, but not on the observed nodes of group.
func (p *Planner) listPodsThatNeed(offer *binpack.Offer, group *clusterstate.Group, pods []*corev1.Pod) ([]*corev1.Pod, error) {
	var observedOffer, providerOffer simulation.OfferSet
	observedOffer.AddGroup(group, len(pods))
	providerOffer.AddOffer(offer, len(pods))
	observed, err := p.sim.PackWithOffers(pods, &observedOffer, simulation.PackOptions{})
	if err != nil {
		return nil, err
	}
	provided, err := p.sim.PackWithOffers(simulation.ListPods(observed.Unplaced), &providerOffer, simulation.PackOptions{PlacementsOnly: true})
	if err != nil {
		return nil, err
	}
	var neededBy []*corev1.Pod
	for _, newNode := range provided.NewNodes {
		neededBy = append(neededBy, newNode.Pods...)
	}
	return neededBy, nil
}
