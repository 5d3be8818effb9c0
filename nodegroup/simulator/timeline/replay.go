package timeline

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// SampleInterval is the interval of a report's samples and of the lower bound.
const SampleInterval = 30 * time.Minute

// Report holds the results of a replay after its warm-up.
type Report struct {
	simulator.Results
	// Samples has the cumulative results at the end of each SampleInterval. The last interval may be shorter.
	Samples []Sample
}

// Sample holds the results from the end of the warm-up to the end of Interval.
type Sample struct {
	Interval
	simulator.Results
}

// measuredIntervals yields the sample intervals after the warm-up.
func (t *Timeline) measuredIntervals() iter.Seq[Interval] {
	return func(yield func(Interval) bool) {
		for start := t.Warmup; start < t.Duration; start += SampleInterval {
			if !yield(Interval{start, min(start+SampleInterval, t.Duration)}) {
				return
			}
		}
	}
}

// Replay runs the autoscaler for the whole timeline. cluster must come from [Timeline.NewCluster],
// and its clock must not have advanced.
func (t *Timeline) Replay(ctx context.Context, cluster *simulator.Cluster, autoscaler simulator.Autoscaler) (*Report, error) {
	if cluster == nil {
		return nil, errors.New("cluster is nil")
	}
	if err := cluster.Run(ctx, autoscaler, t.Warmup); err != nil {
		return nil, err
	}
	report := &Report{}
	for interval := range t.measuredIntervals() {
		if err := cluster.Run(ctx, autoscaler, interval.End-interval.Start); err != nil {
			return nil, err
		}
		report.Results = cluster.Results()
		report.Samples = append(report.Samples, Sample{interval, report.Results})
	}
	return report, nil
}
