package binpack

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// ClusterConfig holds a Cluster's settings. The zero value gives the defaults.
type ClusterConfig struct {
	// Version is the cluster's Kubernetes version, such as "1.35" or "v1.35.2-eks-1". The rules of
	// 1.34 to 1.37 are known. Older versions get those of 1.34; newer ones, and "", those of 1.37.
	Version string
	// Filters are custom rules, applied in addition to the built-in ones.
	Filters []Filter
	// Devices allocates resource claims. Without it, a pod that has any is rejected with ReasonUnknown.
	Devices DeviceAllocator
	// PodID returns a pod's unique identity. The default is namespace and name, which collide across clusters.
	PodID func(*corev1.Pod) string
}

// Filter is a custom scheduling rule.
type Filter struct {
	// Name is the Subject of the filter's rejections.
	Name string
	// Check returns nil if pod may run on node, and otherwise the reason. It must be deterministic. It
	// may read the cluster's nodes and pods, but must not modify the cluster or run queries on it.
	Check func(pod *corev1.Pod, node NodeView) error
	// Key is optional. Without it Check may read anything, and so runs for each pod and node. With it,
	// Check must return the same result for pods with the same key, and must read only the node's taints
	// and its labels other than the hostname. Its results are then cached.
	Key func(pod *corev1.Pod) string
}

// DeviceAllocator chooses devices for resource claims, as kube-scheduler would. Package kubescheduler
// provides one. It returns an allocation for each claim, or none if they do not all fit. It must be
// deterministic and stateless: the cluster records the allocations, so that it can roll them back.
type DeviceAllocator func(AllocationRequest) ([]resourcev1.AllocationResult, error)

// AllocationRequest asks for devices for Claims on Node. A DeviceAllocator must not modify any part of it.
type AllocationRequest struct {
	Node   *corev1.Node
	Claims []*resourcev1.ResourceClaimSpec
	// Slices include at least the pools that Node can access.
	Slices []*resourcev1.ResourceSlice
	// Allocated lists the devices of those pools that other claims have.
	Allocated  []*resourcev1.DeviceRequestAllocationResult
	Classes    []*resourcev1.DeviceClass
	TaintRules []*resourcev1.DeviceTaintRule
}

// toSnapshotConfig validates and converts c. The filters get views of cluster.
func (c ClusterConfig) toSnapshotConfig(cluster *Cluster) (snapshot.Config, error) {
	gates, err := resources.ParseFeatureGates(c.Version)
	if err != nil {
		return snapshot.Config{}, fmt.Errorf("ClusterConfig.Version: %w", err)
	}
	converted := snapshot.Config{FeatureGates: gates, PodID: c.PodID}
	for i, filter := range c.Filters {
		if filter.Check == nil {
			return snapshot.Config{}, fmt.Errorf("ClusterConfig.Filters[%d].Check: required", i)
		}
		check := func(pod *corev1.Pod, node *snapshot.NodeInfo) error {
			return filter.Check(pod, NodeView{cluster, node})
		}
		converted.Filters = append(converted.Filters, snapshot.CustomFilter{Name: filter.Name, Check: check, Key: filter.Key})
	}
	if allocate := c.Devices; allocate != nil {
		converted.Devices = func(request snapshot.AllocationRequest) ([]resourcev1.AllocationResult, error) {
			return allocate(AllocationRequest(request))
		}
	}
	return converted, nil
}
