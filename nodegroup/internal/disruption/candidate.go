package disruption

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/pdb"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// A Candidate is a node whose pods have been classified for a drain.
type Candidate struct {
	*clusterstate.Node
	pods drainability.NodePods
	// reschedulablePods are the workload pods that are not expendable, and reschedulableRequests their sum.
	reschedulablePods     []*corev1.Pod
	reschedulableRequests binpack.Amounts

	// These are set only for the search of the cost-saving methods.
	methodReason reason.Code
	rank         rank
}

// loadCandidate classifies the pods of node once in a pass. The first call must precede any placement on it.
func (p *Planner) loadCandidate(node *clusterstate.Node) (*Candidate, error) {
	if cached := p.candidates[node.Index]; cached != nil {
		return cached, nil
	}
	pdbIndex, err := p.loadPDBIndex()
	if err != nil {
		return nil, err
	}
	podCount, _ := node.View.PodCount()
	allPods := slices.AppendSeq(make([]*corev1.Pod, 0, podCount), node.View.Pods())
	pods, err := p.settings.Rules.ClassifyPods(allPods, pdbIndex, p.cluster.Now)
	if err != nil {
		return nil, err
	}
	candidate := &Candidate{Node: node, pods: pods, reschedulablePods: pods.Workloads}
	if slices.ContainsFunc(pods.Workloads, p.sim.IsExpendable) {
		candidate.reschedulablePods = sliceutil.Filter(pods.Workloads, func(pod *corev1.Pod) bool { return !p.sim.IsExpendable(pod) })
	}
	for pod, requests := range node.View.Requests() {
		if slices.Contains(candidate.reschedulablePods, pod) {
			candidate.reschedulableRequests = candidate.reschedulableRequests.Add(requests)
		}
	}
	p.candidates[node.Index] = candidate
	return candidate, nil
}

// loadPDBIndex builds the index on first use, since most passes have no candidate. It returns nil if PDBs
// were not supplied.
func (p *Planner) loadPDBIndex() (*pdb.Index, error) {
	if p.pdbIndex == nil && p.pdbObjects != nil {
		if err := kubeobj.ValidateNoNil("Observation.Budgets", p.pdbObjects); err != nil {
			return nil, err
		}
		p.pdbIndex = pdb.NewIndex(p.pdbObjects)
	}
	return p.pdbIndex, nil
}

// drain simulates the drain of candidate, as simulation.Simulation.Drain does, and consumes its pods' PDBs.
func (p *Planner) drain(candidate *Candidate, destinations *binpack.Hosts, hints map[*corev1.Pod]string) ([]binpack.Placement, reason.Cause, error) {
	moves, cause, err := p.sim.Drain(candidate.Node, candidate.reschedulablePods, destinations, hints)
	if err == nil && cause.OK() {
		p.sim.ConsumePDBs(candidate.pods.PDBUsages)
	}
	return moves, cause, err
}

// drainKeepingSpread is drain for a removal that only saves money. See simulation.Simulation.DrainKeepingSpread.
func (p *Planner) drainKeepingSpread(candidate *Candidate, destinations *binpack.Hosts, hints map[*corev1.Pod]string) ([]binpack.Placement, reason.Cause, error) {
	moves, cause, err := p.sim.DrainKeepingSpread(candidate.Node, candidate.reschedulablePods, destinations, hints)
	if err == nil && cause.OK() {
		p.sim.ConsumePDBs(candidate.pods.PDBUsages)
	}
	return moves, cause, err
}

// filterCandidates returns the nodes that one of methods may remove if their pods fit elsewhere. It records
// why each other node is kept.
func (p *Planner) filterCandidates(methods []Method) (candidates []*Candidate, err error) {
	replacingGroupIDs := p.listGroupsWithReplacements()
	for _, node := range p.cluster.Nodes {
		if node.IsBeingRemoved() || node.Condition == clusterstate.Deleted {
			continue
		}
		cause, err := p.checkCostSavingCandidate(node, methods, replacingGroupIDs)
		if err != nil {
			return nil, err
		}
		// What delays the node's replacement is more informative than that the node is in use.
		p.keptBecause[node.Index] = cmp.Or(p.keptBecause[node.Index], cause)
		if cause.OK() {
			candidates = append(candidates, p.candidates[node.Index])
		}
	}
	return candidates, nil
}

