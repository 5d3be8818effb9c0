package scaleup

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// explainBlockedGroups adds to the cause of each remaining pod of req the groups that were not offered because of
// their health, such as those that are backed off.
func (p *Planner) explainBlockedGroups(req *request) error {
	if len(req.remainingPods) == 0 {
		return nil
	}
	// A packing counts equal rejections together, so each reason needs its own.
	offersByReason := map[reason.Code]*simulation.OfferSet{}
	for _, group := range p.cluster.Groups {
		code := group.CheckHealth().Reason
		if code == "" || group.Offer() == nil {
			continue
		}
		if offersByReason[code] == nil {
			offersByReason[code] = &simulation.OfferSet{}
		}
		offersByReason[code].AddGroup(group, 0)
	}
	for _, code := range slices.Sorted(maps.Keys(offersByReason)) {
		blocked, err := p.sim.PackWithOffers(req.remainingPods, offersByReason[code], simulation.PackOptions{})
		if err != nil {
			return err
		}
		p.addBlockedCauses(req.packing.Unplaced, blocked.Unplaced)
	}
	return nil
}

// addBlockedCauses replaces each cause in unplaced with its combination with the same pod's cause in blocked.
func (p *Planner) addBlockedCauses(unplaced, blocked []binpack.Unplaced) {
	blockedCauseByPod := make(map[*corev1.Pod]*binpack.Cause, len(blocked))
	for _, entry := range blocked {
		blockedCauseByPod[entry.Pod] = entry.Cause
	}
	combinedByPair := map[[2]*binpack.Cause]*binpack.Cause{} // equivalent pods share their cause
	for i, entry := range unplaced {
		blockedCause := blockedCauseByPod[entry.Pod]
		if blockedCause == nil || len(blockedCause.Offers) == 0 {
			continue
		}
		pair := [2]*binpack.Cause{entry.Cause, blockedCause}
		if combinedByPair[pair] == nil {
			combinedByPair[pair] = p.combineCauses(entry.Cause, blockedCause)
		}
		unplaced[i].Cause = combinedByPair[pair]
	}
}

// combineCauses returns cause with the offers of blocked. One that fails only its limit of 0 nodes would take the
// pod, so its group's health becomes the main reason.
func (p *Planner) combineCauses(cause, blocked *binpack.Cause) *binpack.Cause {
	combined := *cause
	combined.Offers = slices.Clone(cause.Offers)
	if len(cause.Offers) == 0 && cause.Reason != binpack.ReasonGangIncomplete {
		combined.FilterResult = blocked.FilterResult
	}
	for _, rejection := range blocked.Offers {
		index := slices.IndexFunc(combined.Offers, func(other binpack.Rejection) bool {
			return other.Reason == rejection.Reason && other.Subject == rejection.Subject
		})
		switch {
		case rejection.Reason == binpack.ReasonOfferLimit:
			health := p.cluster.GroupByID(rejection.ExampleName).CheckHealth()
			rejection.FilterResult = binpack.FilterResult{Reason: binpack.ReasonOfferUnavailable, Subject: health.String()}
			combined.FilterResult = rejection.FilterResult
			combined.Offers = slices.Insert(combined.Offers, 0, rejection)
		case index >= 0:
			combined.Offers[index].Count += rejection.Count
		default:
			combined.Offers = append(combined.Offers, rejection)
		}
	}
	return &combined
}
