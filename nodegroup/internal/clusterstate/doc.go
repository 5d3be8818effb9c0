// Package clusterstate is the planner's model of the groups and nodes in one pass.
//
// [New] builds it in three steps:
//
//  1. It indexes the observed groups, nodes and instances (index.go), and the devices that each group
//     should have (devices.go, extended_resources.go).
//  2. It processes the results of earlier scale-ups and removals (action_results.go).
//  3. It derives node conditions and cluster health (health.go), each group's size and upcoming
//     capacity (group_size.go, unregistered.go), and the cluster's limits (limits.go). Failures found
//     here back a group or its device drivers off (group_backoff.go, driver_backoff.go).
//
// The later stages query it, and record their decisions in it (growths.go, removals.go). A group's
// offer (offer.go) and zone spread (zone_spread.go) are computed on first use, since most passes need
// them for few groups. [Cluster.NextState] returns the state to save.
//
// Values that a simulation changes are private. Their setters write to [Cluster.UndoLog], so that a
// transaction can roll them back.
package clusterstate
