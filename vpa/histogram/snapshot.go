package histogram

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// SnapshotVersion is the version that [Histogram.Snapshot] writes.
const SnapshotVersion = 1

// A Snapshot is everything that a histogram holds, apart from its [Buckets].
// It round-trips through JSON without loss.
type Snapshot struct {
	Version  int           `json:"version"`
	HalfLife time.Duration `json:"halfLifeNanos,omitempty"`
	// A sample taken at Reference counts in Weights at its own weight.
	Reference time.Time `json:"reference,omitzero"`
	// Weights[i] belongs to bucket First+i.
	First   int       `json:"first,omitempty"`
	Weights []float64 `json:"weights,omitempty"`
	// Total is the sum of Weights, with the rounding of the order they came in.
	Total float64 `json:"total,omitempty"`
}

// Snapshot returns a copy of the histogram's state.
func (h *Histogram) Snapshot() Snapshot {
	s := Snapshot{Version: SnapshotVersion, HalfLife: h.halfLife}
	if low, high := h.findNonEmptyRange(math.SmallestNonzeroFloat64); low < high {
		s.Reference = time.Unix(0, h.reference).UTC()
		s.First, s.Weights, s.Total = h.first+low, slices.Clone(h.weights[low:high]), h.total
	}
	return s
}

// Restore returns the histogram that a snapshot was taken of. The buckets must
// be those that it had.
func Restore(buckets *Buckets, s Snapshot) (Histogram, error) {
	if s.Version != SnapshotVersion {
		return Histogram{}, fmt.Errorf("version: %d must be %d", s.Version, SnapshotVersion)
	}
	h, err := New(buckets, s.HalfLife)
	if err != nil {
		return Histogram{}, err
	}
	for i, weight := range s.Weights {
		if !(weight >= 0 && weight <= MaxWeight*MaxWeight) {
			return Histogram{}, fmt.Errorf("weights[%d]: %v must be from 0 to %v", i, weight, MaxWeight*MaxWeight)
		}
	}
	// Rounding to a half-life can put the reference a little outside the times of samples.
	const slack = int64(MaxHalfLife / time.Second)
	switch total := sum(s.Weights); {
	case !(math.Abs(s.Total-total) <= 1e-6*total):
		return Histogram{}, fmt.Errorf("total: %v is not the sum of the weights, %v", s.Total, total)
	case total == 0:
		return h, nil
	case s.First < 0 || s.First > buckets.Len()-len(s.Weights):
		return Histogram{}, fmt.Errorf("first: from %d, %d weights do not fit %d buckets", s.First, len(s.Weights), buckets.Len())
	case s.Reference.Unix() < -slack || s.Reference.Unix() > maxUnixSeconds+slack:
		return Histogram{}, fmt.Errorf("reference: %v must be from 1970 to 2199", s.Reference)
	}
	h.reference, h.first, h.weights, h.total = s.Reference.UnixNano(), s.First, slices.Clone(s.Weights), s.Total
	return h, nil
}
