package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Constraints is the parsed form of what decides where a pod can run, apart from its labels and the
// identities of its volumes, which its PodInfo holds.
type Constraints struct {
	usage            *podUsage
	rules            *schedulingRules
	volumes          *volumeConstraints // nil without attachable volumes and resource claims
	customPredicates []*nodePredicate
	rejection        Status
	priority         int32
}

// schedulingRules is what a pod's spec requires of a node and of other pods. Pods with equal specs share one.
type schedulingRules struct {
	unsupported          Status // names a field that the snapshot cannot evaluate
	predicates           []*nodePredicate
	affinityCounters     []*DomainCounter
	antiAffinityCounters []*DomainCounter
	spreadConstraints    []SpreadConstraint
}

// ReadPod parses a pod that is to be scheduled, and completes pod. If recreated is true, pod stands for
// the replacement that its controller would create: it has no spec.nodeName, and has new ephemeral
// volumes and generated resource claims.
func (s *Snapshot) ReadPod(pod *PodInfo, recreated bool) (Constraints, error) {
	object := pod.object
	usage, err := s.internUsage(object, false)
	if err != nil {
		return Constraints{}, err
	}
	rules, err := s.internRules(object, usage, recreated)
	if err != nil {
		return Constraints{}, s.wrapPodError(object, err)
	}
	c := Constraints{usage: usage, rules: rules, rejection: rules.unsupported, priority: schedulinghelpers.PodPriority(object)}
	pod.usage, pod.volumes = usage, newPodVolumes(object, usage)
	if pod.volumes != nil {
		volumes, rejection, err := s.readVolumeConstraints(pod, recreated)
		if err != nil {
			return Constraints{}, s.wrapPodError(object, err)
		}
		c.volumes = volumes
		if c.rejection.OK() {
			c.rejection = rejection
		}
	}
	if gates := object.Spec.SchedulingGates; len(gates) > 0 {
		c.rejection = Status{Reason: ReasonGated, Subject: gates[0].Name}
	}
	c.customPredicates = s.internCustomPredicates(object)
	return c, nil
}

// RequireNamespaces returns a NotSuppliedError if filtering pod depends on namespace labels and
// Objects.Namespaces is nil. Call it after reading all pods, since their terms may select this one.
func (s *Snapshot) RequireNamespaces(c *Constraints, pod *PodInfo) error {
	if s.objects.Namespaces != nil {
		return nil
	}
	required := slices.ContainsFunc(s.MatchSelectors(pod).matches, func(match selectorMatch) bool {
		return match.indeterminate && slices.ContainsFunc(match.antiAffinityTerms, (*antiAffinityTerm).hasOwners)
	})
	for counter := range c.rules.allCounters {
		required = required || slices.ContainsFunc(counter.selector.terms, func(term selectorTerm) bool {
			return term.namespaceSelector != nil && !term.namespaceSelector.Empty()
		})
	}
	if required {
		return s.wrapPodError(pod.object, &kubeobj.NotSuppliedError{Kind: "Namespaces"})
	}
	return nil
}

