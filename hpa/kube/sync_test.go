package kube_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
	"github.com/autoscale/autoscale/hpa/kube"
)

// A fakeCluster serves discovery, two pods and the scale of the Deployment shop/web. It is also a Store.
type fakeCluster struct {
	fakeAdapter
	url string

	mutex             sync.Mutex
	replicas, version int32
	// interceptUpdate runs once, before the next write of the scale. It returns the status to answer with, or 0.
	interceptUpdate func(requested int32) int
	histories       map[types.UID][]byte
	loadErr         error
}

func newFakeCluster(t *testing.T) *fakeCluster {
	c := &fakeCluster{replicas: 2, histories: map[types.UID][]byte{}}
	pods := corev1.PodList{APIVersion: "v1", Kind: "PodList"}
	for _, pod := range hpatest.Observe(2, hpatest.Pods(2, 0)).Pods {
		pod.Labels = map[string]string{"app": "web"}
		pods.Items = append(pods.Items, *pod)
	}
	groups := metav1.APIGroupList{}
	for _, groupVersion := range append([]string{"apps/v1"}, metricsGroupVersions...) {
		group, version, _ := strings.Cut(groupVersion, "/")
		preferred := metav1.GroupVersionForDiscovery{GroupVersion: groupVersion, Version: version}
		groups.Groups = append(groups.Groups, metav1.APIGroup{Name: group, PreferredVersion: preferred, Versions: []metav1.GroupVersionForDiscovery{preferred}})
	}
	mux := http.NewServeMux()
	for path, body := range map[string]any{
		"/api": metav1.APIVersions{Versions: []string{"v1"}}, "/apis": groups, "/api/v1/namespaces/shop/pods": pods,
		"/apis/apps/v1": metav1.APIResourceList{GroupVersion: "apps/v1", APIResources: []metav1.APIResource{{Name: "deployments", Kind: "Deployment", Namespaced: true}}},
		"/api/v1": metav1.APIResourceList{GroupVersion: "v1", APIResources: []metav1.APIResource{
			{Name: "pods", Kind: "Pod", Namespaced: true}, {Name: "services", Kind: "Service", Namespaced: true}, {Name: "namespaces", Kind: "Namespace"},
		}},
	} {
		data, err := json.Marshal(body)
		require.NoError(t, err)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, string(data)) })
	}
	mux.HandleFunc("/apis/apps/v1/namespaces/shop/deployments/web/scale", c.serveScale)
	mux.Handle("/", &c.fakeAdapter)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *fakeCluster) serveScale(w http.ResponseWriter, r *http.Request) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if r.Method == http.MethodPut {
		var scale autoscalingv1.Scale
		status := 0
		if err := json.NewDecoder(r.Body).Decode(&scale); err != nil {
			status = http.StatusBadRequest
		} else if c.interceptUpdate != nil {
			status, c.interceptUpdate = c.interceptUpdate(scale.Spec.Replicas), nil
		}
		if status == 0 && scale.ResourceVersion != strconv.Itoa(int(c.version)) {
			status = http.StatusConflict
		}
		if status != 0 {
			w.WriteHeader(status)
			return
		}
		c.replicas, c.version = scale.Spec.Replicas, c.version+1
	}
	writeJSON(w, fmt.Sprintf(`{"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web", "resourceVersion": "%d"},
		"spec": {"replicas": %d}, "status": {"selector": "app=web"}}`, c.version, c.replicas))
}

func (c *fakeCluster) getReplicas() int32 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.replicas
}

func (c *fakeCluster) Load(_ context.Context, object *autoscalingv2.HorizontalPodAutoscaler) ([]byte, error) {
	return c.histories[object.UID], c.loadErr
}

func (c *fakeCluster) Save(_ context.Context, object *autoscalingv2.HorizontalPodAutoscaler, history []byte) error {
	c.histories[object.UID] = history
	return nil
}

func (c *fakeCluster) newController(t *testing.T, config kube.Config) *kube.Controller {
	config.Store, config.Now = c, hpatest.Now
	controller, err := kube.NewController(&rest.Config{Host: c.url}, config)
	require.NoError(t, err)
	return controller
}

