package vpa

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/saturate"
)

const (
	// saturatedPercent is the usage, as a percentage of the CPU limit, at which the limit is exhausted.
	saturatedPercent = 95
	// throttledGrowthPercent is the new limit of a throttled container, as a percentage of its
	// usage. Its demand is unknown, and doubling finds it in few resizes.
	throttledGrowthPercent = 200
	// limitHeadroomPercent is the lowest limit that is recommended, as a percentage of recent usage.
	// It is the default margin, and keeps that usage below saturatedPercent.
	limitHeadroomPercent = 115
)

// avoidThrottling raises a CPU estimate whose proportional limit would throttle the container, and
// reports whether it did. Percentiles alone cannot: usage never exceeds the limit, and after a quiet
// week they take days to reach even that.
func avoidThrottling(e *Estimate, u *Usage, pods []*corev1.Pod) bool {
	sustained, highest := u.recentCPU.sustained.value(), u.recentCPU.highest.value()
	var minLower, minTarget int64
	for _, pod := range pods {
		container := findLongRunningContainer(pod, u.name)
		if container == nil || len(container.Resources.Limits) == 0 || !isLive(pod) {
			continue
		}
		resources := effectiveResources(pod, container)
		limit := min(CPU.in(resources.Limits), MaxAmount)
		request := min(cmp.Or(CPU.in(resources.Requests), limit), limit)
		if request <= 0 {
			continue
		}
		// requestFor returns the request whose proportional limit is percent of usage.
		requestFor := func(usage, percent int64) int64 { return saturate.MulDivFloor(usage*percent/100, request, limit) }
		if sustained*100 >= limit*saturatedPercent {
			minLower = max(minLower, request+1)
			minTarget = max(minTarget, request+1, requestFor(sustained, throttledGrowthPercent))
		}
		// A single sample is no reason to grow, but it stops a pod that has just grown from shrinking.
		minTarget = max(minTarget, requestFor(sustained, limitHeadroomPercent), min(request, requestFor(highest, limitHeadroomPercent)))
	}
	e.Lower = max(e.Lower, minLower)
	if minTarget <= e.Target {
		return false
	}
	e.Target = minTarget
	// A pod that was just doubled stays within bounds until its samples show its demand.
	e.Upper = max(e.Upper, saturate.MulDivCeil(minTarget, throttledGrowthPercent, 100))
	return true
}