// internRules returns pod's schedulingRules. If recreated is true, spec.nodeName is ignored.
func (s *Snapshot) internRules(pod *corev1.Pod, usage *podUsage, recreated bool) (*schedulingRules, error) {
	spec := &pod.Spec
	nodeName := spec.NodeName
	if recreated {
		nodeName = ""
	}
	features := s.inferRequiredFeatures(spec)

	key := &s.key
	key.Reset()
	key.AddBool(spec.SchedulingGroup != nil)
	key.AddString(nodeName)
	key.AddStrings(features...)
	addTolerationsToKey(key, spec.Tolerations)
	addNodeSelectorToKey(key, spec.NodeSelector, requiredNodeAffinity(spec))
	addAffinityTermsToKey(key, pod, requiredAffinityTerms(pod))
	addSpreadConstraintsToKey(key, pod)
	addAntiAffinityTermsToKey(key, usage.antiAffinityTerms)
	if rules := s.rules.Find(*key); rules != nil {
		return rules, nil
	}
	savedKey := string(*key)

	rules := &schedulingRules{}
	if spec.SchedulingGroup != nil {
		rules.unsupported = Status{Reason: ReasonUnknown, Subject: "spec.schedulingGroup"}
	}
	if nodeName != "" {
		rules.predicates = append(rules.predicates, s.internNodeNamePredicate(nodeName, Status{Reason: ReasonNodeName, Subject: nodeName}))
	}
	if !tolerates(spec.Tolerations, new(unschedulableTaint())) {
		rules.predicates = append(rules.predicates, s.internUnschedulablePredicate())
	}
	nodeAffinity, taints := s.internNodeAffinityPredicate(spec), s.internTaintPredicate(spec.Tolerations)
	if nodeAffinity != nil {
		rules.predicates = append(rules.predicates, nodeAffinity)
	}
	rules.predicates = append(rules.predicates, taints)
	if len(features) > 0 {
		rules.predicates = append(rules.predicates, s.internFeaturePredicate(features))
	}
	for _, term := range usage.antiAffinityTerms {
		rules.antiAffinityCounters = append(rules.antiAffinityCounters, s.internCounter(term.selector, term.topologyKey, nil))
	}
	var err error
	rules.affinityCounters, err = s.internAffinityCounters(pod)
	if err != nil {
		return nil, err
	}
	rules.spreadConstraints, err = s.parseSpreadConstraints(pod, nodeAffinity, taints)
	if err != nil {
		return nil, err
	}
	return s.rules.Add(savedKey, rules), nil
}

// allCounters yields the counters of the affinity, anti-affinity and spread rules.
func (r *schedulingRules) allCounters(yield func(*DomainCounter) bool) {
	for _, counters := range [2][]*DomainCounter{r.affinityCounters, r.antiAffinityCounters} {
		for _, counter := range counters {
			if !yield(counter) {
				return
			}
		}
	}
	for _, spread := range r.spreadConstraints {
		if !yield(spread.DomainCounter) {
			return
		}
	}
}

// Requests returns the pod's resource requests.
func (c *Constraints) Requests() resources.Requests { return c.usage.requests }

// Priority returns the pod's priority.
func (c *Constraints) Priority() int32 { return c.priority }

// Rejection returns the reason for which no node accepts the pod, or an OK status.
func (c *Constraints) Rejection() Status { return c.rejection }

// Reject makes Filter return status for every node.
func (c *Constraints) Reject(status Status) { c.rejection = status }

// HasVolumes reports whether the pod has attachable volumes or resource claims.
func (c *Constraints) HasVolumes() bool { return c.volumes != nil }

// HasExclusiveResources reports whether the pod has host ports or inline disks.
func (c *Constraints) HasExclusiveResources() bool { return len(c.usage.exclusiveResources) > 0 }

// HasSpread reports whether the pod has a DoNotSchedule topology spread constraint.
func (c *Constraints) HasSpread() bool { return len(c.rules.spreadConstraints) > 0 }

// SpreadConstraints returns the pod's DoNotSchedule topology spread constraints.
func (c *Constraints) SpreadConstraints() []SpreadConstraint { return c.rules.spreadConstraints }

// DependsOnOtherPods reports whether a node that rejects the pod may accept it after other pods are
// bound, which is possible with pod affinity and topology spread.
func (c *Constraints) DependsOnOtherPods() bool {
	return len(c.rules.affinityCounters) > 0 || c.HasSpread()
}

// HasTopologyRules reports whether the pod has required pod affinity, anti-affinity or topology spread.
func (c *Constraints) HasTopologyRules() bool {
	return c.DependsOnOtherPods() || len(c.rules.antiAffinityCounters) > 0
}

// HostnameAffinity returns the counter of the pod's first affinity term on the hostname, or nil.
func (c *Constraints) HostnameAffinity() *DomainCounter {
	if i := slices.IndexFunc(c.rules.affinityCounters, (*DomainCounter).IsPerNode); i >= 0 {
		return c.rules.affinityCounters[i]
	}
	return nil
}
