package disruption

import (
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// emptiness removes nodes that have no workload pod, whatever their other pods request.
type emptiness struct {
	now time.Time
}

func (emptiness) Reason() reason.Code { return reason.Empty }

func (e emptiness) IsCandidate(node *clusterstate.Node) bool {
	for pod := range node.View.Pods() {
		if drainability.ClassifyPod(pod, e.now) == drainability.Workload {
			return false
		}
	}
	return true
}
