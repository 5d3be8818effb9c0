package disruption

import (
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// expiration replaces nodes that have reached maxAge. Zero disables it.
type expiration struct {
	now    time.Time
	maxAge time.Duration
}

func (expiration) Reason() reason.Code { return reason.Expired }

func (e expiration) IsCandidate(node *clusterstate.Node) bool {
	return hasElapsed(e.maxAge, node.CreationTime(), e.now)
}

func (expiration) AllowedOrders(*clusterstate.Node) replacementOrders {
	return replacementOrders{surge: true}
}
