package hpa

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// getRequest returns what a pod's usage is a percentage of, in thousandths. If the
// pod has no such request, it names the container that lacks it, if any.
func (m *Metric) getRequest(pod *corev1.Pod) (total int64, missingRequest string, ok bool) {
	if pod.Spec.Resources != nil && m.container == "" && resourcehelper.IsPodLevelRequestsSet(pod) {
		total, ok = getPodLevelRequest(&pod.Spec, m.resource)
		return total, "", ok
	}
	found := m.container == ""
	for i := range len(pod.Spec.Containers) + len(pod.Spec.InitContainers) {
		var container *corev1.Container
		if i < len(pod.Spec.Containers) {
			container = &pod.Spec.Containers[i]
		} else {
			container = &pod.Spec.InitContainers[i-len(pod.Spec.Containers)]
			if !kubeobj.IsSidecar(container) {
				continue
			}
		}
		if m.container != "" && m.container != container.Name {
			continue
		}
		amount, ok := getMilliAmount(container.Resources.Requests, m.resource)
		if !ok {
			return 0, container.Name, false
		}
		total, found = saturate.Add(total, amount), true
	}
	return total, m.container, found
}

func (m *Metric) getRequestOrError(pod *corev1.Pod) (int64, error) {
	request, container, ok := m.getRequest(pod)
	if !ok {
		return 0, &requestError{pod.Name, container, m.resource}
	}
	return request, nil
}

// getPodLevelRequest gives one entry of resourcehelper.PodRequests, which would
// build several maps for each pod.
func getPodLevelRequest(spec *corev1.PodSpec, name corev1.ResourceName) (int64, bool) {
	total, found := getMilliAmount(spec.Resources.Requests, name)
	if !found || !resourcehelper.IsSupportedPodLevelResource(name) {
		total, found = getPeakRequest(spec, name)
	}
	overhead, hasOverhead := getMilliAmount(spec.Overhead, name)
	return saturate.Add(total, overhead), found || hasOverhead
}

// getPeakRequest returns the most that a pod's containers request at one time.
func getPeakRequest(spec *corev1.PodSpec, name corev1.ResourceName) (amount int64, found bool) {
	var peak kubeobj.ContainerPeak
	for i := range spec.InitContainers {
		request, ok := getMilliAmount(spec.InitContainers[i].Resources.Requests, name)
		peak.Add(request, !kubeobj.IsSidecar(&spec.InitContainers[i]))
		found = found || ok
	}
	for i := range spec.Containers {
		request, ok := getMilliAmount(spec.Containers[i].Resources.Requests, name)
		peak.Add(request, false)
		found = found || ok
	}
	return peak.Value(), found
}

// getMilliAmount treats a negative amount, which no API server accepts, as absent.
func getMilliAmount(list corev1.ResourceList, name corev1.ResourceName) (int64, bool) {
	quantity, ok := list[name]
	// This runs for every container, and passing the Quantity on would double its cost.
	var size float64
	if quantity.Format == resource.BinarySI {
		// Parsing keeps these within an int64, and the float of one like 1.5Gi allocates.
		size = float64(quantity.Value())
	} else {
		size = quantity.AsApproximateFloat64()
	}
	if size >= 0 && size < 9e15 {
		return quantity.MilliValue(), ok
	}
	amount := saturate.Milli(quantity)
	return max(0, amount), ok && amount >= 0
}

type requestError struct {
	pod, container string
	resource       corev1.ResourceName
}

func (e *requestError) Unwrap() error { return ErrNoRequest }

func (e *requestError) Error() string {
	switch {
	case e.pod == "":
		return fmt.Sprintf("the ready pods request no %s", e.resource)
	case e.container == "":
		return fmt.Sprintf("pod %s has no %s request", e.pod, e.resource)
	}
	return fmt.Sprintf("pod %s has no %s request for container %s", e.pod, e.resource, e.container)
}
