// Package pdb matches pods to PodDisruptionBudgets, and accounts for evictions as the eviction API does.
package pdb

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// maxDisruptedPods is the size of status.disruptedPods above which the eviction API rejects requests.
const maxDisruptedPods = 2000

// A Budget is a PodDisruptionBudget with a running count of the evictions that it still allows.
type Budget struct {
	*policyv1.PodDisruptionBudget
	// Remaining starts at the number of evictions that the API would allow. Callers decrement it.
	Remaining int
}

func newBudget(object *policyv1.PodDisruptionBudget) *Budget {
	budget := &Budget{PodDisruptionBudget: object}
	if status := &object.Status; status.ObservedGeneration >= object.Generation {
		budget.Remaining = max(0, min(int(status.DisruptionsAllowed), maxDisruptedPods+1-len(status.DisruptedPods)))
	}
	return budget
}

// IsExempt reports whether the eviction API deletes the pod without consulting any budget: it has
// not started, has finished, or is already terminating.
func IsExempt(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending || kubeobj.Finished(pod) || pod.DeletionTimestamp != nil
}

// IsConsumedBy reports whether evicting the pod counts against the budget. An unready pod does not
// count while enough other pods are healthy, or under the AlwaysAllow policy. A pod without any
// conditions, as in a manifest, is assumed to be ready.
func (b *Budget) IsConsumedBy(pod *corev1.Pod) bool {
	if IsExempt(pod) {
		return false
	}
	if len(pod.Status.Conditions) == 0 || kubeobj.TrueCondition(pod, corev1.PodReady) != nil {
		return true
	}
	if ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow {
		return false
	}
	return b.Status.CurrentHealthy < b.Status.DesiredHealthy || b.Status.DesiredHealthy <= 0
}
