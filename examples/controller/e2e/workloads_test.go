package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// bystanders have the same usage as the others, and must not be changed. The values are parts of their warnings.
var bystanders = map[string]string{
	"not-opted-in": "",
	"built-in":     "is left to the HorizontalPodAutoscaler built-in",
	"misspelt":     `unknown field "maxReplica"`,
	"both-ways":    "scales on cpu",
	"grasping":     "not-opted-in has not opted in",
}

func TestWorkloads(t *testing.T) {
	t.Parallel()
	c := start(t, "rbac-memory.yaml")
	deployWorkloads(c)
	metrics, health := freeAddress(), freeAddress()
	flags := []string{c.memoryFlag(group("large", "16", 0.8)), "-metrics-address=" + metrics, "-health-address=" + health}
	specs := map[string]appsv1.DeploymentSpec{}
	for _, deployment := range must(c.Client.AppsV1().Deployments(namespace).List(t.Context(), everything)).Items {
		specs[deployment.Name] = deployment.Spec
	}
	replicas := func(name string) int32 { return *c.deployment(name).Spec.Replicas }
	requests := func(name string) *corev1.ResourceList {
		return &c.deployment(name).Spec.Template.Spec.Containers[0].Resources.Requests
	}
	savedStates := func() []corev1.ConfigMap {
		return must(c.Client.CoreV1().ConfigMaps("autoscale").List(t.Context(), everything)).Items
	}

	dry := c.run(append(flags, "-dry-run", "-leader-elect")...)
	c.await("a dry run has decided everything", func() bool {
		return dry.logged("planned a growth") && dry.logged("name=web ", "reason=ScaleUpLimit") && dry.logged("name=worker ", "reason=OutsideBounds") &&
			dry.logged("name=api-spot ", "reason=Maximum") && dry.logged("name=monitor ", "reason=MissingResource")
	})
	dry.stop(t)
	for name, spec := range specs {
		assert.Equal(t, spec, c.deployment(name).Spec, name)
	}
	assert.Len(t, c.nodes(), 10)
	assert.Empty(t, savedStates())
	assert.Empty(t, c.events())
	assert.Empty(t, must(c.Client.CoordinationV1().Leases("autoscale").List(t.Context(), everything)).Items)

	first := c.run(flags...)
	c.awaitEvent("web", "ScaleUpLimit")
	assert.EqualValues(t, 4, replicas("web"), "the load asks for more, and the policy allows two")

	c.awaitEvent("worker", "OutsideBounds")
	assert.InEpsilon(t, 500*1.15, requests("worker").Cpu().MilliValue(), 0.05)
	assert.InEpsilon(t, 1<<30*1.15, requests("worker").Memory().Value(), 0.05)

	c.await("the replicas that spot cannot start are copied", func() bool { return replicas("api-spot") == 4 && replicas("api-on-demand") == 6 })

	c.awaitEvent("monitor", "MissingResource")
	assert.InDelta(t, 100+10*20, requests("monitor").Cpu().MilliValue(), 20, "ten nodes or eleven, less the offset")

	c.awaitEvent("large", "Grown")
	c.await("it is healthy, ready and has metrics", func() bool {
		page := get(metrics, "/metrics")
		return get(health, "/healthz") != "" && get(health, "/readyz") != "" &&
			strings.Contains(page, `autoscale_events_total{action="horizontal",reason="ScaleUpLimit"} 1`) &&
			strings.Contains(page, `autoscale_group_nodes{group="large",state="ready"} 1`)
	})
	for name, warning := range bystanders {
		if warning != "" {
			assert.Contains(t, c.awaitEvent(name, "Failed").Note, warning)
		}
	}

	c.await("the scale is in the saved history", func() bool {
		return regexp.MustCompile(`(?s)deployment:default/web state:[^ ]*"scales"`).MatchString(fmt.Sprint(savedStates()))
	})
	first.stop(t)
	second := c.run(flags...)
	manySyncs := regexp.MustCompile(`controller_runtime_reconcile_total{controller="horizontal",result="requeue_after"} \d\d`)
	c.await("a new process has synced several times", func() bool { return manySyncs.MatchString(get(metrics, "/metrics")) })
	assert.EqualValues(t, 4, replicas("web"), "it remembers that the policy is used up")
	for name := range bystanders {
		assert.Equal(t, specs[name], c.deployment(name).Spec, name)
	}

	c.patch("web", `{"metadata": {"annotations": {"`+prefix+`horizontal": null}}}`)
	c.await("opting out deletes the state", func() bool { return !strings.Contains(fmt.Sprint(savedStates()), "default/web ") })

	second.stop(t)
	require.Contains(t, fmt.Sprint(savedStates()), "default/worker ")
	require.NoError(t, c.Client.AppsV1().Deployments("default").Delete(t.Context(), "worker", metav1.DeleteOptions{}))
	c.run(flags...)
	c.await("a new leader deletes the state of a deleted Deployment", func() bool { return !strings.Contains(fmt.Sprint(savedStates()), "default/worker ") })
}

