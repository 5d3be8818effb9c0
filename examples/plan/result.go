package main

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// A result is a plan, arranged for the table and for JSON.
type result struct {
	*nodegroup.Plan
	// prices is keyed by group name, and omits the groups without one.
	prices map[string]float64
	// newNodes are those for the pending pods, and cost is their price.
	newNodes   []binpack.NewNode
	cost       float64
	onExisting []binpack.Placement
	// unplaced is sorted by pod name.
	unplaced []unplacedPod
}

type unplacedPod struct {
	pod           *corev1.Pod
	code, message string
}

// newResult combines plan with daemons, the packing of the pending DaemonSet pods.
func newResult(plan *nodegroup.Plan, daemons *binpack.Packing, groups []group) *result {
	r := &result{Plan: plan, prices: map[string]float64{}, newNodes: listNewNodes(plan)}
	for _, g := range groups {
		if g.HourlyPrice != nil {
			r.prices[g.Name] = *g.HourlyPrice
		}
	}
	isNew := map[string]bool{}
	for _, node := range r.newNodes {
		isNew[node.Name] = true
		r.cost += r.prices[node.Offer]
	}
	for _, placed := range slices.Concat(daemons.Placements, plan.Packing.Placements) {
		if !isNew[placed.Node] {
			placed.Node = cmp.Or(plan.StartingNodes[placed.Node], placed.Node)
			r.onExisting = append(r.onExisting, placed)
		}
	}

	for _, entry := range slices.Concat(daemons.Unplaced, plan.Packing.Unplaced) {
		r.unplaced = append(r.unplaced, unplacedPod{entry.Pod, string(entry.Cause.Reason), entry.Cause.String()})
	}
	for _, ignored := range plan.Ignored {
		if !kubeobj.IsDaemonPod(ignored.Pod) {
			message := "it triggers no scale-up: " + nodegroup.Cause{Reason: ignored.Reason}.String()
			r.unplaced = append(r.unplaced, unplacedPod{ignored.Pod, string(ignored.Reason), message})
		}
	}
	slices.SortFunc(r.unplaced, func(a, b unplacedPod) int {
		return cmp.Or(cmp.Compare(kubeobj.Namespace(&a.pod.ObjectMeta), kubeobj.Namespace(&b.pod.ObjectMeta)), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return r
}

// listNewNodes returns the nodes of the plan's packing, and those without pods that a multi-zone group must add
// to reach a zone.
func listNewNodes(plan *nodegroup.Plan) []binpack.NewNode {
	nodes, surplusCounts := slices.Clone(plan.Packing.NewNodes), map[string]int{}
	for _, growth := range plan.Growths {
		if growth.Reason == nodegroup.ReasonPendingPods {
			surplusCounts[growth.Group] += growth.To - growth.From
		}
	}
	for _, node := range nodes {
		surplusCounts[node.Offer]--
	}
	for _, status := range plan.Groups {
		for i := range surplusCounts[status.ID] {
			nodes = append(nodes, binpack.NewNode{Name: fmt.Sprint(status.ID, "-surplus-", i+1), Offer: status.ID})
		}
	}
	return nodes
}
