package hpa

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalmetrics "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// ResourceReading reads a Resource metric, or with a container's name a
// ContainerResource metric, from either version of the resource metrics API. A pod
// gets no sample if one of its containers is listed without the resource, since a
// partial sum would understate its usage. Init containers other than sidecars and
// ephemeral containers are exempt, since they stay listed after they terminate.
//
// Items are matched to pods by name, and by namespace where both have one. Other
// items are ignored. Pass the pods of one workload in one cluster: a duplicate name
// fails the reading.
func ResourceReading[T metricsv1.PodMetrics | metricsv1beta1.PodMetrics](pods []*corev1.Pod, items []T, name corev1.ResourceName, container string) Reading {
	index := newSampleIndex(pods)
	switch items := any(items).(type) {
	case []metricsv1.PodMetrics:
		for i := range items {
			item := &items[i]
			addUsage(&index, &item.ObjectMeta, item.Containers, name, container, item.Timestamp.Time, item.Window.Duration)
		}
	case []metricsv1beta1.PodMetrics:
		for i := range items {
			item := &items[i]
			addUsage(&index, &item.ObjectMeta, item.Containers, name, container, item.Timestamp.Time, item.Window.Duration)
		}
	}
	return index.toReading()
}

// addUsage sets a pod's sample to the total usage of its containers, or of onlyContainer.
func addUsage[T metricsv1.ContainerMetrics | metricsv1beta1.ContainerMetrics](
	index *sampleIndex, pod *metav1.ObjectMeta, containers []T, name corev1.ResourceName, onlyContainer string, at time.Time, window time.Duration,
) {
	podIndex := index.findPod(pod.Namespace, pod.Name)
	if podIndex < 0 {
		return
	}
	total, found := int64(0), false
	for i := range containers {
		container := metricsv1.ContainerMetrics(containers[i])
		if onlyContainer != "" && container.Name != onlyContainer {
			continue
		}
		if usage, ok := getMilliAmount(container.Usage, name); ok {
			total, found = saturate.Add(total, usage), true
		} else if !runsToCompletion(index.pods[podIndex], container.Name) {
			return
		}
	}
	if found {
		index.setSample(podIndex, total, at, window)
	}
}

// runsToCompletion reports whether the named container is expected to terminate while pod runs.
func runsToCompletion(pod *corev1.Pod, name string) bool {
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; container.Name == name {
			return !kubeobj.IsSidecar(container)
		}
	}
	return slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == name })
}

// PodsReading reads a Pods metric from the custom metrics API's response.
// Items are matched to pods as by [ResourceReading].
func PodsReading(pods []*corev1.Pod, items []custommetrics.MetricValue) Reading {
	index := newSampleIndex(pods)
	for i := range items {
		item := &items[i]
		if podIndex := index.findPod(item.DescribedObject.Namespace, item.DescribedObject.Name); podIndex >= 0 {
			window := saturate.Mul(ptr.Deref(item.WindowSeconds, 0), int64(time.Second))
			index.setSample(podIndex, saturate.Milli(item.Value), item.Timestamp.Time, time.Duration(window))
		}
	}
	return index.toReading()
}

// ObjectReading reads an Object metric from the custom metrics API's response.
// Nil gives a failed reading.
func ObjectReading(item *custommetrics.MetricValue) Reading {
	if item == nil {
		return Reading{}
	}
	return Reading{MilliValues: []int64{saturate.Milli(item.Value)}}
}

// ExternalReading reads an External metric from the external metrics API's
// response. No items give a failed reading.
func ExternalReading(items []externalmetrics.ExternalMetricValue) Reading {
	values := make([]int64, len(items))
	for i := range items {
		values[i] = saturate.Milli(items[i].Value)
	}
	return Reading{MilliValues: values}
}