func annotated(policy, spec string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { metav1.SetMetaDataAnnotation(&d.ObjectMeta, prefix+policy, spec) }
}

func deployWorkloads(c *cluster) {
	for i := range 10 {
		node := group("", "4", 0).Template
		node.Name = fmt.Sprint("fixed-", i)
		must(c.Client.CoreV1().Nodes().Create(c.t.Context(), node, create))
	}
	c.deploy("web", 2, "100m", annotated("horizontal", `
maxReplicas: 20
metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
behavior:
  scaleUp: {policies: [{type: Pods, value: 2, periodSeconds: 1800}]}`))
	c.deploy("worker", 2, "100m", annotated("vertical", `
containerPolicies:
  - {containerName: "*", maxAllowed: {cpu: 2, memory: 4Gi}}`))
	c.deploy("api-spot", 0, "100m", annotated("balance", `
replicas: 6
targets: [{name: api-spot, maxReplicas: 4}, {name: api-on-demand}]
policy: {priorities: [api-spot, api-on-demand]}
startupTimeout: 2s`), func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeSelector = map[string]string{"capacity": "spot"} })
	c.deploy("api-on-demand", 0, "100m", annotated("balanced-by", "api-spot"))
	c.deploy("monitor", 1, "100m", annotated("addon", `
container: app
resources: {cpu: {base: 100m, extra: 20m}}
scaleDownDelay: 10m`))

	c.deploy("not-opted-in", 1, "100m")
	c.deploy("built-in", 1, "100m", annotated("horizontal", "maxReplicas: 20"))
	c.deploy("misspelt", 1, "100m", annotated("horizontal", "maxReplica: 20"))
	c.deploy("both-ways", 1, "100m", annotated("horizontal", "maxReplicas: 1"), annotated("vertical", ""))
	c.deploy("grasping", 1, "100m", annotated("balance", "{replicas: 0, targets: [{name: not-opted-in}], policy: {priorities: [not-opted-in]}}"))
	c.Apply(c.t, []byte(`
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: built-in}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: built-in}, maxReplicas: 3}`))
	c.awaitServing(10)
	reportUsage(c, "500m", "1Gi")
	c.deploy("needs-a-node", 1, "12")
}

// reportUsage stands in for metrics-server with a custom resource of the same name and shape, so that
// the API server serves it, and authorizes who reads it. Later pods have no usage.
func reportUsage(c *cluster, cpu, memory string) {
	c.define("metrics.k8s.io", "v1beta1", "PodMetrics", "pods")
	pods := c.pods(serving)
	require.NotEmpty(c.t, pods)
	for _, pod := range pods {
		c.Apply(c.t, fmt.Appendf(nil, `
apiVersion: metrics.k8s.io/v1beta1
kind: PodMetrics
metadata: {name: %s, labels: {app: %s}}
timestamp: %q
window: 0s
containers: [{name: app, usage: {cpu: %s, memory: %s}}]`, pod.Name, pod.Labels["app"], time.Now().UTC().Format(time.RFC3339), cpu, memory))
	}
}
