package nodegroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/disruption"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
	"github.com/autoscale/autoscale/nodegroup/internal/launches"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
)

const stateVersion = 1

// stateV1 is the wire format of version 1. Its JSON keys, and those of Growth and Removal, must not change.
// A new key must be optional.
// The fields have the names of the stages' fields, which document them.
type stateV1 struct {
	Version                   int                          `json:"version"`
	Growths                   []Growth                     `json:"growths,omitempty"`
	Removals                  []Removal                    `json:"removals,omitempty"`
	LastScaleUp               time.Time                    `json:"lastGrowth,omitzero"`
	LastRemovalFailure        time.Time                    `json:"lastFailure,omitzero"`
	LastEmptySearch           time.Time                    `json:"fruitless,omitzero"`
	LastSearchCauses          map[string]causeV1           `json:"lastSearchCauses,omitempty"`
	LastFullReplacementSearch time.Time                    `json:"unexchanged,omitzero"`
	ReplaceableNodes          []string                     `json:"exchanging,omitempty"`
	LastDemandCheck           time.Time                    `json:"weighed,omitzero"`
	Groups                    map[string]groupV1           `json:"groups,omitempty"`
	UnneededSince             map[string]time.Time         `json:"unneeded,omitempty"`
	ValidationFailures        map[string]time.Time         `json:"doubted,omitempty"`
	UnregisteredSince         map[string]time.Time         `json:"unregistered,omitempty"`
	EvictionBackoffs          map[string]evictionBackoffV1 `json:"regrets,omitempty"`
	DrainBackoffs             map[string]backoffV1         `json:"drainBackoffs,omitempty"`
	Expectations              []expectationV1              `json:"promises,omitempty"`
	LaunchTimes               map[string]time.Time         `json:"launchTimes,omitempty"`
	Launches                  []launchV1                   `json:"launches,omitempty"`
}

type groupV1 struct {
	Backoff               backoffV1             `json:"backoff,omitzero"`
	ExpectedSize          expectedSizeV1        `json:"floor,omitzero"`
	PendingCapacity       []pendingCapacityV1   `json:"awaited,omitempty"`
	UnusedSurgeNodes      int                   `json:"spare,omitempty"`
	SizeWithUnusedSurge   int                   `json:"spareOf,omitempty"`
	RestoreSize           int                   `json:"restore,omitempty"`
	EmptySince            time.Time             `json:"emptySince,omitzero"`
	ObservedAllocatable   observedAllocatableV1 `json:"measured,omitzero"`
	Zones                 map[string]zoneV1     `json:"zones,omitempty"`
	LastZoneProbe         time.Time             `json:"probed,omitzero"`
	DriverBackoffs        driverBackoffsV1      `json:"drivers,omitzero"`
	ObservedMismatch      mismatchV1            `json:"mismatch,omitzero"`
	LastScaleUp           time.Time             `json:"lastScaleUp,omitzero"`
	LastRemovalFailure    time.Time             `json:"lastRemovalFailure,omitzero"`
	LastProvisioningCheck time.Time             `json:"lastProvisioningCheck,omitzero"`
}

type mismatchV1 struct {
	ExtraTaints   []taintV1 `json:"extraTaints,omitempty"`
	MissingLabels []string  `json:"missingLabels,omitempty"`
	Revision      string    `json:"revision,omitempty"`
	ObservedAt    time.Time `json:"observedAt"`
}

type taintV1 struct {
	Key    string             `json:"key"`
	Value  string             `json:"value,omitempty"`
	Effect corev1.TaintEffect `json:"effect"`
}

type launchV1 struct {
	Group              string    `json:"group"`
	Revision           string    `json:"revision,omitempty"`
	PodKeys            []uint32  `json:"podKeys"`
	LaunchedAt         time.Time `json:"launchedAt"`
	NewestNode         time.Time `json:"newestNode,omitzero"`
	NewestPod          time.Time `json:"newestPod,omitzero"`
	IsProbe            bool      `json:"probe,omitempty"`
	FailureCount       int       `json:"failureCount,omitempty"`
	Backoff            backoffV1 `json:"backoff,omitzero"`
	AppliesToAllGroups bool      `json:"allGroups,omitempty"`
}

type backoffV1 struct {
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	Failure string    `json:"failure,omitempty"`
}

type expectedSizeV1 struct {
	Size  int       `json:"size"`
	Until time.Time `json:"until"`
}

type pendingCapacityV1 struct {
	Count  int       `json:"count"`
	Since  time.Time `json:"since"`
	Failed bool      `json:"failed,omitempty"`
}

type observedAllocatableV1 struct {
	Template sizeV1 `json:"promised"`
	Actual   sizeV1 `json:"found"`
}

type causeV1 struct {
	Reason  Reason `json:"reason"`
	Subject string `json:"subject,omitempty"`
}

type sizeV1 struct {
	MilliCPU int64 `json:"milliCPU"`
	Memory   int64 `json:"memory"`
}

