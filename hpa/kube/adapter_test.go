package kube_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// metricsGroupVersions are the APIs that a fakeAdapter serves.
var metricsGroupVersions = []string{"metrics.k8s.io/v1beta1", "custom.metrics.k8s.io/v1beta2", "external.metrics.k8s.io/v1beta1"}

// A fakeAdapter serves the metrics of pods web-0 and web-1, with label app=web, in the namespace shop.
// It answers 404 to a request with another path or selector.
type fakeAdapter struct {
	queueLength, usageRequestCount atomic.Int64
}

func (a *fakeAdapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const customList = `{"apiVersion": "custom.metrics.k8s.io/v1beta2", "kind": "MetricValueList", "items": [%s]}`
	const usage = `{"metadata": {"name": %q}, "containers": [{"name": "app", "usage": {"cpu": "900m"}}]}`
	const podValue = `{"describedObject": {"name": %q}, "value": "30"}`
	formatPods := func(format string) string { return fmt.Sprintf(format+","+format, "web-0", "web-1") }
	query, path := r.URL.Query(), strings.TrimPrefix(r.URL.Path, "/apis/")
	switch path + "?" + query.Get("labelSelector") + "&" + query.Get("metricLabelSelector") {
	case "metrics.k8s.io/v1beta1?&", "custom.metrics.k8s.io/v1beta2?&", "external.metrics.k8s.io/v1beta1?&":
		writeJSON(w, fmt.Sprintf(`{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": %q,
			"resources": [{"name": "pods", "kind": "MetricValueList", "namespaced": true, "verbs": ["get"]}]}`, path))
	case "metrics.k8s.io/v1beta1/namespaces/shop/pods?app=web&":
		a.usageRequestCount.Add(1)
		writeJSON(w, `{"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetricsList", "items": [`+formatPods(usage)+`]}`)
	case "custom.metrics.k8s.io/v1beta2/namespaces/shop/pods/*/requests?app=web&verb=GET":
		writeJSON(w, fmt.Sprintf(customList, formatPods(podValue)))
	case "custom.metrics.k8s.io/v1beta2/namespaces/shop/services/web/hits?&":
		writeJSON(w, fmt.Sprintf(customList, `{"value": "70"}`))
	case "custom.metrics.k8s.io/v1beta2/namespaces/shop/metrics/hits?&":
		writeJSON(w, fmt.Sprintf(customList, `{"value": "80"}`))
	case "external.metrics.k8s.io/v1beta1/namespaces/shop/queue?name=mail&":
		writeJSON(w, fmt.Sprintf(`{"apiVersion": "external.metrics.k8s.io/v1beta1", "kind": "ExternalMetricValueList", "items": [{"value": "%d"}]}`, a.queueLength.Load()))
	default:
		http.NotFound(w, r)
	}
}

func writeJSON(w http.ResponseWriter, body string) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, body)
}

// The metrics of a fakeAdapter, as items of spec.metrics. With two pods, allMetrics propose 4, 3, 6, 7 and 8.
const (
	queueMetric = `
  - {type: External, external: {metric: {name: queue, selector: {matchLabels: {name: mail}}}, target: {type: AverageValue, averageValue: 10}}}`
	allMetrics = `
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
  - {type: ContainerResource, containerResource: {name: cpu, container: app, target: {type: AverageValue, averageValue: 600m}}}
  - {type: Pods, pods: {metric: {name: requests, selector: {matchLabels: {verb: GET}}}, target: {type: AverageValue, averageValue: 10}}}
  - {type: Object, object: {describedObject: {apiVersion: v1, kind: Service, name: web}, metric: {name: hits}, target: {type: AverageValue, averageValue: 10}}}
  - {type: Object, object: {describedObject: {apiVersion: v1, kind: Namespace, name: other}, metric: {name: hits}, target: {type: AverageValue, averageValue: 10}}}`
)
