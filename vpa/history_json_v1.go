package vpa

import (
	"encoding/json"
	"time"

	"github.com/autoscale/autoscale/internal/versioned"
	"github.com/autoscale/autoscale/vpa/histogram"
)

// The types of version 1 must not change, and must be encoded by encoding/json with its own
// defaults: the checksum of a reformatted checkpoint is verified by encoding them again.

type savedWorkloadV1 struct {
	Namespace  string         `json:"namespace"`
	Name       string         `json:"name"`
	Overrides  []overrideV1   `json:"overrides,omitempty"`
	Containers []savedUsageV1 `json:"containers,omitempty"`
}

type overrideV1 struct {
	Container     string `json:"container"`
	WindowSeconds int32  `json:"windowSeconds,omitempty"`
	Windows       int64  `json:"windows,omitempty"`
	OOMRatioMilli int64  `json:"oomRatioMilli,omitempty"`
	OOMMinBump    *int64 `json:"oomMinBump,omitempty"`
}

type savedUsageV1 struct {
	Name        string              `json:"name"`
	CPU         histogram.Snapshot  `json:"cpu"`
	Memory      histogram.Snapshot  `json:"memory"`
	Latest      time.Time           `json:"latest,omitzero"`
	FirstCPU    time.Time           `json:"firstCPU,omitzero"`
	LastCPU     time.Time           `json:"lastCPU,omitzero"`
	CPUSamples  int64               `json:"cpuSamples"`
	FirstMemory time.Time           `json:"firstMemory,omitzero"`
	Today       int64               `json:"today"`
	DailyPeaks  [recentDays]float32 `json:"dailyPeaks"`
	MeanSum     float64             `json:"meanSum"`
	MeanWeight  float64             `json:"meanWeight"`
	Pods        []savedPodV1        `json:"pods,omitempty"`
	OOMs        []savedOOMV1        `json:"ooms,omitempty"`
}

type savedPodV1 struct {
	Name       string    `json:"name"`
	LastCPU    time.Time `json:"lastCPU,omitzero"`
	LastMemory time.Time `json:"lastMemory,omitzero"`
	LastOOM    time.Time `json:"lastOOM,omitzero"`
	WindowEnd  time.Time `json:"windowEnd,omitzero"`
	Peak       int64     `json:"peak"`
	Counted    int64     `json:"counted"`
}

type savedOOMV1 struct {
	Time   time.Time `json:"time"`
	Failed int64     `json:"failed"`
	Needed int64     `json:"needed"`
}

func decodeVersion1(data []byte) ([]*savedWorkload, error) {
	var saved savedHistory[savedWorkloadV1]
	if err := versioned.Unmarshal(data, &saved, &saved.Version, 1); err != nil {
		return nil, err
	}
	if err := saved.verify(data, func() ([]byte, error) { return json.Marshal(saved.Workloads) }); err != nil {
		return nil, err
	}
	workloads := make([]*savedWorkload, len(saved.Workloads))
	for i, old := range saved.Workloads {
		w := &savedWorkload{Namespace: old.Namespace, Name: old.Name}
		for _, o := range old.Overrides {
			w.Overrides = append(w.Overrides, override(o))
		}
		for j := range old.Containers {
			w.Containers = append(w.Containers, old.Containers[j].upgrade())
		}
		workloads[i] = w
	}
	return workloads, nil
}

// upgrade converts to the current version, and derives the fields that version 1 lacks.
func (old *savedUsageV1) upgrade() savedUsage {
	cpuTimes := savedRange{old.FirstCPU, old.LastCPU}
	saved := savedUsage{
		Name: old.Name,
		CPU:  savedResource{old.CPU, cpuTimes, old.CPUSamples},
		// Version 1 counted only CPU samples, which normally come with memory samples.
		Memory: savedResource{old.Memory, cpuTimes, old.CPUSamples},
		Recent: savedRecent{
			Latest: old.Latest, FirstMemory: old.FirstMemory, Today: old.Today,
			DailyPeaks: old.DailyPeaks, MeanSum: old.MeanSum, MeanWeight: old.MeanWeight,
		},
	}
	// The mean's weight is a decayed count of the memory samples, so there were at least that many.
	if memorySamples := truncate(old.MeanWeight); memorySamples > old.CPUSamples || len(old.Memory.Weights) == 0 {
		saved.Memory.Samples, saved.Memory.Times = memorySamples, rangeSince(old.FirstMemory, old.Latest)
	}
	var highestSample int64
	for _, pod := range old.Pods {
		highestSample = max(highestSample, pod.Peak)
		// Any sample since the container's first may have been counted, so the ranges start there.
		saved.Pods = append(saved.Pods, savedPod{Name: pod.Name, State: savedPodState{
			CPU: rangeSince(old.FirstCPU, pod.LastCPU), Memory: rangeSince(old.FirstMemory, pod.LastMemory),
			LastOOM: pod.LastOOM, Window: savedWindow{pod.WindowEnd, pod.Counted}, Peak: pod.Peak,
		}})
	}
	for _, oom := range old.OOMs {
		saved.OOMs = append(saved.OOMs, savedOOM{Time: oom.Time, Failed: oom.Failed, Needed: oom.Needed})
	}
	if len(old.OOMs) == 0 { // Otherwise the daily peaks include sizes that failed.
		for _, peak := range old.DailyPeaks {
			highestSample = max(highestSample, truncate(float64(peak)))
		}
	}
	saved.Recent.HighestMemory = rollingMax{period: old.Today / daysPerWeek, current: highestSample}
	return saved
}

// rangeSince returns the range from first to last, which is empty if either is zero.
func rangeSince(first, last time.Time) savedRange {
	if first.IsZero() || last.IsZero() {
		return savedRange{}
	}
	return savedRange{first, last}
}
