package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	custombeta1 "k8s.io/metrics/pkg/apis/custom_metrics/v1beta1"
	custom "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	external "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
	"github.com/autoscale/autoscale/internal/labelindex"
)

// metricLists holds the items of the metrics APIs' lists.
type metricLists struct {
	usage       []*metricsv1.PodMetrics
	custom      []custom.MetricValue
	customBeta1 []custombeta1.MetricValue
	external    []external.ExternalMetricValue
}

func (l *metricLists) targets() []manifest.Target {
	return []manifest.Target{
		manifest.Into("metrics.k8s.io/v1", "PodMetrics", &l.usage),
		manifest.Into("metrics.k8s.io/v1beta1", "PodMetrics", &l.usage),
		manifest.Into("custom.metrics.k8s.io/v1beta2", "MetricValue", &l.custom),
		manifest.Into("custom.metrics.k8s.io/v1beta1", "MetricValue", &l.customBeta1),
		manifest.Into("external.metrics.k8s.io/v1beta1", "ExternalMetricValue", &l.external),
	}
}

// metrics replaces the three metrics APIs.
type metrics struct {
	usage    map[types.NamespacedName]*metricsv1.PodMetrics
	custom   map[customKey]*custom.MetricValue
	external map[externalKey][]external.ExternalMetricValue
	newest   time.Time
}

type (
	customKey struct{ kind, namespace, name, metric, selector string }
	// An externalKey is what an autoscaler asks for. Series with no labels are also under the selector "".
	externalKey struct{ metric, selector string }
)

func newCustomKey(kind, namespace, name, metric string, selector *metav1.LabelSelector) customKey {
	if kind == "Namespace" {
		namespace = name
	}
	return customKey{kind, cmp.Or(namespace, metav1.NamespaceDefault), name, metric, metav1.FormatLabelSelector(selector)}
}

func (l *metricLists) index(autoscalers []*autoscaler) metrics {
	m := metrics{usage: byName(l.usage), custom: map[customKey]*custom.MetricValue{}, external: l.seriesFor(autoscalers)}
	recordTimestamp := func(at metav1.Time) {
		if at.After(m.newest) {
			m.newest = at.Time
		}
	}
	for _, item := range l.usage {
		recordTimestamp(item.Timestamp)
	}
	for _, old := range l.customBeta1 {
		l.custom = append(l.custom, custom.MetricValue{
			DescribedObject: old.DescribedObject, Metric: custom.MetricIdentifier{Name: old.MetricName, Selector: old.Selector},
			Timestamp: old.Timestamp, WindowSeconds: old.WindowSeconds, Value: old.Value,
		})
	}
	for _, item := range l.custom {
		object := item.DescribedObject
		m.custom[newCustomKey(object.Kind, object.Namespace, object.Name, item.Metric.Name, item.Metric.Selector)] = &item
		recordTimestamp(item.Timestamp)
	}
	for _, item := range l.external {
		recordTimestamp(item.Timestamp)
	}
	return m
}

// seriesFor returns the external series that each of the autoscalers' selectors matches.
func (l *metricLists) seriesFor(autoscalers []*autoscaler) map[externalKey][]external.ExternalMetricValue {
	series := map[externalKey][]external.ExternalMetricValue{}
	var selectorIndex labelindex.Index[externalKey]
	for _, scaler := range autoscalers {
		for _, spec := range scaler.Spec.Metrics {
			if spec.External == nil {
				continue
			}
			// hpa reports a selector that is not valid.
			id := spec.External.Metric
			selector, err := metav1.LabelSelectorAsSelector(cmp.Or(id.Selector, &metav1.LabelSelector{}))
			key := externalKey{id.Name, metav1.FormatLabelSelector(id.Selector)}
			if _, asked := series[key]; !asked && err == nil {
				series[key] = nil
				selectorIndex.Add(id.Name, selector, key)
			}
		}
	}
	for _, item := range l.external {
		for key := range selectorIndex.Matching(item.MetricName, item.MetricLabels) {
			series[key] = append(series[key], item)
		}
		if bare := (externalKey{metric: item.MetricName}); len(item.MetricLabels) == 0 {
			series[bare] = append(series[bare], item)
		}
	}
	return series
}

