package vpa

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// A Priority says how urgent an update is. Scale-ups go first, then larger changes.
type Priority struct {
	// ScaleUp says that some request is missing or below its target.
	ScaleUp bool
	// Change is the sum, over CPU and memory, of the relative change in the pod's total request.
	Change float64
}

// compare puts the more urgent first.
func (p Priority) compare(other Priority) int {
	if p.ScaleUp != other.ScaleUp {
		if p.ScaleUp {
			return -1
		}
		return 1
	}
	return cmp.Compare(other.Change, p.Change)
}

// An assessment compares a pod's requests with its sizes.
type assessment struct {
	Priority
	changed, outside bool
}

func (s *podResources) assessChange() assessment {
	var a assessment
	for r := range resourceCount {
		var requests, targets float64
		for i := range s.containers {
			if p := &s.containers[i].resources[r]; p.hasTarget() && !p.usesPodLevel {
				a.compare(p, s.roundingTolerance(r, p))
				requests, targets = requests+float64(p.request), targets+float64(p.size.Target)
			}
		}
		if p := &s.podLevel[r]; p.hasTarget() {
			a.compare(p, s.roundingTolerance(r, p))
			requests, targets = float64(p.request), float64(p.size.Target)
		}
		if targets > 0 {
			// A pod without requests counts as having a thousandth of a core or byte.
			if r == Memory {
				requests, targets = requests*1000, targets*1000
			}
			a.Change += math.Abs(max(requests, 1)-targets) / max(requests, 1)
		}
	}
	return a
}

func (a *assessment) compare(p *containerResource, roundingTolerance int64) {
	a.ScaleUp = a.ScaleUp || p.size.Target > p.request
	if p.request == 0 || max(p.size.Target-p.request, p.request-p.size.Target) > roundingTolerance {
		a.changed = true
		a.outside = a.outside || p.request < p.size.Lower || p.request > p.size.Upper
	}
}

// roundingTolerance returns the difference that is no change. Limits are whole numbers,
// so a resize alters their ratio a little, and with it what a LimitRange
// allows. Chasing that would evict pods for ever.
func (s *podResources) roundingTolerance(r Resource, p *containerResource) int64 {
	if s.ranges.container[r].max == 0 && !s.hasPodWideBounds(r) {
		return 0
	}
	return int64(len(s.containers)) + 1 + p.request/100
}

// hasQuickOOM reports whether a container was killed soon after it started, and not long ago.
func (s *podResources) hasQuickOOM(now time.Time, within time.Duration) bool {
	for i := range s.containers {
		m := &s.containers[i]
		status := kubeobj.ContainerStatus(s.pod, m.spec.Name)
		if status == nil || m.isInitContainer || m.policy.off() {
			continue
		}
		kill := findOOMKill(status.LastTerminationState)
		if kill != nil && kill.FinishedAt.Sub(kill.StartedAt.Time) < within && now.Sub(kill.FinishedAt.Time) < within {
			return true
		}
	}
	return false
}

// meetsRequirements reports whether some container meets every requirement, or lacks a request.
func (s *podResources) meetsRequirements(requirements []EvictionRequirement) bool {
	if len(requirements) == 0 {
		return true
	}
	for i := range s.containers {
		resources := s.containers[i].resources
		for r := range resourceCount {
			if resources[r].usesPodLevel {
				resources[r] = s.podLevel[r]
			}
			if resources[r].hasTarget() && resources[r].request == 0 {
				return true
			}
		}
		if !slices.ContainsFunc(requirements, func(e EvictionRequirement) bool { return !e.isMetBy(&resources) }) {
			return true
		}
	}
	return false
}

func (e EvictionRequirement) isMetBy(resources *[resourceCount]containerResource) bool {
	for r := range resourceCount {
		if p := &resources[r]; p.hasTarget() && p.size.Target != p.request && slices.Contains(e.Resources, r.Name()) &&
			(p.size.Target > p.request) == (e.ChangeRequirement == TargetHigherThanRequests) {
			return true
		}
	}
	return false
}

// restartsContainer reports whether resizing in place would restart a container.
func (s *podResources) restartsContainer() bool {
	for i := range s.containers {
		m := &s.containers[i]
		for r := range resourceCount {
			p := &m.resources[r]
			changes := p.hasTarget() && !p.usesPodLevel && (p.size.Target != p.request || p.rule.limit(p.size.Target) != p.limit)
			if (changes || s.podLevel[r].hasTarget()) && restartsOnResize(m.spec, r) {
				return true
			}
		}
	}
	return false
}

func restartsOnResize(c *corev1.Container, r Resource) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: r.Name(), RestartPolicy: corev1.RestartContainer})
}
