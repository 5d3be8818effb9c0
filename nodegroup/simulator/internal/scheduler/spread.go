package scheduler

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// The maxSkew of kube-scheduler's built-in default constraints.
const (
	defaultHostnameSkew = 3
	defaultZoneSkew     = 5
)

// spreadConstraint is a topology spread constraint.
type spreadConstraint struct {
	selector                         podSelector
	topologyKey                      string
	maxSkew, minDomains              int
	honorsNodeAffinity, honorsTaints bool
}

func (c *Class) parseSpreadConstraints() error {
	constraints := c.pod.Spec.TopologySpreadConstraints
	if len(constraints) == 0 {
		constraints = listDefaultConstraints(c.pod)
	}
	for index, constraint := range constraints {
		if constraint.MaxSkew < 1 {
			return fmt.Errorf("spec.topologySpreadConstraints[%d].maxSkew: %d is less than 1", index, constraint.MaxSkew)
		}
		selector, err := newPodSelector(c.pod, corev1.PodAffinityTerm{LabelSelector: constraint.LabelSelector, MatchLabelKeys: constraint.MatchLabelKeys})
		if err != nil {
			return fmt.Errorf("spec.topologySpreadConstraints[%d].labelSelector: %w", index, err)
		}
		parsed := &spreadConstraint{
			selector:           selector,
			topologyKey:        constraint.TopologyKey,
			maxSkew:            int(constraint.MaxSkew),
			minDomains:         int(ptr.Deref(constraint.MinDomains, 1)),
			honorsNodeAffinity: ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor,
			honorsTaints:       ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor,
		}
		if constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
			c.preferredSpread = append(c.preferredSpread, parsed)
		} else {
			c.requiredSpread = append(c.requiredSpread, parsed)
		}
	}
	return nil
}

// listDefaultConstraints spreads the pods of a ReplicaSet or StatefulSet. It assumes that the
// controller's selector is the pod's labels.
func listDefaultConstraints(pod *corev1.Pod) []corev1.TopologySpreadConstraint {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || len(pod.Labels) == 0 || owner.Kind != "ReplicaSet" && owner.Kind != "StatefulSet" {
		return nil
	}
	selector := &metav1.LabelSelector{MatchLabels: pod.Labels}
	return []corev1.TopologySpreadConstraint{
		{TopologyKey: corev1.LabelHostname, MaxSkew: defaultHostnameSkew, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector},
		{TopologyKey: corev1.LabelTopologyZone, MaxSkew: defaultZoneSkew, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector},
	}
}

// includesNode applies the constraint's node inclusion policies.
func (c *spreadConstraint) includesNode(class *Class, node *Node) bool {
	if c.honorsNodeAffinity && !class.matchesNodeAffinity(node.object) {
		return false
	}
	return !c.honorsTaints || class.toleratesHardTaints(node.object)
}

func hasTopologyKeys(node *Node, constraints []*spreadConstraint) bool {
	for _, constraint := range constraints {
		if _, ok := node.object.Labels[constraint.topologyKey]; !ok {
			return false
		}
	}
	return true
}

// countSpreadPods counts the active pods that the constraint selects, on the nodes that it includes
// and that have the topology keys of requiredKeys. An empty selector counts no pod.
func (s *Scheduler) countSpreadPods(class *Class, constraint *spreadConstraint, requiredKeys []*spreadConstraint) domainCounts {
	result := domainCounts{constraint.topologyKey, map[string]int{}}
	if constraint.selector.labels.Empty() {
		return result
	}
	for _, other := range s.listMatchingClasses(&constraint.selector) {
		for node, counts := range other.podCounts {
			if hasTopologyKeys(node, requiredKeys) && constraint.includesNode(class, node) {
				result.byValue[node.object.Labels[constraint.topologyKey]] += counts.active
			}
		}
	}
	return result
}

