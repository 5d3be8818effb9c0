package scaleup

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// A request is one set of pods to place. Several packings, each with other groups, may contribute to it.
type request struct {
	reason reason.Code
	// rounds is binpack.Config.Rounds.
	rounds int
	// chosenGroupID, if not nil, names the only group that may grow.
	chosenGroupID *string

	// remainingPods are neither placed nor deferred so far.
	remainingPods []*corev1.Pod
	// packing combines the accepted packings. Once hasPacking is true, it has a cause for each remaining pod.
	packing    binpack.Packing
	hasPacking bool
}

// merge adds next, which is a packing of remainingPods, to the request.
func (r *request) merge(next *binpack.Packing) {
	r.remainingPods = simulation.ListPods(sliceutil.Filter(next.Unplaced, func(unplaced binpack.Unplaced) bool { return !isDeferred(unplaced) }))
	if !r.hasPacking {
		r.packing, r.hasPacking = *next, true
		return
	}
	r.packing.Unplaced = mergeUnplaced(r.packing.Unplaced, next)
	r.addPlacements(next)
}

func isDeferred(unplaced binpack.Unplaced) bool {
	return unplaced.Cause.Reason == binpack.ReasonDeferred
}

// withPods returns a new request for pods, with the settings of r.
func (r *request) withPods(pods []*corev1.Pod) *request {
	return &request{reason: r.reason, rounds: r.rounds, chosenGroupID: r.chosenGroupID, remainingPods: pods}
}

// addResult adds other, which is a packing of other pods than those of the request, to its packing.
func (r *request) addResult(other *binpack.Packing) {
	if !r.hasPacking {
		r.packing, r.hasPacking = *other, true
		return
	}
	r.packing.Unplaced = slices.Concat(r.packing.Unplaced, other.Unplaced)
	slices.SortFunc(r.packing.Unplaced, func(a, b binpack.Unplaced) int { return podkey.Compare(a.Pod, b.Pod) })
	r.addPlacements(other)
}

func (r *request) addPlacements(next *binpack.Packing) {
	combined := &r.packing
	if len(next.NewNodes) > 0 {
		combined.Cost += next.Cost
		combined.LowerBound = 0 // the bounds of separate packings prove nothing about their union
		combined.SchedulerVerified = combined.SchedulerVerified && next.SchedulerVerified
	}
	combined.NewNodes = slices.Concat(combined.NewNodes, next.NewNodes)
	combined.Placements = slices.Concat(combined.Placements, next.Placements)
}

// mergeUnplaced returns earlier without the pods that next places. A later packing has fewer groups to
// choose from, so the earlier cause is kept, unless next only deferred the pod or hit an offer's limit.
func mergeUnplaced(earlier []binpack.Unplaced, next *binpack.Packing) []binpack.Unplaced {
	betterCauses := map[*corev1.Pod]*binpack.Cause{}
	for _, unplaced := range next.Unplaced {
		if code := unplaced.Cause.Reason; code == binpack.ReasonDeferred || code == binpack.ReasonOfferLimit {
			betterCauses[unplaced.Pod] = unplaced.Cause
		}
	}
	nodeNameByPod := simulation.IndexByPod(next.Placements)
	merged := sliceutil.Filter(earlier, func(unplaced binpack.Unplaced) bool { return nodeNameByPod[unplaced.Pod] == "" })
	for i, unplaced := range merged {
		merged[i].Cause = cmp.Or(betterCauses[unplaced.Pod], unplaced.Cause)
	}
	return merged
}
