package expander

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// Priority keeps the options whose group matches a pattern of the highest priority that any
// matches. If none does, it keeps them all. Patterns are regular expressions, and are not anchored.
func Priority(patterns map[int][]string) (Expander, error) {
	var tiers [][]*regexp.Regexp
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(patterns))) {
		var tier []*regexp.Regexp
		for _, pattern := range patterns[priority] {
			compiled, err := regexp.Compile(pattern)
			if err != nil {
				return nil, fmt.Errorf("priority %d: %w", priority, err)
			}
			tier = append(tier, compiled)
		}
		tiers = append(tiers, tier)
	}
	var tierByGroup sync.Map // a cache, since matching is slow and a pass calls the expander many times
	lookUpTier := func(o *Option) float64 {
		tier, found := tierByGroup.Load(o.Group)
		if !found {
			tier = findMatchingTier(tiers, o.Group)
			tierByGroup.Store(o.Group, tier)
		}
		return float64(tier.(int))
	}
	return func(options []Option) []Option { return selectLowest(options, lookUpTier) }, nil
}

// findMatchingTier returns the index of the first of tiers with a pattern that matches group, or len(tiers).
func findMatchingTier(tiers [][]*regexp.Regexp, group string) int {
	for i, tier := range tiers {
		if slices.ContainsFunc(tier, func(pattern *regexp.Regexp) bool { return pattern.MatchString(group) }) {
			return i
		}
	}
	return len(tiers)
}

// PriorityFromConfigMap reads Cluster Autoscaler's cluster-autoscaler-priority-expander ConfigMap.
func PriorityFromConfigMap(configMap *corev1.ConfigMap) (Expander, error) {
	if configMap == nil {
		return nil, errors.New("configMap is nil")
	}
	var patterns map[int][]string
	err := yaml.UnmarshalStrict([]byte(configMap.Data["priorities"]), &patterns)
	if err == nil && len(patterns) == 0 {
		err = errors.New("missing or empty")
	}
	var priority Expander
	if err == nil {
		priority, err = Priority(patterns)
	}
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: data.priorities: %w", configMap.Name, err)
	}
	return priority, nil
}
