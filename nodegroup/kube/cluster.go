package kube

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
)

// requestTimeout is half the API server's own default, and far above a healthy request's latency.
const requestTimeout = 30 * time.Second

// withRequestTimeout prevents one hung request from blocking all later steps. A timeout on the client
// itself would also end its watches.
func withRequestTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, requestTimeout)
}

// Cluster implements actuator.Cluster. Every read goes to the API server. It is safe for concurrent
// use.
type Cluster struct{ client kubernetes.Interface }

// NewCluster returns a Cluster that uses client. A drain sends one request for each pod, so raise the
// client's QPS from its default of 5.
func NewCluster(client kubernetes.Interface) (*Cluster, error) {
	if client == nil {
		return nil, errors.New("client is nil")
	}
	return &Cluster{client}, nil
}

// Node gets the node with the given name.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	return c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

// Nodes lists all nodes.
func (c *Cluster) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	list, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return toPointers(list.Items), nil
}

// Pods lists the pods in all namespaces whose spec.nodeName is node.
func (c *Cluster) Pods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	list, err := c.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if err != nil {
		return nil, err
	}
	return toPointers(list.Items), nil
}

// Budgets lists the PodDisruptionBudgets in namespace, or in all namespaces if it is empty.
func (c *Cluster) Budgets(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	list, err := c.client.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return toPointers(list.Items), nil
}

// PatchNode writes the difference between before and after as a strategic merge patch. It returns a
// Conflict error unless the node still has the resource version of before. Unlike an update, a patch
// preserves the fields that this client's API version does not know.
func (c *Cluster) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	if before == nil || after == nil {
		return errors.New("before and after must not be nil")
	}
	patch, err := createConditionalPatch(*before, *after)
	if err != nil {
		return err
	}
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	_, err = c.client.CoreV1().Nodes().Patch(ctx, before.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return err
}

// createConditionalPatch returns the patch from before to after. The patch includes the resource
// version of before, which the API server treats as a precondition.
func createConditionalPatch(before, after corev1.Node) ([]byte, error) {
	after.ResourceVersion = before.ResourceVersion
	before.ResourceVersion = ""
	beforeJSON, beforeErr := json.Marshal(&before)
	afterJSON, afterErr := json.Marshal(&after)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(beforeJSON, afterJSON, corev1.Node{})
}

// Evict posts eviction to the eviction subresource of the pod that it names.
func (c *Cluster) Evict(ctx context.Context, eviction *policyv1.Eviction) error {
	if eviction == nil {
		return errors.New("eviction is nil")
	}
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	return c.client.CoreV1().Pods(eviction.Namespace).EvictV1(ctx, eviction)
}

func toPointers[T any](items []T) []*T {
	list := make([]*T, len(items))
	for i := range items {
		list[i] = &items[i]
	}
	return list
}
