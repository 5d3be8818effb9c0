// Package scoring models how kube-scheduler's default profile places pods: one at a time, each on the
// highest-scoring node of a sample of the feasible nodes. That spreads pods over nodes, whereas a packing
// concentrates them, so nodes that suffice for a packing may not suffice for kube-scheduler.
//
// The model has the queue order (queue.go), the NodeResourcesFit and NodeResourcesBalancedAllocation scores
// (resource_score.go) and the default PodTopologySpread score (spread_score.go). It ignores preferred
// affinity, ScheduleAnyway constraints and the other score plugins.
package scoring
