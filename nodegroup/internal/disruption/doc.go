// Package disruption decides which nodes are removed or replaced.
//
// Each reason to disrupt a node is a [Method] in its own file. There are two kinds:
//
//   - repair.go, upgrade.go, drift.go and expiration.go replace a node with a new one of its group.
//     replacement.go starts those at once, oldest node first.
//   - unready.go, emptiness.go, underutilization.go and consolidation.go save cost. Their candidates compete
//     for the same free capacity, so they share one search (search.go, ranking.go, cheaper_nodes.go,
//     batch_pruning.go, cost_model.go).
//     validation.go simulates a resulting [Command] again, once its nodes have been unneeded
//     for long enough, and starts it.
//
// Both kinds ask [Budget.Allowed] before they start a removal (budget.go), and candidate.go has the checks
// that they share. active_removals.go revalidates the removals of earlier passes, before scale-up runs.
// eviction_backoff.go stops evictions that have caused a scale-up.
package disruption
