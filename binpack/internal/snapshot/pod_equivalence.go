package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
)

// SpecKey is equal for pods with the same requests, scheduling rules and volume constraints.
type SpecKey struct {
	usage   *podUsage
	rules   *schedulingRules
	volumes *volumeConstraints
}

// SpecKey returns the pod's SpecKey.
func (c *Constraints) SpecKey() SpecKey { return SpecKey{c.usage, c.rules, c.volumes} }

// FilterKey is equal for pods with the same Rejection and the same keys for the custom filters.
// Together with SpecKey and Priority it covers all of c.
func (s *Snapshot) FilterKey(c *Constraints) string {
	if len(c.customPredicates) == 0 && c.rejection.OK() {
		return ""
	}
	s.key.Reset()
	addPredicatesToKey(&s.key, c.customPredicates)
	s.key.AddStrings(string(c.rejection.Reason), c.rejection.Subject)
	return string(s.key)
}

// RelevantSelectors is the pod selectors that can affect one packing. The snapshot also keeps selectors
// of removed pods and of earlier queries, and those must not change the result.
type RelevantSelectors struct {
	selectors         map[*podSelector]bool
	antiAffinityTerms map[*antiAffinityTerm]bool // of pods that are not bound yet
}

// FindRelevantSelectors returns the selectors of pendingPods, of the daemon pods of templates, and of
// the snapshot's bound and nominated pods.
func (s *Snapshot) FindRelevantSelectors(pendingPods []*Constraints, templates []*NodeTemplate) RelevantSelectors {
	relevant := RelevantSelectors{map[*podSelector]bool{}, map[*antiAffinityTerm]bool{}}
	addTerms := func(usage *podUsage) {
		for _, term := range usage.antiAffinityTerms {
			relevant.antiAffinityTerms[term] = true
		}
	}
	for _, c := range pendingPods {
		addTerms(c.usage)
		for counter := range c.rules.allCounters {
			relevant.selectors[counter.selector] = true
		}
	}
	for _, template := range templates {
		for i := range template.daemonPods {
			addTerms(template.daemonPods[i].usage)
		}
	}
	for node := range s.AllNodes {
		for _, pod := range node.nominatedPods {
			addTerms(pod.usage)
		}
	}
	return relevant
}

// AntiAffinityKey is equal for templates that add the same selectors in FindRelevantSelectors.
func (t *NodeTemplate) AntiAffinityKey() string {
	var key intern.Key
	for i := range t.daemonPods {
		addAntiAffinityTermsToKey(&key, t.daemonPods[i].usage.antiAffinityTerms)
	}
	return string(key)
}

func (r RelevantSelectors) includesTerm(term *antiAffinityTerm) bool {
	return term.hasOwners() || r.antiAffinityTerms[term]
}

// Key is equal for pods that the same relevant selectors match, and is "" if none matches.
func (r RelevantSelectors) Key(matches *SelectorMatches) string {
	var key intern.Key
	for _, match := range matches.matches {
		if r.selectors[match.podSelector] || slices.ContainsFunc(match.antiAffinityTerms, r.includesTerm) {
			key.AddInt(match.index)
			key.AddBool(match.indeterminate)
		}
	}
	return string(key)
}

// NonHostnameTopologyKeys returns the sorted topology keys, except the hostname, on which a pod can be
// rejected by its own rules c or by the anti-affinity terms in its matches.
func (r RelevantSelectors) NonHostnameTopologyKeys(c *Constraints, matches *SelectorMatches) (topologyKeys []string) {
	for counter := range c.rules.allCounters {
		topologyKeys = append(topologyKeys, counter.topologyKey)
	}
	for _, match := range matches.matches {
		for _, term := range match.antiAffinityTerms {
			if r.includesTerm(term) {
				topologyKeys = append(topologyKeys, term.topologyKey)
			}
		}
	}
	slices.Sort(topologyKeys)
	return slices.DeleteFunc(slices.Compact(topologyKeys), func(key string) bool { return key == corev1.LabelHostname })
}

// VolumeSharing counts the pending pods that use each claim and volume. The identity of a pod's claim
// affects scheduling only if something else uses it too.
type VolumeSharing struct {
	snapshot         *Snapshot
	podCountByClaim  map[ObjectID]int
	podCountByVolume map[csiVolume]int
}

// CountVolumeSharing returns the VolumeSharing of pendingPods, which ReadPod has completed.
func (s *Snapshot) CountVolumeSharing(pendingPods []*PodInfo) VolumeSharing {
	sharing := VolumeSharing{s, map[ObjectID]int{}, map[csiVolume]int{}}
	for _, pod := range pendingPods {
		if pod.volumes == nil {
			continue
		}
		for _, claim := range pod.volumes.claims {
			sharing.podCountByClaim[claim]++
		}
		for _, volume := range pod.volumes.csiVolumes {
			sharing.podCountByVolume[volume]++
		}
	}
	return sharing
}

// Key is equal for pods that have the same shared claims and volumes.
func (v VolumeSharing) Key(pod *PodInfo) string {
	if pod.volumes == nil {
		return ""
	}
	var key intern.Key
	for _, claim := range pod.volumes.claims {
		if v.podCountByClaim[claim] > 1 || len(v.snapshot.podsByClaim[claim]) > 0 {
			key.AddStrings(claim.Namespace, claim.Name)
		}
	}
	for _, volume := range pod.volumes.csiVolumes {
		if v.podCountByVolume[volume] > 1 || v.snapshot.volumeIndex().isAttached[volume] {
			key.AddStrings(volume.driver, volume.handle)
		}
	}
	return string(key)
}

// CountUnsharedVolumes counts, by driver, the volumes of pod that no other pending pod uses.
func (v VolumeSharing) CountUnsharedVolumes(pod *PodInfo) (counts []VolumeCount) {
	if pod.volumes == nil {
		return nil
	}
	for _, volume := range pod.volumes.csiVolumes {
		if v.podCountByVolume[volume] == 1 {
			counts = incrementVolumeCount(counts, volume.driver)
		}
	}
	return counts
}
