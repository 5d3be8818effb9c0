package kube_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/controlplane"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/kube"
)

// waitTimeout allows for an overloaded test machine.
const waitTimeout = 3 * time.Minute

var createOptions, updateOptions = metav1.CreateOptions{}, metav1.UpdateOptions{}

// must returns value, and panics if err is not nil.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newLeastPrivilegedClient returns a client that has only ClusterRules and StoreRules.
func newLeastPrivilegedClient(t *testing.T, plane *controlplane.Plane) kubernetes.Interface {
	ctx, rbac, meta := t.Context(), plane.Client.RbacV1(), metav1.ObjectMeta{Name: "autoscaler"}
	subjects := []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: meta.Name}}
	must(rbac.Roles("default").Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: kube.StoreRules("state")}, createOptions))
	must(rbac.RoleBindings("default").Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}}, createOptions))
	must(rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: kube.ClusterRules()}, createOptions))
	must(rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}}, createOptions))
	client := must(kubernetes.NewForConfig(plane.ServiceAccount(t, "default", meta.Name).Config))
	require.Eventually(t, func() bool {
		_, nodesErr := newCluster(t, client).Nodes(ctx)
		_, storeErr := newStore(t, client).Load(ctx)
		return nodesErr == nil && storeErr == nil
	}, waitTimeout, 50*time.Millisecond)
	return client
}

func TestIntegration_APIServer(t *testing.T) {
	plane := controlplane.Start(t, controlplane.Config{})
	ctx, admin, client := t.Context(), plane.Client, newLeastPrivilegedClient(t, plane)
	cluster := newCluster(t, client)

	t.Run("former leader cannot save", func(t *testing.T) {
		for to := 1; to <= 2; to++ { // the first iteration creates the ConfigMap, and the second updates it
			formerLeader, newLeader := newStore(t, client), newStore(t, client)
			mustLoad(t, formerLeader)
			mustLoad(t, newLeader)
			require.NoError(t, newLeader.Save(ctx, newScaleUpState(to)))
			assert.Error(t, formerLeader.Save(ctx, newScaleUpState(9)))
			assert.Equal(t, to, mustLoad(t, formerLeader).Growths[0].To)
		}
		store := newStore(t, client)
		mustLoad(t, store)
		assert.NoError(t, store.Save(ctx, newDrainingState(500)))
	})

	t.Run("patch conflicts with a concurrent write", func(t *testing.T) {
		before := must(admin.CoreV1().Nodes().Create(ctx, newNode("patched"), createOptions))
		after := before.DeepCopy()
		after.Spec.Unschedulable = true
		require.NoError(t, cluster.PatchNode(ctx, before, after))
		assert.True(t, must(cluster.Node(ctx, "patched")).Spec.Unschedulable)
		after.Spec.Taints = []corev1.Taint{{Key: "late", Effect: corev1.TaintEffectNoSchedule}}
		assert.True(t, apierrors.IsConflict(cluster.PatchNode(ctx, before, after)))
	})

	t.Run("eviction checks the pod UID", func(t *testing.T) {
		pod := must(admin.CoreV1().Pods("default").Create(ctx, newPod("db-0", "node-a", 100), createOptions))
		assert.True(t, apierrors.IsConflict(cluster.Evict(ctx, newEviction(pod, "previous-uid"))))
		assert.Nil(t, must(cluster.Pods(ctx, "node-a"))[0].DeletionTimestamp)
		require.NoError(t, cluster.Evict(ctx, newEviction(pod, pod.UID)))
		assert.NotNil(t, must(cluster.Pods(ctx, "node-a"))[0].DeletionTimestamp)
	})

	t.Run("EvaluateDrain agrees with the eviction API on PDBs", func(t *testing.T) {
		statuses := []corev1.PodStatus{newRunningStatus(corev1.ConditionTrue), newRunningStatus(corev1.ConditionFalse), {Phase: corev1.PodPending}}
		budgets := []policyv1.PodDisruptionBudgetStatus{
			{}, {DisruptionsAllowed: 1, CurrentHealthy: 1}, {DisruptionsAllowed: 1, CurrentHealthy: 3, DesiredHealthy: 2},
			{CurrentHealthy: 2, DesiredHealthy: 2}, {CurrentHealthy: 1, DesiredHealthy: 2},
		}
		cases, allowed := 0, 0
		for _, status := range statuses {
			for _, budget := range budgets {
				for _, policies := range [][]policyv1.UnhealthyPodEvictionPolicyType{{policyv1.IfHealthyBudget}, {policyv1.AlwaysAllow}, {policyv1.AlwaysAllow, policyv1.AlwaysAllow}} {
					cases++
					predicted, evicted := compareEvictions(ctx, admin, cluster, fmt.Sprint("case", cases), status, budget, policies)
					assert.Equal(t, evicted, predicted, "%+v under %+v, %v", status, budget, policies)
					allowed += len(evicted)
				}
			}
		}
		t.Logf("the API allowed %d of %d evictions in %d cases", allowed, 2*cases, cases)
		assert.True(t, allowed > 0 && allowed < 2*cases)
	})
}

