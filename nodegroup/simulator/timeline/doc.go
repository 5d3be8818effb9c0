// Package timeline replays days of changing load on a simulated cluster, to compare node autoscalers
// and their settings.
//
// Build a [Timeline], or get one from [Generate]. [Timeline.NewCluster] returns a cluster without
// nodes on which its changes are scheduled, and [Timeline.Replay] runs an autoscaler to its end.
// [Timeline.LowerBound] gives a reference cost that depends on no autoscaler.
package timeline
