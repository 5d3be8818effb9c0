package snapshot

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// AllocatedDevices is a list of devices that claims have.
type AllocatedDevices = []*resourcev1.DeviceRequestAllocationResult

// allocationTracker records which devices are allocated. The allocations in the ResourceClaim objects
// last until the next Refresh. A simulated one lasts while a pod that uses it is on a node.
type allocationTracker struct {
	snapshot       *Snapshot
	claims         map[ObjectID]*resourcev1.ResourceClaim
	claimTemplates map[ObjectID]*resourcev1.ResourceClaimTemplate
	claimSpecs     intern.Table[ClaimSpec]

	// A pool is local if all of its slices name one node, and otherwise shared.
	localSlices  map[string][]*resourcev1.ResourceSlice // by node name
	sharedSlices []*resourcev1.ResourceSlice
	isSharedPool map[poolID]bool

	allocatedLocal  map[string]AllocatedDevices // by node name
	allocatedShared AllocatedDevices
	sharedRevision  int                           // increases with each change to allocatedShared
	simulated       map[ObjectID]*claimAllocation // by claim
	// indeterminatePods counts, by node name, the pods whose devices could not be determined.
	indeterminatePods domainCounts

	allocatorCache map[allocatorCacheKey]allocatorResult
}

type poolID struct{ driver, name string }

func newPoolID(slice *resourcev1.ResourceSlice) poolID {
	return poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
}

// claimAllocation is the simulated allocation of one claim.
type claimAllocation struct {
	claim    ObjectID // its Name is "" for a claim that is yet to be generated from a template
	result   *resourcev1.AllocationResult
	nodeName string
	podCount int
}

// podAllocations is the simulated allocations that one pod uses on node.
type podAllocations struct {
	tracker       *allocationTracker
	node          *NodeInfo
	claims        []*claimAllocation
	indeterminate bool
}

// allocationTracker returns the tracker. The first call builds it, so that clusters without resource
// claims have no overhead.
func (s *Snapshot) allocationTracker() *allocationTracker {
	index := s.volumeIndex()
	if index.allocations != nil {
		return index.allocations
	}
	t := &allocationTracker{
		snapshot:          s,
		claims:            indexByID(s.objects.ResourceClaims),
		claimTemplates:    indexByID(s.objects.ResourceClaimTemplates),
		localSlices:       map[string][]*resourcev1.ResourceSlice{},
		isSharedPool:      map[poolID]bool{},
		allocatedLocal:    map[string]AllocatedDevices{},
		simulated:         map[ObjectID]*claimAllocation{},
		indeterminatePods: domainCounts{},
		allocatorCache:    map[allocatorCacheKey]allocatorResult{},
	}
	index.allocations = t
	t.loadObjects()
	for node := range s.AllNodes {
		// Pods with spec.nodeName come first, by ID, so that the result is independent of input order.
		// Simulated pods follow in the order in which they were bound: "~" sorts after every namespace.
		sortKey := func(pod *PodInfo) ObjectID {
			if pod.object.Spec.NodeName == node.name {
				return pod.id
			}
			return ObjectID{Namespace: "~"}
		}
		pods := sliceutil.Filter(node.pods, func(pod *PodInfo) bool { return len(pod.object.Spec.ResourceClaims) > 0 })
		slices.SortStableFunc(pods, func(a, b *PodInfo) int { return sortKey(a).Compare(sortKey(b)) })
		for _, pod := range pods {
			t.addPod(pod, node)
		}
	}
	return t
}

// loadObjects indexes the ResourceSlices, and records the allocations in the ResourceClaims' status.
func (t *allocationTracker) loadObjects() {
	objects := &t.snapshot.objects
	nodeNameByPool := map[poolID]string{}
	for _, slice := range objects.ResourceSlices {
		pool, nodeName := newPoolID(slice), ptr.Deref(slice.Spec.NodeName, "")
		if previousName, found := nodeNameByPool[pool]; nodeName == "" || found && previousName != nodeName {
			t.isSharedPool[pool] = true
		}
		nodeNameByPool[pool] = nodeName
	}
	compareNames := func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) }
	for _, slice := range slices.SortedFunc(slices.Values(objects.ResourceSlices), compareNames) {
		if pool := newPoolID(slice); t.isSharedPool[pool] {
			t.sharedSlices = append(t.sharedSlices, slice)
		} else {
			nodeName := nodeNameByPool[pool]
			t.localSlices[nodeName] = append(t.localSlices[nodeName], slice)
		}
	}
	for _, claim := range objects.ResourceClaims {
		if allocation := claim.Status.Allocation; allocation != nil {
			for i := range allocation.Devices.Results {
				device := &allocation.Devices.Results[i]
				t.updateAllocated(device, nodeNameByPool[poolID{device.Driver, device.Pool}], +1)
			}
		}
	}
}

func (t *allocationTracker) isShared(device *resourcev1.DeviceRequestAllocationResult) bool {
	return t.isSharedPool[poolID{device.Driver, device.Pool}]
}

