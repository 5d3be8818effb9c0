package snapshot

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/binpack/internal/resources"
)

// podUsage is what a bound pod makes unavailable to other pods. Pods with equal specs share one.
type podUsage struct {
	requests           resources.Requests
	exclusiveResources []exclusiveResource
	antiAffinityTerms  []*antiAffinityTerm
	hasVolumes         bool // attachable volumes, or resource claims
}

// buildUsageKey sets key to every field that pod's podUsage depends on. It appends the pod's exclusive
// resources to buffer.
func buildUsageKey(key *intern.Key, pod *corev1.Pod, running bool, buffer []exclusiveResource) (exclusive []exclusiveResource, hasVolumes bool) {
	exclusive = appendInlineDisks(appendHostPorts(buffer, &pod.Spec), &pod.Spec)
	hasVolumes = hasVolumesOrClaims(&pod.Spec)
	key.Reset()
	key.AddBool(running)
	key.AddBool(hasVolumes)
	resources.AddPodRequestsToKey(key, pod, running)
	addAffinityTermsToKey(key, pod, requiredAntiAffinityTerms(pod))
	for _, item := range exclusive {
		key.AddStrings(string(item.conflictReason), item.name, item.hostIP)
		key.AddBool(item.readOnly)
	}
	return exclusive, hasVolumes
}

// internUsage returns pod's podUsage. running is as for resources.ComputePodRequests.
func (s *Snapshot) internUsage(pod *corev1.Pod, running bool) (*podUsage, error) {
	var buffer [4]exclusiveResource
	exclusive, hasVolumes := buildUsageKey(&s.key, pod, running, buffer[:0])
	if usage := s.podUsages.Find(s.key); usage != nil {
		return usage, nil
	}
	savedKey := string(s.key)

	requestList, err := resources.ComputePodRequests(pod, running, s.config.FeatureGates)
	if err != nil {
		return nil, s.wrapPodError(pod, err)
	}
	requests := s.resourceIndex.NewRequests(requestList)
	terms, err := s.internAntiAffinityTerms(pod)
	if err != nil {
		return nil, s.wrapPodError(pod, err)
	}
	return s.podUsages.Add(savedKey, &podUsage{
		requests:           requests,
		exclusiveResources: append([]exclusiveResource(nil), exclusive...), // slices.Clone would move buffer to the heap
		antiAffinityTerms:  terms,
		hasVolumes:         hasVolumes,
	}), nil
}

// ComputeRequests returns the requests that kube-scheduler would count for a pending pod.
func (s *Snapshot) ComputeRequests(pod *corev1.Pod) (resources.Requests, error) {
	usage, err := s.internUsage(pod, false)
	if err != nil {
		return nil, err
	}
	return usage.requests, nil
}

// deduplicateUsage yields the index of each bound or nominated pod, with the index of the first pod
// that has the same podUsage. Computing the keys is half the time of building a snapshot, so a second
// goroutine does it concurrently. That goroutine has exited when the loop ends.
func deduplicateUsage(pods []*corev1.Pod) iter.Seq2[int, int] {
	const batchSize = 512 // pods per channel send
	const unassigned = -1
	return func(yield func(index, firstIndex int) bool) {
		firstIndexes := make([]int32, len(pods))
		completedCounts := make(chan int, len(pods)/batchSize+1)
		go func() {
			defer close(completedCounts)
			var firstByKey intern.Table[int32]
			var key intern.Key
			var buffer []exclusiveResource
			for i, pod := range pods {
				firstIndexes[i] = unassigned
				if nodeName, _ := assignedNodeName(pod); nodeName != "" {
					buffer, _ = buildUsageKey(&key, pod, true, buffer[:0])
					firstIndexes[i] = *firstByKey.Intern(key, func() *int32 { return new(int32(i)) })
				}
				if count := i + 1; count%batchSize == 0 || count == len(pods) {
					completedCounts <- count
				}
			}
		}()
		// After yield returns false, the loop still drains the channel to wait for the goroutine.
		i, more := 0, true
		for completedCount := range completedCounts {
			for ; more && i < completedCount; i++ {
				more = firstIndexes[i] == unassigned || yield(i, int(firstIndexes[i]))
			}
		}
	}
}
