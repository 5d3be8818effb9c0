package vpa

import (
	"cmp"
	"slices"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// A podLimitScaler scales one resource of a pod's containers until the pod as a whole
// passes its LimitRange and its pod-level resources. It works on lists of
// requests, one for each container; those of containers that are not sized are unused.
type podLimitScaler struct {
	containers         []podContainer
	r                  Resource
	lr, containerRange limitRange
	podLevel           *containerResource
	hasDirection       bool
}

// fitResource turns the containers' initial targets for a resource into their final sizes.
func (s *podResources) fitResource(r Resource) {
	if !s.hasPodWideBounds(r) {
		for i := range s.containers {
			if p := &s.containers[i].resources[r]; p.hasTarget() {
				p.directionalBounds.withinPolicy.clampSize(&p.size)
				p.size.Estimate = p.size.ordered()
			}
		}
		return
	}
	if !s.hasContainer(func(m *podContainer) bool { return m.resources[r].hasTarget() }) {
		return
	}
	f := podLimitScaler{containers: s.containers, r: r, lr: s.ranges.pod[r], containerRange: s.ranges.container[r], podLevel: &s.podLevel[r], hasDirection: s.hasDirection}
	if f.podLevel.usesPodLevel {
		rules := s.config.Containers[AnyContainer]
		f.constrainPodLevel(rules.forResource(r))
	}
	s.podLimit[r] = f.fitAll()
}

// hasPodWideBounds reports whether anything ties the containers' sizes together.
func (s *podResources) hasPodWideBounds(r Resource) bool {
	lr := &s.ranges.pod[r]
	return s.podLevel[r].usesPodLevel || lr.min > 0 || lr.max > 0 || lr.ratioMilli > 0
}

func (f *podLimitScaler) constrainPodLevel(rules ResourceRules) {
	p := f.podLevel
	// The API server would have defaulted a missing request like this.
	request := cmp.Or(p.request, f.sum(func(_ int, c *containerResource) int64 { return c.specRequest }), p.limit)
	p.directionalBounds.withinPolicy, p.rule = rules.computeDirectionBounds(request), limitRule{}
	if p.limit > 0 {
		p.rule = rules.limitRule(request, p.limit)
		p.rule.ratioMilli = f.lr.ratioMilli
	}
	for i := range f.containers {
		m := &f.containers[i]
		if c := &m.resources[f.r]; c.hasTarget() && m.policy.requestsOnly() {
			p.rule = fixedLimit(p.specLimit)
		} else if c.usesPodLevel && !c.hasTarget() && !m.isInitContainer {
			// Its share is unknown, so nothing may be taken away.
			p.directionalBounds.withinPolicy.low.amount = request
		}
	}
	if p.rule.isFixed() {
		f.lr.max = minNonZero(f.lr.max, p.limit)
	}
}

func (f *podLimitScaler) listRequests(field func(Estimate) int64) []int64 {
	requests := make([]int64, len(f.containers))
	for i := range requests {
		p := &f.containers[i].resources[f.r]
		requests[i] = p.bounds.withinPolicy.clampAmount(min(field(p.size.Estimate), MaxAmount))
	}
	return requests
}

func getTarget(e Estimate) int64 { return e.Target }

// fitAll returns the pod-level limit, if there is one.
func (f *podLimitScaler) fitAll() (podLimit int64) {
	initialTargets := f.listRequests(getTarget)
	targets, ok := f.fitList(initialTargets)
	if f.lr.ratioMilli > 0 && (!ok || f.isAboveRatio(f.clampRequests(initialTargets))) {
		// Scaling does not change a ratio, so the limits must be lowered.
		for i := range f.containers {
			p := &f.containers[i].resources[f.r]
			p.rule.ratioMilli = minNonZero(p.rule.ratioMilli, f.lr.ratioMilli)
			p.computeBounds(f.containerRange)
		}
		targets, ok = f.fitList(f.listRequests(getTarget))
	}
	if !ok {
		for i := range f.containers {
			if p := &f.containers[i].resources[f.r]; p.hasTarget() {
				p.size = Size{Uncapped: p.size.Uncapped, Reason: ReasonLimitRangeUnsatisfiable}
			}
		}
		f.podLevel.size = Size{}
		return 0
	}
	lowers, _ := f.fitList(f.listRequests(func(e Estimate) int64 { return e.Lower }))
	uppers, _ := f.fitList(f.listRequests(func(e Estimate) int64 { return e.Upper }))
	for i := range f.containers {
		if p := &f.containers[i].resources[f.r]; p.hasTarget() {
			p.directionalBounds.withinPolicy.clampSize(&p.size)
			if targets[i] != p.size.Target {
				p.size.Reason = ReasonPodLimit
			}
			p.size.Estimate = Estimate{lowers[i], targets[i], uppers[i]}.ordered()
		}
	}
	if f.podLevel.usesPodLevel {
		var total Estimate
		total.Lower, _ = f.computeTotals(lowers)
		total.Target, podLimit = f.computeTotals(targets)
		total.Upper, _ = f.computeTotals(uppers)
		f.podLevel.size = Size{Estimate: total.ordered(), Reason: ReasonEstimated}
	}
	return podLimit
}

func (f *podLimitScaler) selectBounds(index int) *requestBounds {
	if f.hasDirection {
		return &f.containers[index].resources[f.r].directionalBounds
	}
	return &f.containers[index].resources[f.r].bounds
}

func (f *podLimitScaler) clampRequests(requests []int64) []int64 {
	clampRequests := make([]int64, len(requests))
	for i := range clampRequests {
		clampRequests[i] = f.selectBounds(i).withinPolicy.clampAmount(requests[i])
	}
	return clampRequests
}

// fitList applies directions last. They depend on the current requests, so capacity
// that they free would be divided again after every resize.
func (f *podLimitScaler) fitList(requests []int64) ([]int64, bool) {
	if f.hasDirection {
		undirected := *f
		undirected.hasDirection = false
		requests, _ = undirected.scale(requests)
	}
	return f.scale(requests)
}

// scale returns the nearest scaling of requests that passes, or them unscaled and false.
func (f *podLimitScaler) scale(requests []int64) ([]int64, bool) {
	unscaled := f.clampRequests(requests)
	isTooLarge := f.isTooLarge(unscaled)
	if !isTooLarge && !f.isTooSmall(unscaled) {
		return unscaled, true
	}
	scaled := make([]int64, len(requests))
	// A policy's minimum and maximum are overridden only if nothing else helps.
	for _, within := range [...]func(index int) interval{
		func(i int) interval { return f.selectBounds(i).withinPolicy },
		func(i int) interval { return f.selectBounds(i).admissible },
	} {
		if isTooLarge {
			f.scaleDown(scaled, requests, within)
		} else {
			f.scaleUp(scaled, requests, within)
		}
		if !f.isTooLarge(scaled) && !f.isTooSmall(scaled) {
			return scaled, true
		}
	}
	return unscaled, false
}

// scaleDown scales by max/total, or by less if some containers cannot follow.
func (f *podLimitScaler) scaleDown(scaled, requests []int64, within func(index int) interval) {
	request, limit := f.computeTotals(requests)
	total := max(request, limit)
	request, _ = f.computeTotals(f.clampRequests(requests))
	onlyLimits, start := !f.isRequestTooLarge(request), minNonZero(f.lr.max, total)
	if f.hasDirection {
		start = total // max/total would take too much if a container is held below its share
	}
	fits := func(k int64) bool {
		for i := range scaled {
			// Under a fixed limit, a smaller request does nothing for the sum of limits.
			if onlyLimits && f.containers[i].resources[f.r].rule.isFixed() {
				scaled[i] = f.selectBounds(i).withinPolicy.clampAmount(requests[i])
			} else {
				scaled[i] = within(i).clampAmount(saturate.MulDivFloor(requests[i], k, total))
			}
		}
		return !f.isTooLarge(scaled)
	}
	binarySearch(start, 0, fits)
}

// scaleUp scales by min/total, or by more if some containers cannot follow. It then
// brings the ratio down, with only the requests that a fixed limit bounds: others
// would dilute it too, but by growing without end.
func (f *podLimitScaler) scaleUp(scaled, requests []int64, within func(index int) interval) {
	raise := func(least int64, helps func(*limitRule) bool, short func([]int64) bool) {
		total, _ := f.computeTotals(requests)
		binarySearch(max(least, total), Unbounded, func(k int64) bool {
			for i := range scaled {
				if helps(&f.containers[i].resources[f.r].rule) {
					scaled[i] = within(i).clampAmount(min(saturate.MulDivCeil(requests[i], k, total), MaxAmount))
				}
			}
			return !short(scaled)
		})
	}
	copy(scaled, f.clampRequests(requests))
	if f.isBelowMin(scaled) {
		least := f.lr.min
		if f.hasDirection {
			least = 0 // min/total would add too much if a container is held above its share
		}
		// Short requests call on every container, and short limits on those that follow.
		request, _ := f.computeTotals(scaled)
		raise(least, func(rule *limitRule) bool { return request < f.lr.min || rule.isProportional() }, f.isBelowMin)
		requests = slices.Clone(scaled)
	}
	if f.isAboveRatio(scaled) {
		raise(0, (*limitRule).isFixed, f.isAboveRatio)
	}
}

// binarySearch searches from start towards end for the first value that fits, and
// calls fits with it, or with end, last of all.
func binarySearch(start, end int64, fits func(int64) bool) {
	if fits(start) {
		return
	}
	for step := (end - start) / 2; step != 0; step = (end - start) / 2 {
		if fits(start + step) {
			end = start + step
		} else {
			start += step
		}
	}
	fits(end)
}

func (f *podLimitScaler) isRequestTooLarge(request int64) bool {
	return f.lr.max > 0 && request > f.lr.max || f.hasDirection && f.podLevel.usesPodLevel && request > f.podLevel.directionalBounds.withinPolicy.high.amount
}

func (f *podLimitScaler) isTooLarge(requests []int64) bool {
	request, limit := f.computeTotals(requests)
	return f.isRequestTooLarge(request) || f.lr.max > 0 && limit > f.lr.max
}

func (f *podLimitScaler) isTooSmall(requests []int64) bool {
	return f.isBelowMin(requests) || f.isAboveRatio(requests)
}

func (f *podLimitScaler) isBelowMin(requests []int64) bool {
	request, limit := f.computeTotals(requests)
	return request < f.lr.min || limit > 0 && limit < f.lr.min
}

func (f *podLimitScaler) isAboveRatio(requests []int64) bool {
	request, limit := f.computeTotals(requests)
	return exceedsRatio(request, limit, f.lr.ratioMilli)
}

// computeTotals returns the pod's request and limit as admission would compute them.
func (f *podLimitScaler) computeTotals(requests []int64) (request, limit int64) {
	request = f.sum(func(i int, p *containerResource) int64 {
		if p.hasTarget() {
			return requests[i]
		}
		return p.specRequest
	})
	var highest int64
	limit = f.sum(func(i int, p *containerResource) int64 {
		limit := p.specLimit
		if p.hasTarget() {
			limit = p.rule.limit(requests[i])
		}
		highest = max(highest, limit)
		return limit
	})
	if p := f.podLevel; p.usesPodLevel {
		request = max(request, p.directionalBounds.withinPolicy.low.amount)
		if p.limit > 0 {
			// No container's limit may be above the pod's.
			limit = max(p.rule.limit(request), highest)
		}
	}
	return request, limit
}

// sum adds up what runs together; a regular init container runs with only the sidecars before it.
func (f *podLimitScaler) sum(amount func(int, *containerResource) int64) int64 {
	var peak kubeobj.ContainerPeak
	for i := range f.containers {
		peak.Add(amount(i, &f.containers[i].resources[f.r]), f.containers[i].isInitContainer)
	}
	return peak.Value()
}
