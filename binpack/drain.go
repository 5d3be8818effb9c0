package binpack

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/drain"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Hosts are the destination nodes for the pods of drained nodes. Unlike Relocate, Drain modifies the cluster,
// so that consecutive drains add up. Keep a Mark open for as long as the Hosts are in use. Like their cluster,
// they are not safe for concurrent use.
type Hosts struct {
	destinations *drain.Destinations
}

// Hosts returns destinations that offer the preferred nodes to each pod first. A pod that fits on none of them
// goes to a fallback node: one that has already received a pod, or else the first that accepts it. Cordoned
// nodes accept no pod, whatever it tolerates.
func (c *Cluster) Hosts(preferred, fallback []NodeView) (*Hosts, error) {
	preferredNodes, err := c.unwrapViews("preferred", preferred)
	if err != nil {
		return nil, err
	}
	fallbackNodes, err := c.unwrapViews("fallback", fallback)
	if err != nil {
		return nil, err
	}
	return &Hosts{drain.NewDestinations(c.snapshot, preferredNodes, fallbackNodes)}, nil
}

// unwrapViews returns the nodes of views. Errors refer to the list as parameterName.
func (c *Cluster) unwrapViews(parameterName string, views []NodeView) ([]*snapshot.NodeInfo, error) {
	nodes := make([]*snapshot.NodeInfo, len(views))
	for i, view := range views {
		if view.cluster != c || view.node == nil {
			return nil, fmt.Errorf("%s[%d] is not a node of this cluster", parameterName, i)
		}
		nodes[i] = view.node
	}
	return nodes, nil
}

// Drain cordons the node called nodeName, and moves pods from it to the hosts, as the replacements that their
// controllers would create. It returns the moves in an order that kube-scheduler's filters accept. If a pod
// fits nowhere, it returns that pod as unplaced, and the cluster is unchanged.
//
// A pod goes to the node that hints names for it, if that node accepts it. hints may be nil.
func (h *Hosts) Drain(nodeName string, pods []*corev1.Pod, hints map[*corev1.Pod]string) (moves []Placement, unplaced *Unplaced, err error) {
	drainMoves, failure, err := h.destinations.Drain(nodeName, pods, hints)
	if err != nil {
		return nil, nil, err
	}
	if failure != nil {
		return nil, &Unplaced{failure.Pod, newCause(failure.Diagnosis)}, nil
	}
	moves = make([]Placement, len(drainMoves))
	for i, move := range drainMoves {
		moves[i] = Placement(move)
	}
	return moves, nil, nil
}
