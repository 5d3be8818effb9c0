package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// SkippedPod is a pod that was passed as pending, but is bound, finished or being deleted.
type SkippedPod struct {
	Pod    *snapshot.PodInfo
	Status snapshot.Status
}

// SkippedPods returns the pods that ReadPods put in no class.
func (s *State) SkippedPods() []SkippedPod { return s.skippedPods }

// ReadPods groups pods into classes. If recreated is true, each pod stands for the replacement that its
// controller would create, and none is skipped.
func (s *State) ReadPods(pods []*corev1.Pod, recreated bool) error {
	pending, err := s.sortByID(pods)
	if err == nil && !recreated {
		pending, err = s.filterPending(pending)
	}
	if err != nil {
		return err
	}
	prototypes, prototypeIndexes, err := s.groupBySpec(pending, recreated)
	if err != nil {
		return err
	}
	// Only now are all selectors known, and so which pod labels matter.
	s.splitIntoClasses(pending, prototypes, prototypeIndexes)
	for _, class := range s.classes {
		if err := s.snapshot.RequireNamespaces(&class.Constraints, class.SamplePod()); err != nil {
			return err
		}
		class.fitsNoExistingNode = !slices.ContainsFunc(s.NodesWithCapacity(), class.MayFit)
	}
	return nil
}

// CopyPods replaces ReadPods with the result of source's, which is faster. source must not have been
// prepared, and its offers must have the same AntiAffinityKey as those of s.
func (s *State) CopyPods(source *State) {
	s.skippedPods, s.nominations = source.skippedPods, source.nominations
	s.needsRevalidation, s.nodesWithCapacity = source.needsRevalidation, source.nodesWithCapacity
	slab := make([]PodClass, len(source.classes))
	s.classes = make([]*PodClass, len(slab))
	for i, class := range source.classes {
		slab[i] = *class
		s.classes[i] = &slab[i]
	}
}

// sortByID returns a PodInfo for each of pods, in ID order. A duplicate ID is an error.
func (s *State) sortByID(pods []*corev1.Pod) ([]*snapshot.PodInfo, error) {
	slab, sorted := make([]snapshot.PodInfo, len(pods)), make([]*snapshot.PodInfo, len(pods))
	for i, pod := range pods {
		slab[i] = s.snapshot.NewPodInfo(pod)
		sorted[i] = &slab[i]
	}
	slices.SortFunc(sorted, func(a, b *snapshot.PodInfo) int { return a.ID().Compare(b.ID()) })
	for i := 1; i < len(sorted); i++ {
		if sorted[i].ID() == sorted[i-1].ID() {
			return nil, fmt.Errorf("pending pod %s is listed twice", sorted[i].ID())
		}
	}
	return sorted, nil
}

// filterPending moves the pods that need no node to s.skippedPods, and returns the others in the memory
// of pods. A nominated pod keeps its resources reserved until it is placed.
func (s *State) filterPending(pods []*snapshot.PodInfo) ([]*snapshot.PodInfo, error) {
	pending := pods[:0]
	for _, pod := range pods {
		if known := s.snapshot.FindPod(pod.ID()); known != nil && !known.IsNominated() {
			s.skippedPods = append(s.skippedPods, SkippedPod{pod, snapshot.Status{Reason: snapshot.ReasonBound, Subject: known.Node().Name()}})
			continue
		}
		if kubeobj.Finished(pod.Object()) || pod.Object().DeletionTimestamp != nil {
			s.skippedPods = append(s.skippedPods, SkippedPod{pod, snapshot.Status{Reason: snapshot.ReasonFinished}})
			continue
		}
		nominated, err := s.snapshot.SyncNomination(pod)
		if err != nil {
			return nil, err
		}
		if nominated != nil {
			if s.nominations == nil {
				s.nominations = map[*snapshot.PodInfo]*snapshot.PodInfo{}
			}
			s.nominations[pod] = nominated
		}
		pending = append(pending, pod)
	}
	return pending, nil
}

// prototypeKey is the part of a class's identity that can be read from one pod alone.
type prototypeKey struct {
	spec            snapshot.SpecKey
	priority        int32
	gang, filterKey string
	nominatedNode   *snapshot.NodeInfo
	uniquePod       *snapshot.PodInfo // set for a pod that must be in a class of its own
}

