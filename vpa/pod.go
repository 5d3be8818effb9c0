package vpa

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// findLongRunningContainer returns the pod's container or native sidecar of that name, or nil.
func findLongRunningContainer(pod *corev1.Pod, name string) *corev1.Container {
	for i := range pod.Spec.Containers {
		if c := &pod.Spec.Containers[i]; c.Name == name {
			return c
		}
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.Name == name && kubeobj.IsSidecar(c) {
			return c
		}
	}
	return nil
}

// effectiveResources prefers the status, since the spec may hold an unfinished resize.
func effectiveResources(pod *corev1.Pod, c *corev1.Container) *corev1.ResourceRequirements {
	if status := kubeobj.ContainerStatus(pod, c.Name); status != nil && status.Resources != nil {
		return status.Resources
	}
	return &c.Resources
}
