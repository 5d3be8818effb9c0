// Package simulator runs a node autoscaler against a Kubernetes cluster on a virtual clock.
//
// A [Cluster] has an API server, workload controllers, a scheduler, kubelets, and a cloud from
// package memory. It starts no goroutine, and equal calls give equal results.
//
//  1. Create it with [New], add groups to [Cluster.Cloud], and add pods with [Cluster.SetWorkload].
//  2. Pass an [Autoscaler] to [Cluster.Run]: your own, or this library's from [NewNodeGroupAutoscaler].
//     It reads and writes the cluster through the interfaces of package actuator.
//  3. Read the cost, the disruption and the violated invariants from [Cluster.Results].
//
// Change the cluster between runs, or at a set time with [Cluster.After]. [Faults] lists what can go
// wrong. Package timeline replays days of changing load.
//
// Objects are replaced and never modified, as in an informer's cache: a changed object is a new
// pointer, and callers must not modify what they read. [Cluster.Watch] reports each change.
package simulator
