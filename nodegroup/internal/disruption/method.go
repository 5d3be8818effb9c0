package disruption

import (
	"time"

	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// A Method is one reason to disrupt nodes.
type Method interface {
	// Reason returns the reason of the method's removals.
	Reason() reason.Code
	// IsCandidate reports whether the method applies to node, which belongs to a group and is ready or
	// unready. It does not check whether the node can be drained.
	IsCandidate(node *clusterstate.Node) bool
}

// A replacementMethod is a Method that replaces a node with a new one of its group.
type replacementMethod interface {
	Method
	// AllowedOrders returns in which orders node and its replacement may be removed and added now.
	AllowedOrders(node *clusterstate.Node) replacementOrders
}

type replacementOrders struct {
	// surge adds the replacement first. It is preferred.
	surge bool
	// removeFirst removes the node first, which leaves the group a node short in the meantime.
	removeFirst bool
}

// listReplacementMethods returns the methods in order of precedence.
func (p *Planner) listReplacementMethods() []replacementMethod {
	return []replacementMethod{
		repair{now: p.cluster.Now, unreadyTimeout: p.settings.RepairAfter, scaleDownDisabled: p.settings.ScaleDownDisabled},
		upgrade{},
		drift{isEnabled: p.settings.Drift},
		expiration{now: p.cluster.Now, maxAge: p.settings.ExpireAfter},
	}
}

// listCostSavingMethods returns the enabled methods in order of precedence.
func (p *Planner) listCostSavingMethods() (methods []Method) {
	if !p.settings.ScaleDownDisabled {
		empty, underutilized := emptiness{now: p.cluster.Now}, underutilization{p.utilization}
		methods = append(methods, unready{empty, underutilized}, empty, underutilized)
	}
	if p.isConsolidationDue() {
		methods = append(methods, consolidation{})
	}
	return methods
}

// findMethod returns the first of methods for which node is a candidate.
func findMethod[M Method](methods []M, node *clusterstate.Node) (method M, found bool) {
	for _, method := range methods {
		if method.IsCandidate(node) {
			return method, true
		}
	}
	return method, false
}

// hasElapsed reports whether period is enabled, which means positive, and has elapsed since a known start.
func hasElapsed(period time.Duration, start, now time.Time) bool {
	return period > 0 && !start.IsZero() && !timewindow.IsOpen(start, period, now)
}
