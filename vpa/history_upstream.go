package vpa

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/vpa/histogram"
)

const (
	upstreamVersion = "v3"
	// upstreamScale is what the heaviest bucket is written as.
	upstreamScale = 10000
	// maxUpstreamBuckets is above the count of either resource.
	maxUpstreamBuckets = 192
)

// An UpstreamCheckpoint reads and writes the JSON of a
// VerticalPodAutoscalerCheckpoint, which holds one container's history.
type UpstreamCheckpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   UpstreamCheckpointSpec   `json:"spec"`
	Status UpstreamCheckpointStatus `json:"status"`
}

// UpstreamCheckpointSpec says whose history a checkpoint holds.
type UpstreamCheckpointSpec struct {
	VPAObjectName string `json:"vpaObjectName,omitempty"`
	ContainerName string `json:"containerName,omitempty"`
}

// UpstreamCheckpointStatus is the history in a checkpoint.
type UpstreamCheckpointStatus struct {
	LastUpdateTime    metav1.Time       `json:"lastUpdateTime"`
	Version           string            `json:"version,omitempty"`
	CPUHistogram      UpstreamHistogram `json:"cpuHistogram"`
	MemoryHistogram   UpstreamHistogram `json:"memoryHistogram"`
	FirstSampleStart  metav1.Time       `json:"firstSampleStart"`
	LastSampleStart   metav1.Time       `json:"lastSampleStart"`
	TotalSamplesCount int64             `json:"totalSamplesCount,omitempty"`
}

// An UpstreamHistogram shares TotalWeight among buckets in proportion to BucketWeights.
type UpstreamHistogram struct {
	ReferenceTimestamp metav1.Time    `json:"referenceTimestamp"`
	BucketWeights      map[int]uint32 `json:"bucketWeights,omitempty"`
	TotalWeight        float64        `json:"totalWeight,omitempty"`
}

// Export returns an autoscaler's history as upstream's checkpoints, one for
// each container, written at now.
//
// The format is lossy. Weights keep four digits, CPU below 10m is one bucket,
// and OOMs and daily peaks survive only in the histogram. Prefer [History.Save].
func (h *History) Export(autoscaler types.NamespacedName, now time.Time) []UpstreamCheckpoint {
	w := h.workloads[autoscaler]
	if w == nil {
		return nil
	}
	checkpoints := make([]UpstreamCheckpoint, len(w.containers))
	for i, u := range w.containers {
		checkpoints[i] = UpstreamCheckpoint{
			TypeMeta:   metav1.TypeMeta{APIVersion: "autoscaling.k8s.io/v1", Kind: "VerticalPodAutoscalerCheckpoint"},
			ObjectMeta: metav1.ObjectMeta{Namespace: autoscaler.Namespace, Name: autoscaler.Name + "-" + u.name},
			Spec:       UpstreamCheckpointSpec{VPAObjectName: autoscaler.Name, ContainerName: u.name},
			Status: UpstreamCheckpointStatus{
				LastUpdateTime:    metav1.NewTime(now),
				Version:           upstreamVersion,
				CPUHistogram:      exportHistogram(CPU, u.histograms[CPU].Snapshot()),
				MemoryHistogram:   exportHistogram(Memory, u.histograms[Memory].Snapshot()),
				FirstSampleStart:  metav1.NewTime(toTime(u.counts[CPU].first)),
				LastSampleStart:   metav1.NewTime(toTime(u.counts[CPU].last)),
				TotalSamplesCount: u.counts[CPU].count,
			},
		}
	}
	return checkpoints
}

// bucketOffset is our index of upstream's bucket 0, or of the top of it.
func bucketOffset(r Resource) int {
	if r == CPU {
		return extraCPUBuckets
	}
	return 0
}

func exportHistogram(r Resource, s histogram.Snapshot) UpstreamHistogram {
	weights, first := s.Weights, s.First-bucketOffset(r)
	// All that is below upstream's bucket 0 goes into it.
	for ; first < 0 && len(weights) > 1; weights, first = weights[1:], first+1 {
		weights[1] += weights[0]
	}
	maxWeight, filled := 0.0, 0
	for _, weight := range weights {
		if weight > 0 {
			maxWeight, filled = max(maxWeight, weight), filled+1
		}
	}
	exported := UpstreamHistogram{ReferenceTimestamp: metav1.NewTime(s.Reference), BucketWeights: make(map[int]uint32, filled), TotalWeight: s.Total}
	for i, weight := range weights {
		if scaled := uint32(math.Round(weight * (upstreamScale / maxWeight))); scaled > 0 {
			exported.BucketWeights[max(0, first+i)] = scaled
		}
	}
	return exported
}

