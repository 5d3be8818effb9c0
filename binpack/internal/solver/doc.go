// Package solver solves variable-sized vector bin packing: it assigns items with several
// dimensions to bins of priced types, minimizes the total price, and proves a lower bound on it.
// It has no Kubernetes types. To its caller an item is a class of pods, and a bin is a node.
//
// A [Problem] has three kinds of side constraint. An item is allowed only in some bin types.
// Limits are global: each opened bin consumes some of them. Counters are per bin: items increment
// them and set maxima on them, which expresses anti-affinity and host ports.
//
// A pattern is the contents of one bin, and a packing is a list of patterns with multiplicities.
// [Solve] runs these stages:
//
//  1. Presolve (presolve.go) merges identical items, and removes dominated bin types and
//     constraints that cannot bind.
//  2. The LP relaxation (relaxation.go) treats items as divisible. Its dual solution gives each
//     item a value, and the sum of the values is a lower bound (lower_bound.go).
//  3. A greedy pass (greedy.go) repeatedly opens the bin with the highest ratio of packed value to
//     price (greedy_bin_selection.go). Filling one bin is a multidimensional knapsack problem
//     (knapsack.go, branch_and_bound.go).
//  4. Where few items fit in a bin, the relaxation is weak. Column generation
//     (column_generation.go) then solves the Gilmore-Gomory LP over patterns, which gives a tighter
//     bound and a solution to round. Where many items fit, the greedy pass restarts with random weights.
//  5. Large neighborhood search (neighborhood_search.go) repeatedly removes a few bins and
//     repacks their items.
//
// Stages 4 and 5 stop when the cost is close to the bound, or when the work budget is exhausted.
// Work is a count of operations and the random source has a fixed seed, so the result does not
// depend on the machine's speed. One unit is about one evaluation of an item, a few nanoseconds;
// the coefficients in each "work +=" statement estimate that step's running time in those units.
// The heuristic constants are empirical: evaluate a change to one with internal/peers/packbench.
package solver
