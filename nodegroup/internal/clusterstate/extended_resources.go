package clusterstate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

// inferExtendedResources derives the extended resources that each group's nodes are expected to advertise.
func (c *Cluster) inferExtendedResources() {
	nodesByGroup := make(map[*Group][]*Node, len(c.Groups))
	for _, node := range c.Nodes {
		if node.Group != nil {
			nodesByGroup[node.Group] = append(nodesByGroup[node.Group], node)
		}
	}
	for group, nodes := range nodesByGroup {
		group.inferExtendedResources(nodes)
	}
}

// inferExtendedResources expects the resources of the provider's template, and those that at least half of the
// newest nodes advertise. A resource that more than OKUnreadyCount of the newest lack in a row is not expected.
//
// Plugins start after their node is ready, so new nodes count only if all are new. Any resource then counts.
func (g *Group) inferExtendedResources(nodes []*Node) {
	toleratedCount := min(g.cluster.Settings.OKUnreadyCount, len(nodes))
	started, starting := g.selectResourceSamples(nodes, max(maxTemplateSampleNodes, toleratedCount+1))
	switch {
	case len(started) > 0:
		g.expectedResources = nodetemplate.SelectExtendedResources(started, (len(started)+1)/2, g.Template)
	case len(starting) > 0:
		g.expectedResources = nodetemplate.SelectExtendedResources(starting, 1, g.Template)
	}
	for name := range g.expectedResources {
		missingCount := slices.IndexFunc(started, func(node *corev1.Node) bool { return nodetemplate.HasResource(node, name) })
		if missingCount < 0 {
			missingCount = len(started)
		}
		if missingCount > toleratedCount {
			delete(g.expectedResources, name)
		}
		// A device that is published in a slice need not be advertised as a resource.
		if len(g.expectedSlices) == 0 {
			g.DriverlessCount = max(g.DriverlessCount, missingCount)
		}
	}
}

// selectResourceSamples sorts nodes, and returns the ready and up-to-date ones, newest first: up to maxCount that
// are past their startup timeout, and all that are within it.
func (g *Group) selectResourceSamples(nodes []*Node, maxCount int) (started, starting []*corev1.Node) {
	slices.SortStableFunc(nodes, func(a, b *Node) int { return CompareOldestFirst(b, a) })
	for _, node := range nodes {
		if len(started) == maxCount {
			break
		}
		switch isReady, _ := node.Readiness(); {
		case !isReady || !node.isUpToDate():
		case g.cluster.isWithinStartupTimeout(node):
			starting = append(starting, node.Object)
		default:
			started = append(started, node.Object)
		}
	}
	return started, starting
}

// isMissingExtendedResources reports whether the node does not advertise a resource that its group expects.
func (n *Node) isMissingExtendedResources() bool {
	if n.Group == nil {
		return false
	}
	for name := range n.Group.expectedResources {
		if !nodetemplate.HasResource(n.Object, name) {
			return n.isUpToDate()
		}
	}
	return false
}
