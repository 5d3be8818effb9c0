package vpa

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/pdb"
)

// An Owner is the controller of a pod, as its owner reference names it: for a
// Deployment's pods, a ReplicaSet.
type Owner struct{ Kind, Name string }

func findOwner(pod *corev1.Pod) (owner Owner, found bool) {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return Owner{ref.Kind, ref.Name}, true
	}
	return Owner{}, false
}

func isLive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !kubeobj.Finished(pod)
}

// replicaStats counts the pods of one owner.
type replicaStats struct {
	desired, live, running int
	// disrupted counts unfinished resizes and this plan's updates.
	disrupted int
	// unready counts the other running pods that are not ready.
	unready int
}

// toleratesDisruption reports whether one more pod may go down, if downCount running pods already are.
func (s *replicaStats) toleratesDisruption(fraction float64, downCount int) bool {
	// The epsilon makes 0.29 of 100 come out as 29.
	tolerance := int(float64(float64(s.desired)*fraction) + 1e-9)
	return s.running-downCount > s.desired-tolerance || tolerance == 0 && s.running == s.desired && downCount == 0
}

func (p *planner) countReplicas() {
	p.owners = map[Owner]*replicaStats{}
	for _, pod := range p.workload.Pods {
		owner, owned := findOwner(pod)
		if !owned || !isLive(pod) {
			continue
		}
		s := p.owners[owner]
		if s == nil {
			s = &replicaStats{desired: int(p.workload.Replicas[owner])}
			p.owners[owner] = s
		}
		s.live++
		if owner.Kind == "Job" {
			s.desired = s.live
		}
		if pod.Status.Phase != corev1.PodPending {
			s.running++
		}
		if p.isResizing(pod) {
			s.disrupted++
		} else if isRunningUnready(pod) {
			s.unready++
		}
	}
}

func (p *planner) isResizing(pod *corev1.Pod) bool {
	return kubeobj.TrueCondition(pod, corev1.PodResizeInProgress) != nil && p.getResizeState(pod) == ReasonResizing
}

// isRunningUnready is false for a pod without a Ready condition.
func isRunningUnready(pod *corev1.Pod) bool {
	ready := kubeobj.Condition(pod, corev1.PodReady)
	return pod.Status.Phase != corev1.PodPending && ready != nil && ready.Status != corev1.ConditionTrue
}

// indexBudgets indexes only the budgets that may select a candidate. Most are for other workloads.
func indexBudgets(budgets []*policyv1.PodDisruptionBudget, candidates []candidate) *pdb.Index {
	pods := make([]*corev1.Pod, len(candidates))
	for i := range candidates {
		pods[i] = candidates[i].pod
	}
	return pdb.NewIndexForPods(budgets, pods)
}

// consumeBudgets deducts an update from the budgets, or returns which of them blocks it.
func (p *planner) consumeBudgets(u *Update, restartsContainer bool) Reason {
	owner, _ := findOwner(u.Pod)
	s := p.owners[owner]
	disruptive := u.Action == Evict || restartsContainer
	switch {
	case !disruptive && p.config.SkipLimitsForInPlaceResize:
		return ""
	case s == nil || s.desired <= 0:
		return ReasonUnknownOwner
	case s.live < p.config.MinReplicas && u.Reason != ReasonBoostEnded:
		return ReasonTooFewReplicas
	case u.Pod.Status.Phase == corev1.PodPending:
		return ""
	}

	// Unready pods protect the ready ones, which would otherwise be evicted while their replacements
	// start. They do not protect each other, since they may need the update to become ready.
	isUnready, downCount := isRunningUnready(u.Pod), s.disrupted
	if disruptive && !isUnready {
		downCount += s.unready
	}
	switch {
	case !s.toleratesDisruption(ptr.Deref(p.config.EvictionTolerance, 0.5), downCount):
		return ReasonEvictionTolerance
	case disruptive && !p.budgets.TryEvict(u.Pod):
		return ReasonDisruptionBudget
	}
	s.disrupted++
	if isUnready && !p.isResizing(u.Pod) {
		s.unready--
	}
	return ""
}
