package disruption

import (
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// unready removes unready nodes that are empty or underutilized, without replacing them.
type unready struct {
	emptiness        emptiness
	underutilization underutilization
}

func (unready) Reason() reason.Code { return reason.Unready }

func (u unready) IsCandidate(node *clusterstate.Node) bool {
	return node.Condition == clusterstate.Unready && (u.underutilization.IsCandidate(node) || u.emptiness.IsCandidate(node))
}
