// Package snapshot models a cluster's nodes and pods, and evaluates kube-scheduler's filters on them.
//
// A caller parses a pod once with [Snapshot.ReadPod], and passes the resulting [Constraints] to
// [Snapshot.Filter] for each node. [Snapshot.Bind] and [Snapshot.AddNodeFromTemplate] change the
// model, and an undo log reverts them. Two things keep filtering fast: pods with equal specs share
// their parsed form and its cached results, and the counts behind affinity and spread are updated on
// every change instead of being recomputed.
//
// File prefixes name the parts:
//
//   - snapshot, node_*, pod_*, undo_log: the objects, and changes to them.
//   - filter_*: one file for each group of kube-scheduler's filter plugins.
//   - topology_*: the indexes and counters behind pod affinity and topology spread.
//   - volume_*: storage objects, and the volumes of pods and nodes.
//   - dra_*: resource claims and simulated device allocations (dynamic resource allocation).
//
// These parts are one package because they refer to each other on the hot path of Filter.
package snapshot
