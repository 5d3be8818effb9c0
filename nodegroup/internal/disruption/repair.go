package disruption

import (
	"cmp"
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// repair replaces nodes that have been unready for unreadyTimeout. Zero disables it.
type repair struct {
	now               time.Time
	unreadyTimeout    time.Duration
	scaleDownDisabled bool
}

func (repair) Reason() reason.Code { return reason.NodeRepair }

func (r repair) IsCandidate(node *clusterstate.Node) bool {
	if node.Condition != clusterstate.Unready {
		return false
	}
	// The replacement of a node that failed to start would probably fail too, and be replaced in turn. Such a
	// node is scaled down if possible, so that only its pods cause another launch, under their backoff.
	if node.HasFailedToStart() && !r.scaleDownDisabled && node.Group.RemainingNodeCount() > node.Group.MinSize {
		return false
	}
	// Without a transition time, the node has never finished starting.
	_, lastTransition := node.Readiness()
	return hasElapsed(r.unreadyTimeout, cmp.Or(lastTransition, node.CreationTime()), r.now)
}

// AllowedOrders allows removing the node first, since it provides no capacity anyway.
func (repair) AllowedOrders(*clusterstate.Node) replacementOrders {
	return replacementOrders{surge: true, removeFirst: true}
}
