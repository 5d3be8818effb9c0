// Package cloud is the interface between a node autoscaler and a provider's node groups.
//
// An adapter implements [Driver]: list the groups, read one, grow one. It adds [Deleter],
// [Emptier], [Canceler] and [Provisioner] where its provider can do those safely, and says in
// [Group.Can] which groups allow them. Callers use a [Provider], which holds the logic that
// all adapters share:
//
//   - A size is computed from a fresh read, and writes to one group take turns.
//   - [Provider.Grow] names the size that it starts from and [Provider.Delete] names its
//     instances, so neither acts twice when it is repeated.
//   - No call lets the provider choose which instance to end.
//   - A write whose reply was lost is followed by a read, never by a retry.
//
// Few providers give prices. Supply your own with [Provider.SetPrices].
//
// # Errors
//
// Every error has a portable [Code] and keeps the provider's own error:
//
//	if errors.Is(err, cloud.Quota) { ... }
//
// Most providers accept a resize first and fail it later. Those failures are values, in
// [Group.Failures] and [Instance.Failure].
//
// Types other than [Provider] and the drivers are plain values: they may be read at once by any number
// of goroutines, but not changed meanwhile.
//
// # Writing an adapter
//
// [TagStyle] reads the tags that Cluster Autoscaler's users already have, and [NewTemplate]
// builds a template node from instance-type data. Package cloudtest is the conformance suite,
// and package memory is a complete driver for tests.
package cloud
