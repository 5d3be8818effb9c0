package clusterstate

import (
	"time"

	"github.com/autoscale/autoscale/cloud"
)

// backOff excludes the group from scale-ups after a failure at failedAt. A failure during an active
// backoff does not extend it.
func (g *Group) backOff(failedAt time.Time, failure string) {
	if g.state.Backoff.IsActive(failedAt) {
		return
	}
	g.state.Backoff = g.cluster.Settings.Backoff.Next(g.state.Backoff, failedAt, failure)
	// The failed capacity may be what was counted as surge nodes, or what pods are waiting for.
	g.state.UnusedSurgeNodes = 0
	g.cluster.expectations.Invalidate(g.ID)
}

// backOffIfStartupFailed backs off the group of node if the node has just missed its startup deadline.
func (c *Cluster) backOffIfStartupFailed(node *Node) {
	deadline := c.startupDeadline(node)
	_, lastTransition := node.Readiness()
	if node.Condition == Unready && lastTransition.Before(deadline) && c.IsWithin(c.Settings.Backoff.Initial, deadline) {
		node.Group.backOff(deadline, "node "+node.Name+" did not become ready")
	}
}

// backOffIfUnderEarlyPressure backs the group off, once, for a node that comes under pressure within its startup
// timeout. The kubelet then evicts the pods that it took, and their next node would probably do the same.
func (g *Group) backOffIfUnderEarlyPressure(node *Node) {
	c := g.cluster
	if !c.isWithinStartupTimeout(node) || !c.getStartupBegin(node).After(g.state.Backoff.Since) {
		return
	}
	if key := findPressureTaint(node.Object); key != "" {
		g.backOff(c.Now, "new node "+node.Name+" is unschedulable: "+key)
	}
}

func formatFailure(failure cloud.Failure) string {
	if failure.Message == "" {
		return string(failure.Code)
	}
	return string(failure.Code) + ": " + failure.Message
}
