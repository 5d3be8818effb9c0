package snapshot

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
)

// DeviceAllocator is the internal form of binpack.DeviceAllocator.
type DeviceAllocator func(AllocationRequest) ([]resourcev1.AllocationResult, error)

// AllocationRequest has the fields of binpack.AllocationRequest, which documents them.
type AllocationRequest struct {
	Node       *corev1.Node
	Claims     []*resourcev1.ResourceClaimSpec
	Slices     []*resourcev1.ResourceSlice
	Allocated  []*resourcev1.DeviceRequestAllocationResult
	Classes    []*resourcev1.DeviceClass
	TaintRules []*resourcev1.DeviceTaintRule
}

// allocatorCacheKey is equal for equivalent requests, such as those for the nodes of one template.
type allocatorCacheKey struct {
	firstLocalSlice    *resourcev1.ResourceSlice
	nodeClass          *nodeClass
	nodeName, hostname string
	claimsAndAllocated string
}

type allocatorResult struct {
	allocations []resourcev1.AllocationResult
	status      Status
}

// maxAllocatorCacheSize bounds the cache's memory. A full cache is cleared.
const maxAllocatorCacheSize = 1 << 16

// findLocalSlices returns node's own slices. Published slices take precedence over expected ones.
func (t *allocationTracker) findLocalSlices(node *NodeInfo) []*resourcev1.ResourceSlice {
	if node.template != nil {
		return node.template.sampleSlices
	}
	if published := t.localSlices[node.name]; published != nil {
		return published
	}
	return node.resourceSlices
}

// allocate returns the allocator's cached result for claims on node, given its allocatedLocal devices.
func (t *allocationTracker) allocate(claims []DeviceClaim, node *NodeInfo, allocatedLocal AllocatedDevices) allocatorResult {
	localSlices := t.findLocalSlices(node)
	if node.template != nil {
		node = node.template.sampleNode
	}
	var key intern.Key
	key.AddInt(t.sharedRevision)
	key.AddInt(len(claims))
	for _, claim := range claims {
		key.AddInt(claim.Spec.index)
	}
	for _, device := range allocatedLocal {
		key.AddStrings(device.Driver, device.Pool, device.Device)
		key.AddMessage(&resourcev1.DeviceRequestAllocationResult{ConsumedCapacity: device.ConsumedCapacity})
	}
	cacheKey := allocatorCacheKey{claimsAndAllocated: string(key)}
	if len(localSlices) > 0 {
		cacheKey.firstLocalSlice = localSlices[0]
	}
	if len(localSlices)+len(t.sharedSlices) > 0 {
		cacheKey.nodeClass, cacheKey.nodeName, cacheKey.hostname = node.class, node.name, node.hostname
	}
	if result, found := t.allocatorCache[cacheKey]; found {
		return result
	}
	if len(t.allocatorCache) == maxAllocatorCacheSize {
		clear(t.allocatorCache)
	}
	request := AllocationRequest{
		Node:       node.Object(),
		Slices:     slices.Concat(localSlices, t.sharedSlices),
		Allocated:  slices.Concat(allocatedLocal, t.allocatedShared),
		Classes:    t.snapshot.objects.DeviceClasses,
		TaintRules: t.snapshot.objects.DeviceTaintRules,
	}
	for _, claim := range claims {
		request.Claims = append(request.Claims, claim.Spec.spec)
	}
	result := t.callAllocator(request)
	t.allocatorCache[cacheKey] = result
	return result
}

func (t *allocationTracker) callAllocator(request AllocationRequest) allocatorResult {
	allocations, err := t.snapshot.config.Devices(request)
	switch {
	case err != nil:
		return allocatorResult{status: Status{Reason: ReasonUnknown, Subject: fmt.Sprintf("its resource claims: %v", err), Err: err}}
	case len(allocations) != len(request.Claims):
		return allocatorResult{status: Status{Reason: ReasonInsufficientDevices}}
	default:
		return allocatorResult{allocations: allocations}
	}
}

// maxProbedClaims bounds the allocator calls of CountFittingClaims. A node that fits this many claims
// is treated as unlimited.
const maxProbedClaims = 256

// CountFittingClaims returns how many more claims with spec node's own devices can satisfy, or
// math.MaxInt32 if they set no limit, and the local devices that the first of those claims gets.
func (s *Snapshot) CountFittingClaims(spec *ClaimSpec, node *NodeInfo) (count int64, firstClaimDevices AllocatedDevices) {
	t := s.allocationTracker()
	allocated := slices.Clone(t.allocatedLocal[node.name])
	for ; count < maxProbedClaims; count++ {
		result := t.allocate([]DeviceClaim{{Spec: spec}}, node, allocated)
		if !result.status.OK() {
			return count, firstClaimDevices
		}
		countBefore := len(allocated)
		devices := result.allocations[0].Devices.Results
		for i := range devices {
			if !t.isShared(&devices[i]) && !isTrue(devices[i].AdminAccess) {
				allocated = append(allocated, &devices[i])
			}
		}
		if count == 0 {
			firstClaimDevices = allocated[countBefore:]
		}
		if len(allocated) == countBefore {
			break
		}
	}
	return math.MaxInt32, firstClaimDevices
}
