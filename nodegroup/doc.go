// Package nodegroup decides which nodes a cluster should add, remove and replace. It makes Cluster
// Autoscaler's scale-up and scale-down decisions and Karpenter's consolidation, as a function without
// side effects.
//
// # A pass
//
// A controller repeats four steps: observe, plan, save, act.
//
//	plan, next, err := planner.Plan(ctx, observation, state)
//
// The [Observation] holds the cloud's groups, the cluster's objects and the time. The [Plan] says what
// was decided, and gives a cause for each pod, node and group that gets no action. The next [State]
// holds the timers and the actions in progress: each [Growth] and [Removal] has a phase. Save the state
// before acting. Package actuator executes the actions and reports back by advancing their phases, so
// resuming after a crash is the same as starting.
//
// # What a pass does
//
//  1. It processes the results of earlier actions. A group that failed to scale up is backed off, and
//     instances that never registered are deleted. If too many nodes are unready, it starts nothing.
//  2. It finds capacity for the pods of nodes that are being removed, for pending pods and for buffers.
//     It counts upcoming nodes, and scales up across all groups at once for what is missing.
//  3. It starts to replace unready, drifted and expired nodes, if [Disruption] or an [Upgrade] enables that.
//  4. It finds the unneeded nodes, and starts to remove those that have been unneeded for long enough.
//
// Step 1 is in internal/clusterstate, step 2 in internal/scaleup, and steps 3 and 4 in internal/disruption.
// They share the scheduling simulation of internal/simulation.
//
// # Other policies
//
// The zero [Config] gives Cluster Autoscaler's defaults. An expander chooses one group at a time by
// another policy than cost; one that does I/O runs between [Planner.Options] and [Planner.Plan]. A
// caller that drains nodes without package actuator calls [Planner.EvaluateDrain] before each step.
package nodegroup
