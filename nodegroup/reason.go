package nodegroup

import "github.com/autoscale/autoscale/nodegroup/reason"

// Reason says why an action is taken, or why it is not.
type Reason = reason.Code

// Cause is a Reason with the object that it is about. The zero Cause means that nothing blocks the action.
type Cause = reason.Cause

// Reasons to scale up a group. A replacement node is requested with the reason for which the old node
// is removed. These values are part of the saved state.
const (
	ReasonPendingPods    = reason.PendingPods
	ReasonCapacityBuffer = reason.CapacityBuffer
	ReasonBelowMinimum   = reason.BelowMinimum
	ReasonRestoreSize    = reason.RestoreSize
)

// Reasons to remove a node or an instance. These values are part of the saved state.
const (
	ReasonEmpty        = reason.Empty
	ReasonUnderused    = reason.Underused
	ReasonUnready      = reason.Unready
	ReasonConsolidated = reason.Consolidated
	ReasonDrifted      = reason.Drifted
	ReasonExpired      = reason.Expired
	ReasonNodeRepair   = reason.NodeRepair
	ReasonUpgraded     = reason.Upgraded
	ReasonUnregistered = reason.Unregistered
)

// Reasons for which a pod blocks the removal of its node. Cause.Subject names the pod.
const (
	ReasonDoNotEvict         = reason.DoNotEvict
	ReasonRunsToCompletion   = reason.RunsToCompletion
	ReasonUncontrolled       = reason.Uncontrolled
	ReasonCustomController   = reason.CustomController
	ReasonSystemPod          = reason.SystemPod
	ReasonLocalData          = reason.LocalData
	ReasonBudgetSpent        = reason.BudgetSpent
	ReasonOverlappingBudgets = reason.OverlappingBudgets
	ReasonNoPlace            = reason.NoPlace
	ReasonMayBeStranded      = reason.MayBeStranded
	ReasonSpreadLost         = reason.SpreadLost
	ReasonWouldReturn        = reason.WouldReturn
	ReasonMovedInVain        = reason.MovedInVain
	ReasonUnplannedPod       = reason.UnplannedPod
)

// Other reasons for which a node is kept, a removal is delayed, or a group cannot scale up.
const (
	ReasonUtilized              = reason.Utilized
	ReasonNeeded                = reason.Needed
	ReasonAnnotated             = reason.Annotated
	ReasonLocalVolume           = reason.LocalVolume
	ReasonNotAutoscaled         = reason.NotAutoscaled
	ReasonStarting              = reason.Starting
	ReasonGroupMinimum          = reason.GroupMinimum
	ReasonClusterMinimum        = reason.ClusterMinimum
	ReasonCannotDelete          = reason.CannotDelete
	ReasonAtomicScaleDownFailed = reason.AtomicScaleDownFailed
	ReasonDrainStalled          = reason.DrainStalled
	ReasonRecentlyUnremovable   = reason.RecentlyUnremovable
	ReasonDisabled              = reason.Disabled
	ReasonInsufficientSavings   = reason.InsufficientSavings
	ReasonConsolidationPaused   = reason.ConsolidationPaused
	ReasonNodeUIDChanged        = reason.NodeUIDChanged
	ReasonNotUnneededLongEnough = reason.NotUnneededLongEnough
	ReasonCooldown              = reason.Cooldown
	ReasonRemovalLimit          = reason.RemovalLimit
	ReasonDisruptionLimit       = reason.DisruptionLimit
	ReasonSurgeLimit            = reason.SurgeLimit
	ReasonClusterUnhealthy      = reason.ClusterUnhealthy
	ReasonFrozen                = reason.Frozen
	ReasonGroupMaximum          = reason.GroupMaximum
	ReasonClusterMaximum        = reason.ClusterMaximum
	ReasonBackedOff             = reason.BackedOff
	ReasonUnhealthy             = reason.Unhealthy
	ReasonCapacityOverdue       = reason.CapacityOverdue
	ReasonInvalidOption         = reason.InvalidOption
	ReasonScalingToZero         = reason.ScalingToZero
	ReasonNoReplacement         = reason.NoReplacement
	ReasonGroupNotObserved      = reason.GroupNotObserved
	ReasonNoTemplate            = reason.NoTemplate
	ReasonUnknownProviderID     = reason.UnknownProviderID
)

// Reasons for which a pending pod triggers no scale-up in this pass.
const (
	ReasonExpendable              = reason.Expendable
	ReasonNotMarkedUnschedulable  = reason.NotMarkedUnschedulable
	ReasonGated                   = reason.Gated
	ReasonScaleUpDelay            = reason.ScaleUpDelay
	ReasonWaitingForUpcomingNodes = reason.WaitingForUpcomingNodes
	ReasonIneffectiveScaleUp      = reason.IneffectiveScaleUp
	ReasonDaemonPod               = reason.DaemonPod
)
