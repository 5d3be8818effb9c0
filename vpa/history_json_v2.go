package vpa

import (
	"slices"
	"strings"
	"time"

	"github.com/autoscale/autoscale/vpa/histogram"
)

// These are the types of version 2. Those without JSON tags are packed into strings: see wordCodec.

type savedWorkload struct {
	Namespace  string       `json:"namespace"`
	Name       string       `json:"name"`
	Overrides  []override   `json:"overrides,omitempty"`
	Containers []savedUsage `json:"containers,omitempty"`
}

type savedUsage struct {
	Name           string        `json:"name"`
	CPU            savedResource `json:"cpu"`
	Memory         savedResource `json:"memory"`
	Recent         savedRecent   `json:"recent"`
	Pods           []savedPod    `json:"pods,omitempty"`
	OOMs           []savedOOM    `json:"ooms,omitempty"`
	Unconfirmed    []savedRecord `json:"unconfirmed,omitempty"`
	IsContradicted bool          `json:"contradicted,omitzero"`
}

type savedResource struct {
	Histogram histogram.Snapshot
	Times     savedRange
	Samples   int64
}

type savedRecent struct {
	Latest, FirstMemory                     time.Time
	Today                                   int64
	DailyPeaks                              [recentDays]float32
	MeanSum, MeanWeight                     float64
	HighestMemory, HighestCPU, SustainedCPU rollingMax
}

type savedRange struct {
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

type savedWindow struct {
	End     time.Time `json:"end,omitzero"`
	Counted int64     `json:"counted"`
}

type savedPod struct {
	Name     string         `json:"name"`
	State    savedPodState  `json:"state"`
	Backfill *savedBackfill `json:"backfill,omitzero"`
}

type savedPodState struct {
	CPU, Memory           savedRange
	LastOOM, PlateauStart time.Time
	Window                savedWindow
	Peak, PlateauLevel    int64
}

type savedBackfill struct {
	CPU     []savedRange  `json:"cpu,omitempty"`
	Memory  []savedRange  `json:"memory,omitempty"`
	Windows []savedWindow `json:"windows,omitempty"`
}

type savedOOM struct {
	Time     time.Time `json:"time"`
	Failed   int64     `json:"failed"`
	Needed   int64     `json:"needed"`
	IsCapped bool      `json:"capped,omitzero"`
}

type savedRecord struct {
	Pod      string    `json:"pod"`
	Time     time.Time `json:"time"`
	Resource Resource  `json:"resource"`
	Amount   int64     `json:"amount"`
	IsOOM    bool      `json:"oom,omitzero"`
}

func (u *Usage) save() savedUsage {
	saved := savedUsage{
		Name:   u.name,
		CPU:    u.saveResource(CPU),
		Memory: u.saveResource(Memory),
		Recent: savedRecent{
			Latest:        toTime(u.latest),
			FirstMemory:   toTime(u.recent.first),
			Today:         u.recent.today,
			DailyPeaks:    u.recent.peaks,
			MeanSum:       u.recent.sum,
			MeanWeight:    u.recent.weight,
			HighestMemory: u.recent.highestSample,
			HighestCPU:    u.recentCPU.highest,
			SustainedCPU:  u.recentCPU.sustained,
		},
		Pods: make([]savedPod, len(u.pods)),
	}
	for i := range u.pods {
		saved.Pods[i] = u.pods[i].save()
	}
	slices.SortFunc(saved.Pods, func(a, b savedPod) int { return strings.Compare(a.Name, b.Name) })
	for _, oom := range u.ooms {
		saved.OOMs = append(saved.OOMs, savedOOM{toTime(oom.at), oom.failed, oom.needed, oom.isCapped})
	}
	if u.unconfirmed != nil {
		saved.IsContradicted = u.unconfirmed.isContradicted
		for _, rec := range u.unconfirmed.records {
			saved.Unconfirmed = append(saved.Unconfirmed, savedRecord{rec.pod, toTime(rec.at), rec.resource, rec.amount, rec.isOOM})
		}
	}
	return saved
}

func (u *Usage) saveResource(r Resource) savedResource {
	return savedResource{u.histograms[r].Snapshot(), u.counts[r].save(), u.counts[r].count}
}

func (p *podUsage) save() savedPod {
	saved := savedPod{Name: p.name, State: savedPodState{
		CPU:          p.ranges[CPU].save(),
		Memory:       p.ranges[Memory].save(),
		LastOOM:      toTime(p.lastOOM),
		Window:       p.window.save(),
		Peak:         p.peak,
		PlateauStart: toTime(p.plateau.start),
		PlateauLevel: p.plateau.level,
	}}
	if p.backfill != nil {
		saved.Backfill = &savedBackfill{
			CPU:     convertEach(p.backfill.ranges[CPU], timeRange.save),
			Memory:  convertEach(p.backfill.ranges[Memory], timeRange.save),
			Windows: convertEach(p.backfill.windows, memoryWindow.save),
		}
	}
	return saved
}

func (r timeRange) save() savedRange { return savedRange{toTime(r.first), toTime(r.last)} }

func (w memoryWindow) save() savedWindow { return savedWindow{toTime(w.end), w.counted} }

func convertEach[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}

func toTime(nanos int64) time.Time {
	if nanos == unsetTime {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}

func fromTime(t time.Time) int64 {
	if t.IsZero() {
		return unsetTime
	}
	return t.UnixNano()
}
