package kube_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/autoscale/autoscale/internal/controlplane"
	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// otherKinds replaces metrics-server by a custom resource of the same shape, and adds a workload kind with a scale subresource.
const otherKinds = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pods.metrics.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, for tests"}}
spec:
  group: metrics.k8s.io
  scope: Namespaced
  names: {kind: PodMetrics, plural: pods}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clonesets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: CloneSet, plural: clonesets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
{apiVersion: example.com/v1, kind: CloneSet, metadata: {namespace: shop, name: custom}, spec: {replicas: 1}}`

const deploymentFormat = `
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: %[1]s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: app, image: none, resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {memory: 128Mi}}}]}`

const autoscalerFormat = `
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {namespace: shop, name: %[1]s}
spec: {targetRef: {%[2]s, name: %[1]s}, %[3]s}`

// realCluster has no nodes. Its pods are marked as running, and report 500m and 1Gi.
type realCluster struct {
	*controlplane.Plane
	t *testing.T
}

func (c realCluster) waitUntil(description string, isDone func() bool) {
	c.t.Helper()
	// The timeout is long because test machines are often overloaded.
	for deadline := time.Now().Add(3 * time.Minute); !isDone(); time.Sleep(100 * time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "timed out waiting until %s", description)
	}
}

// runPods starts the app's pending pods, and returns all of its pods.
func (c realCluster) runPods(app string) []corev1.Pod {
	client := c.Client.CoreV1().Pods(namespace)
	list, err := client.List(c.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(c.t, err)
	for _, pod := range list.Items {
		if pod.Status.Phase != corev1.PodPending {
			continue
		}
		running := vpatest.RunningSince(time.Now())
		pod.Status.Phase, pod.Status.StartTime, pod.Status.Conditions = running.Phase, running.StartTime, running.Conditions
		_, _ = client.UpdateStatus(c.t.Context(), &pod, metav1.UpdateOptions{}) // After a conflict, the next call retries.
		c.Apply(c.t, fmt.Appendf(nil, `{"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"namespace": "shop", "name": %q},
			"timestamp": %q, "containers": [{"name": "app", "usage": {"cpu": "500m", "memory": "1Gi"}}]}`, pod.Name, time.Now().Format(time.RFC3339)))
	}
	return list.Items
}

// waitUntilSized returns the pods' names.
func (c realCluster) waitUntilSized(app string, podCount int) (names []string) {
	c.t.Helper()
	c.waitUntil(app+" is sized", func() bool {
		names = nil
		for _, pod := range c.runPods(app) {
			resources, boost := pod.Spec.Containers[0].Resources, pod.Annotations["vpaCpuStartupBoost/app"]
			if resources.Requests.Cpu().MilliValue() == 587 && resources.Limits.Memory().Value() == 2*1238659775 && boost == "" {
				names = append(names, pod.Name)
			}
		}
		return len(names) == podCount
	})
	return names
}

func TestController_RealControlPlane(t *testing.T) {
	c := realCluster{controlplane.Start(t, controlplane.Config{Controllers: []string{"deployment", "replicaset"}}), t}
	crds, err := os.ReadFile("testdata/crds.yaml")
	require.NoError(t, err)
	c.Apply(t, []byte("apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}"))
	c.Apply(t, crds)
	c.Apply(t, []byte(otherKinds))
	account := c.ServiceAccount(t, namespace, "vpa")
	newController := func() *kube.Controller {
		controller, err := kube.New(account.Config, kube.Config{Interval: 200 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
		require.NoError(t, err)
		return controller
	}
	start := func() error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		return newController().Start(ctx)
	}
	require.ErrorContains(t, start(), "forbidden")
	c.grantRules()
	c.waitUntil("the rules are in effect", func() bool { return start() == nil })

	const deployment, inPlace = "apiVersion: apps/v1, kind: Deployment", "updatePolicy: {updateMode: InPlace, minReplicas: 1}"
	c.Apply(t, fmt.Appendf(nil, deploymentFormat, "evicted"))
	c.Apply(t, fmt.Appendf(nil, deploymentFormat, "resized"))
	custom := vpatest.Pod("custom-0", vpatest.Container("app", vpatest.Resources(10, 64<<20), vpatest.Resources(0, 128<<20)))
	custom.Labels["app"], custom.OwnerReferences[0] = "custom", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "CloneSet", Name: "custom", UID: "1", Controller: new(true)}
	_, err = c.Client.CoreV1().Pods(namespace).Create(t.Context(), custom, metav1.CreateOptions{})
	require.NoError(t, err)
	c.waitUntil("the pods exist", func() bool { return len(c.runPods("evicted")) == 2 && len(c.runPods("resized")) == 2 })
	originalPods := c.runPods("resized")

	controller := newController()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	runErr := make(chan error, 1)
	go func() { runErr <- controller.Run(ctx) }()
	c.Apply(t, fmt.Appendf(nil, autoscalerFormat, "resized", deployment, inPlace+", startupBoost: {cpu: {type: Factor, factor: 3}}"))
	c.Apply(t, fmt.Appendf(nil, autoscalerFormat, "custom", "apiVersion: example.com/v1, kind: CloneSet", inPlace))
	c.waitUntilSized("custom", 1)
	assert.ElementsMatch(t, []string{originalPods[0].Name, originalPods[1].Name}, c.waitUntilSized("resized", 2))

	c.registerWebhook(controller, &originalPods[0])
	c.Apply(t, fmt.Appendf(nil, autoscalerFormat, "evicted", deployment, "updatePolicy: {updateMode: Recreate}"))
	c.waitUntilSized("evicted", 2)

	// The replacement is boosted by the webhook, and resized back once it is ready.
	require.NoError(t, c.Client.CoreV1().Pods(namespace).Delete(t.Context(), originalPods[0].Name, metav1.DeleteOptions{}))
	c.waitUntilSized("resized", 2)
	c.waitUntil("the updates have events", func() bool {
		events, err := c.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=VerticalPodAutoscaler"})
		require.NoError(t, err)
		return len(events.Items) == 6 && slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.HasSuffix(e.Message, "BoostEnded") })
	})
	stop()
	require.NoError(t, <-runErr)

	client := c.newTypedClient()
	var autoscaler vpa.Autoscaler
	require.NoError(t, client.Get().Namespace(namespace).Resource(autoscalers.Resource).Name("evicted").Do(t.Context()).Into(&autoscaler))
	assert.Equal(t, corev1.ConditionTrue, autoscaler.Status.Conditions[0].Status)
	var saved vpa.UpstreamCheckpointList
	require.NoError(t, client.Get().Resource(checkpoints.Resource).Do(t.Context()).Into(&saved))
	require.Len(t, saved.Items, 3)
	assert.EqualValues(t, 1, saved.Items[0].Status.TotalSamplesCount)

	restarted := newController()
	require.NoError(t, restarted.Start(t.Context()))
	require.NoError(t, restarted.Reconcile(t.Context(), time.Now().Add(time.Hour)))
	require.NoError(t, client.Get().Resource(checkpoints.Resource).Do(t.Context()).Into(&saved))
	assert.EqualValues(t, 1, saved.Items[0].Status.TotalSamplesCount, "a sample counts once across a restart")
}

func (c realCluster) grantRules() {
	name := metav1.ObjectMeta{Name: "vpa"}
	_, err := c.Client.RbacV1().ClusterRoles().Create(c.t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: kube.Rules()}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(c.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "vpa"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: namespace, Name: "vpa"}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// registerWebhook returns once the API server boosts a copy of template in a dry run.
func (c realCluster) registerWebhook(controller *kube.Controller, template *corev1.Pod) {
	server := httptest.NewTLSServer(controller)
	c.t.Cleanup(server.Close)
	configuration := kube.WebhookConfiguration("vpa", registrationv1.WebhookClientConfig{
		URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
	})
	_, err := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(c.t.Context(), configuration, metav1.CreateOptions{})
	require.NoError(c.t, err)
	probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe", OwnerReferences: template.OwnerReferences}, Spec: template.Spec}
	c.waitUntil("the webhook is called", func() bool {
		admitted, err := c.Client.CoreV1().Pods(namespace).Create(c.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c.t, err)
		return admitted.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == 3*587
	})
}

func (c realCluster) newTypedClient() rest.Interface {
	scheme := runtime.NewScheme()
	require.NoError(c.t, kube.AddToScheme(scheme))
	config := rest.CopyConfig(c.Admin.Config)
	config.APIPath, config.GroupVersion = "/apis", new(autoscalers.GroupVersion())
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	require.NoError(c.t, err)
	return client
}
