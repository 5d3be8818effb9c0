// Package hpa decides a workload's replica count as the Horizontal Pod Autoscaler
// of Kubernetes v1.37 does, in exact arithmetic and without its known bugs. It
// does no I/O and reads no clock.
//
// # One sync
//
// [New] turns an autoscaling/v2 spec into an [Autoscaler]. Keep one [History] for
// each workload, and in each sync:
//
//  1. Fetch a [Reading] for each of [Autoscaler.Metrics]. [ResourceReading],
//     [PodsReading], [ObjectReading] and [ExternalReading] convert the responses of
//     the metrics APIs. Put a fetch's error in [Reading.Err].
//  2. Call [Autoscaler.Decide] with an [Observation] of the count, the pods and
//     the readings.
//  3. If [Decision.Desired] differs from the count, write it, and once the write
//     has succeeded call [History.RecordScale].
//  4. Publish [Decision.Status], and save the History as JSON so that windows and
//     rate limits outlive a restart.
//
// A [Decision] has the result and [Reason] of every stage, and
// [Decision.Explain] puts them in words.
//
// # Stages
//
// A workload that someone else set to zero is paused, and one that is out of
// bounds goes straight to the bound. For any other, Decide runs these stages, each
// of which also works alone:
//
//   - [Metric.Classify] sorts the pods into ready, unready, missing and ignored.
//   - [Metric.Propose] scales the count by the metric's ratio to its target.
//   - [Metric.Smooth] (optional) applies Knative's stable and panic windows.
//   - [Metric.Predict] (optional) sizes for the load one startup time ahead.
//   - [Metric.FallBack] (optional) replaces a metric that keeps failing.
//   - [Combine] takes the highest proposal, unless a failure prevents scaling.
//   - [Autoscaler.Stabilize] applies the stabilization windows.
//   - [Autoscaler.Activate] (optional) applies KEDA's threshold and cooldown.
//   - [Autoscaler.Limit] applies the rate policies and the bounds, which a [Schedule] can replace.
//
// [Config] turns the optional ones on. To change or add proposals and still get a
// whole Decision, call [Autoscaler.ProposeAll] and then [Autoscaler.Conclude].
//
// # Related functions and packages
//
// [Backtest] replays a load through a spec. [ProposeDrain] sizes for a queue's
// deadline, and [DecideJobs] counts the Jobs of a KEDA ScaledJob. The kube package
// is a complete controller on client-go, and hpatest has test helpers.
//
// # Concurrency
//
// An Autoscaler, its Metrics and the functions are safe for concurrent use. A
// History and a [Census] are not. A Decision's methods only read.
package hpa
