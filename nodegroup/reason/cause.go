package reason

import (
	"cmp"

	"github.com/autoscale/autoscale/binpack"
)

// Cause is a Code with the object that it is about. The zero Cause means that nothing blocks the action.
type Cause struct {
	Reason Code
	// Subject names the pod, volume, resource or other object that Reason is about.
	Subject string
	// Rejection says why every node rejects the pod, if Reason is NoPlace.
	Rejection *binpack.Cause
}

// OK reports whether nothing blocks the action.
func (c Cause) OK() bool { return c.Reason == "" }

// String explains the cause in one line.
func (c Cause) String() string {
	text := cmp.Or(descriptions[c.Reason], string(c.Reason))
	if c.Subject != "" {
		text += ": " + c.Subject
	}
	if c.Rejection != nil {
		text += " (" + c.Rejection.String() + ")"
	}
	return text
}

//nolint:gochecknoglobals // a constant table
var descriptions = map[Code]string{
	DoNotEvict:              "a pod must not be evicted",
	RunsToCompletion:        "a pod must run to completion",
	Uncontrolled:            "no controller would replace a pod",
	CustomController:        "a pod's controller is not built into Kubernetes",
	SystemPod:               "a system pod has no disruption budget",
	LocalData:               "a pod has local data",
	BudgetSpent:             "a pod's disruption budget allows no more evictions",
	OverlappingBudgets:      "a pod has more than one disruption budget",
	NoPlace:                 "a pod fits on no other node",
	MayBeStranded:           "the scheduler could leave an evicted pod pending",
	SpreadLost:              "a workload that asks for spread would be left in one zone or on one node",
	WouldReturn:             "a pod tolerates the taints of a drained node",
	DrainStalled:            "an earlier drain stalled, and its backoff has not ended",
	MovedInVain:             "evicting a pod of the same controller caused a scale-up",
	UnplannedPod:            "a pod was bound to the node after its removal was planned",
	Utilized:                "its requests are above the threshold",
	Needed:                  "other pods need its capacity",
	Annotated:               "an annotation disables its removal",
	LocalVolume:             "it holds a local volume",
	NotAutoscaled:           "it belongs to no group",
	Starting:                "it is still starting",
	GroupMinimum:            "its group is at its minimum size",
	ClusterMinimum:          "the cluster is at its minimum",
	CannotDelete:            "its group cannot delete instances",
	AtomicScaleDownFailed:   "its group scales down atomically, and another node cannot be removed",
	RecentlyUnremovable:     "its last removal was rolled back",
	Disabled:                "scale-down is disabled",
	InsufficientSavings:     "the saving is less than the cost of the evictions",
	ConsolidationPaused:     "the next search for consolidations is not due",
	NodeUIDChanged:          "the node of that name has another UID",
	NotUnneededLongEnough:   "it has not been unneeded for long enough",
	Cooldown:                "scale-down is in cooldown",
	RemovalLimit:            "ScaleDown.MaxRemovals or ScaleDown.MaxDrains is reached",
	DisruptionLimit:         "as many nodes are disrupted as Disruption.Budget allows",
	SurgeLimit:              "the upgrade is at its limits",
	ClusterUnhealthy:        "too many nodes are unready",
	Frozen:                  "the group is frozen",
	GroupMaximum:            "the group is at its maximum size",
	ClusterMaximum:          "the cluster is at its maximum",
	BackedOff:               "the group is backed off",
	Unhealthy:               "too many of the group's nodes are unready",
	CapacityOverdue:         "the group's earlier capacity has neither arrived nor been released",
	InvalidOption:           "one of the group's options is invalid",
	ScalingToZero:           "all nodes of the group are being removed",
	NoReplacement:           "its replacement did not become ready",
	GroupNotObserved:        "a group that was just scaled up is not listed yet",
	NoTemplate:              "the group has no template",
	UnknownProviderID:       "a ready node matches no instance",
	Expendable:              "its priority is too low",
	NotMarkedUnschedulable:  "the scheduler has not found it unschedulable",
	Gated:                   "it has a scheduling gate",
	ScaleUpDelay:            "its scale-up delay has not elapsed",
	WaitingForUpcomingNodes: "it is waiting for upcoming nodes",
	IneffectiveScaleUp:      "an earlier scale-up did not help the pod, so further ones are backed off",
	DaemonPod:               "it belongs to a DaemonSet",
}