type zoneV1 struct {
	MaxExpectedNodes int       `json:"most,omitempty"`
	LastNodeCount    int       `json:"had,omitempty"`
	Backoff          backoffV1 `json:"backoff,omitzero"`
}

type driverBackoffsV1 struct {
	Revision       string    `json:"revision,omitempty"`
	GPUs           backoffV1 `json:"gpus,omitzero"`
	ResourceSlices backoffV1 `json:"slices,omitzero"`
}

type evictionBackoffV1 struct {
	Since time.Time `json:"at"`
	Peak  sizeV1    `json:"demand"`
}

type expectationV1 struct {
	CreatedAt    time.Time      `json:"at"`
	NodesByGroup map[string]int `json:"nodes"`
	PodsByOwner  map[uint32]int `json:"pods"`
	NewestPod    time.Time      `json:"newest,omitzero"`
	Rounds       int            `json:"rounds,omitempty"`
	Ended        bool           `json:"ended,omitempty"`
}

func encodeStateV1(s *State) stateV1 {
	return stateV1{
		Version:                   stateVersion,
		Growths:                   s.Growths,
		Removals:                  s.Removals,
		LastScaleUp:               s.cluster.LastScaleUp,
		LastRemovalFailure:        s.cluster.LastRemovalFailure,
		Groups:                    convertValues(s.cluster.Groups, encodeGroupV1),
		UnregisteredSince:         s.cluster.UnregisteredSince,
		Expectations:              convertEach(s.expectations.Items, func(e expectations.Expectation) expectationV1 { return expectationV1(e) }),
		LaunchTimes:               s.cluster.LaunchTimes,
		Launches:                  convertEach(s.launches.Items, encodeLaunchV1),
		UnneededSince:             s.disruption.UnneededSince,
		ValidationFailures:        s.disruption.ValidationFailures,
		LastEmptySearch:           s.disruption.LastEmptySearch,
		LastSearchCauses:          convertValues(s.disruption.LastSearchCauses, func(c disruption.SavedCause) causeV1 { return causeV1(c) }),
		LastFullReplacementSearch: s.disruption.LastFullReplacementSearch,
		ReplaceableNodes:          s.disruption.ReplaceableNodes,
		LastDemandCheck:           s.disruption.LastDemandCheck,
		DrainBackoffs:             convertValues(s.disruption.DrainBackoffs, func(b backoff.Backoff) backoffV1 { return backoffV1(b) }),
		EvictionBackoffs: convertValues(s.disruption.EvictionBackoffs, func(b disruption.EvictionBackoff) evictionBackoffV1 {
			return evictionBackoffV1{Since: b.Since, Peak: sizeV1{MilliCPU: b.PeakMilliCPU, Memory: b.PeakMemory}}
		}),
	}
}

func (s *stateV1) decode() State {
	return State{
		Growths:  s.Growths,
		Removals: s.Removals,
		cluster: clusterstate.State{
			LastScaleUp:        s.LastScaleUp,
			LastRemovalFailure: s.LastRemovalFailure,
			Groups:             convertValues(s.Groups, groupV1.decode),
			UnregisteredSince:  s.UnregisteredSince,
			LaunchTimes:        s.LaunchTimes,
		},
		launches: launches.List{Items: convertEach(s.Launches, launchV1.decode)},
		expectations: expectations.List{
			Items: convertEach(s.Expectations, func(e expectationV1) expectations.Expectation { return expectations.Expectation(e) }),
		},
		disruption: disruption.State{
			UnneededSince:             s.UnneededSince,
			ValidationFailures:        s.ValidationFailures,
			LastEmptySearch:           s.LastEmptySearch,
			LastSearchCauses:          convertValues(s.LastSearchCauses, func(c causeV1) disruption.SavedCause { return disruption.SavedCause(c) }),
			LastFullReplacementSearch: s.LastFullReplacementSearch,
			ReplaceableNodes:          s.ReplaceableNodes,
			LastDemandCheck:           s.LastDemandCheck,
			DrainBackoffs:             convertValues(s.DrainBackoffs, func(b backoffV1) backoff.Backoff { return backoff.Backoff(b) }),
			EvictionBackoffs: convertValues(s.EvictionBackoffs, func(b evictionBackoffV1) disruption.EvictionBackoff {
				return disruption.EvictionBackoff{Since: b.Since, PeakMilliCPU: b.Peak.MilliCPU, PeakMemory: b.Peak.Memory}
			}),
		},
	}
}

