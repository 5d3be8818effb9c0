// Package kube implements the interfaces of package actuator with client-go.
//
//   - [Cluster] reads from the API server, patches nodes and evicts pods.
//   - [Store] saves the state in a ConfigMap, and rejects the saves of a former leader.
//   - [Observer] updates a binpack.Cluster incrementally from informers, so the cost of a step is
//     proportional to the changes. The informers may be client-go's ([FromFactory]) or those of a
//     controller-runtime cache.
//
// [ClusterRules] and [StoreRules] return the RBAC permissions that these types need. Each request has
// a timeout of 30 seconds.
package kube
