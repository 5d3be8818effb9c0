// Simulate runs all of the library's algorithms together on a virtual clock,
// and writes a report of what they decided.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/timelinefile"
)

const help = `
Usage: simulate [-scenario FILE] [-requests FILE] [-days N] [-report FILE]
       simulate -timeline DIR [-consolidate] [-seed N] [-report FILE]
       simulate -generate diurnal|spot|jobs [-scale N] [-consolidate] [-seed N] [-report FILE]

Simulates a cluster in which load drives hpa, balancer splits the replicas between
spot and on-demand nodes, vpa sizes the pods' memory, nodegroup buys and removes
nodes, and addonresizer sizes an add-on. It prints a summary, and writes an HTML
report with charts and each decision's reason.

With no file it runs a made-up week with a spike and a spot outage, which starts
at -now if that is given. -print-scenario prints it as a start for your own.

-requests takes CSV with the columns
  unix_seconds,requests
in which each row counts the requests until the next. A FILE may be gzipped (.gz),
or - for standard input.

-timeline replays given replica counts under nodegroup alone, and compares the cost
with a lower bound. DIR has timeline.json, groups.json and cluster.json. -generate
replays a synthetic timeline.

The limits are 100 days, 10 million rows, 1 MiB for a row, 100 workloads with
150,000 replicas in all, 50 groups of 5,000 nodes, and 100 spikes and outages.
A timeline may have 100 days and 150,000 replicas.`

//go:embed sample.yaml
var sample []byte

// sampleStart is a Monday.
var sampleStart = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)

func main() {
	os.Exit(cli.Run("simulate", os.Args[1:], os.Stdin, os.Stdout, os.Stderr, run))
}

type options struct {
	scenario, requests, report string
	timeline, generate         string
	days, scale                float64
	seed                       uint64
	consolidate                bool
}

func run(p *cli.Program) error {
	var o options
	p.Flags.StringVar(&o.scenario, "scenario", "", "YAML `file` with the workloads, node groups and outages")
	p.Flags.StringVar(&o.requests, "requests", "", "CSV `file` with a trace to replay in place of the scenario's load")
	p.Flags.StringVar(&o.timeline, "timeline", "", "`directory` with a timeline to replay")
	p.Flags.StringVar(&o.generate, "generate", "", "generate and replay the timeline of this `scenario`: diurnal, spot or jobs")
	p.Flags.StringVar(&o.report, "report", "simulate.html", "`file` to write the report to; empty for none")
	p.Flags.Float64Var(&o.days, "days", 0, "simulate this many days (default: the scenario's, or the whole trace)")
	p.Flags.Float64Var(&o.scale, "scale", 0, "multiply the trace, or the generated workloads, by this `factor` (default: bring a trace's peak to the scenario's load.high)")
	p.Flags.Uint64Var(&o.seed, "seed", 1, "`number` that determines a generated timeline, spot interruptions and the scheduler's ties")
	p.Flags.BoolVar(&o.consolidate, "consolidate", false, "also replace nodes with cheaper ones")
	printScenario := p.Flags.Bool("print-scenario", false, "print the built-in scenario and stop")
	if err := p.Parse(help); err != nil {
		return err
	}
	if *printScenario {
		return p.Write(sample)
	}
	if err := o.validate(); err != nil {
		return err
	}
	if o.timeline != "" || o.generate != "" {
		return runTimeline(context.Background(), p, o)
	}
	return runScenario(context.Background(), p, o)
}

func runScenario(ctx context.Context, p *cli.Program, o options) error {
	var spec scenario
	source, err := p.ReadText(o.scenario, sample, spec.read)
	if err != nil {
		return err
	}
	spec.Consolidate = spec.Consolidate || o.consolidate
	demand, traceName, err := o.readLoad(p, &spec)
	if err != nil {
		return err
	}

	began := time.Now()
	record, err := simulate(ctx, &spec, demand, o.seed, p.Notef)
	if err != nil {
		return err
	}
	took := time.Since(began)
	p.Notef("simulated in %v, %s times faster than real time", took.Round(time.Millisecond), formatInteger(float64(record.End.Sub(record.Start)/max(1, took))))

	if err := p.Print(record.summary, record.printTable); err != nil {
		return err
	}
	return o.writeReport(p, func() ([]byte, error) { return record.renderReport(source, traceName) })
}

// writeReport does not call render if -report is empty.
func (o options) writeReport(p *cli.Program, render func() ([]byte, error)) error {
	if o.report == "" {
		return nil
	}
	page, err := render()
	if err != nil {
		return err
	}
	if err := p.WriteFile(o.report, page); err != nil {
		return err
	}
	p.Notef("the report is in %s", o.report)
	return nil
}

func (o options) validate() error {
	switch {
	case o.timeline != "" && o.generate != "":
		return errors.New("-timeline and -generate exclude each other")
	case o.timeline+o.generate != "" && (o.scenario != "" || o.requests != "" || o.days != 0):
		return errors.New("-scenario, -requests and -days do not apply to a timeline")
	case o.scale != 0 && o.requests == "" && o.generate == "":
		return errors.New("-scale needs -requests or -generate")
	}
	inputs := []string{o.scenario, o.requests}
	if o.timeline != "" {
		for _, name := range []string{timelinefile.TimelineFile, timelinefile.GroupsFile, timelinefile.ClusterFile} {
			inputs = append(inputs, filepath.Join(o.timeline, name))
		}
	}
	// What would fail after a long run, or overwrite its input, is refused before it.
	if _, err := os.Stat(filepath.Dir(o.report)); err != nil {
		return fmt.Errorf("-report: %w", err)
	}
	if report, err := os.Stat(o.report); err == nil {
		for _, path := range inputs {
			if input, err := os.Stat(path); err == nil && os.SameFile(report, input) {
				return fmt.Errorf("-report would overwrite %s", path)
			}
		}
	}
	return cmp.Or(checkRange("-days", cmp.Or(o.days, 1), 0.01, maxDays), checkRange("-scale", o.scale, 0, 1e9))
}

func validateStart(start time.Time) error {
	return checkRange("the year of the start", start.Year(), 1971, 2098)
}

// readLoad returns the scenario's load, or else the trace's and its name.
func (o options) readLoad(p *cli.Program, spec *scenario) (demand load, name string, err error) {
	if o.requests == "" {
		start := p.NowOr(sampleStart).UTC()
		return spec.Load.generate(start, ticksIn(cmp.Or(o.days, spec.Days))), "", validateStart(start)
	}
	var t trace
	name, err = p.ReadText(o.requests, nil, t.read)
	if err != nil {
		return load{}, "", err
	}
	demand = t.load()
	peak := slices.Max(demand.rates)
	if peak < 1e-9 {
		return load{}, "", fmt.Errorf("%s: there are no requests", name)
	}
	scale := cmp.Or(o.scale, spec.Load.High/peak)
	for i := range demand.rates {
		demand.rates[i] *= scale
	}
	p.Notef("%s: a row every %g s, times %s for a peak of %s requests a second", name, t.step, english.Sprintf("%.6g", scale), formatInteger(peak*scale))
	if gaps := t.gaps(); gaps > 0 {
		p.Notef("%s: gaps, in which the last rate holds: %d", name, gaps)
	}
	demand.start = p.NowOr(demand.start).UTC()
	demand.rates = demand.rates[:min(len(demand.rates), ticksIn(cmp.Or(o.days, maxDays)))]
	return demand, name, validateStart(demand.start)
}
