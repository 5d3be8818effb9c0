package karpenter

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// An objectSet holds objects of one kind by namespace and name.
type objectSet[T any] = map[client.ObjectKey]*T

type label struct{ key, value string }

// A memoryClient is Karpenter's API client. It stores NodePools and NodeClaims itself. Other kinds
// are read from a cache that the informer fills, and written to the simulator. Lists hold shallow
// copies, which spares Karpenter the deep copies of its production cache.
//
// Karpenter calls the client concurrently. The rest of this package uses its fields between those calls.
type memoryClient struct {
	client.Client
	cluster *simulator.Cluster
	clock   *tickClock

	mu          sync.Mutex
	pools       objectSet[v1.NodePool]
	claims      objectSet[v1.NodeClaim]
	nodes       objectSet[corev1.Node]
	daemonSets  objectSet[appsv1.DaemonSet]
	budgets     objectSet[policyv1.PodDisruptionBudget]
	pods        objectSet[corev1.Pod]
	podsByNode  map[string]objectSet[corev1.Pod]
	podsByLabel map[label]objectSet[corev1.Pod]
	// changedClaims names the NodeClaims written or removed since the informer last synced.
	changedClaims sets.Set[string]
	// instanceIDs maps a node's name here, which is that of its NodeClaim, to its name in the simulator.
	instanceIDs map[string]string
	// nameSource generates NodeClaim names. Karpenter fills nodes in name order, so a name must not
	// correlate with the node's age or type.
	nameSource *rand.Rand
	// unsupportedCall is kept because Karpenter only logs some errors.
	unsupportedCall error
}

func newMemoryClient(cluster *simulator.Cluster, clock *tickClock, pools []*v1.NodePool) *memoryClient {
	c := &memoryClient{
		cluster:       cluster,
		clock:         clock,
		pools:         objectSet[v1.NodePool]{},
		claims:        objectSet[v1.NodeClaim]{},
		nodes:         objectSet[corev1.Node]{},
		daemonSets:    objectSet[appsv1.DaemonSet]{},
		budgets:       objectSet[policyv1.PodDisruptionBudget]{},
		pods:          objectSet[corev1.Pod]{},
		podsByNode:    map[string]objectSet[corev1.Pod]{},
		podsByLabel:   map[label]objectSet[corev1.Pod]{},
		changedClaims: sets.New[string](),
		instanceIDs:   map[string]string{},
		nameSource:    rand.New(rand.NewPCG(1, 1)),
	}
	for _, pool := range pools {
		c.pools[client.ObjectKeyFromObject(pool)] = pool
	}
	return c
}

func (c *memoryClient) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := object.(type) {
	case *corev1.Node:
		return copyObject(c.nodes, key, object)
	case *v1.NodeClaim:
		return copyObject(c.claims, key, object)
	case *v1.NodePool:
		return copyObject(c.pools, key, object)
	}
	// The simulator has no object of another kind that Karpenter reads, such as a CSINode.
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func copyObject[T any, P interface {
	*T
	DeepCopyInto(*T)
}](objects objectSet[T], key client.ObjectKey, destination P) error {
	stored, ok := objects[key]
	if !ok {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	P(stored).DeepCopyInto(destination)
	return nil
}

func (c *memoryClient) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	query := new(client.ListOptions).ApplyOptions(options)
	if pods, ok := list.(*corev1.PodList); ok {
		pods.Items = listObjects(c.lookUpPods(query), query)
		return nil
	}
	if query.FieldSelector != nil {
		return c.rejectCall("list by field", list)
	}
	switch list := list.(type) {
	case *v1.NodePoolList:
		list.Items = listObjects(c.pools, query)
	case *v1.NodeClaimList:
		list.Items = listObjects(c.claims, query)
	case *corev1.NodeList:
		list.Items = listObjects(c.nodes, query)
	case *appsv1.DaemonSetList:
		list.Items = listObjects(c.daemonSets, query)
	case *policyv1.PodDisruptionBudgetList:
		list.Items = listObjects(c.budgets, query)
	default:
		return c.rejectCall("list", list)
	}
	return nil
}

// lookUpPods returns the pods of the query's node, or else a superset of those that its labels select.
func (c *memoryClient) lookUpPods(query *client.ListOptions) objectSet[corev1.Pod] {
	if query.FieldSelector != nil {
		nodeName, _ := query.FieldSelector.RequiresExactMatch("spec.nodeName")
		return c.podsByNode[nodeName]
	}
	if query.LabelSelector != nil {
		requirements, _ := query.LabelSelector.Requirements()
		for _, requirement := range requirements {
			if value, ok := query.LabelSelector.RequiresExactMatch(requirement.Key()); ok {
				return c.podsByLabel[label{requirement.Key(), value}]
			}
		}
	}
	return c.pods
}

