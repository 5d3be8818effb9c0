package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	resourcedefaults "k8s.io/kubernetes/pkg/apis/resource/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"github.com/autoscale/autoscale/binpack"
)

const (
	// allocationTimeout is the scheduler's default for one pod and node. The search can be exponential.
	allocationTimeout = 10 * time.Second
	// compiledSelectors is how many CEL expressions an allocator keeps.
	compiledSelectors = 256
)

// NewDeviceAllocator returns kube-scheduler's allocator, for binpack.ClusterConfig.Devices. It
// follows the feature gates as they are at this call, and is safe for concurrent use. Like the
// scheduler it gives up on a pod and node after ten seconds, and the result is then Unknown.
func NewDeviceAllocator() binpack.DeviceAllocator {
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	features := dynamicresources.AllocatorFeatures(gates)
	selectors := cel.NewCache(compiledSelectors, cel.Features{
		EnableConsumableCapacity: gates.EnableDRAConsumableCapacity,
		EnableListTypeAttributes: gates.EnableDRAListTypeAttributes,
	})
	return func(request binpack.AllocationRequest) ([]resourcev1.AllocationResult, error) {
		ctx, cancel := context.WithTimeout(klog.NewContext(context.Background(), klog.Logger{}), allocationTimeout) //nolint:forbidigo // upstream's search has no work budget
		defer cancel()
		state := newAllocatedState()
		for _, use := range request.Allocated {
			recordAllocation(state, use, features)
		}
		claims := make([]*resourcev1.ResourceClaim, len(request.Claims))
		for i, spec := range request.Claims {
			claims[i] = &resourcev1.ResourceClaim{Spec: *spec.DeepCopy()}
			claims[i].Name = strconv.Itoa(i + 1)
			resourcedefaults.SetObjectDefaults_ResourceClaim(claims[i])
		}
		allocator, err := structured.NewAllocator(ctx, features, *state, classList(request.Classes), applyTaintRules(request.Slices, request.TaintRules), selectors)
		if err != nil {
			return nil, fmt.Errorf("building the allocator: %w", err)
		}
		allocations, err := allocator.Allocate(ctx, request.Node, claims)
		if errors.Is(err, structured.ErrFailedAllocationOnNode) {
			return nil, nil
		}
		return allocations, err
	}
}

func newAllocatedState() *structured.AllocatedState {
	return &structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
}

// recordAllocation records that a claim has a device, or a share of one.
func recordAllocation(state *structured.AllocatedState, use *resourcev1.DeviceRequestAllocationResult, features structured.Features) {
	id := structured.MakeDeviceID(use.Driver, use.Pool, use.Device)
	switch {
	case use.AdminAccess != nil && *use.AdminAccess:
	case use.ShareID == nil || !features.ConsumableCapacity:
		state.AllocatedDevices.Insert(id)
	default:
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, use.ShareID))
		if use.ConsumedCapacity != nil {
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, use.ConsumedCapacity))
		}
	}
}

// applyTaintRules returns the slices with the rules' taints on the devices that they select.
func applyTaintRules(published []*resourcev1.ResourceSlice, rules []*resourcev1.DeviceTaintRule) []*resourcev1.ResourceSlice {
	patched := slices.Clone(published)
	allows := func(expected *string, name string) bool { return expected == nil || *expected == name }
	for _, rule := range rules {
		selector := rule.Spec.DeviceSelector
		for i, slice := range published {
			if selector == nil || !allows(selector.Driver, slice.Spec.Driver) || !allows(selector.Pool, slice.Spec.Pool.Name) {
				continue
			}
			if patched[i] == slice {
				patched[i] = slice.DeepCopy()
			}
			for j := range slice.Spec.Devices {
				if device := &patched[i].Spec.Devices[j]; allows(selector.Device, device.Name) {
					device.Taints = append(device.Taints, rule.Spec.Taint)
				}
			}
		}
	}
	return patched
}

type classList []*resourcev1.DeviceClass

func (l classList) List() ([]*resourcev1.DeviceClass, error) { return l, nil }

func (l classList) Get(name string) (*resourcev1.DeviceClass, error) {
	if i := slices.IndexFunc(l, func(class *resourcev1.DeviceClass) bool { return class.Name == name }); i >= 0 {
		return l[i], nil
	}
	return nil, apierrors.NewNotFound(resourcev1.Resource("deviceclasses"), name)
}
