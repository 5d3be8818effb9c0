package binpack

import (
	"fmt"
	"strings"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Reason names the rule that rejected a pod, and is empty if none did. The value of each constant is its
// name without the prefix: ReasonTaint is "Taint".
type Reason string

// Reasons for which one node or offer rejects a pod. The comments say what FilterResult.Subject holds.
const (
	ReasonNodeName             Reason = Reason(snapshot.ReasonNodeName) // the node that the pod names
	ReasonNodeUnschedulable    Reason = Reason(snapshot.ReasonNodeUnschedulable)
	ReasonNodeAffinity         Reason = Reason(snapshot.ReasonNodeAffinity)         // a label that the node lacks, if that is why
	ReasonTaint                Reason = Reason(snapshot.ReasonTaint)                // the taint's key
	ReasonNodeFeature          Reason = Reason(snapshot.ReasonNodeFeature)          // a feature that the node does not declare
	ReasonVolumeTopology       Reason = Reason(snapshot.ReasonVolumeTopology)       // a label that the node lacks, if that is why
	ReasonStorageCapacity      Reason = Reason(snapshot.ReasonStorageCapacity)      // the storage class
	ReasonInsufficientResource Reason = Reason(snapshot.ReasonInsufficientResource) // the resource
	ReasonHostPort             Reason = Reason(snapshot.ReasonHostPort)             // the protocol and port
	ReasonVolumeInUse          Reason = Reason(snapshot.ReasonVolumeInUse)          // the claim or disk
	ReasonDriverMissing        Reason = Reason(snapshot.ReasonDriverMissing)        // the CSI driver
	ReasonAttachLimit          Reason = Reason(snapshot.ReasonAttachLimit)          // the CSI driver
	ReasonPodAffinity          Reason = Reason(snapshot.ReasonPodAffinity)          // the topology key
	ReasonPodAntiAffinity      Reason = Reason(snapshot.ReasonPodAntiAffinity)      // the topology key
	ReasonTopologySpread       Reason = Reason(snapshot.ReasonTopologySpread)       // the topology key
	ReasonTopologyLabel        Reason = Reason(snapshot.ReasonTopologyLabel)        // the topology key that the node lacks
	ReasonFiltered             Reason = Reason(snapshot.ReasonFiltered)             // the filter's name; Err is its error
	ReasonDeviceTopology       Reason = Reason(snapshot.ReasonDeviceTopology)
	ReasonInsufficientDevices  Reason = Reason(snapshot.ReasonInsufficientDevices)
	ReasonOfferLimit           Reason = Reason(snapshot.ReasonOfferLimit)
	ReasonClusterLimit         Reason = Reason(snapshot.ReasonClusterLimit) // the resource, or "nodes"
	// ReasonOfferUnavailable is never set by Pack. A caller that withholds an offer, as nodegroup does for a
	// backed-off group, sets it with the cause as the subject.
	ReasonOfferUnavailable Reason = "OfferUnavailable"
)

// Reasons that are independent of the node.
const (
	ReasonUnknown                 Reason = Reason(snapshot.ReasonUnknown)        // what the simulation cannot evaluate
	ReasonVolumeNotReady          Reason = Reason(snapshot.ReasonVolumeNotReady) // the claim, and what is wrong with it
	ReasonDeviceNotReady          Reason = Reason(snapshot.ReasonDeviceNotReady) // the resource claim, likewise
	ReasonGated                   Reason = Reason(snapshot.ReasonGated)          // the first scheduling gate
	ReasonFinished                Reason = Reason(snapshot.ReasonFinished)
	ReasonBound                   Reason = Reason(snapshot.ReasonBound)          // the node that the cluster has the pod on
	ReasonNominated               Reason = Reason(snapshot.ReasonNominated)      // the node on which the pod waits for preemption
	ReasonGangIncomplete          Reason = Reason(snapshot.ReasonGangIncomplete) // the gang
	ReasonConflictsWithPlacedPods Reason = Reason(snapshot.ReasonConflictsWithPlacedPods)
	ReasonDeferred                Reason = Reason(snapshot.ReasonDeferred) // only with Config.Rounds
	ReasonNoNodes                 Reason = Reason(snapshot.ReasonNoNodes)
)

// FilterResult reports whether a pod fits, and if not, why. The zero value means that it fits.
type FilterResult struct {
	Reason Reason
	// Subject is the resource, label, claim or other object that Reason refers to.
	Subject string
	// Err is the error of the Filter that rejected the pod, or of a DeviceAllocator that failed.
	Err error
}

func newFilterResult(status snapshot.Status) FilterResult {
	return FilterResult{Reason(status.Reason), status.Subject, status.Err}
}

// OK reports whether the pod fits.
func (r FilterResult) OK() bool { return r.Reason == "" }

// String explains the result in a few words.
func (r FilterResult) String() string {
	switch {
	case r.Reason == ReasonFiltered:
		return fmt.Sprintf("filter %s: %v", r.Subject, r.Err)
	case (r.Reason == ReasonNodeAffinity || r.Reason == ReasonVolumeTopology) && r.Subject != "":
		return r.Reason.messageFormat() + ": no label " + r.Subject
	default:
		return strings.Replace(r.Reason.messageFormat(), "%s", r.Subject, 1)
	}
}

// messageFormat returns the text for r, in which %s stands for the subject.
func (r Reason) messageFormat() string {
	if format, found := messageFormats[r]; found {
		return format
	}
	return string(r)
}

//nolint:gochecknoglobals // a constant table
var messageFormats = map[Reason]string{
	"":                            "fits",
	ReasonNodeName:                "the pod names node %s",
	ReasonNodeUnschedulable:       "cordoned",
	ReasonNodeAffinity:            "node selector or affinity not met",
	ReasonTaint:                   "taint %s not tolerated",
	ReasonNodeFeature:             "feature %s not declared",
	ReasonVolumeTopology:          "volume not accessible",
	ReasonStorageCapacity:         "no capacity in storage class %s",
	ReasonInsufficientResource:    "not enough %s",
	ReasonHostPort:                "host port %s in use",
	ReasonVolumeInUse:             "volume %s in use",
	ReasonDriverMissing:           "CSI driver %s not installed",
	ReasonAttachLimit:             "attach limit of %s reached",
	ReasonPodAffinity:             "pod affinity on %s not met",
	ReasonPodAntiAffinity:         "pod anti-affinity on %s",
	ReasonTopologySpread:          "spread over %s would be too uneven",
	ReasonTopologyLabel:           "no topology label %s",
	ReasonDeviceTopology:          "allocated devices not accessible",
	ReasonInsufficientDevices:     "no devices for its resource claims",
	ReasonOfferLimit:              "at its maximum size",
	ReasonClusterLimit:            "cluster limit on %s reached",
	ReasonOfferUnavailable:        "%s",
	ReasonUnknown:                 "cannot evaluate %s",
	ReasonVolumeNotReady:          "claim %s",
	ReasonDeviceNotReady:          "resource claim %s",
	ReasonGated:                   "scheduling gate %s",
	ReasonFinished:                "finished or being deleted",
	ReasonBound:                   "already bound to %s",
	ReasonNominated:               "waiting for pods to leave %s",
	ReasonGangIncomplete:          "not all of gang %s fits",
	ReasonConflictsWithPlacedPods: "a node for it would violate the constraints of other pods in the plan",
	ReasonDeferred:                "its node is cheaper to provision once this plan's nodes are filled",
	ReasonNoNodes:                 "no nodes and no offers",
}