func listObjects[T any, P interface {
	*T
	client.Object
}](objects objectSet[T], query *client.ListOptions) []T {
	items := make([]T, 0, len(objects))
	for key, object := range objects {
		inNamespace := query.Namespace == "" || query.Namespace == key.Namespace
		if inNamespace && (query.LabelSelector == nil || query.LabelSelector.Matches(labels.Set(P(object).GetLabels()))) {
			items = append(items, *object)
		}
	}
	return items
}

func (c *memoryClient) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	claim, ok := object.(*v1.NodeClaim)
	if !ok {
		return c.rejectCall("create", object)
	}
	claim.Name = fmt.Sprintf("%016x", c.nameSource.Uint64())
	claim.UID = types.UID(claim.Name)
	claim.CreationTimestamp = metav1.NewTime(c.cluster.Now())
	c.storeClaim(claim.DeepCopy())
	return nil
}

// Delete marks a NodeClaim for termination, as its finalizer makes the API server do.
func (c *memoryClient) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := object.(*v1.NodeClaim); !ok {
		return c.rejectCall("delete", object)
	}
	return c.updateClaim(object.GetName(), func(claim *v1.NodeClaim) {
		claim.DeletionTimestamp = new(metav1.NewTime(c.cluster.Now()))
	})
}

// Patch writes a node's taints or a pod's annotations, which is all that the controllers change.
func (c *memoryClient) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := object.(type) {
	case *corev1.Node:
		return c.cluster.UpdateNode(c.instanceIDs[object.Name], func(node *corev1.Node) {
			node.Spec.Taints = slices.Clone(object.Spec.Taints)
		})
	case *corev1.Pod:
		return c.cluster.UpdatePod(object.Namespace, object.Name, func(pod *corev1.Pod) {
			pod.Annotations = maps.Clone(object.Annotations)
		})
	}
	return c.rejectCall("patch", object)
}

func (c *memoryClient) Status() client.SubResourceWriter { return statusWriter{client: c} }

type statusWriter struct {
	client.SubResourceWriter
	client *memoryClient
}

func (w statusWriter) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	patched, ok := object.(*v1.NodeClaim)
	if !ok {
		return w.client.rejectCall("patch the status of", object)
	}
	return w.client.updateClaim(patched.Name, func(claim *v1.NodeClaim) { patched.Status.DeepCopyInto(&claim.Status) })
}

func (c *memoryClient) rejectCall(verb string, object interface{ GetResourceVersion() string }) error {
	c.unsupportedCall = fmt.Errorf("the in-memory client cannot %s %T", verb, object)
	return c.unsupportedCall
}

func (c *memoryClient) storeClaim(claim *v1.NodeClaim) {
	c.claims[client.ObjectKeyFromObject(claim)] = claim
	c.changedClaims.Insert(claim.Name)
}

func (c *memoryClient) updateClaim(name string, update func(*v1.NodeClaim)) error {
	claim := &v1.NodeClaim{}
	if err := copyObject(c.claims, client.ObjectKey{Name: name}, claim); err != nil {
		return err
	}
	update(claim)
	c.storeClaim(claim)
	return nil
}

func (c *memoryClient) storePod(pod *corev1.Pod) {
	key := client.ObjectKeyFromObject(pod)
	c.removePod(key)
	c.pods[key] = pod
	addToIndex(c.podsByNode, pod.Spec.NodeName, pod)
	for name, value := range pod.Labels {
		addToIndex(c.podsByLabel, label{name, value}, pod)
	}
}

func (c *memoryClient) removePod(key client.ObjectKey) {
	pod, ok := c.pods[key]
	if !ok {
		return
	}
	delete(c.pods, key)
	delete(c.podsByNode[pod.Spec.NodeName], key)
	for name, value := range pod.Labels {
		delete(c.podsByLabel[label{name, value}], key)
	}
}

func addToIndex[K comparable](index map[K]objectSet[corev1.Pod], key K, pod *corev1.Pod) {
	if index[key] == nil {
		index[key] = objectSet[corev1.Pod]{}
	}
	index[key][client.ObjectKeyFromObject(pod)] = pod
}
