// Package scaleup turns pending pods into node counts by group.
//
// [Planner.ListPendingPods] filters the pods (pending_pods.go), and [Planner.Run] places them
// (scaleup.go). Pods for which nodes are already upcoming only use those. For the others,
// group_selection.go packs across all groups at the lowest cost, or expander.go lets an expander choose
// one group at a time. preferences.go honors the pods' preferences, balancing.go spreads the new nodes over
// tied or similar groups, and multizone.go scales a multi-zone group up until it reaches the zone that a pod
// needs. min_size.go has the scale-ups that no pod triggers.
// blocked_groups.go explains the pods that only an unhealthy or backed-off group could take.
//
// The decisions are recorded as growths in the cluster state, as expectations, and as launch records.
// launch_results.go later checks that the new nodes took their pods, and launch_backoff.go limits the scale-ups
// for the pods that they did not take.
package scaleup
