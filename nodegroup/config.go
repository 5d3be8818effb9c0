package nodegroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// Config holds a Planner's settings. The zero value gives the defaults: scale up and down, and
// replace no node.
type Config struct {
	ScaleUp    ScaleUp
	ScaleDown  ScaleDown
	Disruption Disruption
	Health     Health
	Limits     Limits
	// EnforcePreferences treats preferred affinity and ScheduleAnyway spread as requirements, as Karpenter does,
	// even if that costs more. A pending pod that fits nowhere loses one preference at a time. By default,
	// preferences only choose among plans of equal cost, and keep a workload in at least two zones or nodes.
	EnforcePreferences bool
	// Groups holds per-group settings, by group ID. They override a group's own Options.
	Groups map[string]GroupConfig
	// Cluster is used to build a cluster for an Observation that has none.
	Cluster binpack.ClusterConfig
}

// ScaleUp says which pods trigger a scale-up, and which nodes they get.
type ScaleUp struct {
	// Expander chooses one group at a time. Nil chooses across all groups at once, which finds cheaper nodes.
	Expander expander.Expander
	// MinPriority is the expendable pods' priority cutoff: a pod below it triggers no scale-up and blocks no
	// scale-down. Nil is -10.
	MinPriority *int32
	// PodDelay is how old a pod must be to trigger a scale-up (--new-pod-scale-up-delay). The pod's
	// annotation cluster-autoscaler.kubernetes.io/pod-scale-up-delay can raise it.
	PodDelay time.Duration
	// BatchWindow delays a scale-up while all of its pods are younger than this, since more are likely
	// to follow. Nil is 2 seconds.
	BatchWindow *time.Duration
	// Untried also counts the pending pods that the scheduler has not yet marked as unschedulable.
	Untried bool
	// Balance balances similar node groups: each new node goes to the smallest.
	Balance bool
	// BalanceIgnores lists the labels that may differ between similar groups, besides the well-known
	// ones for zones and pools.
	BalanceIgnores []string
	// ToMinimum scales up a group that is below its minimum size, even if no pod needs it
	// (--enforce-node-group-min-size).
	ToMinimum bool
	// Buffers keep spare capacity (overprovisioning).
	Buffers []Buffer
	// Rounds is how many successive scale-ups a large set of pods may wait for. kube-scheduler spreads pods
	// by score, so adding some kinds of node only after others are full is cheaper. Nil is 3, and 1 favors
	// latency. Zero is for callers that bind the pods themselves: it requests the tightest packing, and
	// Plan.Packing says which pod is meant for which node. An Expander's options are always tight.
	Rounds *int
	// Gang and Effort are those of binpack.Config.
	Gang   func(*corev1.Pod) string
	Effort float64
	// Backoff is how long a group is skipped after a failed scale-up. It doubles up to MaxBackoff, and is
	// reset after BackoffReset without a failure. Zero means 5 minutes, 30 minutes and 3 hours.
	Backoff, MaxBackoff, BackoffReset time.Duration
}

// Buffer is a capacity buffer: spare capacity for Replicas copies of Pod. Pending pods are placed first.
type Buffer struct {
	Pod      *corev1.Pod
	Replicas int
}

// ScaleDown says which empty and underutilized nodes are removed.
type ScaleDown struct {
	// Disabled turns the removal of empty and underutilized nodes off.
	Disabled bool
	Thresholds
	// AfterGrowth is a group's cooldown after its scale-up (--scale-down-delay-after-add), and AfterFailure that
	// after a removal was rolled back (--scale-down-delay-after-failure). Nil means 10 and 3 minutes.
	AfterGrowth, AfterFailure *time.Duration
	// MaxRemovals is how many nodes may be removed in parallel (--max-scale-down-parallelism), and MaxDrains
	// how many of them may have pods to evict (--max-drain-parallelism). Zero means 10 and 1. Disruption
	// and upgrades have limits of their own.
	MaxRemovals, MaxDrains int

	// These allow evicting pods that would otherwise block a scale-down: those of kube-system that have no
	// PodDisruptionBudget, those with local storage (a hostPath, or an emptyDir on disk), and those of
	// controllers that are not built into Kubernetes. A pod annotated as not safe to evict is never evicted.
	EvictSystemPods, EvictLocalData, EvictCustomControlled bool
}

