package kube_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

const (
	namespace = vpatest.Namespace
	gi        = 1 << 30
)

var (
	autoscalers = schema.GroupVersionResource{Group: "autoscaling.k8s.io", Version: "v1", Resource: "verticalpodautoscalers"}
	checkpoints = autoscalers.GroupVersion().WithResource("verticalpodautoscalercheckpoints")
	replicaSets = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}
)

// fakeCluster has the Deployment "web", whose ReplicaSet "web" has two replicas. It runs in a synctest bubble.
type fakeCluster struct {
	t       *testing.T
	typed   *fake.Clientset
	dynamic *dynamicfake.FakeDynamicClient
	// usage is what each pod's container "app" reports, unless metricsErr is set.
	usage      corev1.ResourceList
	metricsErr error
	evictions  atomic.Int32
}

func runInFakeCluster(t *testing.T, test func(*testing.T, *fakeCluster)) {
	synctest.Test(t, func(t *testing.T) {
		listKinds := map[schema.GroupVersionResource]string{
			autoscalers: "VerticalPodAutoscalerList", checkpoints: "VerticalPodAutoscalerCheckpointList", replicaSets: "ReplicaSetList",
			{Version: "v1", Resource: "replicationcontrollers"}:      "ReplicationControllerList",
			{Group: "apps", Version: "v1", Resource: "deployments"}:  "DeploymentList",
			{Group: "apps", Version: "v1", Resource: "statefulsets"}: "StatefulSetList",
			{Group: "apps", Version: "v1", Resource: "daemonsets"}:   "DaemonSetList",
			{Group: "batch", Version: "v1", Resource: "jobs"}:        "JobList",
		}
		c := &fakeCluster{
			t: t, typed: fake.NewSimpleClientset(), usage: vpatest.Resources(500, gi),
			dynamic: dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), listKinds),
		}
		c.typed.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			eviction, ok := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
			if !ok {
				return false, nil, nil
			}
			c.evictions.Add(1)
			return true, nil, c.typed.Tracker().Delete(action.GetResource(), namespace, eviction.Name)
		})
		c.create(replicaSets, `{apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 2},
			metadata: {name: web, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}}`)
		test(t, c)
	})
}

func (c *fakeCluster) create(resource schema.GroupVersionResource, text string) {
	object := &unstructured.Unstructured{}
	require.NoError(c.t, yaml.Unmarshal([]byte(text), object))
	_, err := c.dynamic.Resource(resource).Namespace(namespace).Create(c.t.Context(), object, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// createAutoscaler takes further fields of the spec. The target is the Deployment "web".
func (c *fakeCluster) createAutoscaler(name, specFields string) {
	c.create(autoscalers, `{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: `+name+`, uid: `+name+`},
		spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, `+specFields+`}}`)
}

// createPod adds a pod whose container "app" has no requests, so that it always qualifies for an update.
func (c *fakeCluster) createPod(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := vpatest.Pod(name, vpatest.Container("app", nil, nil))
	pod.UID, pod.CreationTimestamp = types.UID(name), metav1.Now()
	for _, change := range changes {
		change(pod)
	}
	require.NoError(c.t, c.typed.Tracker().Add(pod))
	return pod
}

// withTinyRequests makes a pod Burstable, so that it can be resized in place.
func withTinyRequests(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Requests = vpatest.Resources(1, 1)
}

func (c *fakeCluster) newController(config kube.Config) *kube.Controller {
	config.Logger = slog.New(slog.DiscardHandler)
	controller, err := kube.NewForClients(kube.Clients{Kubernetes: c.typed, Dynamic: c.dynamic, Metrics: fakeMetrics{cluster: c}}, config)
	require.NoError(c.t, err)
	return controller
}

func (c *fakeCluster) startController(config kube.Config) *kube.Controller {
	controller := c.newController(config)
	require.NoError(c.t, controller.Start(c.t.Context()))
	synctest.Wait()
	return controller
}

// reconcile runs a pass a minute after the last, and waits for the caches to show its writes.
func (c *fakeCluster) reconcile(controller *kube.Controller) error {
	time.Sleep(time.Minute)
	err := controller.Reconcile(c.t.Context(), time.Now())
	synctest.Wait()
	return err
}

func (c *fakeCluster) getStatus(autoscaler string) vpa.Status {
	object, err := c.dynamic.Resource(autoscalers).Namespace(namespace).Get(c.t.Context(), autoscaler, metav1.GetOptions{})
	require.NoError(c.t, err)
	var status vpa.Status
	fields, _ := object.Object["status"].(map[string]any)
	require.NoError(c.t, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status))
	return status
}

func (c *fakeCluster) getTarget(autoscaler string) *corev1.ResourceList {
	recommendation := c.getStatus(autoscaler).Recommendation
	require.NotNil(c.t, recommendation)
	return &recommendation.ContainerRecommendations[0].Target
}

// getConditions maps each condition's type to "status: message".
func (c *fakeCluster) getConditions(autoscaler string) map[string]string {
	conditions := map[string]string{}
	for _, condition := range c.getStatus(autoscaler).Conditions {
		conditions[condition.Type] = string(condition.Status) + ": " + condition.Message
	}
	return conditions
}

// fakeMetrics implements only List.
type fakeMetrics struct {
	metricsclient.PodMetricsInterface
	cluster *fakeCluster
}

func (m fakeMetrics) PodMetricses(string) metricsclient.PodMetricsInterface { return m }

func (m fakeMetrics) List(ctx context.Context, options metav1.ListOptions) (*metricsv1beta1.PodMetricsList, error) {
	pods, err := m.cluster.typed.CoreV1().Pods(namespace).List(ctx, options)
	require.NoError(m.cluster.t, err)
	list := &metricsv1beta1.PodMetricsList{}
	for _, pod := range pods.Items {
		list.Items = append(list.Items, metricsv1beta1.PodMetrics{
			ObjectMeta: pod.ObjectMeta, Timestamp: metav1.Now(), Containers: []metricsv1beta1.ContainerMetrics{{Name: "app", Usage: m.cluster.usage}},
		})
	}
	return list, m.cluster.metricsErr
}
