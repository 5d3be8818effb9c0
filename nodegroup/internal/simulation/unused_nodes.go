package simulation

import (
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
)

// IsUnused reports whether node is ready and has no pod that could have competed for it. A pod that a custom
// controller created after the node does not count, since that is how per-node agents start.
func (s *Simulation) IsUnused(node *clusterstate.Node) bool {
	for pod := range node.View.Pods() {
		mayBeNodeAgent := !drainability.HasBuiltInController(pod) && !pod.CreationTimestamp.Time.Before(node.CreationTime())
		if drainability.ClassifyPod(pod, s.cluster.Now) == drainability.Workload && !mayBeNodeAgent {
			return false
		}
	}
	return node.Condition == clusterstate.Ready
}
