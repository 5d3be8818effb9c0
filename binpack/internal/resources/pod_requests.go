package resources

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// ComputePodRequests returns the total requests that kube-scheduler counts for pod. If running is
// true, they include the resources that an in-place resize has not yet released.
func ComputePodRequests(pod *corev1.Pod, running bool, gates FeatureGates) (corev1.ResourceList, error) {
	spec := &pod.Spec
	if len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead) == 0 && spec.Resources == nil && !running {
		// There is nothing to sum, and the maps of podresource.PodRequests would dominate the time.
		return defaultContainerRequests(&spec.Containers[0])
	}
	defaulted, err := defaultPodRequests(pod)
	if err != nil {
		return nil, err
	}
	var options podresource.PodResourcesOptions
	if running {
		defaulted.Status = pod.Status
		if gates.resizeByPodTotals {
			options.UseStatusResources = true
			options.InPlacePodLevelResourcesVerticalScalingEnabled = true
		} else {
			mergeStatusIntoSpec(defaulted, gates)
		}
	}
	return podresource.PodRequests(defaulted, options), nil
}

// defaultPodRequests returns a copy of pod's resource fields, with the API server's default requests.
func defaultPodRequests(pod *corev1.Pod) (*corev1.Pod, error) {
	defaulted := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: slices.Clone(pod.Spec.InitContainers),
		Containers:     slices.Clone(pod.Spec.Containers),
		Overhead:       pod.Spec.Overhead,
	}}
	for container := range AllContainers(&defaulted.Spec) {
		requests, err := defaultContainerRequests(container)
		if err != nil {
			return nil, err
		}
		container.Resources.Requests = requests
	}
	if err := ValidateNonNegative(pod.Spec.Overhead); err != nil {
		return nil, fmt.Errorf("spec.overhead: %w", err)
	}
	podLevel := pod.Spec.Resources
	if podLevel == nil || len(podLevel.Requests)+len(podLevel.Limits) == 0 {
		return defaulted, nil
	}
	// A pod-level request defaults to the containers' sum, then to the pod-level limit. For huge
	// pages the limit comes first.
	containerTotals := podresource.AggregateContainerRequests(defaulted, podresource.PodResourcesOptions{})
	maps.DeleteFunc(containerTotals, func(name corev1.ResourceName, _ resource.Quantity) bool {
		_, hasLimit := podLevel.Limits[name]
		return hasLimit && strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) || len(podLevel.Limits) == 0
	})
	// A deep copy, because podresource.PodRequests adds the overhead to these quantities in place.
	requests := WithDefaults(WithDefaults(podLevel.Requests, containerTotals), podLevel.Limits).DeepCopy()
	if err := ValidateNonNegative(requests); err != nil {
		return nil, fmt.Errorf("spec.resources: %w", err)
	}
	defaulted.Spec.Resources = &corev1.ResourceRequirements{Requests: requests}
	return defaulted, nil
}

// defaultContainerRequests returns container's requests, each defaulting to its limit.
func defaultContainerRequests(container *corev1.Container) (corev1.ResourceList, error) {
	requests := WithDefaults(container.Resources.Requests, container.Resources.Limits)
	if err := ValidateNonNegative(requests); err != nil {
		return nil, fmt.Errorf("container %q: resources: %w", container.Name, err)
	}
	return requests, nil
}

// mergeStatusIntoSpec applies the resize rule from before Kubernetes 1.37 to pod, in place: each
// container, and the pod itself, counts with the maximum of its desired, allocated and actual requests.
func mergeStatusIntoSpec(pod *corev1.Pod, gates FeatureGates) {
	infeasible := podresource.IsPodResizeInfeasible(pod)
	merge := func(desired, actual *corev1.ResourceRequirements, allocated corev1.ResourceList) {
		if actual == nil {
			return
		}
		requests := maxByResource(actual.Requests, allocated)
		if !infeasible {
			requests = maxByResource(requests, desired.Requests)
		}
		desired.Requests = requests.DeepCopy()
	}
	index := 0
	for container := range AllContainers(&pod.Spec) {
		resizable := index >= len(pod.Spec.InitContainers) || kubeobj.IsSidecar(container)
		if status := kubeobj.ContainerStatus(pod, container.Name); status != nil && resizable {
			merge(&container.Resources, status.Resources, status.AllocatedResources)
		}
		index++
	}
	if gates.podLevelResize && podresource.IsPodLevelRequestsSet(pod) {
		merge(pod.Spec.Resources, pod.Status.Resources, pod.Status.AllocatedResources)
	}
}

// AllContainers yields the init containers of spec, and then its regular containers.
func AllContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, containers := range [2][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				if !yield(&containers[i]) {
					return
				}
			}
		}
	}
}