func (m *metrics) newestOr(fallback time.Time) time.Time { return cmp.Or(m.newest, fallback) }

var errAbsent = errors.New("the snapshot has no value for it (-h shows how to add one)")

// read responds as the metrics APIs would have.
func (m *metrics) read(spec autoscalingv2.MetricSpec, namespace string, pods []*corev1.Pod) hpa.Reading {
	switch spec.Type {
	case autoscalingv2.ResourceMetricSourceType:
		return m.readUsage(pods, spec.Resource.Name, "")
	case autoscalingv2.ContainerResourceMetricSourceType:
		return m.readUsage(pods, spec.ContainerResource.Name, spec.ContainerResource.Container)
	case autoscalingv2.PodsMetricSourceType:
		var items []custom.MetricValue
		for _, pod := range pods {
			if item := m.find("Pod", namespace, pod.Name, spec.Pods.Metric); item != nil {
				items = append(items, *item)
			}
		}
		if len(items) > 0 || len(pods) == 0 {
			return hpa.PodsReading(pods, items)
		}
	case autoscalingv2.ObjectMetricSourceType:
		object := spec.Object.DescribedObject
		if object.Kind == "Namespace" {
			object.Name = namespace // an autoscaler sees only its own
		}
		if item := m.find(object.Kind, namespace, object.Name, spec.Object.Metric); item != nil {
			return hpa.ObjectReading(item)
		}
	case autoscalingv2.ExternalMetricSourceType:
		return m.readExternal(spec.External.Metric)
	}
	return hpa.Reading{Err: errAbsent}
}

func (m *metrics) readUsage(pods []*corev1.Pod, name corev1.ResourceName, container string) hpa.Reading {
	var items []metricsv1.PodMetrics
	for _, pod := range pods {
		if item := m.usage[getName(pod)]; item != nil {
			items = append(items, *item)
		}
	}
	if len(items) == 0 && len(pods) > 0 {
		return hpa.Reading{Err: errAbsent}
	}
	return hpa.ResourceReading(pods, items, name, container)
}

// find also takes an item with no selector, since adapters need not echo it.
func (m *metrics) find(kind, namespace, name string, id autoscalingv2.MetricIdentifier) *custom.MetricValue {
	return cmp.Or(m.custom[newCustomKey(kind, namespace, name, id.Name, id.Selector)], m.custom[newCustomKey(kind, namespace, name, id.Name, nil)])
}

// readExternal takes the series that the selector matches, or else those with no
// labels, since adapters such as KEDA's return none.
func (m *metrics) readExternal(id autoscalingv2.MetricIdentifier) hpa.Reading {
	matched := m.external[externalKey{id.Name, metav1.FormatLabelSelector(id.Selector)}]
	if len(matched) == 0 {
		matched = m.external[externalKey{metric: id.Name}]
	}

	// A series that was fetched twice counts once. Its namespace is not recorded, so
	// if the values differ there is no telling which is this autoscaler's.
	var items []external.ExternalMetricValue
	first := map[string]external.ExternalMetricValue{}
	for _, item := range matched {
		series := labels.Set(item.MetricLabels).String()
		if earlier, repeated := first[series]; !repeated {
			first[series], items = item, append(items, item)
		} else if !earlier.Value.Equal(item.Value) {
			return hpa.Reading{Err: fmt.Errorf("the snapshot has both %s and %s for the series {%s}; keep the one for this autoscaler", &earlier.Value, &item.Value, series)}
		}
	}
	if len(items) == 0 {
		return hpa.Reading{Err: errAbsent}
	}
	return hpa.ExternalReading(items)
}
