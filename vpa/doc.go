// Package vpa makes the Vertical Pod Autoscaler's decisions: how much CPU and
// memory a container needs, what a pod's resources become, and which pods to
// resize or evict. It does no I/O and reads no clock.
//
// A controller uses it in three places, joined by the autoscaler's status:
//
//   - The recommender loop adds samples and OOMs to a [History], calls
//     [Recommender.Recommend], and publishes [Recommendation.Resources].
//   - The admission webhook calls [Admit] for each new pod.
//   - The updater loop calls [PlanUpdates], and resizes or evicts as it says.
//
// [Autoscaler] and [UpstreamCheckpoint] read and write the JSON of upstream's
// objects, so any of the three can replace upstream's component. Package
// [github.com/autoscale/autoscale/vpa/kube] runs all three against a cluster.
//
// # Estimators
//
// [Percentile], the default, is upstream's rule. [Adaptive] fits the memory
// headroom to each container, and runs out less often. Any [Estimator] of your
// own can replace them, and a [Backtest] scores it on your usage.
//
// # State
//
// [History.Save] and [History.Restore] lose nothing. [History.Import] and
// [History.Export] exchange history with upstream.
//
// A [History], a [Backtest] and [Refusals] change, and are not safe for concurrent
// use. A [Recommender] and the functions, such as [Admit] and [PlanUpdates], are.
//
// Amounts are int64 millicores and bytes. Every decision carries a [Reason].
package vpa
