package disruption

import (
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// drift replaces nodes whose instance has another revision than their group, as the provider reports it.
type drift struct {
	isEnabled bool
}

func (drift) Reason() reason.Code { return reason.Drifted }

func (d drift) IsCandidate(node *clusterstate.Node) bool {
	return d.isEnabled && node.Group.Drifted(*node.Instance)
}

func (drift) AllowedOrders(*clusterstate.Node) replacementOrders {
	return replacementOrders{surge: true}
}