// spreadLimit is one DoNotSchedule constraint: a feasible node's domain has at most maxCount pods.
type spreadLimit struct {
	counts   domainCounts
	maxCount int
}

// topologyFilter holds the filters that depend on other pods.
type topologyFilter struct {
	affinity     affinityFilter
	spreadLimits []spreadLimit
}

func (s *Scheduler) newTopologyFilter(class *Class) topologyFilter {
	filter := topologyFilter{affinity: s.newAffinityFilter(class)}
	for _, constraint := range class.requiredSpread {
		counts := s.countSpreadPods(class, constraint, class.requiredSpread)
		maxCount := s.findGlobalMinimum(class, constraint, counts) + constraint.maxSkew
		if constraint.selector.matches(class) {
			maxCount--
		}
		filter.spreadLimits = append(filter.spreadLimits, spreadLimit{counts, maxCount})
	}
	return filter
}

// findGlobalMinimum returns the least count among the eligible domains, or 0 if there are fewer than minDomains.
func (s *Scheduler) findGlobalMinimum(class *Class, constraint *spreadConstraint, counts domainCounts) int {
	minimum, domains := math.MaxInt, map[string]bool{}
	for _, node := range s.nodes {
		value := node.object.Labels[constraint.topologyKey]
		if !domains[value] && hasTopologyKeys(node, class.requiredSpread) && constraint.includesNode(class, node) {
			domains[value] = true
			minimum = min(minimum, counts.byValue[value])
		}
	}
	if len(domains) < max(1, constraint.minDomains) {
		return 0
	}
	return minimum
}

func (f *topologyFilter) accepts(node *Node) bool {
	for _, limit := range f.spreadLimits {
		if count, hasKey := limit.counts.lookUp(node); !hasKey || count > limit.maxCount {
			return false
		}
	}
	return f.affinity.accepts(node)
}

// scoreTopologySpread is the PodTopologySpread score. It returns nil if no constraint applies.
func (s *Scheduler) scoreTopologySpread(class *Class, nodes []*Node) []int64 {
	if len(class.preferredSpread) == 0 {
		return nil
	}
	// A node without the keys of the pod's own constraints scores 0. The default constraints need no key.
	var requiredKeys []*spreadConstraint
	if len(class.pod.Spec.TopologySpreadConstraints) > 0 {
		requiredKeys = class.preferredSpread
	}
	hasRequiredKeys := func(node *Node) bool { return hasTopologyKeys(node, requiredKeys) }
	scoredNodes := sliceutil.Filter(nodes, hasRequiredKeys)
	if len(scoredNodes) == 0 {
		return nil
	}
	penalties := make([]float64, len(scoredNodes))
	for _, constraint := range class.preferredSpread {
		counts := s.countSpreadPods(class, constraint, requiredKeys)
		weight := math.Log(float64(countDomains(scoredNodes, constraint.topologyKey) + 2))
		for index, node := range scoredNodes {
			if count, hasKey := counts.lookUp(node); hasKey {
				// The conversion prevents a fused multiply-add, which would make results depend on the CPU.
				penalties[index] += float64(float64(count)*weight) + float64(constraint.maxSkew-1)
			}
		}
	}
	lowest, highest := int64(math.Round(slices.Min(penalties))), int64(math.Round(slices.Max(penalties)))
	scores := make([]int64, len(nodes))
	for index, node := range nodes {
		if !hasRequiredKeys(node) {
			continue
		}
		scores[index] = maxScore
		if highest > 0 {
			scores[index] = maxScore * (highest + lowest - int64(math.Round(penalties[0]))) / highest
		}
		penalties = penalties[1:]
	}
	return scores
}

func countDomains(nodes []*Node, topologyKey string) int {
	if topologyKey == corev1.LabelHostname {
		return len(nodes)
	}
	domains := map[string]bool{}
	for _, node := range nodes {
		domains[node.object.Labels[topologyKey]] = true
	}
	return len(domains)
}
