package clusterautoscaler

import (
	"cmp"
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	podutil "sigs.k8s.io/cluster-autoscaler/pkg/utils/pod"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// newClientset returns a client that sends reads and writes of single nodes and pods to the simulator.
// Its lists are empty: updateCaches fills the informers.
func newClientset(ctx context.Context, cluster *simulator.Cluster) *fake.Clientset {
	clientset := fake.NewClientset()
	var mu sync.Mutex // drains call concurrently
	handle := func(verb, resource string, handler func(clienttesting.Action) (runtime.Object, error)) {
		clientset.PrependReactor(verb, resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
			mu.Lock()
			defer mu.Unlock()
			object, err := handler(action)
			return true, object, err
		})
	}
	handle("get", "nodes", func(action clienttesting.Action) (runtime.Object, error) {
		node, err := cluster.Node(ctx, action.(clienttesting.GetAction).GetName())
		return node.DeepCopy(), err
	})
	handle("update", "nodes", func(action clienttesting.Action) (runtime.Object, error) {
		return updateNode(ctx, cluster, action.(clienttesting.UpdateAction).GetObject().(*corev1.Node))
	})
	handle("get", "pods", func(action clienttesting.Action) (runtime.Object, error) {
		name := action.(clienttesting.GetAction).GetName()
		if pod := cluster.Pod(action.GetNamespace(), name); pod != nil {
			return pod.DeepCopy(), nil
		}
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
	})
	handle("create", "pods", func(action clienttesting.Action) (runtime.Object, error) {
		return nil, evictPod(ctx, cluster, action.(clienttesting.CreateAction).GetObject().(*policyv1beta1.Eviction))
	})
	return clientset
}

// updateNode fails with Conflict if the resource version of updated is stale.
func updateNode(ctx context.Context, cluster *simulator.Cluster, updated *corev1.Node) (*corev1.Node, error) {
	current, err := cluster.Node(ctx, updated.Name)
	if err != nil {
		return nil, err
	}
	before := current.DeepCopy()
	before.ResourceVersion = updated.ResourceVersion
	if err := cluster.PatchNode(ctx, before, updated); err != nil {
		return nil, err
	}
	stored, err := cluster.Node(ctx, updated.Name)
	return stored.DeepCopy(), err
}

// evictPod ignores DaemonSet pods, which end with their node for every contender and so do not count
// as evictions. Cluster Autoscaler does not wait for them.
func evictPod(ctx context.Context, cluster *simulator.Cluster, eviction *policyv1beta1.Eviction) error {
	if pod := cluster.Pod(eviction.Namespace, eviction.Name); pod != nil && podutil.IsDaemonSetPod(pod) {
		return nil
	}
	return cluster.Evict(ctx, &policyv1.Eviction{ObjectMeta: eviction.ObjectMeta, DeleteOptions: eviction.DeleteOptions})
}

// updateCaches applies an event to the informers' caches directly, without the copies of a watch.
func updateCaches(factory informers.SharedInformerFactory, event simulator.Event) {
	apply := func(informer cache.SharedIndexInformer, object metav1.Object) {
		// Both calls fail only for an object without metadata.
		if event.New == nil {
			_ = informer.GetIndexer().Delete(object)
		} else {
			_ = informer.GetIndexer().Update(object)
		}
	}
	switch object := cmp.Or(event.New, event.Old).(type) {
	case *corev1.Node:
		apply(factory.Core().V1().Nodes().Informer(), object)
		// The cluster snapshot requires a CSINode for each node.
		apply(factory.Storage().V1().CSINodes().Informer(), &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: object.Name}})
	case *corev1.Pod:
		apply(factory.Core().V1().Pods().Informer(), object)
	case *policyv1.PodDisruptionBudget:
		apply(factory.Policy().V1().PodDisruptionBudgets().Informer(), object)
	case *appsv1.DaemonSet:
		apply(factory.Apps().V1().DaemonSets().Informer(), object)
	case *appsv1.ReplicaSet:
		apply(factory.Apps().V1().ReplicaSets().Informer(), object)
	case *appsv1.StatefulSet:
		apply(factory.Apps().V1().StatefulSets().Informer(), object)
	case *batchv1.Job:
		apply(factory.Batch().V1().Jobs().Informer(), object)
	}
}
