package vpa

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/validation"
)

// A podResources is the work on one pod.
type podResources struct {
	*resourceCalculator
	pod *corev1.Pod
	// containers has the init containers first, in their order.
	containers []podContainer
	// podLevel is the pod's own resources, where it has them.
	podLevel [resourceCount]containerResource
	// podLimit is the limit that goes with podLevel's size.
	podLimit [resourceCount]int64
	// endedBoosts are the annotations to remove.
	endedBoosts []string
}

// hasContainer reports whether some container passes a test. Entries are too large to copy, as slices.ContainsFunc would.
func (s *podResources) hasContainer(test func(*podContainer) bool) bool {
	for i := range s.containers {
		if test(&s.containers[i]) {
			return true
		}
	}
	return false
}

// A podContainer is one container of a pod, whether or not it is sized.
type podContainer struct {
	spec *corev1.Container
	// isInitContainer is set for the init containers that are not sidecars.
	isInitContainer bool
	settings        *containerSettings
	// policy is that of the settings, unless the container is to be left alone.
	policy *ContainerPolicy
	// unboosted is what a boosted container had before, and otherwise nil.
	unboosted *corev1.ResourceRequirements
	resources [resourceCount]containerResource
}

// A containerResource is one resource of a container.
type containerResource struct {
	// request and limit are in effect now. Zero is absent.
	request, limit int64
	// specRequest and specLimit are what admission sees if the resource is not sized.
	specRequest, specLimit int64
	// usesPodLevel says that the container has neither, and draws on pod-level resources.
	usesPodLevel bool

	rule limitRule
	// allowed is from the policy, and directionBounds from a Direction.
	allowed, directionBounds interval
	// bounds applies to the request, and directionalBounds is what a Direction leaves of it.
	bounds, directionalBounds requestBounds
	size                      Size
}

// requestBounds holds the requests that admission accepts, and those of them that the policy allows.
type requestBounds struct{ admissible, withinPolicy interval }

// computeBounds computes the request's bounds under a container's LimitRange.
func (p *containerResource) computeBounds(lr limitRange) {
	admissible := p.rule.requests(lr)
	if p.rule.isFixed() {
		admissible = admissible.within(between(0, "", minNonZero(p.limit, p.specLimit), ReasonContainerLimit))
	}
	reachable := p.directionBounds.within(admissible)
	p.bounds, p.directionalBounds = requestBounds{admissible, p.allowed.within(admissible)}, requestBounds{reachable, p.allowed.within(reachable)}
}

// overrideBounds replaces the policy's bounds and any Direction.
func (p *containerResource) overrideBounds(i interval, lr limitRange) {
	p.allowed, p.directionBounds = i, i
	p.computeBounds(lr)
	p.bounds = p.directionalBounds
}

func (p *containerResource) hasTarget() bool { return p.size.Target > 0 }

// readPod returns the pod's resources, with every container's target at its recommendation.
func (z *resourceCalculator) readPod(pod *corev1.Pod) (*podResources, error) {
	s, inits := z.newPodResources(pod), len(pod.Spec.InitContainers)
	for i := range s.containers {
		m := &s.containers[i]
		if i < inits {
			m.spec = &pod.Spec.InitContainers[i]
			m.isInitContainer = !kubeobj.IsSidecar(m.spec)
		} else {
			m.spec = &pod.Spec.Containers[i-inits]
		}
		m.settings = z.lookUpSettings(i, m.spec.Name)
	}
	if own := pod.Spec.Resources; own != nil {
		effective := cmp.Or(pod.Status.Resources, own)
		if err := cmp.Or(validateResources(own), validateResources(effective)); err != nil {
			return nil, fmt.Errorf("pod %s: %w", podName(pod), err)
		}
		for r := range resourceCount {
			p := &s.podLevel[r]
			p.specRequest, p.specLimit = r.in(own.Requests), r.in(own.Limits)
			p.usesPodLevel = p.specRequest > 0 || p.specLimit > 0
			if p.usesPodLevel {
				p.request, p.limit = cmp.Or(r.in(effective.Requests), p.specRequest), min(cmp.Or(r.in(effective.Limits), p.specLimit), p.specLimit)
			}
		}
	}
	for i := range s.containers {
		if err := s.readContainer(&s.containers[i]); err != nil {
			return nil, fmt.Errorf("pod %s: container %s: %w", podName(pod), s.containers[i].spec.Name, err)
		}
	}
	return s, nil
}

