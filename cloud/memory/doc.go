// Package memory is a cloud that lives in memory, for tests and simulations.
//
// A [Cloud] is a [cloud.Driver] with every optional capability. Capacity that it accepts is first
// only a number, after [Config.LaunchDelay] an instance that is being created, and after
// [Config.BootDelay] a running one, whose node [Cloud.Nodes] returns. It starts no goroutine:
// each call looks at the clock that it was given and catches up.
//
// [Cloud.Generation] and [Cloud.Instances] let a simulation follow it cheaply.
//
// Its other methods cause external events: [Cloud.SetQuota], [Cloud.SetStock], [Cloud.Preempt],
// [Cloud.Resize] and [Cloud.Update]. [Cloud.Inject] puts a faulty network in front of it.
package memory
