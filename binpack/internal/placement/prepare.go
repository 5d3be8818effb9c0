package placement

import (
	"cmp"
	"slices"

	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// podsPerExtraUndoEntry estimates the pending pods for each undo entry of a new node or its daemon pods.
// It only sets the log's initial capacity.
const podsPerExtraUndoEntry = 8

// Prepare completes the input after ReadPods: it finds each class's eligible offers, rejects the classes
// that cannot be placed, and sorts the classes.
func (s *State) Prepare() {
	s.computeResourceWeights()
	if !s.hasPrices {
		s.setPricesFromSize()
	}
	if slices.ContainsFunc(s.classes, (*PodClass).HasVolumes) {
		s.InferCSINodes()
	}
	podCount := 0
	for _, class := range s.classes {
		podCount += len(class.Pods)
		if class.NominatedNode != nil && s.isWaitingForPreemption(class) {
			class.Reject(snapshot.Status{Reason: snapshot.ReasonNominated, Subject: class.NominatedNode.Name()})
		}
	}
	s.bindings = make([]Binding, 0, podCount)
	s.snapshot.GrowUndoLog(podCount + podCount/podsPerExtraUndoEntry)

	s.collectClaimSpecs()
	// The daemon pods of a later node may take a shared device that an earlier binding relied on.
	usesSharedDevices := len(s.claimSpecs) > 0 && s.snapshot.HasSharedDevices()
	s.needsRevalidation = s.needsRevalidation || usesSharedDevices || s.snapshot.HasUncachedFilters()

	s.matchOffers()
	s.rejectUnschedulableGangs()
	s.sortClasses()
	s.emptySavepoint = s.Savepoint()
}

// The requests that computeResourceWeights assumes for a pod on average, at least. They make pods without
// requests prefer a small node.
const (
	minMilliCPUPerPod = 1
	minMemoryPerPod   = 1 << 20
)

// computeResourceWeights makes resources comparable: a resource's weight is 1 divided by the pending pods'
// total request for it, or 0 if that is zero.
func (s *State) computeResourceWeights() {
	totals := make([]float64, s.snapshot.ResourceIndex().Len())
	for _, class := range s.classes {
		for _, request := range class.Requests() {
			totals[request.Resource] += float64(request.Value) * float64(len(class.Pods))
		}
	}
	podCount := totals[resources.Pods]
	totals[resources.CPU] = max(totals[resources.CPU], podCount*minMilliCPUPerPod)
	totals[resources.Memory] = max(totals[resources.Memory], podCount*minMemoryPerPod)
	s.resourceWeights = make([]float64, len(totals))
	for i, total := range totals {
		if total > 0 && i != resources.Pods {
			s.resourceWeights[i] = 1 / total
		}
	}
}

// WeighPod returns the size of one pod of class: the sum of its requests, each as a fraction of the
// pending pods' total.
func (s *State) WeighPod(class *PodClass) (size float64) {
	for _, request := range class.Requests() {
		size += float64(request.Value) * s.resourceWeights[request.Resource]
	}
	return size
}

// WeighResources is WeighPod for the positive values of vector.
func (s *State) WeighResources(vector resources.Vector) (size float64) {
	// In name order, because a floating-point sum depends on the order of its terms.
	for _, i := range s.snapshot.ResourceIndex().SortedByName() {
		size += float64(max(0, vector.Get(i))) * s.resourceWeights[i]
	}
	return size
}

// isWaitingForPreemption reports whether a nominated pod will fit its node once terminating or
// lower-priority pods are gone, so that it needs no other node.
func (s *State) isWaitingForPreemption(class *PodClass) bool {
	node := class.NominatedNode
	if !class.PassesNodePredicates(node) || s.Filter(class, node).OK() || !node.Allocatable().Fits(class.Requests()) {
		return false
	}
	return slices.ContainsFunc(node.Pods(), func(pod *snapshot.PodInfo) bool {
		return pod.IsTerminating() || schedulinghelpers.PodPriority(pod.Object()) < class.Priority()
	})
}

// ClaimSpecs returns the distinct specs of the unallocated resource claims of the pending pods.
func (s *State) ClaimSpecs() []*snapshot.ClaimSpec { return s.claimSpecs }

func (s *State) collectClaimSpecs() {
	seen := map[*snapshot.ClaimSpec]bool{}
	for _, class := range s.classes {
		for _, claim := range class.SamplePod().DeviceClaims() {
			if !seen[claim.Spec] && class.Rejection().OK() {
				seen[claim.Spec] = true
				s.claimSpecs = append(s.claimSpecs, claim.Spec)
			}
		}
	}
}

// matchOffers filters each class on an empty node of each offer, and sets the class's EligibleOffers,
// PossibleOffers and RequiresColocation.
func (s *State) matchOffers() {
	wordCount := len(bitset.New(len(s.offers)))
	slab := make(bitset.Set, 2*wordCount*len(s.classes))
	for _, class := range s.classes {
		class.EligibleOffers, slab = slab[:wordCount:wordCount], slab[wordCount:]
		class.PossibleOffers, slab = slab[:wordCount:wordCount], slab[wordCount:]
	}
	// The offers on which a daemon pod satisfies a class's hostname affinity.
	satisfiedByDaemonSet := map[*PodClass]bitset.Set{}
	s.ForEachOffer(func(offer *Offer, node *snapshot.NodeInfo) {
		for _, class := range s.classes {
			status := s.snapshot.FilterEmptyNode(&class.Constraints, class.SamplePod(), node)
			// These two rejections can depend on where other pods are.
			if status.OK() || status.Reason == snapshot.ReasonFiltered || status.Reason == snapshot.ReasonVolumeInUse {
				class.PossibleOffers.Add(offer.Index)
			}
			if !status.OK() {
				continue
			}
			class.EligibleOffers.Add(offer.Index)
			if affinity := class.HostnameAffinity(); affinity != nil && affinity.CountInDomain(node) > 0 {
				if satisfiedByDaemonSet[class] == nil {
					satisfiedByDaemonSet[class] = bitset.New(len(s.offers))
				}
				satisfiedByDaemonSet[class].Add(offer.Index)
			}
		}
	})
	for _, class := range s.classes {
		if offers := satisfiedByDaemonSet[class]; offers != nil {
			class.EligibleOffers = offers
		} else {
			class.RequiresColocation = class.HostnameAffinity() != nil
		}
	}
}

// rejectUnschedulableGangs rejects every class of a gang that has a rejected class.
func (s *State) rejectUnschedulableGangs() {
	unschedulableGangs := map[string]bool{}
	for _, class := range s.classes {
		if !class.Rejection().OK() && class.Gang != "" {
			unschedulableGangs[class.Gang] = true
		}
	}
	for _, class := range s.classes {
		if class.Rejection().OK() && unschedulableGangs[class.Gang] {
			class.Reject(snapshot.Status{Reason: snapshot.ReasonGangIncomplete, Subject: class.Gang})
		}
	}
}

// sortClasses decides which classes get existing capacity first: nominated pods, then pods with no
// eligible offer, then the others. Ties go to the higher priority, and then to the larger pod.
func (s *State) sortClasses() {
	const nominatedTier, noOfferTier, defaultTier = 0, 1, 2
	type sortEntry struct {
		class         *PodClass
		tier          int
		size          float64
		originalIndex int
	}
	entries := make([]sortEntry, len(s.classes))
	for i, class := range s.classes {
		entries[i] = sortEntry{class, defaultTier, s.WeighPod(class), i}
		if class.NominatedNode != nil {
			entries[i].tier = nominatedTier
		} else if class.EligibleOffers.Empty() {
			entries[i].tier = noOfferTier
		}
	}
	slices.SortFunc(entries, func(a, b sortEntry) int {
		if a.tier != b.tier || a.class.Priority() != b.class.Priority() {
			return cmp.Or(a.tier-b.tier, cmp.Compare(b.class.Priority(), a.class.Priority()))
		}
		return cmp.Or(cmp.Compare(b.size, a.size), a.originalIndex-b.originalIndex)
	})
	for i := range entries {
		s.classes[i] = entries[i].class
	}
}
