package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/autoscale/autoscale/vpa"
)

// maxPointsPerQuery is the number of steps in one range query. Prometheus rejects over 11,000. At 720,
// a query of up to 69,000 containers also stays within its default limit of 50 million samples.
const maxPointsPerQuery = 720

// formatMatcher quotes value. PromQL's string literals have Go's escapes.
func formatMatcher(label, operator, value string) string {
	return label + operator + strconv.Quote(value)
}

// formatSelector returns a series selector with the matchers and [Config.MatchLabels].
func (s *Source) formatSelector(metric string, matchers ...string) string {
	matchers = slices.Clone(matchers)
	for _, label := range slices.Sorted(maps.Keys(s.config.MatchLabels)) {
		matchers = append(matchers, formatMatcher(label, "=", s.config.MatchLabels[label]))
	}
	return metric + "{" + strings.Join(matchers, ",") + "}"
}

// formatQuery returns the query for one resource of the pods that match podPattern. It aggregates with
// max, because a sum would double the usage where two jobs scrape the same kubelet.
func (s *Source) formatQuery(resource vpa.Resource, namespace, podPattern string) string {
	config := &s.config
	matchers := []string{
		formatMatcher(config.NamespaceLabel, "=", namespace),
		formatMatcher(config.PodLabel, "=~", podPattern),
		// These are the pod's total and its sandbox.
		formatMatcher(config.ContainerLabel, "!=", ""),
		formatMatcher(config.ContainerLabel, "!=", "POD"),
	}
	// The maximum over a step includes the memory peaks between two steps.
	function, metric, window := "max_over_time", config.MemoryMetric, config.Step
	if resource == vpa.CPU {
		function, metric, window = "rate", config.CPUMetric, config.RateWindow
	}
	return fmt.Sprintf("max by (%s, %s) (%s(%s[%s]))",
		config.PodLabel, config.ContainerLabel, function, s.formatSelector(metric, matchers...), model.Duration(window))
}

// splitRange divides the lookback before now into ranges of at most maxPointsPerQuery steps. Times are
// multiples of the step, so that a later call returns the same samples.
func (s *Source) splitRange(now time.Time) []prometheusv1.Range {
	step := s.config.Step
	last := now.Truncate(step)
	first := last.Add(step - s.config.Lookback.Truncate(step))
	var ranges []prometheusv1.Range
	for start := first; !start.After(last); start = start.Add(maxPointsPerQuery * step) {
		length := min((maxPointsPerQuery-1)*step, last.Sub(start))
		ranges = append(ranges, prometheusv1.Range{Start: start, End: start.Add(length), Step: step})
	}
	return ranges
}

// A point is a sample of the series at seriesIndex in a [batch].
type point struct {
	time        model.Time
	amount      int64
	seriesIndex int
}

// A batch holds the samples of one range.
type batch struct {
	// series holds a sample without Time and Amount for each series.
	series []Sample
	points []point
}

// streamSamples calls handle for the samples of the pods that match podPattern, oldest first. It keeps
// one range in memory at a time.
func (s *Source) streamSamples(ctx context.Context, owners *ownerIndex, podPattern string, now time.Time, handle func(Sample) error) error {
	for _, timeRange := range s.splitRange(now) {
		var samples batch
		for _, resource := range [...]vpa.Resource{vpa.CPU, vpa.Memory} {
			matrix, err := s.queryRange(ctx, s.formatQuery(resource, owners.namespace, podPattern), timeRange)
			if err != nil {
				return fmt.Errorf("query %s usage in namespace %q: %w", resource, owners.namespace, err)
			}
			for _, stream := range matrix {
				pod := string(stream.Metric[model.LabelName(s.config.PodLabel)])
				container := string(stream.Metric[model.LabelName(s.config.ContainerLabel)])
				samples.addSeries(Sample{Workload: owners.findWorkload(pod), Pod: pod, Container: container, Resource: resource}, stream.Values)
			}
		}
		if err := samples.emitInTimeOrder(handle); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) queryRange(ctx context.Context, query string, timeRange prometheusv1.Range) (model.Matrix, error) {
	value, warnings, _, err := s.api.QueryRange(ctx, query, timeRange)
	if err := checkResponse(warnings, err); err != nil {
		return nil, err
	}
	matrix, ok := value.(model.Matrix)
	if !ok || slices.Contains(matrix, nil) {
		return nil, fmt.Errorf("expected a matrix of series, got %T", value)
	}
	return matrix, nil
}

// addSeries converts values from cores or bytes. It skips those that are NaN, negative or above [vpa.MaxAmount].
func (b *batch) addSeries(series Sample, values []model.SamplePair) {
	scale := [...]float64{vpa.CPU: 1000, vpa.Memory: 1}[series.Resource]
	for _, pair := range values {
		if amount := float64(pair.Value) * scale; amount >= 0 && amount <= vpa.MaxAmount {
			b.points = append(b.points, point{time: pair.Timestamp, amount: int64(math.Round(amount)), seriesIndex: len(b.series)})
		}
	}
	b.series = append(b.series, series)
}

func (b *batch) emitInTimeOrder(handle func(Sample) error) error {
	slices.SortFunc(b.points, func(p, q point) int {
		return cmp.Or(cmp.Compare(p.time, q.time), cmp.Compare(p.seriesIndex, q.seriesIndex))
	})
	for _, p := range b.points {
		sample := b.series[p.seriesIndex]
		sample.Time, sample.Amount = p.time.Time().UTC(), p.amount
		if err := handle(sample); err != nil {
			return err
		}
	}
	return nil
}
