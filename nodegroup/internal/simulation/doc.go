// Package simulation holds the scheduling simulation of one pass: a binpack.Cluster, called the snapshot,
// that the stages change to the cluster's expected future state.
//
// It adds upcoming nodes (upcoming_nodes.go), packs pods onto existing and new nodes (packing.go,
// offers.go), and drains nodes (drain.go). [Simulation.RunTransaction] makes a trial that can be rolled
// back, in the snapshot and in the cluster state alike.
//
// It also chooses among equally priced groups (group_ties.go, group_assignment.go), and keeps workloads
// spread when pods move (spread.go).
//
// Applying a packing to the snapshot is slow, and most passes that scale up make no further query. So an
// accepted packing is queued, and applied before the next query or transaction. A node's View does not
// show a queued packing; [Simulation.IsNeeded] does.
package simulation
