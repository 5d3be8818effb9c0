package kube

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	resourceclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	customclient "k8s.io/metrics/pkg/client/custom_metrics"
	externalclient "k8s.io/metrics/pkg/client/external_metrics"

	"github.com/autoscale/autoscale/hpa"
)

// A MetricsReader fetches readings from the resource, custom and external metrics APIs. It
// contacts only the APIs that a spec uses, and is safe for concurrent use.
type MetricsReader struct {
	discovery *discoveryCache
	resource  resourceclient.PodMetricsesGetter
	custom    customclient.CustomMetricsClient
	external  externalclient.ExternalMetricsClient
}

// NewMetricsReader makes no request. If restConfig has no Timeout, each request gets 15 seconds.
// The clients of the custom and external APIs take no context, so only that timeout ends their requests.
func NewMetricsReader(restConfig *rest.Config) (*MetricsReader, error) {
	restConfig, err := withClientDefaults(restConfig)
	if err != nil {
		return nil, err
	}
	discovery, discoveryErr := newDiscoveryCache(restConfig)
	resource, resourceErr := resourceclient.NewForConfig(restConfig)
	external, externalErr := externalclient.NewForConfig(restConfig)
	if err := cmp.Or(discoveryErr, resourceErr, externalErr); err != nil {
		return nil, err
	}
	custom := customclient.NewForConfig(restConfig, discovery.mapper, discovery.customMetrics)
	return &MetricsReader{discovery, resource, custom, external}, nil
}

// Read returns [hpa.Observation.Readings] for the pods that selector matches in namespace. A
// failed request fails only its own reading.
func (r *MetricsReader) Read(ctx context.Context, autoscaler *hpa.Autoscaler, namespace string, selector labels.Selector, pods []*corev1.Pod) []hpa.Reading {
	if selector == nil {
		selector = labels.Everything()
	}
	request := metricsRequest{MetricsReader: r, namespace: cmp.Or(namespace, metav1.NamespaceDefault), selector: selector, pods: pods}
	request.listUsage = sync.OnceValues(func() (*metricsv1beta1.PodMetricsList, error) {
		return r.resource.PodMetricses(request.namespace).List(ctx, metav1.ListOptions{LabelSelector: request.selector.String()})
	})
	metrics := autoscaler.Metrics()
	readings := make([]hpa.Reading, len(metrics))
	for i, metric := range metrics {
		if err := ctx.Err(); err != nil {
			readings[i].Err = err
		} else {
			readings[i] = request.read(metric.Spec())
		}
	}
	return readings
}

// A metricsRequest is one call of Read.
type metricsRequest struct {
	*MetricsReader
	namespace string
	selector  labels.Selector
	pods      []*corev1.Pod
	// listUsage makes one request for all Resource and ContainerResource metrics.
	listUsage func() (*metricsv1beta1.PodMetricsList, error)
}

func (r *metricsRequest) read(spec autoscalingv2.MetricSpec) hpa.Reading {
	switch spec.Type {
	case autoscalingv2.ResourceMetricSourceType:
		return r.readResource(spec.Resource.Name, "")
	case autoscalingv2.ContainerResourceMetricSourceType:
		return r.readResource(spec.ContainerResource.Name, spec.ContainerResource.Container)
	case autoscalingv2.PodsMetricSourceType:
		return r.readPods(spec.Pods.Metric)
	case autoscalingv2.ObjectMetricSourceType:
		return r.readObject(spec.Object.DescribedObject, spec.Object.Metric)
	}
	return r.readExternal(spec.External.Metric)
}

func (r *metricsRequest) readResource(name corev1.ResourceName, container string) hpa.Reading {
	usage, err := r.listUsage()
	if err != nil {
		return hpa.Reading{Err: fmt.Errorf("resource metrics API: %w", err)}
	}
	return hpa.ResourceReading(r.pods, usage.Items, name, container)
}

func (r *metricsRequest) readPods(metric autoscalingv2.MetricIdentifier) hpa.Reading {
	metricSelector, err := parseMetricSelector(metric)
	if err != nil {
		return hpa.Reading{Err: err}
	}
	values, err := r.custom.NamespacedMetrics(r.namespace).GetForObjects(schema.GroupKind{Kind: "Pod"}, r.selector, metric.Name, metricSelector)
	if err != nil {
		return r.handleCustomError(err)
	}
	return hpa.PodsReading(r.pods, values.Items)
}

func (r *metricsRequest) readObject(object autoscalingv2.CrossVersionObjectReference, metric autoscalingv2.MetricIdentifier) hpa.Reading {
	metricSelector, err := parseMetricSelector(metric)
	if err != nil {
		return hpa.Reading{Err: err}
	}
	client, kind := r.custom.NamespacedMetrics(r.namespace), schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind()
	if kind == (schema.GroupKind{Kind: "Namespace"}) {
		// An autoscaler may read only its own namespace, whatever name it gives.
		client, object.Name = r.custom.RootScopedMetrics(), r.namespace
	}
	value, err := client.GetForObject(kind, object.Name, metric.Name, metricSelector)
	if err != nil {
		return r.handleCustomError(err)
	}
	return hpa.ObjectReading(value)
}

func (r *metricsRequest) handleCustomError(err error) hpa.Reading {
	r.discovery.invalidate()
	return hpa.Reading{Err: fmt.Errorf("custom metrics API: %w", err)}
}

func (r *metricsRequest) readExternal(metric autoscalingv2.MetricIdentifier) hpa.Reading {
	metricSelector, err := parseMetricSelector(metric)
	if err != nil {
		return hpa.Reading{Err: err}
	}
	values, err := r.external.NamespacedMetrics(r.namespace).List(metric.Name, metricSelector)
	if err != nil {
		return hpa.Reading{Err: fmt.Errorf("external metrics API: %w", err)}
	}
	return hpa.ExternalReading(values.Items)
}

// parseMetricSelector treats a nil selector as matching every series.
func parseMetricSelector(metric autoscalingv2.MetricIdentifier) (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(cmp.Or(metric.Selector, &metav1.LabelSelector{}))
}
