package actuator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

// Cluster is a client of the Kubernetes API server. Its reads must never come from a cache, because
// they determine whether an instance may be deleted. Its errors are those of
// k8s.io/apimachinery/pkg/api/errors. The actuator does not modify the objects that it returns.
type Cluster interface {
	// Node gets the node with the given name, or returns a NotFound error.
	Node(ctx context.Context, name string) (*corev1.Node, error)
	// Nodes lists all nodes. It is called only before the deletion of unregistered instances.
	Nodes(ctx context.Context) ([]*corev1.Node, error)
	// Pods lists the pods in all namespaces whose spec.nodeName is node.
	Pods(ctx context.Context, node string) ([]*corev1.Pod, error)
	// Budgets lists the PodDisruptionBudgets in namespace, or in all namespaces if it is empty.
	Budgets(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error)

	// PatchNode writes the difference between before and after. It returns a Conflict error unless the
	// node still has the resource version of before.
	PatchNode(ctx context.Context, before, after *corev1.Node) error
	// Evict posts eviction, including its DeleteOptions, to the pod that it names.
	Evict(ctx context.Context, eviction *policyv1.Eviction) error
}

// Store persists the state across restarts.
type Store interface {
	// Load returns the last saved state, never from a cache, or the zero State if there is none. The
	// caller may modify the result.
	Load(ctx context.Context) (nodegroup.State, error)
	// Save writes state. It must fail if another writer has saved since this store's last Load or Save
	// (optimistic concurrency), because that is what stops a former leader from acting. The caller
	// continues to modify state after the call.
	Save(ctx context.Context, state nodegroup.State) error
}

// Observer supplies the Kubernetes fields of an observation: Objects, Budgets and, optionally,
// Cluster. It may read from a cache that lags by up to two minutes.
type Observer interface {
	Observe(ctx context.Context) (nodegroup.Observation, error)
}