// newObject allows six more pods in half an hour.
func newObject(t *testing.T, name, metrics string) *autoscalingv2.HorizontalPodAutoscaler {
	object := &autoscalingv2.HorizontalPodAutoscaler{Namespace: "shop", Name: name, UID: types.UID(name)}
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
maxReplicas: 20
behavior: {scaleUp: {policies: [{type: Pods, value: 6, periodSeconds: 1800}]}}
metrics:`+metrics), &object.Spec))
	return object
}

func TestSync_ReadsEveryMetricSource(t *testing.T) {
	cluster := newFakeCluster(t)
	cluster.queueLength.Store(50)
	object := newObject(t, "web", allMetrics+queueMetric+strings.ReplaceAll(queueMetric, "mail", "absent"))
	result, err := cluster.newController(t, kube.Config{}).Sync(t.Context(), object)
	require.NoError(t, err)
	var proposed []int32
	for _, proposal := range result.Decision.Proposals[:6] {
		require.NoError(t, proposal.Err)
		proposed = append(proposed, proposal.Replicas)
	}
	assert.Equal(t, []int32{4, 3, 6, 7, 8, 5}, proposed)
	assert.ErrorContains(t, result.Decision.Proposals[6].Err, "external metrics API")
	assert.True(t, result.Scaled)
	assert.Equal(t, int32(8), cluster.getReplicas())
	assert.Equal(t, int32(8), result.Status.DesiredReplicas)
	assert.Equal(t, int64(1), cluster.usageRequestCount.Load())
}

func TestSync_HandlesFailedScaleWrite(t *testing.T) {
	for name, c := range map[string]struct {
		intercept func(c *fakeCluster, requested int32) int
		expected  int32
		isScaled  bool
	}{
		"conflict with a status update": {func(c *fakeCluster, _ int32) int { c.version++; return 0 }, 5, true},
		"conflict with a manual scale":  {func(c *fakeCluster, _ int32) int { c.replicas, c.version = 0, 1; return 0 }, 0, false},
		"applied, and the response lost": {func(c *fakeCluster, requested int32) int {
			c.replicas = requested
			return http.StatusGatewayTimeout
		}, 5, true},
		"rejected": {func(*fakeCluster, int32) int { return http.StatusForbidden }, 2, false},
	} {
		cluster := newFakeCluster(t)
		cluster.queueLength.Store(50)
		cluster.interceptUpdate = func(requested int32) int { return c.intercept(cluster, requested) }
		result, err := cluster.newController(t, kube.Config{}).Sync(t.Context(), newObject(t, "web", queueMetric))
		assert.Equal(t, c.isScaled, err == nil, name)
		assert.Equal(t, c.isScaled, result.Scaled, name)
		assert.Equal(t, c.isScaled, strings.Contains(string(cluster.histories["web"]), "scales"), name)
		assert.Equal(t, c.expected, cluster.getReplicas(), name)
	}
}

func TestSync_HistorySurvivesRestart(t *testing.T) {
	cluster, object := newFakeCluster(t), newObject(t, "web", queueMetric)
	cluster.queueLength.Store(200)
	for range 2 {
		_, err := cluster.newController(t, kube.Config{}).Sync(t.Context(), object)
		require.NoError(t, err)
		assert.Equal(t, int32(8), cluster.getReplicas())
	}

	controller := cluster.newController(t, kube.Config{})
	cluster.histories["web"], cluster.loadErr = []byte("{"), errors.New("store is unavailable")
	_, err := controller.Sync(t.Context(), object)
	require.ErrorIs(t, err, cluster.loadErr)
	cluster.loadErr = nil
	_, err = controller.Sync(t.Context(), object)
	require.ErrorContains(t, err, "loading the history")
	_, err = controller.Sync(t.Context(), object)
	require.NoError(t, err, "a damaged history is replaced")
	assert.Equal(t, int32(14), cluster.getReplicas())
}

func TestSync_SharedPodsPreventScaling(t *testing.T) {
	cluster := newFakeCluster(t)
	cluster.queueLength.Store(20)
	controller := cluster.newController(t, kube.Config{})
	getReason := func(name string) hpa.Reason {
		result, err := controller.Sync(t.Context(), newObject(t, name, queueMetric))
		require.NoError(t, err)
		return result.Decision.Reason
	}
	assert.Equal(t, hpa.ReasonWithinTolerance, getReason("first"))
	assert.Equal(t, hpa.ReasonAmbiguousSelector, getReason("second"))
	assert.Equal(t, hpa.ReasonAmbiguousSelector, getReason("first"))
	controller.Forget("shop", "second")
	assert.Equal(t, hpa.ReasonWithinTolerance, getReason("first"))
}

func TestSync_AppliesConfigure(t *testing.T) {
	cluster := newFakeCluster(t)
	controller := cluster.newController(t, kube.Config{Configure: func(*autoscalingv2.HorizontalPodAutoscaler) (hpa.Config, error) {
		return hpa.Config{Schedules: []hpa.Schedule{{Start: "0 9 * * *", End: "0 17 * * *", MinReplicas: new(int32(15))}}}, nil
	}})
	_, err := controller.Sync(t.Context(), newObject(t, "web", queueMetric))
	require.NoError(t, err)
	assert.Equal(t, int32(15), cluster.getReplicas())
}

func TestSync_ReportsUnreadableTargetInStatus(t *testing.T) {
	controller := newFakeCluster(t).newController(t, kube.Config{})
	for _, target := range []autoscalingv2.CrossVersionObjectReference{
		{APIVersion: "apps/v1", Kind: "Deployment", Name: "absent"}, {APIVersion: "apps/v1", Kind: "Absent", Name: "web"}, {APIVersion: "v1", Kind: "Namespace", Name: "shop"},
	} {
		object := newObject(t, "web", queueMetric)
		object.Spec.ScaleTargetRef = target
		result, err := controller.Sync(t.Context(), object)
		require.ErrorContains(t, err, "reading the scale")
		assert.Equal(t, "FailedGetScale", result.Status.Conditions[0].Reason)
	}
}

func TestSync_ReportsConfigurationAndStoreErrorsInStatus(t *testing.T) {
	cluster, object := newFakeCluster(t), newObject(t, "web", queueMetric)
	config := hpa.Config{Schedules: []hpa.Schedule{{Start: "noon"}}}
	controller := cluster.newController(t, kube.Config{Configure: func(*autoscalingv2.HorizontalPodAutoscaler) (hpa.Config, error) { return config, nil }})
	getAbleToScale := func() string {
		result, _ := controller.Sync(t.Context(), object)
		object.Status = result.Status
		require.NotEmpty(t, result.Status.Conditions)
		condition := result.Status.Conditions[0]
		return fmt.Sprintf("%s=%s %s: %s", condition.Type, condition.Status, condition.Reason, condition.Message)
	}
	assert.Regexp(t, `^AbleToScale=False InvalidConfiguration: .*Schedules\[0\].Start`, getAbleToScale())
	config, cluster.loadErr = hpa.Config{}, errors.New("forbidden")
	assert.Equal(t, "AbleToScale=False FailedGetHistory: loading the history: forbidden", getAbleToScale())
	cluster.loadErr = nil
	assert.Contains(t, getAbleToScale(), "AbleToScale=True")
}

func TestController_RejectsInvalidInput(t *testing.T) {
	_, err := kube.NewController(nil, kube.Config{})
	assert.ErrorContains(t, err, "restConfig is nil")
	cluster := newFakeCluster(t)
	_, err = kube.NewController(&rest.Config{Host: cluster.url}, kube.Config{Interval: -time.Second, LabelSelector: "a b"})
	assert.ErrorContains(t, err, "Config.Interval")
	assert.ErrorContains(t, err, "Config.LabelSelector")

	controller := cluster.newController(t, kube.Config{})
	_, err = controller.Sync(t.Context(), &autoscalingv2.HorizontalPodAutoscaler{})
	assert.ErrorContains(t, err, "metadata.uid")
	assert.ErrorContains(t, controller.Run(t.Context()), "horizontalpodautoscalers")
}
