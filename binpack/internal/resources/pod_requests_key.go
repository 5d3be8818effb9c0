package resources

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// AddPodRequestsToKey appends every field that ComputePodRequests reads, so that pods with equal
// keys can share its result.
func AddPodRequestsToKey(key *intern.Key, pod *corev1.Pod, running bool) {
	spec := &pod.Spec
	for _, containers := range [2][]corev1.Container{spec.InitContainers, spec.Containers} {
		key.AddInt(len(containers))
		for i := range containers {
			container := &containers[i]
			key.AddBool(kubeobj.IsSidecar(container))
			addRequirementsToKey(key, &container.Resources)
			if running {
				addContainerStatusToKey(key, kubeobj.ContainerStatus(pod, container.Name))
			}
		}
	}
	addListToKey(key, spec.Overhead)
	addRequirementsToKey(key, spec.Resources)
	if running {
		key.AddBool(podresource.IsPodResizeInfeasible(pod))
		addRequirementsToKey(key, pod.Status.Resources)
		addListToKey(key, pod.Status.AllocatedResources)
	}
}

func addRequirementsToKey(key *intern.Key, requirements *corev1.ResourceRequirements) {
	key.AddBool(requirements != nil)
	if requirements != nil {
		addListToKey(key, requirements.Requests)
		addListToKey(key, requirements.Limits)
	}
}

func addContainerStatusToKey(key *intern.Key, status *corev1.ContainerStatus) {
	key.AddBool(status != nil)
	if status == nil {
		return
	}
	addListToKey(key, status.AllocatedResources)
	key.AddBool(status.Resources != nil)
	if status.Resources != nil {
		addListToKey(key, status.Resources.Requests)
	}
}

func addListToKey(key *intern.Key, list corev1.ResourceList) {
	if list == nil {
		key.AddInt(-1)
		return
	}
	key.AddInt(len(list))
	// Nearly every list has only CPU and memory, and two lookups are faster than iterating the map.
	remainingCount := len(list)
	for _, name := range [2]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		quantity, found := list[name]
		key.AddBool(found)
		if found {
			addQuantityToKey(key, quantity)
			remainingCount--
		}
	}
	if remainingCount == 0 {
		return
	}
	var buffer [8]corev1.ResourceName
	for _, name := range appendSortedNames(buffer[:0], list) {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
			key.AddString(string(name))
			addQuantityToKey(key, list[name])
		}
	}
}

// addQuantityToKey appends the exact value, because kube-scheduler rounds a pod's sum and not its terms.
func addQuantityToKey(key *intern.Key, quantity resource.Quantity) {
	const asUnits, asNanoUnits, asString = 0, 1, 2
	if units, exact := quantity.AsInt64(); exact {
		key.AddInt(asUnits)
		key.AddInt64(units)
	} else if nanoUnits := saturate.Scaled(quantity, resource.Nano); nanoUnits != math.MaxInt64 && nanoUnits != math.MinInt64 {
		key.AddInt(asNanoUnits)
		key.AddInt64(nanoUnits)
	} else {
		key.AddInt(asString)
		key.AddString(new(quantity).String())
	}
}
