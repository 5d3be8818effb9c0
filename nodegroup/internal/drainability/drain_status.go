package drainability

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/pdb"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Status is the state of a drain in progress. nodegroup.DrainStatus documents its fields.
type Status struct {
	Blocked              reason.Cause
	Evict, BlockedByPDB  []*corev1.Pod
	Terminating, Overdue []*corev1.Pod
	Daemons              []*corev1.Pod
}

// EvaluateDrain returns the status of removal, whose node is node. It skips the pods of other nodes, and
// modifies no argument. A nil budgets means that PDBs were not supplied.
func (r Rules) EvaluateDrain(removal *intent.Removal, node *corev1.Node, pods []*corev1.Pod, budgets []*policyv1.PodDisruptionBudget, now time.Time) (Status, error) {
	if node.Name != removal.Node || node.UID != removal.NodeUID {
		return Status{Blocked: reason.Cause{Reason: reason.NodeUIDChanged, Subject: node.Name}}, nil
	}
	if cause := CheckNodeAnnotations(node); !cause.OK() {
		return Status{Blocked: cause}, nil
	}
	pods = sliceutil.Filter(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
	var pdbs *pdb.Index
	if budgets != nil {
		pdbs = pdb.NewIndexForPods(budgets, pods)
	}
	nodePods, err := r.ClassifyPods(pods, pdbs, now)
	if err != nil {
		return Status{}, err
	}
	blockedBy := cmp.Or(nodePods.BlockedBy, findUnplannedPod(removal, nodePods.Workloads))
	// Once evictions have begun, the drain itself has consumed the PDBs, so it waits for them instead.
	if blockedBy.OK() && removal.Phase != intent.RemovalEvicting && removal.Phase != intent.RemovalDeleting {
		blockedBy = nodePods.CheckPDBs()
	}
	if !blockedBy.OK() {
		return Status{Blocked: blockedBy}, nil
	}
	return selectEvictions(&nodePods, pdbs), nil
}

// findUnplannedPod returns the first of pods that is not among the moves of removal.
func findUnplannedPod(removal *intent.Removal, pods []*corev1.Pod) reason.Cause {
	for _, pod := range pods {
		if !slices.ContainsFunc(removal.Moves, func(move intent.Move) bool { return move.MatchesPod(pod) }) {
			return reason.Cause{Reason: reason.UnplannedPod, Subject: podkey.Name(pod)}
		}
	}
	return reason.Cause{}
}

// selectEvictions splits nodePods by whether their PDBs allow an eviction now, and consumes those PDBs.
func selectEvictions(nodePods *NodePods, pdbs *pdb.Index) Status {
	status := Status{Terminating: nodePods.Terminating, Overdue: nodePods.Overdue}
	for _, pod := range nodePods.Workloads {
		if pdbs.TryEvict(pod) {
			status.Evict = append(status.Evict, pod)
		} else {
			status.BlockedByPDB = append(status.BlockedByPDB, pod)
		}
	}
	status.Daemons = sliceutil.Filter(nodePods.Daemons, func(pod *corev1.Pod) bool {
		return !isSelectedByPDB(pod, pdbs) && !kubeobj.AnnotationEquals(pod.Annotations, daemonEvictionAnnotation, "false")
	})
	return status
}

func isSelectedByPDB(pod *corev1.Pod, pdbs *pdb.Index) bool {
	if pdbs == nil {
		return false
	}
	_, budgetCount := pdbs.Lookup(pod)
	return budgetCount > 0
}
