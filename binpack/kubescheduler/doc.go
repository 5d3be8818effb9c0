// Package kubescheduler connects binpack to kube-scheduler's real plugins.
//
// [Verify] replays a packing through them, as an independent check before nodes are provisioned or drained.
// [NewAdapter] turns in-tree or out-of-tree filter plugins into a [binpack.Filter], so that a
// cluster with a customized scheduler is planned by its own rules. A [Scheduler] asks the plugins
// about one pod and node at a time, and a [Simulator] lets them choose the node by their scores.
// [NewDeviceAllocator] lets binpack filter and pack pods with resource claims.
//
// The plugins run in the calling process, over copies of the given objects. There is no API server:
// their client fails every call, and their informers hold the kinds of [binpack.Objects] that the
// scheduler reads and nothing else. Preemption and binding do not run.
//
// Two things are global, because they are in the scheduler. The plugins follow the process's feature
// gates, whose defaults are those of Kubernetes 1.37, and the scheduler's metrics are registered
// with k8s.io/component-base/metrics/legacyregistry.
//
// This is a module of its own, since it requires k8s.io/kubernetes.
package kubescheduler