// Thresholds says when a node is underutilized, and how long it must be unneeded before its removal.
type Thresholds struct {
	// Utilization is the utilization threshold: the largest fraction of a node's CPU or memory that its pods
	// may request. For a node with GPUs, only GPUUtilization of those applies. Nil is 0.5.
	Utilization, GPUUtilization *float64
	// IgnoreDaemons excludes DaemonSet and mirror pods from the utilization. Nil is false.
	IgnoreDaemons *bool
	// Unneeded is the time for ready nodes (--scale-down-unneeded-time), and Unready that for the others
	// (--scale-down-unready-time). Nil means 10 and 20 minutes.
	Unneeded, Unready *time.Duration
}

// Disruption enables the removal of nodes that are not underutilized.
type Disruption struct {
	// Consolidate removes nodes whatever their utilization, and replaces nodes with cheaper ones.
	Consolidate bool
	// Drift replaces the nodes that were built from another revision than their group's.
	Drift bool
	// ExpireAfter replaces the nodes of this age. Zero is never.
	ExpireAfter time.Duration
	// RepairAfter replaces the nodes that have been unready for this long (node repair). Zero is never.
	RepairAfter time.Duration
	// Budget is the disruption budget: the fraction of the groups' nodes, rounded up, that may be unready or
	// being removed before no more are disrupted. Nil is 0.1.
	Budget *float64
	// MinSaving is the smallest fraction of their price that replacing nodes must save. Nil is 0.1.
	MinSaving *float64
	// MoveCost is the disruption cost: the hourly saving that consolidation must bring for each pod that it
	// evicts, as a fraction of the average cost of a pod. Nil is 0.05.
	MoveCost *float64
}

// Health says when the cluster is too unhealthy to change, and when a new node counts as failed.
type Health struct {
	// The planner starts no action while more than the fraction MaxUnready of the nodes, and more than
	// OKUnready nodes, are unready. Nil means 0.45 and 3.
	MaxUnready *float64
	OKUnready  *int
	// ProvisionTimeout is how long an instance has to register, and StartupTimeout how long its node
	// then has to become ready. Zero means 15 minutes.
	ProvisionTimeout, StartupTimeout time.Duration
	// StartupTaints lists key prefixes of the taints that are removed from a node as it starts, besides
	// the well-known ones.
	StartupTaints []string
}

// Limits bounds the whole cluster, nodes of no group included.
type Limits struct {
	// MaxNodes is nil for no limit.
	MaxNodes *int
	// Max and Min bound the sum of the nodes' capacities.
	Max, Min corev1.ResourceList
	// MaxCreatedGroups is how many groups from the catalog may exist at once. Nil is 15.
	MaxCreatedGroups *int
}

// GroupConfig holds one group's settings.
type GroupConfig struct {
	Thresholds
	// ZeroOrMaxNodeScaling scales the group from zero to its maximum size in one step, and back.
	ZeroOrMaxNodeScaling bool
	// PreferTemplate describes a new node by the group's Template even if the group has nodes to copy. It suits
	// a template that the caller has written, for example to evaluate another instance type.
	PreferTemplate bool
	// Upgrade replaces every node that was built from another revision than the group's.
	Upgrade *Upgrade
	// ResourceSlices are the devices of one node, for pods with resource claims; their node and pool names
	// are replaced. Nil means those of the group's nodes, so a group needs them to scale up from zero.
	ResourceSlices []*resourcev1.ResourceSlice
}

// Upgrade limits a surge upgrade. A nil field takes the provider's setting, or else the default.
type Upgrade struct {
	// MaxSurge is how many nodes may be added before those that they replace are removed. The default is 1.
	MaxSurge *int
	// MaxUnavailable is how many nodes may be removed before their replacements are ready. The default is 0.
	MaxUnavailable *int
}
