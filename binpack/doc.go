// Package binpack simulates kube-scheduler's filters, and packs pending pods onto the cheapest new
// nodes that it can find.
//
// # The cluster
//
// A [Cluster] is built from Kubernetes objects, and can be kept up to date from informer events
// with [Cluster.AddNode], [Cluster.AddPod] and their Remove counterparts. It has three main queries:
//
//   - [Cluster.Fits]: would kube-scheduler accept this pod on that node, and if not, why?
//   - [Cluster.Copies]: how many more replicas of this pod would fit?
//   - [Cluster.Relocate]: would this node's pods fit on the other nodes?
//
// [Cluster.Mark] and [Cluster.Rollback] make changes transactional. A [Filter] adds a custom rule.
//
// # Packing
//
// [Pack] takes the pending pods and an [Offer] for each kind of node that can be provisioned. It uses
// existing capacity first, and then chooses among all offers at once. The [Packing] has the new nodes,
// a node or a [Cause] for each pod, the cost, and a proven lower bound on the cost of any other plan.
//
// kube-scheduler spreads pods over nodes, whereas a packing concentrates them. If kube-scheduler will
// place the pods, set [Config.Rounds], and Pack provisions nodes that suffice under its scoring.
//
// # Unknown constraints
//
// A pod with a constraint that the simulation cannot evaluate, such as a resource claim when there is
// no [DeviceAllocator], is rejected with [ReasonUnknown]. A kind of object that was not supplied is
// not assumed to be empty: a query that depends on it fails with a [NotSuppliedError].
//
// Nothing in this package does I/O, reads the clock or modifies its input. A Cluster is not safe for
// concurrent use, even for queries.
package binpack
