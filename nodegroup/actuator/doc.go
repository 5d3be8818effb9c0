// Package actuator executes the plans of package nodegroup: it scales groups up, and drains and
// deletes nodes.
//
// Call [Actuator.Step] about every ten seconds. It loads the state, observes the cluster, plans,
// saves the planned actions and executes them. It never sleeps: a drain continues over several
// steps, and the first step after a restart needs no special handling. To modify a plan, or to plan
// elsewhere, call [Actuator.Act] instead.
//
// All side effects go through a [cloud.Provider], a [Cluster] and a [Store]. Package kube implements
// the last two, and [Observer], with client-go.
//
// # Removing a node
//
// The actuator taints and cordons the node, lists its pods from the API server, and checks again that
// they may be evicted. It evicts them within their PodDisruptionBudgets, each with a UID
// precondition, and waits for them to terminate. After a final check it deletes the instance by its
// ID. Each phase is saved before it begins.
//
// A removal that is blocked is rolled back. The patch that taints and cordons also writes an
// annotation that lists which of the two the actuator applied, so a rollback preserves an
// administrator's cordon. Uncordoning a node cancels its removal.
//
// # Events
//
// Each step returns an [Event] for every action and every failure. [Kind] and [nodegroup.Reason] have
// low cardinality, so they are suitable as metric labels.
package actuator