// newPodResources returns an empty podResources with an entry for each container.
func (z *resourceCalculator) newPodResources(pod *corev1.Pod) *podResources {
	s, containers := z.reusable, len(pod.Spec.InitContainers)+len(pod.Spec.Containers)
	z.reusable = nil
	if s == nil || len(s.containers) != containers {
		return &podResources{resourceCalculator: z, pod: pod, containers: make([]podContainer, containers)}
	}
	clear(s.containers)
	*s = podResources{resourceCalculator: z, pod: pod, containers: s.containers}
	return s
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + cmp.Or(pod.Name, pod.GenerateName) }

func validateResources(resources *corev1.ResourceRequirements) error {
	var c validation.Checker
	validateAmounts(&c, "resources.requests", resources.Requests)
	validateAmounts(&c, "resources.limits", resources.Limits)
	return c.Err()
}

func (s *podResources) readContainer(m *podContainer) (err error) {
	spec, effective := &m.spec.Resources, effectiveResources(s.pod, m.spec)
	m.unboosted, err = readUnboostedResources(s.pod, m.settings.boostKey)
	if err != nil {
		return err
	}
	m.policy = m.settings.policy
	for r := range resourceCount {
		p, lr := &m.resources[r], &s.ranges.container[r]
		p.specRequest, p.specLimit = r.in(spec.Requests), r.in(spec.Limits)
		p.request, p.limit = p.specRequest, p.specLimit
		if effective != spec {
			p.request, p.limit = r.in(effective.Requests), r.in(effective.Limits)
		}
		if min(p.request, p.limit, p.specRequest, p.specLimit) < 0 {
			return cmp.Or(validateResources(spec), validateResources(effective))
		}
		p.specRequest, p.specLimit = cmp.Or(p.specRequest, p.specLimit, lr.defaultRequest), cmp.Or(p.specLimit, lr.defaultLimit)
		p.usesPodLevel = s.podLevel[r].usesPodLevel && p.specRequest == 0
		s.applyConstraints(m, r, m.settings.rules.forResource(r))
	}
	s.applyRecommendation(m)
	return nil
}

// baseAmounts returns the request and limit that a new size starts from.
func (m *podContainer) baseAmounts(r Resource) (request, limit int64) {
	if r == CPU && m.unboosted != nil {
		return r.in(m.unboosted.Requests), r.in(m.unboosted.Limits)
	}
	return m.resources[r].request, m.resources[r].limit
}

// applyConstraints computes a resource's limit rule and request bounds.
func (s *podResources) applyConstraints(m *podContainer, r Resource, rules ResourceRules) {
	p, lr := &m.resources[r], s.ranges.container[r]
	request, limit := m.baseAmounts(r)
	switch {
	case p.usesPodLevel:
	case m.policy.requestsOnly():
		p.rule = fixedLimit(p.specLimit)
	default:
		p.rule = rules.limitRule(request, cmp.Or(limit, lr.defaultLimit))
		p.rule.max, p.rule.ratioMilli = lr.max, lr.ratioMilli
		if p.rule.capsAtMax {
			p.rule.ratioMilli = minNonZero(lr.ratioMilli, s.ranges.pod[r].ratioMilli)
		}
	}
	p.allowed, p.directionBounds = m.settings.allowed[r], rules.computeDirectionBounds(request)
	p.computeBounds(lr)
}

// applyRecommendation sets a container's sizes to its recommendation, within its policy.
func (s *podResources) applyRecommendation(m *podContainer) {
	published, rules := &m.settings.published, &m.settings.rules
	for r := range resourceCount {
		switch p := &m.resources[r]; {
		case m.isInitContainer || !m.policy.controls(r) || s.off:
			p.size.Reason = ReasonNotControlled
		case s.hpaMetrics.covers(m.spec.Name, r):
			p.size.Reason = ReasonHorizontallyScaled
		case published[r].Target == 0:
			p.size.Reason = ReasonNoRecommendation
		default:
			p.size = Size{published[r], published[r].Target, ReasonEstimated}
			p.allowed.clampSize(&p.size)
		}
	}
	if cpu, memory := &m.resources[CPU].size, &m.resources[Memory].size; rules.MemoryPerCore > 0 && cpu.Target > 0 && memory.Target > 0 {
		before := [...]int64{cpu.Target, memory.Target}
		cpu.Lower, memory.Lower = rules.applyMemoryPerCore(cpu.Lower, memory.Lower)
		cpu.Target, memory.Target = rules.applyMemoryPerCore(cpu.Target, memory.Target)
		cpu.Upper, memory.Upper = rules.applyMemoryPerCore(cpu.Upper, memory.Upper)
		for r, size := range [...]*Size{cpu, memory} {
			if size.Target > before[r] {
				size.Reason = ReasonMemoryPerCore
			}
		}
	}
}
