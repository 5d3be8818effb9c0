package snapshot

import (
	"cmp"
	"slices"
)

// Reason names the rule that rejected a pod. binpack.Reason documents each value and its Status.Subject.
type Reason string

// Reasons for which one node or offer rejects a pod.
const (
	ReasonNodeName             Reason = "NodeName"
	ReasonNodeUnschedulable    Reason = "NodeUnschedulable"
	ReasonNodeAffinity         Reason = "NodeAffinity"
	ReasonTaint                Reason = "Taint"
	ReasonNodeFeature          Reason = "NodeFeature"
	ReasonVolumeTopology       Reason = "VolumeTopology"
	ReasonStorageCapacity      Reason = "StorageCapacity"
	ReasonInsufficientResource Reason = "InsufficientResource"
	ReasonHostPort             Reason = "HostPort"
	ReasonVolumeInUse          Reason = "VolumeInUse"
	ReasonDriverMissing        Reason = "DriverMissing"
	ReasonAttachLimit          Reason = "AttachLimit"
	ReasonPodAffinity          Reason = "PodAffinity"
	ReasonPodAntiAffinity      Reason = "PodAntiAffinity"
	ReasonTopologySpread       Reason = "TopologySpread"
	ReasonTopologyLabel        Reason = "TopologyLabel"
	ReasonFiltered             Reason = "Filtered"
	ReasonDeviceTopology       Reason = "DeviceTopology"
	ReasonInsufficientDevices  Reason = "InsufficientDevices"
	ReasonOfferLimit           Reason = "OfferLimit"
	ReasonClusterLimit         Reason = "ClusterLimit"
)

// Reasons that are independent of the node.
const (
	ReasonUnknown                 Reason = "Unknown"
	ReasonVolumeNotReady          Reason = "VolumeNotReady"
	ReasonDeviceNotReady          Reason = "DeviceNotReady"
	ReasonGated                   Reason = "Gated"
	ReasonFinished                Reason = "Finished"
	ReasonBound                   Reason = "Bound"
	ReasonNominated               Reason = "Nominated"
	ReasonGangIncomplete          Reason = "GangIncomplete"
	ReasonConflictsWithPlacedPods Reason = "ConflictsWithPlacedPods"
	ReasonDeferred                Reason = "Deferred"
	ReasonNoNodes                 Reason = "NoNodes"
)

// Status is the result of a filter. The zero value means that the pod fits.
type Status struct {
	Reason  Reason
	Subject string // the resource, label or claim that Reason refers to
	Err     error  // from a custom filter or the DeviceAllocator
}

// OK reports whether the pod fits.
func (s Status) OK() bool { return s.Reason == "" }

// Diagnosis explains why a pod is not placed. It is the internal form of binpack.Cause.
type Diagnosis struct {
	Status
	Offers, Nodes Rejections
}

// Rejection is a Status that Count nodes or offers share.
type Rejection struct {
	Status
	Count       int
	ExampleName string
}

// Rejections has one entry for each distinct reason and subject.
type Rejections []Rejection

// Add counts status for the node or offer called name, and returns the index of its entry.
func (r *Rejections) Add(status Status, name string) int {
	for i := range *r {
		if entry := &(*r)[i]; entry.Reason == status.Reason && entry.Subject == status.Subject {
			entry.Count++
			return i
		}
	}
	*r = append(*r, Rejection{status, 1, name})
	return len(*r) - 1
}

// Summarize sorts the rejections, closest to fitting first. If d.Status is OK, it becomes the first
// rejection of an offer, or else of a node, or else ReasonNoNodes.
func (d *Diagnosis) Summarize() {
	d.Offers.sortClosestFirst()
	d.Nodes.sortClosestFirst()
	switch {
	case !d.OK():
	case len(d.Offers) > 0:
		d.Status = d.Offers[0].Status
	case len(d.Nodes) > 0:
		d.Status = d.Nodes[0].Status
	default:
		d.Reason = ReasonNoNodes
	}
}

// SummarizePinned is Summarize for a pod that selects nodes by name or hostname. If no offer matches its
// selectors and an existing node does, that node's rejection is the main reason.
func (d *Diagnosis) SummarizePinned() {
	hasOwnStatus := !d.OK()
	d.Summarize()
	if hasOwnStatus || len(d.Offers) == 0 || len(d.Nodes) == 0 {
		return
	}
	isSelectorMismatch := d.Reason == ReasonNodeName || d.Reason == ReasonNodeAffinity || d.Reason == ReasonVolumeTopology
	if closest := d.Nodes[0].Status; isSelectorMismatch && countPassedFilters(closest.Reason) > countPassedFilters(d.Reason) {
		d.Status = closest
	}
}

// countPassedFilters returns how many filters run before the one that rejects a pod with reason.
func countPassedFilters(reason Reason) int {
	filterOrder := [...]Reason{
		ReasonNodeName, ReasonNodeUnschedulable, ReasonNodeAffinity, ReasonTaint, ReasonNodeFeature,
		ReasonVolumeTopology, ReasonStorageCapacity, ReasonDeviceTopology, ReasonInsufficientResource,
		ReasonHostPort, ReasonVolumeInUse, ReasonDriverMissing, ReasonAttachLimit, ReasonTopologyLabel,
		ReasonPodAntiAffinity, ReasonPodAffinity, ReasonTopologySpread, ReasonInsufficientDevices,
		ReasonFiltered, ReasonUnknown, ReasonOfferLimit, ReasonClusterLimit, ReasonConflictsWithPlacedPods,
	}
	return slices.Index(filterOrder[:], reason)
}

// sortClosestFirst sorts by the number of filters passed, descending. Ties go to an entry with a
// subject, and then to the higher count.
func (r Rejections) sortClosestFirst() {
	slices.SortStableFunc(r, func(a, b Rejection) int {
		return cmp.Or(
			countPassedFilters(b.Reason)-countPassedFilters(a.Reason),
			min(len(b.Subject), 1)-min(len(a.Subject), 1),
			b.Count-a.Count,
		)
	})
}
