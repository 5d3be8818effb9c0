package drainability

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/pdb"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// NodePods holds the pods of one node by Role, each list sorted by name.
type NodePods struct {
	Workloads, Terminating, Daemons []*corev1.Pod
	// Overdue holds the workload pods that are being deleted, and whose grace periods have ended.
	Overdue []*corev1.Pod
	// BlockedBy names the first pod that must not be evicted. It does not include exhausted PDBs.
	BlockedBy reason.Cause
	// PDBUsages has an entry for each workload pod whose eviction counts against a PDB.
	PDBUsages []PDBUsage
}

// PDBUsage is an eviction that counts against a PDB.
type PDBUsage struct {
	Pod    *corev1.Pod
	Budget *pdb.Budget
}

// ClassifyPods classifies the pods of one node, and sorts pods in place. A nil pdbs means that PDBs were
// not supplied, which is an error if there is a workload pod.
func (r Rules) ClassifyPods(pods []*corev1.Pod, pdbs *pdb.Index, now time.Time) (NodePods, error) {
	slices.SortFunc(pods, podkey.Compare)
	result := NodePods{Workloads: make([]*corev1.Pod, 0, len(pods))}
	for _, pod := range pods {
		var blockedBy reason.Code
		switch ClassifyPod(pod, now) {
		case Ignored:
			if !kubeobj.Finished(pod) && !kubeobj.IsMirrorPod(pod) && !kubeobj.IsDaemonPod(pod) {
				result.Overdue = append(result.Overdue, pod)
			}
		case Terminating:
			result.Terminating = append(result.Terminating, pod)
		case Daemon:
			if pod.DeletionTimestamp == nil {
				result.Daemons = append(result.Daemons, pod)
				blockedBy = checkPodAnnotations(pod, now)
			}
		case Workload:
			if pdbs == nil {
				return NodePods{}, &binpack.NotSuppliedError{Kind: "Budgets"}
			}
			blockedBy = result.addWorkload(pod, r, pdbs, now)
		}
		if blockedBy != "" && result.BlockedBy.OK() {
			result.BlockedBy = reason.Cause{Reason: blockedBy, Subject: podkey.Name(pod)}
		}
	}
	return result, nil
}

// addWorkload records pod and its PDB usage. It returns why the pod must not be evicted, or "".
func (p *NodePods) addWorkload(pod *corev1.Pod, rules Rules, pdbs *pdb.Index, now time.Time) reason.Code {
	p.Workloads = append(p.Workloads, pod)
	budget, budgetCount := pdbs.Lookup(pod)
	if budgetCount > 0 && budget.IsConsumedBy(pod) {
		if p.PDBUsages == nil {
			p.PDBUsages = make([]PDBUsage, 0, cap(p.Workloads)-len(p.Workloads)+1)
		}
		p.PDBUsages = append(p.PDBUsages, PDBUsage{Pod: pod, Budget: budget})
	}
	if code := checkPodAnnotations(pod, now); code != "" {
		return code
	}
	if budgetCount > 1 && !pdb.IsExempt(pod) {
		return reason.OverlappingBudgets
	}
	return rules.checkWorkload(pod, budgetCount > 0)
}

// CheckPDBs returns the first pod whose PDB allows no eviction, and so keeps a drain from starting. One
// allowed eviction is enough: each further pod is evicted when a replacement pod has restored the PDB.
func (p *NodePods) CheckPDBs() reason.Cause {
	for _, usage := range p.PDBUsages {
		if usage.Budget.Remaining < 1 {
			return reason.Cause{Reason: reason.BudgetSpent, Subject: podkey.Name(usage.Pod)}
		}
	}
	return reason.Cause{}
}

// CheckPDBsAllowAllEvictions returns the first pod whose PDB is exhausted if all pods are evicted at once.
func (p *NodePods) CheckPDBsAllowAllEvictions() reason.Cause {
	for i, usage := range p.PDBUsages {
		evictionCount := 1
		for _, earlier := range p.PDBUsages[:i] {
			if earlier.Budget == usage.Budget {
				evictionCount++
			}
		}
		if usage.Budget.Remaining < evictionCount {
			return reason.Cause{Reason: reason.BudgetSpent, Subject: podkey.Name(usage.Pod)}
		}
	}
	return reason.Cause{}
}

// CheckTolerations returns the first workload pod that tolerates all taints. The scheduler could bind its
// replacement to the drained node again.
func (p *NodePods) CheckTolerations() reason.Cause {
	for _, pod := range p.Workloads {
		if slices.ContainsFunc(pod.Spec.Tolerations, toleratesAllNoScheduleTaints) {
			return reason.Cause{Reason: reason.WouldReturn, Subject: podkey.Name(pod)}
		}
	}
	return reason.Cause{}
}

func toleratesAllNoScheduleTaints(toleration corev1.Toleration) bool {
	return toleration.Key == "" && toleration.Operator == corev1.TolerationOpExists &&
		(toleration.Effect == "" || toleration.Effect == corev1.TaintEffectNoSchedule)
}