// Import adds the history in one of upstream's checkpoints to what is known of
// its container, so import each checkpoint once. Upstream's half-lives must have
// been this history's. After an error nothing has changed.
func (h *History) Import(checkpoint *UpstreamCheckpoint) error {
	if err := h.checkInitialized(); err != nil {
		return err
	}
	if checkpoint == nil {
		return errors.New("checkpoint: required")
	}
	status := &checkpoint.Status
	imported, err := h.readUpstream(checkpoint)
	if err != nil {
		return fmt.Errorf("checkpoint %s/%s: %w", checkpoint.Namespace, checkpoint.Name, err)
	}
	_, u, err := h.findOrAddUsage(&ContainerID{Namespace: checkpoint.Namespace, Autoscaler: checkpoint.Spec.VPAObjectName, Container: checkpoint.Spec.ContainerName})
	if err != nil {
		return err
	}
	last := fromTime(cmp.Or(status.LastSampleStart.UTC(), status.LastUpdateTime.UTC()))
	first := last
	if status.TotalSamplesCount > 0 {
		first = status.FirstSampleStart.UnixNano()
		u.counts[CPU].add(timeRange{first, last}, status.TotalSamplesCount)
		// Upstream counts only CPU samples, which normally come with memory samples.
		if !imported[Memory].Empty() {
			u.counts[Memory].add(timeRange{first, last}, status.TotalSamplesCount)
		}
	}
	u.latest = max(u.latest, last)
	if peaks := &imported[Memory]; !peaks.Empty() {
		// Four digits reach back about 14 half-lives, but do not say when the
		// highest peak was. Taking it for every day's errs on the safe side.
		highest := truncate(peaks.Percentile(1))
		u.recent.highestSample.add(last/int64(daysPerWeek*day), highest)
		for at := last; at >= max(first, last-recentDays*int64(day)); at -= int64(day) {
			u.recent.recordPeak(at, highest)
		}
		u.recent.add(last, truncate(peaks.Percentile(0.5)))
	}
	return cmp.Or(u.histograms[CPU].Merge(&imported[CPU]), u.histograms[Memory].Merge(&imported[Memory]))
}

func (h *History) readUpstream(c *UpstreamCheckpoint) (imported [resourceCount]histogram.Histogram, err error) {
	if c.Spec.VPAObjectName == "" || c.Spec.ContainerName == "" {
		return imported, errors.New("spec.vpaObjectName and spec.containerName are required")
	}
	if err := toError(withFieldPrefix("status", c.Status.validate())); err != nil {
		return imported, err
	}
	for r, exported := range [...]UpstreamHistogram{c.Status.CPUHistogram, c.Status.MemoryHistogram} {
		// A reference that far ahead would leave every other sample, past and future, without weight.
		written := max(c.Status.LastSampleStart.Unix(), c.Status.LastUpdateTime.Unix())
		if ahead := exported.ReferenceTimestamp.Sub(time.Unix(written, 0)); ahead > h.halfLives[r]+365*day {
			return imported, fmt.Errorf("status.%sHistogram.referenceTimestamp is over a year after the checkpoint was written", Resource(r))
		}
		imported[r], err = h.importHistogram(Resource(r), exported)
		if err != nil {
			return imported, fmt.Errorf("status.%sHistogram.%w", Resource(r), err)
		}
	}
	return imported, nil
}

func (s *UpstreamCheckpointStatus) validate() field.ErrorList {
	var c validation.Checker
	c.OneOf(nil, "version", s.Version, upstreamVersion)
	validateAmount(&c, "totalSamplesCount", s.TotalSamplesCount)
	if s.TotalSamplesCount == 0 && s.LastSampleStart.IsZero() {
		validateTime(&c, "lastUpdateTime", s.LastUpdateTime.Time)
		return c.Errors
	}
	validateTime(&c, "firstSampleStart", s.FirstSampleStart.Time)
	validateTime(&c, "lastSampleStart", s.LastSampleStart.Time)
	if s.LastSampleStart.Before(&s.FirstSampleStart) {
		c.Add(field.Invalid(field.NewPath("lastSampleStart"), s.LastSampleStart.UTC().String(), "must not be before firstSampleStart"))
	}
	return c.Errors
}

func (h *History) importHistogram(r Resource, exported UpstreamHistogram) (histogram.Histogram, error) {
	var c validation.Checker
	c.InRange(nil, "totalWeight", exported.TotalWeight, 0, histogram.MaxWeight)
	if err := c.Err(); err != nil {
		return histogram.Histogram{}, err
	}
	s := histogram.Snapshot{Version: histogram.SnapshotVersion, HalfLife: h.halfLives[r], Reference: exported.ReferenceTimestamp.Time}
	buckets := h.buckets[r].Len() - bucketOffset(r)
	weights := make([]float64, maxUpstreamBuckets)
	// The sum is exact, so the map's order does not matter.
	low, high, lowest, highest, sum := buckets, 0, 0, 0, 0.0
	for index, weight := range exported.BucketWeights {
		lowest, highest = min(lowest, index), max(highest, index)
		if index >= 0 && index < buckets && weight > 0 {
			weights[index], low, high, sum = float64(weight), min(low, index), max(high, index+1), sum+float64(weight)
		}
	}
	if lowest < 0 || highest >= buckets {
		return histogram.Histogram{}, fmt.Errorf("bucketWeights has bucket %d: must be from 0 to %d", cmp.Or(lowest, highest), buckets-1)
	}
	if sum > 0 {
		s.First, s.Weights, s.Total = bucketOffset(r)+low, make([]float64, high-low), exported.TotalWeight
		for i, weight := range weights[low:high] {
			s.Weights[i] = weight * (exported.TotalWeight / sum)
		}
	}
	restored, err := histogram.Restore(h.buckets[r], s)
	if err != nil {
		return restored, fmt.Errorf("referenceTimestamp: %w", err)
	}
	return restored, nil
}
