package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/autoscale/autoscale/nodegroup/kube"
)

func newCluster(t *testing.T, client kubernetes.Interface) *kube.Cluster {
	cluster, err := kube.NewCluster(client)
	require.NoError(t, err)
	return cluster
}

func TestPatchNode_SendsDiffAndResourceVersion(t *testing.T) {
	before := newNode("a")
	before.ResourceVersion, before.Spec.Unschedulable = "7", true
	before.Annotations = map[string]string{"removed": "x", "retained": "y"}
	before.Spec.Taints = []corev1.Taint{{Key: "removed"}, {Key: "retained"}}
	after := before.DeepCopy()
	after.Spec.Unschedulable, after.Spec.Taints = false, after.Spec.Taints[1:]
	delete(after.Annotations, "removed")

	client := fake.NewSimpleClientset(before)
	require.NoError(t, newCluster(t, client).PatchNode(t.Context(), before, after))
	assert.JSONEq(t, `{
		"metadata": {"annotations": {"removed": null}, "resourceVersion": "7"},
		"spec": {"taints": [{"key": "retained", "effect": ""}], "unschedulable": null}
	}`, string(client.Actions()[0].(clienttesting.PatchAction).GetPatch()))
	assert.Equal(t, "7", before.ResourceVersion)
}

func TestCluster_ReadsAreUncachedAndEvictionKeepsOptions(t *testing.T) {
	client := fake.NewSimpleClientset(newNode("a"), newPod("web", "a", 100), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "b"}})
	cluster := newCluster(t, client)
	nodes, err := cluster.Nodes(t.Context())
	require.NoError(t, err)
	pods, err := cluster.Pods(t.Context(), "a")
	require.NoError(t, err)
	budgets, err := cluster.Budgets(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1, 1}, []int{len(nodes), len(pods), len(budgets)})
	for _, action := range client.Actions() {
		assert.Empty(t, action.(clienttesting.ListActionImpl).ListOptions.ResourceVersion, "a resource version would allow a stale response")
	}
	assert.Equal(t, "spec.nodeName=a", client.Actions()[1].(clienttesting.ListActionImpl).ListOptions.FieldSelector)

	eviction := &policyv1.Eviction{ObjectMeta: pods[0].ObjectMeta, DeleteOptions: metav1.NewPreconditionDeleteOptions("uid")}
	require.NoError(t, cluster.Evict(t.Context(), eviction))
	sent := client.Actions()[3].(clienttesting.CreateAction)
	assert.True(t, sent.Matches("create", "pods/eviction"))
	assert.Equal(t, eviction, sent.GetObject())
}