// listGroupsWithReplacements returns the IDs of the groups on whose nodes an active replacement depends.
func (p *Planner) listGroupsWithReplacements() map[string]bool {
	groupIDs := map[string]bool{}
	for _, removal := range p.cluster.Removals() {
		if !removal.IsActive() {
			continue
		}
		if removal.Reason.Replaces() {
			groupIDs[removal.Group] = true
		}
		for groupID := range removal.RequiredReadyNodes {
			groupIDs[groupID] = true
		}
	}
	return groupIDs
}

// checkCostSavingCandidate returns why node is kept. Otherwise it loads the node's Candidate, with the reason
// of the first of methods that applies. The checks that read pods come last.
func (p *Planner) checkCostSavingCandidate(node *clusterstate.Node, methods []Method, replacingGroupIDs map[string]bool) (reason.Cause, error) {
	if cause := p.checkNodeEligibility(node); !cause.OK() {
		return cause, nil
	}
	method, found := findMethod(methods, node)
	switch {
	case !found && p.settings.Consolidate && node.Condition == clusterstate.Ready:
		return p.getLastSearchCause(node), nil
	case !found && p.settings.ScaleDownDisabled:
		return reason.Cause{Reason: reason.Disabled}, nil
	case !found:
		return p.utilization.check(node), nil
	case replacingGroupIDs[node.Group.ID]:
		return reason.Cause{Reason: reason.Needed}, nil
	case node.Group.RemainingNodeCount() <= node.Group.MinSize:
		return reason.Cause{Reason: reason.GroupMinimum}, nil
	}
	candidate, cause, err := p.loadDrainableCandidate(node)
	if err != nil || !cause.OK() {
		return cause, err
	}
	candidate.methodReason = method.Reason()
	return cmp.Or(p.checkDrainBackoffs(candidate), p.checkEvictionBackoffs(candidate)), nil
}

// checkNodeEligibility returns why no method may remove node, whatever its pods.
func (p *Planner) checkNodeEligibility(node *clusterstate.Node) reason.Cause {
	switch group := node.Group; {
	case p.cluster.IsUnhealthy():
		return reason.Cause{Reason: reason.ClusterUnhealthy}
	case group == nil:
		return reason.Cause{Reason: reason.NotAutoscaled}
	case group.IsInOutage():
		return reason.Cause{Reason: reason.Unhealthy}
	case node.Condition == clusterstate.Starting:
		return reason.Cause{Reason: reason.Starting}
	case group.Frozen != "":
		return reason.Cause{Reason: reason.Frozen, Subject: group.Frozen}
	case !group.Can.Delete && !group.Can.Empty:
		return reason.Cause{Reason: reason.CannotDelete}
	case group.OptionsError != nil:
		return reason.Cause{Reason: reason.InvalidOption, Subject: group.OptionsError.Error()}
	case node.IsInRemovalCooldown(), metav1.HasAnnotation(node.Object.ObjectMeta, drainability.UndoAnnotation):
		// An annotated node has a removal that the state has lost. The actuator must end that one first.
		return reason.Cause{Reason: reason.RecentlyUnremovable}
	}
	return drainability.CheckNodeAnnotations(node.Object)
}

// loadDrainableCandidate returns the Candidate of node, or the pod or volume that prevents its drain.
func (p *Planner) loadDrainableCandidate(node *clusterstate.Node) (*Candidate, reason.Cause, error) {
	if err := p.sim.ReserveForWaitingPods(); err != nil {
		return nil, reason.Cause{}, err
	}
	if p.sim.IsNeeded(node) {
		return nil, reason.Cause{Reason: reason.Needed}, nil
	}
	candidate, err := p.loadCandidate(node)
	if err != nil {
		return nil, reason.Cause{}, err
	}
	if !candidate.pods.BlockedBy.OK() {
		return nil, candidate.pods.BlockedBy, nil
	}
	if cause, err := checkLocalVolumes(node); err != nil || !cause.OK() {
		return nil, cause, err
	}
	return candidate, reason.Cause{}, nil
}

// checkLocalVolumes returns a PersistentVolume whose data would be lost with node.
func checkLocalVolumes(node *clusterstate.Node) (reason.Cause, error) {
	volumeName, err := node.View.LocalVolume()
	if volumeName == "" {
		return reason.Cause{}, err
	}
	return reason.Cause{Reason: reason.LocalVolume, Subject: volumeName}, nil
}