// updateAllocated records device as allocated (delta +1) or released (-1). nodeName applies to a local pool.
func (t *allocationTracker) updateAllocated(device *resourcev1.DeviceRequestAllocationResult, nodeName string, delta int) {
	switch {
	case isTrue(device.AdminAccess): // it excludes no other claim
	case t.isShared(device) && delta > 0:
		t.allocatedShared = append(t.allocatedShared, device)
		t.sharedRevision++
	case t.isShared(device):
		t.allocatedShared = swapRemove(t.allocatedShared, device)
		t.sharedRevision++
	case delta > 0:
		t.allocatedLocal[nodeName] = append(t.allocatedLocal[nodeName], device)
	default:
		removeFromIndex(t.allocatedLocal, nodeName, device)
	}
}

// addPod allocates pod's devices on node. During a rollback it restores the pod's previous allocations:
// the allocator might choose others, and leave none for a pod that the rollback restores later.
func (t *allocationTracker) addPod(pod *PodInfo, node *NodeInfo) {
	previous := pod.volumes.allocations
	if previous != nil && previous.tracker == t && previous.node == node && t.snapshot.undoLog.isRollingBack() {
		t.updatePodAllocations(previous, +1)
		return
	}
	allocations := &podAllocations{tracker: t, node: node}
	claims, status := t.findUnallocatedClaims(pod, node)
	if status.OK() {
		allocations.claims, status = t.findAllocations(claims, node)
	}
	// kube-scheduler reserves no devices for a nominated pod, so one that gets none blocks no other pod.
	allocations.indeterminate = !status.OK() && !pod.nominated
	pod.volumes.allocations = allocations
	t.updatePodAllocations(allocations, +1)
}

// updatePodAllocations adds (delta +1) or removes (-1) one pod's references. A claim's devices are
// allocated with its first pod and released with its last.
func (t *allocationTracker) updatePodAllocations(allocations *podAllocations, delta int) {
	if allocations.indeterminate {
		t.indeterminatePods.add(allocations.node.name, delta)
	}
	for _, allocation := range allocations.claims {
		allocation.podCount += delta
		isFirstPod, wasLastPod := delta > 0 && allocation.podCount == 1, allocation.podCount == 0
		if !isFirstPod && !wasLastPod {
			continue
		}
		for i := range allocation.result.Devices.Results {
			t.updateAllocated(&allocation.result.Devices.Results[i], allocation.nodeName, delta)
		}
		if wasLastPod {
			delete(t.simulated, allocation.claim)
		} else if allocation.claim.Name != "" {
			t.simulated[allocation.claim] = allocation
		}
	}
}

// updateDeviceAllocations allocates (delta +1) or releases (-1) pod's devices, if the tracker exists.
func (s *Snapshot) updateDeviceAllocations(pod *PodInfo, delta int) {
	if len(pod.object.Spec.ResourceClaims) == 0 || s.volumes == nil || s.volumes.allocations == nil {
		return
	}
	if tracker := s.volumes.allocations; delta > 0 {
		tracker.addPod(pod, pod.node)
	} else {
		tracker.updatePodAllocations(pod.volumes.allocations, -1)
	}
}

// findAllocations returns the allocations that claims would have on node, without recording them.
func (t *allocationTracker) findAllocations(claims []DeviceClaim, node *NodeInfo) (allocations []*claimAllocation, _ Status) {
	var unallocated []DeviceClaim
	for _, claim := range claims {
		allocation := t.simulated[claim.ID]
		switch {
		case allocation == nil:
			unallocated = append(unallocated, claim)
		case t.isAvailableOn(allocation, node):
			allocations = append(allocations, allocation)
		default:
			return nil, Status{Reason: ReasonDeviceTopology}
		}
	}
	if len(unallocated) == 0 {
		return allocations, Status{}
	}
	if t.indeterminatePods[node.name] > 0 {
		return nil, Status{Reason: ReasonUnknown, Subject: "which devices the node's pods have"}
	}
	result := t.allocate(unallocated, node, t.allocatedLocal[node.name])
	for i := range result.allocations {
		allocations = append(allocations, &claimAllocation{claim: unallocated[i].ID, result: &result.allocations[i], nodeName: node.name})
	}
	return allocations, result.status
}

// isAvailableOn reports whether node can access the devices of allocation.
func (t *allocationTracker) isAvailableOn(allocation *claimAllocation, node *NodeInfo) bool {
	selector := allocation.result.NodeSelector
	if selector == nil || allocation.nodeName == node.name {
		return true
	}
	// A cached result for a template names its sample node, which may not be the node that got the devices.
	namesNode := slices.ContainsFunc(selector.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 })
	return !namesNode && t.snapshot.internNodeSelectorPredicate(ReasonDeviceTopology, nil, selector).check(node) == nil
}

// filterDevices runs after the other built-in filters, because it may call the allocator.
func (s *Snapshot) filterDevices(pod *PodInfo, node *NodeInfo) Status {
	claims := pod.DeviceClaims()
	if len(claims) == 0 {
		return Status{}
	}
	_, status := s.allocationTracker().findAllocations(claims, node)
	return status
}

// AllocatedLocalDevices returns the allocated devices of node's own pools.
func (s *Snapshot) AllocatedLocalDevices(node *NodeInfo) AllocatedDevices {
	return s.allocationTracker().allocatedLocal[node.name]
}

// HasSharedDevices reports whether any device pool is accessible from more than one node.
func (s *Snapshot) HasSharedDevices() bool { return len(s.allocationTracker().sharedSlices) > 0 }
