package reason

// Code says why an action is taken, or why it is not.
type Code string

// Reasons to scale up a group. A replacement node is requested with the reason for which the old node
// is removed. These values are part of the saved state.
const (
	PendingPods    Code = "PendingPods"
	CapacityBuffer Code = "SpareRoom"
	BelowMinimum   Code = "BelowMinimum"
	RestoreSize    Code = "Refill" // replaces nodes that were removed before their replacements existed
)

// Reasons to remove a node or an instance. These values are part of the saved state.
const (
	Empty        Code = "Empty"
	Underused    Code = "Underused"
	Unready      Code = "Unready"
	Consolidated Code = "Consolidated"
	Drifted      Code = "Drifted"
	Expired      Code = "Expired"
	NodeRepair   Code = "Failed"
	Upgraded     Code = "Upgraded"
	Unregistered Code = "Unregistered"
)

// Reasons for which a pod blocks the removal of its node. Cause.Subject names the pod.
const (
	DoNotEvict         Code = "DoNotEvict"
	RunsToCompletion   Code = "RunsToCompletion"
	Uncontrolled       Code = "Uncontrolled"
	CustomController   Code = "CustomController"
	SystemPod          Code = "SystemPod"
	LocalData          Code = "LocalData"
	BudgetSpent        Code = "BudgetSpent"
	OverlappingBudgets Code = "OverlappingBudgets"
	NoPlace            Code = "NoPlace"
	MayBeStranded      Code = "MayBeStranded"
	SpreadLost         Code = "SpreadLost"
	WouldReturn        Code = "WouldReturn"
	MovedInVain        Code = "MovedInVain"
	UnplannedPod       Code = "UnplannedPod"
)

// Other reasons for which a node is kept, a removal is delayed, or a group cannot scale up.
const (
	Utilized              Code = "Utilized"
	Needed                Code = "Needed"
	Annotated             Code = "Annotated"
	LocalVolume           Code = "LocalVolume"
	NotAutoscaled         Code = "NotAutoscaled"
	Starting              Code = "Starting"
	GroupMinimum          Code = "GroupMinimum"
	ClusterMinimum        Code = "ClusterMinimum"
	CannotDelete          Code = "CannotDelete"
	AtomicScaleDownFailed Code = "AtomicScaleDownFailed"
	DrainStalled          Code = "DrainStalled"
	RecentlyUnremovable   Code = "RecentlyUnremovable"
	Disabled              Code = "Disabled"
	InsufficientSavings   Code = "InsufficientSavings"
	ConsolidationPaused   Code = "ConsolidationPaused"
	NodeUIDChanged        Code = "NodeUIDChanged"
	NotUnneededLongEnough Code = "NotUnneededLongEnough"
	Cooldown              Code = "Cooldown"
	RemovalLimit          Code = "RemovalLimit"
	DisruptionLimit       Code = "DisruptionLimit"
	SurgeLimit            Code = "SurgeLimit"
	ClusterUnhealthy      Code = "ClusterUnhealthy"
	Frozen                Code = "Frozen"
	GroupMaximum          Code = "GroupMaximum"
	ClusterMaximum        Code = "ClusterMaximum"
	BackedOff             Code = "BackedOff"
	Unhealthy             Code = "Unhealthy"
	CapacityOverdue       Code = "CapacityOverdue"
	InvalidOption         Code = "InvalidOption"
	ScalingToZero         Code = "ScalingToZero"
	NoReplacement         Code = "NoReplacement"
	GroupNotObserved      Code = "GroupNotObserved"
	NoTemplate            Code = "NoTemplate"
	UnknownProviderID     Code = "UnknownProviderID"
)

// Reasons for which a pending pod triggers no scale-up in this pass.
const (
	Expendable              Code = "Expendable"
	NotMarkedUnschedulable  Code = "NotMarkedUnschedulable"
	Gated                   Code = "Gated"
	ScaleUpDelay            Code = "ScaleUpDelay"
	WaitingForUpcomingNodes Code = "WaitingForUpcomingNodes"
	IneffectiveScaleUp      Code = "IneffectiveScaleUp"
	DaemonPod               Code = "DaemonPod"
)

// SavesCost reports whether a removal for this reason only reduces cost. Such a removal is canceled
// if a pending pod needs the node.
func (c Code) SavesCost() bool {
	return c == Empty || c == Underused || c == Unready || c == Consolidated
}

// Replaces reports whether a removal for this reason replaces a node with a new one of its group.
func (c Code) Replaces() bool {
	return c == Drifted || c == Expired || c == NodeRepair || c == Upgraded
}

// StartsCooldown reports whether a scale-up for this reason starts the scale-down cooldown. One that
// only replaces nodes does not.
func (c Code) StartsCooldown() bool {
	return c == PendingPods || c == CapacityBuffer || c == BelowMinimum
}
