package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// The table shows every group that grows, but only this many nodes and causes. JSON has them all.
const (
	maxRows      = 12
	maxWorkloads = 4
)

func printAdditions(t *cli.Table, plan *result, groups []group) {
	prices, unpricedCount := plan.prices, 0
	for _, node := range plan.newNodes {
		if _, hasPrice := prices[node.Offer]; !hasPrice {
			unpricedCount++
		}
	}
	switch added := count(len(plan.newNodes), "node"); {
	case len(plan.newNodes) == 0:
		t.Linef("Add no nodes.")
	case len(prices) == 0:
		t.Linef("Add %s, chosen for the least waste, since the groups have no prices.", added)
	case unpricedCount > 0:
		t.Linef("Add %s. The cost is unknown for %s, chosen at an estimate from size.", added, count(unpricedCount, "node"))
	case len(prices) < len(groups):
		t.Linef("Add %s for $%.3f an hour. Groups without a price were compared at an estimate from size.", added, plan.cost)
	default:
		t.Linef("Add %s for $%.3f an hour. No plan for these pods costs less than $%.3f.", added, plan.cost, plan.Packing.LowerBound)
	}
	printGroups(t, plan, groups)

	bought, existing, left := podsBy{}, podsBy{}, podsBy{}
	for _, node := range plan.newNodes {
		bought[node.Name] = node.Pods
	}
	for _, placed := range plan.onExisting {
		existing[placed.Node] = append(existing[placed.Node], placed.Pod)
	}
	for _, unplaced := range plan.unplaced {
		left[unplaced.message] = append(left[unplaced.message], unplaced.pod)
	}
	nodeFirst := func(node, pods string) { t.Row(node, cmp.Or(pods, "-")) }
	bought.print(t, "NEW NODE", "PODS", "node", nodeFirst)
	existing.print(t, "EXISTING NODE", "PODS", "node", nodeFirst)
	left.print(t, "UNPLACED", "CAUSE", "cause", func(cause, pods string) { t.Row(pods, cause) })
}

func printGroups(t *cli.Table, plan *result, groups []group) {
	if len(plan.newNodes) == 0 {
		return
	}
	nodes, pods := map[string]int{}, map[string]int{}
	for _, node := range plan.newNodes {
		nodes[node.Offer]++
		pods[node.Offer] += len(node.Pods)
	}
	t.Linef("")
	t.Row("GROUP", "NODES", "PODS", "$/HOUR")
	for _, g := range groups {
		if nodes[g.Name] == 0 {
			continue
		}
		cost := "-"
		if g.HourlyPrice != nil {
			cost = fmt.Sprintf("%.3f", *g.HourlyPrice*float64(nodes[g.Name]))
		}
		t.Row(g.Name, fmt.Sprint("+", nodes[g.Name]), pods[g.Name], cost)
	}
}

func printRemovals(t *cli.Table, plan *nodegroup.Plan, prices map[string]float64) {
	if len(plan.Shrinks)+len(plan.Kept) == 0 {
		return
	}
	moved, replacements := podsBy{}, podsBy{}
	saving, moves := 0.0, 0
	for _, shrink := range plan.Shrinks {
		saving += shrink.Saving
		for _, node := range shrink.NewNodes {
			replacements[node.Name] = node.Pods
		}
		for _, departure := range shrink.Nodes {
			moved[departure.Node], moves = nil, moves+len(departure.Moves)
			for _, placed := range departure.Moves {
				moved[departure.Node] = append(moved[departure.Node], placed.Pod)
			}
		}
	}
	headline := "Remove no nodes"
	if len(moved) > 0 {
		headline = fmt.Sprintf("Remove %s and move %s", count(len(moved), "node"), count(moves, "pod"))
	}
	if len(replacements) > 0 {
		headline += ", after adding " + count(len(replacements), "replacement")
	}
	if len(moved) > 0 && len(prices) > 0 {
		headline += fmt.Sprintf(", to save $%.3f an hour", saving)
	}
	t.Linef("")
	t.Linef("%s.", headline)
	nodeFirst := func(node, pods string) { t.Row(node, cmp.Or(pods, "-")) }
	moved.print(t, "REMOVED NODE", "PODS TO MOVE", "node", nodeFirst)
	replacements.print(t, "REPLACEMENT", "PODS", "node", nodeFirst)
	printKept(t, plan.Kept)
}

// printKept has a row for each reason, with the first node's cause.
func printKept(t *cli.Table, all []nodegroup.Kept) {
	nodes := map[nodegroup.Reason][]nodegroup.Kept{}
	for _, stays := range all {
		nodes[stays.Cause.Reason] = append(nodes[stays.Cause.Reason], stays)
	}
	if len(nodes) > 0 {
		t.Linef("")
		t.Row("KEPT", "CAUSE")
	}
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		first, who := nodes[reason][0], ""
		if others := len(nodes[reason]) - 1; others > 0 {
			who = fmt.Sprintf(" and %d more", others)
		}
		t.Row(first.Node+who, first.Cause.String())
	}
}

// podsBy sorts pods under a node, a cause or a workload.
type podsBy map[string][]*corev1.Pod

// largest returns the n keys with the most pods, and how many pods the others have.
func (by podsBy) largest(n int) (keys []string, others int) {
	keys = slices.SortedFunc(maps.Keys(by), func(a, b string) int { return cmp.Or(cmp.Compare(len(by[b]), len(by[a])), strings.Compare(a, b)) })
	n = min(n, len(keys))
	for _, key := range keys[n:] {
		others += len(by[key])
	}
	return keys[:n], others
}

func (by podsBy) print(t *cli.Table, firstHeading, secondHeading, noun string, row func(key, pods string)) {
	if len(by) == 0 {
		return
	}
	t.Linef("")
	t.Row(firstHeading, secondHeading)
	keys, others := by.largest(maxRows)
	slices.Sort(keys)
	for _, key := range keys {
		row(key, summarize(by[key]))
	}
	if others > 0 {
		t.Linef("and %s with %s; -o json lists all", count(len(by)-len(keys), "more "+noun), count(others, "pod"))
	}
}

// summarize names a controller's pods together, as in "shop/web ×3, shop/db-0".
func summarize(pods []*corev1.Pod) string {
	workloads := podsBy{}
	for _, pod := range pods {
		name := kubeobj.NamespacedName(&pod.ObjectMeta)
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			name = kubeobj.Namespace(&pod.ObjectMeta) + "/" + owner.Name
		}
		workloads[name] = append(workloads[name], pod)
	}
	names, others := workloads.largest(maxWorkloads)
	for i, name := range names {
		if names[i] = kubeobj.NamespacedName(&workloads[name][0].ObjectMeta); len(workloads[name]) > 1 {
			names[i] = fmt.Sprintf("%s ×%d", name, len(workloads[name]))
		}
	}
	if others > 0 {
		names = append(names, fmt.Sprint(others, " more"))
	}
	return strings.Join(names, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
