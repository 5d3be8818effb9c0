package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

// TaintAndCordon gives node the taints and the cordon of a node that is being drained.
func (s *Simulation) TaintAndCordon(node *clusterstate.Node) error {
	return s.snapshot.AddNode(withRemovalTaints(node.View.Node()))
}

// SyncRemovalTaints taints and cordons the ready node of each removal for which isDraining is true, and
// reverts that for the other removals. The observed taints may lag behind either change.
func (s *Simulation) SyncRemovalTaints(isDraining func(*clusterstate.Removal) bool) error {
	for _, removal := range s.cluster.Removals() {
		node := removal.Target
		if node == nil || node.Condition != clusterstate.Ready {
			continue
		}
		var updated *corev1.Node
		if isDraining(removal) {
			updated = withRemovalTaints(node.Object)
		} else {
			updated = withoutRemovalTaints(node.Object, removal.WasCordoned)
		}
		if err := s.snapshot.AddNode(updated); err != nil {
			return err
		}
	}
	return nil
}

// withTaint returns a copy of node with a NoSchedule taint that has key.
func withTaint(node *corev1.Node, key string) *corev1.Node {
	tainted := *node
	tainted.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	return &tainted
}

func withRemovalTaints(node *corev1.Node) *corev1.Node {
	tainted := withTaint(withTaint(node, nodetemplate.ToBeDeletedTaint), corev1.TaintNodeUnschedulable)
	tainted.Spec.Unschedulable = true
	return tainted
}

// withoutRemovalTaints returns a copy of node as a rollback leaves it: cordoned only if wasCordoned.
func withoutRemovalTaints(node *corev1.Node, wasCordoned bool) *corev1.Node {
	restored := *node
	isToBeDeleted := func(taint corev1.Taint) bool { return taint.Key == nodetemplate.ToBeDeletedTaint }
	if slices.ContainsFunc(node.Spec.Taints, isToBeDeleted) {
		restored.Spec.Unschedulable = wasCordoned
		restored.Spec.Taints = sliceutil.Filter(node.Spec.Taints, func(taint corev1.Taint) bool {
			return !isToBeDeleted(taint) && (wasCordoned || taint.Key != corev1.TaintNodeUnschedulable)
		})
	}
	return &restored
}