func encodeGroupV1(g clusterstate.GroupState) groupV1 {
	return groupV1{
		Backoff:               backoffV1(g.Backoff),
		ExpectedSize:          expectedSizeV1(g.ExpectedSize),
		PendingCapacity:       convertEach(g.PendingCapacity, func(p clusterstate.PendingCapacity) pendingCapacityV1 { return pendingCapacityV1(p) }),
		UnusedSurgeNodes:      g.UnusedSurgeNodes,
		SizeWithUnusedSurge:   g.SizeWithUnusedSurge,
		RestoreSize:           g.RestoreSize,
		EmptySince:            g.EmptySince,
		LastZoneProbe:         g.LastZoneProbe,
		LastScaleUp:           g.LastScaleUp,
		LastRemovalFailure:    g.LastRemovalFailure,
		LastProvisioningCheck: g.LastProvisioningCheck,
		ObservedMismatch:      encodeMismatchV1(g.ObservedMismatch),
		ObservedAllocatable:   observedAllocatableV1{Template: sizeV1(g.ObservedAllocatable.Template), Actual: sizeV1(g.ObservedAllocatable.Actual)},
		Zones: convertValues(g.Zones, func(z zones.State) zoneV1 {
			return zoneV1{MaxExpectedNodes: z.MaxExpectedNodes, LastNodeCount: z.LastNodeCount, Backoff: backoffV1(z.Backoff)}
		}),
		DriverBackoffs: driverBackoffsV1{
			Revision: g.DriverBackoffs.Revision, GPUs: backoffV1(g.DriverBackoffs.GPUs), ResourceSlices: backoffV1(g.DriverBackoffs.ResourceSlices),
		},
	}
}

func (g groupV1) decode() clusterstate.GroupState {
	return clusterstate.GroupState{
		Backoff:               backoff.Backoff(g.Backoff),
		ExpectedSize:          clusterstate.ExpectedSize(g.ExpectedSize),
		PendingCapacity:       convertEach(g.PendingCapacity, func(p pendingCapacityV1) clusterstate.PendingCapacity { return clusterstate.PendingCapacity(p) }),
		UnusedSurgeNodes:      g.UnusedSurgeNodes,
		SizeWithUnusedSurge:   g.SizeWithUnusedSurge,
		RestoreSize:           g.RestoreSize,
		EmptySince:            g.EmptySince,
		LastZoneProbe:         g.LastZoneProbe,
		LastScaleUp:           g.LastScaleUp,
		LastRemovalFailure:    g.LastRemovalFailure,
		LastProvisioningCheck: g.LastProvisioningCheck,
		ObservedMismatch:      g.ObservedMismatch.decode(),
		ObservedAllocatable: nodetemplate.ObservedAllocatable{
			Template: nodetemplate.Size(g.ObservedAllocatable.Template), Actual: nodetemplate.Size(g.ObservedAllocatable.Actual),
		},
		Zones: convertValues(g.Zones, func(z zoneV1) zones.State {
			return zones.State{MaxExpectedNodes: z.MaxExpectedNodes, LastNodeCount: z.LastNodeCount, Backoff: backoff.Backoff(z.Backoff)}
		}),
		DriverBackoffs: clusterstate.DriverBackoffs{
			Revision: g.DriverBackoffs.Revision, GPUs: backoff.Backoff(g.DriverBackoffs.GPUs), ResourceSlices: backoff.Backoff(g.DriverBackoffs.ResourceSlices),
		},
	}
}

func encodeLaunchV1(r launches.Record) launchV1 {
	return launchV1{
		Group: r.Group, Revision: r.Revision, PodKeys: r.PodKeys, LaunchedAt: r.LaunchedAt, NewestNode: r.NewestNode, NewestPod: r.NewestPod,
		IsProbe: r.IsProbe, FailureCount: r.FailureCount, Backoff: backoffV1(r.Backoff), AppliesToAllGroups: r.AppliesToAllGroups,
	}
}

func (r launchV1) decode() launches.Record {
	return launches.Record{
		Group: r.Group, Revision: r.Revision, PodKeys: r.PodKeys, LaunchedAt: r.LaunchedAt, NewestNode: r.NewestNode, NewestPod: r.NewestPod,
		IsProbe: r.IsProbe, FailureCount: r.FailureCount, Backoff: backoff.Backoff(r.Backoff), AppliesToAllGroups: r.AppliesToAllGroups,
	}
}

func encodeMismatchV1(m clusterstate.ObservedMismatch) mismatchV1 {
	taints := convertEach(m.ExtraTaints, func(t corev1.Taint) taintV1 { return taintV1{Key: t.Key, Value: t.Value, Effect: t.Effect} })
	return mismatchV1{ExtraTaints: taints, MissingLabels: m.MissingLabels, Revision: m.Revision, ObservedAt: m.ObservedAt}
}

func (m mismatchV1) decode() clusterstate.ObservedMismatch {
	taints := convertEach(m.ExtraTaints, func(t taintV1) corev1.Taint { return corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect} })
	mismatch := nodetemplate.Mismatch{ExtraTaints: taints, MissingLabels: m.MissingLabels}
	return clusterstate.ObservedMismatch{Mismatch: mismatch, Revision: m.Revision, ObservedAt: m.ObservedAt}
}

// convertValues returns a map with the result of convert for each value of source, or nil if source is empty.
func convertValues[From, To any](source map[string]From, convert func(From) To) map[string]To {
	if len(source) == 0 {
		return nil
	}
	converted := make(map[string]To, len(source))
	for key, value := range source {
		converted[key] = convert(value)
	}
	return converted
}
