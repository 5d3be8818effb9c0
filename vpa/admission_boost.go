package vpa

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// boostAnnotation, with a container's name, holds what the container had before its boost.
const boostAnnotation = "vpaCpuStartupBoost/"

func readUnboostedResources(pod *corev1.Pod, key string) (*corev1.ResourceRequirements, error) {
	text, found := pod.Annotations[key]
	if !found {
		return nil, nil
	}
	var saved struct {
		Requests, Limits map[corev1.ResourceName]savedQuantity
	}
	err := json.Unmarshal([]byte(text), &saved)
	original := &corev1.ResourceRequirements{Requests: toResourceList(saved.Requests), Limits: toResourceList(saved.Limits)}
	if err := cmp.Or(err, validateResources(original)); err != nil {
		return nil, fmt.Errorf("annotations[%s]: %w", key, err)
	}
	return original, nil
}

// A savedQuantity rejects the exponents that a Quantity would take hours over. No API server checks an annotation.
type savedQuantity resource.Quantity

func (q *savedQuantity) UnmarshalJSON(data []byte) error {
	parsed, err := saturate.ParseQuantity(strings.Trim(string(data), `"`))
	*q = savedQuantity(parsed)
	return err
}

func toResourceList(saved map[corev1.ResourceName]savedQuantity) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range saved {
		list[name] = resource.Quantity(quantity)
	}
	return list
}

// findBoost returns a container's boost, or nil.
func (s *resourceCalculator) findBoost(policy *ContainerPolicy) *Boost {
	boost := s.spec.StartupBoost
	if policy != nil && policy.StartupBoost != nil {
		boost = policy.StartupBoost
	}
	return ptr.Deref(boost, StartupBoost{}).CPU
}

// applyBoosts raises CPU sizes that have been fitted, and returns the annotations that let it be undone.
func (s *podResources) applyBoosts() (map[string]string, error) {
	annotations := map[string]string{}
	if !s.hasContainer(func(m *podContainer) bool { return s.findBoost(m.policy) != nil }) {
		return annotations, nil
	}
	// A boost must be undone: the annotations have no place for pod-level resources, and some size must fit.
	if s.podLevel[CPU].usesPodLevel || s.hasContainer(func(m *podContainer) bool { return m.resources[CPU].size.Reason == ReasonLimitRangeUnsatisfiable }) {
		return annotations, nil
	}
	for i, raised := range s.fitBoosts() {
		if !raised {
			continue
		}
		m := &s.containers[i]
		original, err := json.Marshal(cmp.Or(m.unboosted, &corev1.ResourceRequirements{Requests: m.spec.Resources.Requests, Limits: m.spec.Resources.Limits}))
		if err != nil {
			return nil, err
		}
		annotations[m.settings.boostKey] = string(original)
	}
	return annotations, nil
}

// fitBoosts reports which containers it raised.
func (s *podResources) fitBoosts() []bool {
	plain, raised := slices.Clone(s.containers), slices.Repeat([]bool{true}, len(s.containers))
	for again := true; again; {
		copy(s.containers, plain)
		for i := range s.containers {
			raised[i] = s.applyBoost(&s.containers[i], raised[i])
		}
		if !slices.Contains(raised, true) {
			break
		}
		s.fitResource(CPU)
		// Start again without those for which the pod has no capacity.
		again = false
		for i := range raised {
			if raised[i] && s.containers[i].resources[CPU].size.Target <= plain[i].unboostedRequest() {
				raised[i], again = false, true
			}
		}
	}
	return raised
}

func (m *podContainer) unboostedRequest() int64 {
	request, limit := m.baseAmounts(CPU)
	return cmp.Or(m.resources[CPU].size.Target, request, limit)
}

// applyBoost reports whether it raised the container's CPU. Otherwise it keeps it at its base.
func (s *podResources) applyBoost(m *podContainer, eligible bool) bool {
	p, base, boost := &m.resources[CPU], m.unboostedRequest(), s.findBoost(m.policy)
	boosted := base
	// Without a request there would be nothing to go back to.
	if eligible && boost != nil && base > 0 && !m.isInitContainer && !m.policy.off() {
		if !p.hasTarget() {
			s.applyConstraints(m, CPU, ResourceRules{}) // it goes back to its own limit, so must not gain one
		}
		if boost.Type == BoostQuantity {
			boosted = saturate.Add(base, saturate.Milli(*boost.Quantity))
		} else {
			boosted = saturate.Mul(base, int64(*boost.Factor))
		}
		boosted = min(minNonZero(boosted, s.config.MaxBoostMillicores), m.policy.allowed(CPU, MaxAmount).high.amount, p.bounds.admissible.high.amount)
		if p.rule.isFixed() {
			// Reaching the limit could make the pod Guaranteed, which no resize can undo.
			boosted = min(boosted, p.rule.extra-1)
		}
		boosted = max(boosted, base)
	}
	p.overrideBounds(between(base, ReasonStartupBoost, boosted, ReasonStartupBoost), s.ranges.container[CPU])
	if boosted > base {
		p.size = Size{Estimate{boosted, boosted, boosted}, p.size.Uncapped, ReasonStartupBoost}
	}
	return boosted > base
}

// hasBoostEnded reports whether the container is boosted and its time is up.
func (s *podResources) hasBoostEnded(m *podContainer, now time.Time) bool {
	if m.unboosted == nil {
		return false
	}
	ready := kubeobj.TrueCondition(s.pod, corev1.PodReady)
	if ready == nil {
		return false
	}
	seconds := cmp.Or(ptr.Deref(s.findBoost(m.policy), Boost{}).DurationSeconds, ptr.Deref(s.findBoost(nil), Boost{}).DurationSeconds)
	duration := time.Duration(ptr.Deref(seconds, 0)) * time.Second
	return duration == 0 || now.Sub(ready.LastTransitionTime.Time) > duration
}

// endBoosts sizes the CPU of the containers whose boost has ended, and
// of any that must share a pod-wide bound with them.
func (s *podResources) endBoosts(now time.Time) {
	for i := range s.containers {
		m := &s.containers[i]
		m.resources[Memory].size = Size{Reason: ReasonBoosting}
		if !s.hasBoostEnded(m, now) {
			if m.unboosted != nil || !s.hasPodWideBounds(CPU) {
				m.resources[CPU].size = Size{Reason: ReasonBoosting}
			}
			continue
		}
		s.endedBoosts = append(s.endedBoosts, m.settings.boostKey)
		if p, original := &m.resources[CPU], m.unboostedRequest(); !p.hasTarget() && original > 0 {
			s.applyConstraints(m, CPU, ResourceRules{})
			p.overrideBounds(between(original, ReasonBoostEnded, original, ReasonBoostEnded), s.ranges.container[CPU])
			p.size = Size{Estimate{original, original, original}, original, ReasonBoostEnded}
		}
	}
}

// holdBoosts leaves boosted CPU as it is, and reports whether there is any.
func (s *podResources) holdBoosts() (boosting bool) {
	for i := range s.containers {
		if m := &s.containers[i]; m.unboosted != nil {
			m.resources[CPU].size, boosting = Size{Reason: ReasonBoosting}, true
		}
	}
	return boosting
}