func newEviction(pod *corev1.Pod, uid types.UID) *policyv1.Eviction {
	return &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: metav1.NewPreconditionDeleteOptions(string(uid))}
}

// compareEvictions creates two identical pods on a node, and one PDB for each of policies. It returns the
// pods that EvaluateDrain allows to be evicted, and those that the API server then evicts.
func compareEvictions(ctx context.Context, admin kubernetes.Interface, cluster *kube.Cluster, name string,
	status corev1.PodStatus, pdbStatus policyv1.PodDisruptionBudgetStatus, policies []policyv1.UnhealthyPodEvictionPolicyType,
) (predicted, evicted []string) {
	labels, removal := map[string]string{"case": name}, nodegroup.Removal{Node: name, Phase: nodegroup.RemovalEvicting}
	for i, policy := range policies {
		budgets := admin.PolicyV1().PodDisruptionBudgets("default")
		budget := must(budgets.Create(ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i)},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, UnhealthyPodEvictionPolicy: &policy},
		}, createOptions))
		budget.Status = pdbStatus
		budget.Status.ObservedGeneration = budget.Generation
		must(budgets.UpdateStatus(ctx, budget, updateOptions))
	}
	for i := range 2 {
		pod := newPod(fmt.Sprint(name, "-", i), name, 100)
		pod.Labels = labels
		pod = must(admin.CoreV1().Pods("default").Create(ctx, pod, createOptions))
		pod.Status.Phase, pod.Status.Conditions = status.Phase, status.Conditions
		must(admin.CoreV1().Pods("default").UpdateStatus(ctx, pod, updateOptions))
		removal.Moves = append(removal.Moves, nodegroup.Move{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	}
	pods := must(cluster.Pods(ctx, name))
	drain := must(must(nodegroup.New(nodegroup.Config{})).EvaluateDrain(time.Now(), removal, newNode(name), pods, must(cluster.Budgets(ctx, "default"))))
	for _, pod := range drain.Evict {
		predicted = append(predicted, pod.Name)
	}
	for _, pod := range pods {
		if cluster.Evict(ctx, newEviction(pod, pod.UID)) == nil {
			evicted = append(evicted, pod.Name)
		}
	}
	return predicted, evicted
}

// TestIntegration_ScaleUpUpgradeAndScaleDown scales a cluster up from zero, upgrades it under a PDB and
// scales it down, with the real scheduler and controllers. The leader changes after each eviction.
func TestIntegration_ScaleUpUpgradeAndScaleDown(t *testing.T) {
	plane := controlplane.Start(t, controlplane.Config{Scheduler: true, Controllers: []string{"replicaset", "disruption"}})
	ctx, admin, client := t.Context(), plane.Client, newLeastPrivilegedClient(t, plane)
	fakeCloud := newCloud(time.Now, 0)
	setRevision := func(revision string) {
		require.NoError(t, fakeCloud.Update("pool", func(spec *memory.GroupSpec) { spec.Revision = revision }))
	}
	setRevision("1")

	factory := informers.NewSharedInformerFactory(client, 0)
	observer := must(kube.NewObserver(kube.FromFactory(factory), binpack.ClusterConfig{}))
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	planner := must(nodegroup.New(nodegroup.Config{
		ScaleDown: nodegroup.ScaleDown{Thresholds: nodegroup.Thresholds{Unneeded: new(time.Second)}, AfterGrowth: new(time.Second)},
		Groups:    map[string]nodegroup.GroupConfig{"pool": {Upgrade: &nodegroup.Upgrade{}}},
	}))
	newLeader := func() *actuator.Actuator {
		return must(actuator.New(planner, must(cloud.NewProvider(fakeCloud)), newCluster(t, client), newStore(t, client), time.Now, actuator.Config{BindWait: new(time.Second)}))
	}
	autoscaler, counts := newLeader(), map[actuator.Kind]int{}
	stepUntil := func(condition string, done func(ready int) bool) {
		for deadline := time.Now().Add(waitTimeout); !done(simulateKubelets(t, admin, fakeCloud)); time.Sleep(200 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "timed out waiting until %s", condition)
			result, err := autoscaler.Step(ctx, observer)
			require.NoError(t, err)
			for _, event := range result.Events {
				t.Log(event)
				counts[event.Kind]++
				if event.Kind == actuator.Evicted {
					autoscaler = newLeader()
				}
			}
		}
	}

	pod := newPod("", "", 1200)
	selector := &metav1.LabelSelector{MatchLabels: pod.Labels}
	must(admin.PolicyV1().PodDisruptionBudgets("default").Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt(1))},
	}, createOptions))
	must(admin.AppsV1().ReplicaSets("default").Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(6)), Selector: selector, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}},
	}, createOptions))
	stepUntil("all pods run", func(ready int) bool { return ready == 6 })
	assert.Equal(t, 2, fakeCloud.Snapshot()[0].TargetSize)

	setRevision("2")
	stepUntil("all nodes are upgraded", func(ready int) bool {
		require.GreaterOrEqual(t, ready, 5, "the PDB is violated")
		group := fakeCloud.Snapshot()[0]
		require.LessOrEqual(t, group.TargetSize, 3, "the surge is one node")
		return ready == 6 && !slices.ContainsFunc(group.Instances, group.Drifted)
	})
	assert.Equal(t, 2, counts[actuator.Deleted])
	assert.GreaterOrEqual(t, counts[actuator.Evicted], 6)

	must(admin.AppsV1().ReplicaSets("default").Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"replicas":1}}`), metav1.PatchOptions{}))
	stepUntil("one node is left", func(ready int) bool {
		return ready == 1 && len(must(admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items) == 1
	})
	last := must(admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items[0]
	assert.False(t, last.Spec.Unschedulable || strings.Contains(fmt.Sprint(last.Spec.Taints), nodegroup.LeavingTaint))
}

// simulateKubelets registers a node for each running instance, starts and terminates pods, and returns
// the number of pods that were ready.
func simulateKubelets(t *testing.T, admin kubernetes.Interface, fakeCloud *memory.Cloud) (ready int) {
	ctx, nodes, pods := t.Context(), admin.CoreV1().Nodes(), admin.CoreV1().Pods("default")
	live := map[string]bool{}
	for _, node := range fakeCloud.Nodes() {
		live[node.Name], node.UID = true, ""
		if _, err := nodes.Create(ctx, node, createOptions); !apierrors.IsAlreadyExists(err) {
			require.NoError(t, err)
		}
	}
	for _, pod := range must(pods.List(ctx, metav1.ListOptions{})).Items {
		if pod.Spec.NodeName == "" {
			continue
		}
		require.True(t, live[pod.Spec.NodeName], "node %s was deleted while it ran pod %s", pod.Spec.NodeName, pod.Name)
		switch {
		case pod.DeletionTimestamp != nil:
			require.NoError(t, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
		case pod.Status.Phase == corev1.PodRunning:
			ready++
		default:
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, newRunningStatus(corev1.ConditionTrue).Conditions
			if _, err := pods.UpdateStatus(ctx, &pod, updateOptions); !apierrors.IsConflict(err) {
				require.NoError(t, err)
			}
		}
	}
	for _, node := range must(nodes.List(ctx, metav1.ListOptions{})).Items {
		if !live[node.Name] {
			require.NoError(t, nodes.Delete(ctx, node.Name, metav1.DeleteOptions{}))
		}
	}
	return ready
}
