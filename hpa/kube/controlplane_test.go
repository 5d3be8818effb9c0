package kube_test

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/hpa/hpatest"
	"github.com/autoscale/autoscale/hpa/kube"
	"github.com/autoscale/autoscale/internal/controlplane"
)

// timeout is long because test machines are often overloaded.
const timeout = 3 * time.Minute

const setupManifests = `
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: shop, name: hpa}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hpa}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpa}
subjects: [{kind: ServiceAccount, namespace: shop, name: hpa}]
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: adapter}
spec: {type: ExternalName, externalName: 127.0.0.1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: none}]}}
`

const workerManifests = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workers.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Worker, plural: workers}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {scale: {specReplicasPath: .spec.count, statusReplicasPath: .status.count, labelSelectorPath: .spec.selector}}
---
apiVersion: example.com/v1
kind: Worker
metadata: {namespace: shop, name: mailer}
spec: {count: 1, selector: app=mailer}
`

// TestRun_ControlPlane runs with only ClusterRules against a real API server, which proxies the
// metrics APIs to a fakeAdapter.
func TestRun_ControlPlane(t *testing.T) {
	plane, adapter := controlplane.Start(t, controlplane.Config{}), &fakeAdapter{}
	setUpCluster(t, plane, adapter)
	account := plane.ServiceAccount(t, "shop", "hpa")
	autoscalers := plane.Client.AutoscalingV2().HorizontalPodAutoscalers("shop")
	waitForStatus := func(name string, desired int32, reason string) (object *autoscalingv2.HorizontalPodAutoscaler) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			var err error
			object, err = autoscalers.Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, desired, object.Status.DesiredReplicas)
			assert.Contains(c, fmt.Sprint(object.Status.Conditions), " "+reason+" ")
		}, timeout, 100*time.Millisecond)
		return object
	}
	start := func(run func(context.Context) error) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		var goroutine sync.WaitGroup
		goroutine.Go(func() { assert.NoError(t, run(ctx)) })
		stop = func() { cancel(); goroutine.Wait() }
		t.Cleanup(stop)
		return stop
	}

	// The Example's controller scales a Deployment on the resource and custom metrics.
	_, err := autoscalers.Create(t.Context(), newObject(t, "web", allMetrics), metav1.CreateOptions{})
	require.NoError(t, err)
	stop := start(func(ctx context.Context) error { return runController(ctx, account.Config) })
	web := waitForStatus("web", 8, "ValidMetricFound")
	stop()
	require.Len(t, web.Status.CurrentMetrics, 5)
	for _, status := range web.Status.CurrentMetrics {
		assert.NotEmpty(t, status.Type, "every metric was read")
	}
	history, err := plane.Client.CoreV1().ConfigMaps("shop").Get(t.Context(), "hpa-history-"+string(web.UID), metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, web.UID, history.OwnerReferences[0].UID)

	// After a restart, the rate policy is still used up.
	controller, err := kube.NewController(account.Config, kube.Config{Interval: 200 * time.Millisecond})
	require.NoError(t, err)
	start(controller.Run)
	adapter.queueLength.Store(150)
	web.ResourceVersion, web.Spec.Metrics = "", newObject(t, "web", queueMetric).Spec.Metrics
	_, err = autoscalers.Update(t.Context(), web, metav1.UpdateOptions{})
	require.NoError(t, err)
	waitForStatus("web", 8, "ScaleUpLimit")
	scale, err := plane.Client.AppsV1().Deployments("shop").GetScale(t.Context(), "web", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, int32(8), scale.Spec.Replicas)

	// A kind that is installed later is scaled too.
	mailer := newObject(t, "mailer", queueMetric)
	mailer.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{APIVersion: "example.com/v1", Kind: "Worker", Name: "mailer"}
	_, err = autoscalers.Create(t.Context(), mailer, metav1.CreateOptions{})
	require.NoError(t, err)
	waitForStatus("mailer", 0, "FailedGetScale")
	plane.Apply(t, []byte(workerManifests))
	waitForStatus("mailer", 7, "ScaleUpLimit")

	// A second autoscaler of the same pods stops both, until it is deleted.
	_, err = autoscalers.Create(t.Context(), newObject(t, "duplicate", queueMetric), metav1.CreateOptions{})
	require.NoError(t, err)
	waitForStatus("duplicate", 0, "AmbiguousSelector")
	waitForStatus("web", 8, "AmbiguousSelector")
	require.NoError(t, autoscalers.Delete(t.Context(), "duplicate", metav1.DeleteOptions{}))
	waitForStatus("web", 8, "ValidMetricFound")
}

func setUpCluster(t *testing.T, plane *controlplane.Plane, adapter *fakeAdapter) {
	_, err := plane.Client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{Name: "hpa", Rules: kube.ClusterRules()}, metav1.CreateOptions{})
	require.NoError(t, err)
	plane.Apply(t, []byte(setupManifests))

	pods := plane.Client.CoreV1().Pods("shop")
	for _, pod := range hpatest.Observe(2, hpatest.Pods(2, 0)).Pods {
		pod.Labels, pod.Spec.Containers[0].Image = map[string]string{"app": "web"}, "none"
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		require.NoError(t, err)
		const running = `{"status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z", "conditions": [{"type": "Ready", "status": "True"}]}}`
		_, err = pods.Patch(t.Context(), pod.Name, types.MergePatchType, []byte(running), metav1.PatchOptions{}, "status")
		require.NoError(t, err)
	}

	server := httptest.NewTLSServer(adapter)
	t.Cleanup(server.Close)
	for _, groupVersion := range metricsGroupVersions {
		group, version, _ := strings.Cut(groupVersion, "/")
		plane.Apply(t, fmt.Appendf(nil, `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: %[2]s.%[1]s}
spec: {group: %[1]s, version: %[2]s, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: shop, name: adapter, port: %[3]d}}
`, group, version, server.Listener.Addr().(*net.TCPAddr).Port))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := plane.Client.Discovery().ServerResourcesForGroupVersion(groupVersion)
			assert.NoError(c, err)
		}, timeout, 100*time.Millisecond)
	}
	// Aggregated discovery lags behind the APIs themselves.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, resources, err := plane.Client.Discovery().ServerGroupsAndResources()
		assert.NoError(c, err)
		assert.Contains(c, fmt.Sprint(resources), "custom.metrics.k8s.io/v1beta2")
	}, timeout, 100*time.Millisecond)
}
