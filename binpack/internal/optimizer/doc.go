// Package optimizer chooses the new nodes of a packing, and proves a lower bound on their cost.
//
// [Optimizer.PlaceRemaining] is the core. It fills the current nodes, distributes the remaining pods over
// zones (domain_allocation.go), groups the pods that must share a node (colocation.go), states the rest as
// a vector bin-packing problem (problem.go, devices.go), and applies the solver's result through the real
// filters. What the solver cannot model is placed greedily (add_nodes.go).
//
// [Optimizer.Optimize] runs that for all pods, and then tries variants that are kept only if they are
// better: for hostname spread (hostname_spread.go), priorities and gangs (priority.go), and nodes that are
// too large (downsize.go). lower_bound.go has the bound, and diagnosis.go explains the unplaced pods.
package optimizer
