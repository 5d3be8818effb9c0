package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/timelinefile"
	"github.com/autoscale/autoscale/nodegroup/simulator"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// timelineSummary is what -o json prints for a timeline.
type timelineSummary struct {
	Cost                float64 `json:"cost"`
	LowerBound          float64 `json:"lowerBound"`
	Evictions           int     `json:"evictions"`
	NodesLaunched       int     `json:"nodesLaunched"`
	UnavailablePodHours float64 `json:"unavailablePodHours"`
}

// A timelineRun is the result of a timeline between start, which is the end of the warm-up, and end.
type timelineRun struct {
	*timeline.Report
	bound      timeline.LowerBound
	name       string
	start, end time.Time
}

func runTimeline(ctx context.Context, p *cli.Program, o options) error {
	t, name, err := o.loadTimeline()
	if err != nil {
		return err
	}
	start := p.NowOr(sampleStart).UTC()
	if err := validateStart(start); err != nil {
		return err
	}
	c, err := t.NewCluster(simulator.Config{Start: start, Tick: tick, Seed: o.seed})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	autoscaler, err := newNodeAutoscaler(c, o.consolidate)
	if err != nil {
		return err
	}
	run := timelineRun{name: name, start: start.Add(t.Warmup), end: start.Add(t.Duration)}
	p.Notef("replaying %s over %s", formatCount(len(t.Workloads), "workload"), formatSeconds(t.Duration.Seconds()))
	run.Report, err = t.Replay(ctx, c, autoscaler)
	if err != nil {
		return err
	}
	run.bound, err = t.LowerBound(ctx)
	if err != nil {
		return err
	}
	if len(run.Violations) > 0 {
		p.Notef("%s of invariants; the first is %s", formatCount(len(run.Violations), "violation"), run.Violations[0])
	}
	summary := timelineSummary{run.Cost, run.bound.Total, run.Evictions, run.NodesLaunched, run.UnavailablePodHours}
	if err := p.Print(summary, run.printTable); err != nil {
		return err
	}
	return o.writeReport(p, run.renderReport)
}

// loadTimeline returns the timeline of -timeline or -generate, and its name for the report.
func (o options) loadTimeline() (*timeline.Timeline, string, error) {
	if o.timeline != "" {
		t, err := timelinefile.Read(o.timeline)
		return t, filepath.Base(o.timeline), err
	}
	scale := cmp.Or(o.scale, 1)
	t, err := timeline.Generate(timeline.Scenario(o.generate), o.seed, scale)
	if err != nil {
		return nil, "", fmt.Errorf("-generate: %w", err)
	}
	return t, fmt.Sprintf("%s, seed %d, scale %g", o.generate, o.seed, scale), nil
}

func (r timelineRun) listFigures() []figure {
	excess, idle := "no pod is desired at its samples", "no node was launched"
	if r.bound.Total > 0 {
		excess = fmt.Sprintf("the cost differs by %+.1f%%", 100*(r.Cost/r.bound.Total-1))
	}
	if r.Cost > 0 {
		idle = fmt.Sprintf("%.1f%% of it for idle, empty or booting capacity", 100*(1-r.CostByUse.Requested/r.Cost))
	}
	waits := r.PodWaits
	return []figure{
		{"Cost", english.Sprintf("$%.2f", r.Cost), idle},
		{"Lower bound", english.Sprintf("$%.2f", r.bound.Total), excess},
		{"Evictions", formatInteger(float64(r.Evictions)), "and " + formatCount(r.PodsInterrupted, "pod") + " lost with a node"},
		{"Nodes launched", formatInteger(float64(r.NodesLaunched)), formatInteger(r.NodeHours) + " node-hours in all"},
		{"Unavailable pod-hours", english.Sprintf("%.1f", r.UnavailablePodHours), "desired and not ready"},
		{"Wait for a node", formatSeconds(waits.Median.Seconds()), "at the median, and at most " + formatSeconds(waits.Max.Seconds())},
	}
}

func (r timelineRun) printTable(t *cli.Table) { printFigures(t, r.start, r.end, r.listFigures()) }

func (r timelineRun) renderReport() ([]byte, error) {
	charts := r.listCharts()
	if err := drawCharts(charts, newWindow(r.start, 0, len(charts[0].Lines[0].values))); err != nil {
		return nil, err
	}
	return renderPage(page{Period: formatPeriod(r.start, r.end), Timeline: r.name, Figures: r.listFigures(), Views: []view{{Charts: charts}}})
}

func (r timelineRun) listCharts() []chart {
	const blue, orange, lightBlue, yellow, red = 0, 1, 2, 3, 5
	type results = simulator.Results
	var bound series
	for index, sample := range r.Samples {
		bound = appendTicks(bound, sample.Interval, r.bound.HourlyCosts[index])
	}
	single := func(name string, total func(results) float64) []line {
		return []line{{name, r.hourlyRate(total), blue}}
	}
	return []chart{
		{Title: "Cost and lower bound", Unit: "dollars an hour", Lines: newLinePair("lower bound", bound, "cost", r.hourlyRate(func(r results) float64 { return r.Cost }))},
		{Title: "Cost by use", Unit: "dollars an hour", stacked: true, Lines: []line{
			{"requested", r.hourlyRate(func(r results) float64 { return r.CostByUse.Requested }), lightBlue},
			{"idle", r.hourlyRate(func(r results) float64 { return r.CostByUse.Idle }), yellow},
			{"empty nodes", r.hourlyRate(func(r results) float64 { return r.CostByUse.Empty }), orange},
			{"booting", r.hourlyRate(func(r results) float64 { return r.CostByUse.Unregistered }), red},
		}},
		{Title: "Nodes", Lines: single("billed", func(r results) float64 { return r.NodeHours })},
		{Title: "Launches", Unit: "nodes an hour", Lines: single("launched", func(r results) float64 { return float64(r.NodesLaunched) })},
		{Title: "Evictions", Unit: "pods an hour", Lines: single("evicted", func(r results) float64 { return float64(r.Evictions) })},
		{Title: "Unavailable pods", Lines: single("desired and not ready", func(r results) float64 { return r.UnavailablePodHours })},
	}
}

// hourlyRate returns by how much a cumulative result grows in an hour, averaged over each sample's interval.
func (r timelineRun) hourlyRate(total func(simulator.Results) float64) series {
	var rates series
	var previous float64
	for _, sample := range r.Samples {
		current := total(sample.Results)
		rates = appendTicks(rates, sample.Interval, (current-previous)/(sample.End-sample.Start).Hours())
		previous = current
	}
	return rates
}

// appendTicks appends value once for each tick that starts in the interval.
func appendTicks(values series, interval timeline.Interval, value float64) series {
	tickCount := int((interval.End - interval.Start + tick - 1) / tick)
	return append(values, slices.Repeat(series{float32(value)}, tickCount)...)
}