func (s *State) computePrototypeKey(pod *snapshot.PodInfo, constraints *snapshot.Constraints) prototypeKey {
	key := prototypeKey{spec: constraints.SpecKey(), priority: constraints.Priority(), filterKey: s.snapshot.FilterKey(constraints)}
	if s.options.Gang != nil {
		key.gang = s.options.Gang(pod.Object())
	}
	// Only a nominated pod itself may use the resources reserved for it.
	nominated := s.nominations[pod]
	if nominated != nil || s.snapshot.HasUncachedFilters() {
		key.uniquePod = pod
	}
	if nominated != nil && nominated.Node().IsPresent() {
		key.nominatedNode = nominated.Node()
	}
	return key
}

// groupBySpec parses pods. It returns a class without Pods for each distinct prototypeKey, and the index
// of each pod's prototype.
func (s *State) groupBySpec(pods []*snapshot.PodInfo, recreated bool) (prototypes []*PodClass, prototypeIndexes []int32, _ error) {
	prototypeIndexes = make([]int32, len(pods))
	indexByKey := map[prototypeKey]int32{}
	var previousKey prototypeKey
	for i, pod := range pods {
		constraints, err := s.snapshot.ReadPod(pod, recreated)
		if err != nil {
			return nil, nil, err
		}
		key := s.computePrototypeKey(pod, &constraints)
		if i > 0 && key == previousKey { // the usual case, and faster than the map
			prototypeIndexes[i] = prototypeIndexes[i-1]
			continue
		}
		index, found := indexByKey[key]
		if !found {
			index = int32(len(prototypes))
			indexByKey[key] = index
			prototypes = append(prototypes, &PodClass{Constraints: constraints, Gang: key.gang, NominatedNode: key.nominatedNode})
		}
		prototypeIndexes[i], previousKey = index, key
	}
	return prototypes, prototypeIndexes, nil
}

// classKey is the identity of a class: a prototype, the relevant selectors that match its pods, and the
// volumes that they share with other pods.
type classKey struct {
	prototypeIndex           int32
	selectors, sharedVolumes string
}

// splitIntoClasses sets s.classes to one class for each distinct classKey among pods.
func (s *State) splitIntoClasses(pods []*snapshot.PodInfo, prototypes []*PodClass, prototypeIndexes []int32) {
	constraints := make([]*snapshot.Constraints, len(prototypes))
	for i, prototype := range prototypes {
		constraints[i] = &prototype.Constraints
	}
	var (
		relevant        = s.snapshot.FindRelevantSelectors(constraints, s.listTemplates())
		sharing         = s.snapshot.CountVolumeSharing(pods)
		selectorKeys    = map[*snapshot.SelectorMatches]string{}
		indexByKey      = make(map[classKey]int32, len(prototypes))
		classIndexes    = make([]int32, len(pods))
		podCounts       = make([]int, 0, len(prototypes)) // by class
		isPrototypeUsed = make([]bool, len(prototypes))
		previousKey     classKey
		previousMatches *snapshot.SelectorMatches
	)
	for i, pod := range pods {
		key := classKey{prototypeIndexes[i], previousKey.selectors, sharing.Key(pod)}
		matches := s.snapshot.MatchSelectors(pod)
		if matches != previousMatches {
			if _, found := selectorKeys[matches]; !found {
				selectorKeys[matches] = relevant.Key(matches)
			}
			key.selectors = selectorKeys[matches]
		}
		if i > 0 && key == previousKey {
			classIndexes[i] = classIndexes[i-1]
		} else if index, found := indexByKey[key]; found {
			classIndexes[i] = index
		} else {
			// Most prototypes have one class, which reuses their memory.
			class := prototypes[key.prototypeIndex]
			if isPrototypeUsed[key.prototypeIndex] {
				class = new(*class)
			}
			isPrototypeUsed[key.prototypeIndex] = true
			class.UnsharedVolumes = sharing.CountUnsharedVolumes(pod)
			class.NonHostnameTopologyKeys = relevant.NonHostnameTopologyKeys(&class.Constraints, matches)
			s.needsRevalidation = s.needsRevalidation || class.HasTopologyRules() || key.selectors != ""
			classIndexes[i] = int32(len(s.classes))
			indexByKey[key] = classIndexes[i]
			s.classes, podCounts = append(s.classes, class), append(podCounts, 0)
		}
		podCounts[classIndexes[i]]++
		previousKey, previousMatches = key, matches
	}

	slab := make([]*snapshot.PodInfo, len(pods))
	for i, class := range s.classes {
		class.Pods, slab = slab[:0:podCounts[i]], slab[podCounts[i]:]
	}
	for i, pod := range pods {
		class := s.classes[classIndexes[i]]
		class.Pods = append(class.Pods, pod)
	}
}
