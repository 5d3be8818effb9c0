package kubeobj

import corev1 "k8s.io/api/core/v1"

// Allocatable returns the node's allocatable resources. They default to its capacity, as in an API server.
func Allocatable(node *corev1.Node) corev1.ResourceList {
	if len(node.Status.Allocatable) == 0 {
		return node.Status.Capacity
	}
	return node.Status.Allocatable
}

// CapacityUnits returns how much the node counts toward a cluster-wide limit on a resource, in Units:
// its capacity, or its allocatable amount if it states no capacity.
func CapacityUnits(node *corev1.Node, name corev1.ResourceName) int64 {
	quantity, found := node.Status.Capacity[name]
	if !found {
		quantity = node.Status.Allocatable[name]
	}
	return max(0, Units(name, quantity))
}

// ReadyCondition returns the node's Ready condition, or nil.
func ReadyCondition(node *corev1.Node) *corev1.NodeCondition {
	// The kubelet lists Ready last.
	for i := len(node.Status.Conditions) - 1; i >= 0; i-- {
		if condition := &node.Status.Conditions[i]; condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return nil
}

// IsNodeReady reports whether the node has a Ready condition whose status is True.
func IsNodeReady(node *corev1.Node) bool {
	condition := ReadyCondition(node)
	return condition != nil && condition.Status == corev1.ConditionTrue
}
