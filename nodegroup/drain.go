package nodegroup

import (
	"cmp"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

// The taints of a scale-down, with Cluster Autoscaler's keys.
const (
	// LeavingTaint is ToBeDeletedByClusterAutoscaler. With the effect NoSchedule, it marks a node that is
	// being drained.
	LeavingTaint = nodetemplate.ToBeDeletedTaint
	// DeletionCandidateTaint is DeletionCandidateOfClusterAutoscaler. With the effect PreferNoSchedule, it
	// marks an unneeded node, which will be drained if nothing changes.
	DeletionCandidateTaint = nodetemplate.DeletionCandidateTaint
)

// DrainStatus lists what must happen before a node can be deleted. Its pods are sorted by name.
type DrainStatus struct {
	// Blocked says why the removal must be rolled back. The other fields are then empty.
	Blocked Cause
	// Evict holds the pods that may be evicted now, and BlockedByPDB those that must wait for their
	// PodDisruptionBudgets.
	Evict, BlockedByPDB []*corev1.Pod
	// Terminating holds the pods that are being deleted and are within their grace periods.
	Terminating []*corev1.Pod
	// Overdue holds those whose grace periods ended over 30 seconds before now. A pod on an unreachable
	// node stays so indefinitely, and Done ignores it. That compares now with the API server's clock, so
	// the actuator also times the grace periods itself.
	Overdue []*corev1.Pod
	// Daemons may be evicted after the other pods, but need not be waited for.
	Daemons []*corev1.Pod
}

// Done reports whether no workload pod is left, so that the instance may be deleted.
func (d DrainStatus) Done() bool {
	return d.Blocked.OK() && len(d.Evict)+len(d.BlockedByPDB)+len(d.Terminating) == 0
}

// EvaluateDrain applies the planner's drainability rules to the node of removal. Call it before each round
// of evictions and once more before the deletion, with a node, pods and budgets that were read from the API
// server after the node was tainted. It skips the pods of other nodes.
//
// A workload pod that is not among removal.Moves blocks the drain, since no simulation has shown that it
// fits on another node.
func (p *Planner) EvaluateDrain(now time.Time, removal Removal, node *corev1.Node, pods []*corev1.Pod, budgets []*policyv1.PodDisruptionBudget) (DrainStatus, error) {
	if node == nil {
		return DrainStatus{}, errors.New("node is nil")
	}
	if err := cmp.Or(kubeobj.ValidateNoNil("pods", pods), kubeobj.ValidateNoNil("budgets", budgets)); err != nil {
		return DrainStatus{}, err
	}
	status, err := p.settings.disruption.Rules.EvaluateDrain(&removal, node, pods, budgets, now)
	return DrainStatus(status), err
}
