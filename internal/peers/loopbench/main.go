// Loopbench runs this library's node autoscaler, Cluster Autoscaler and Karpenter on the same
// simulated cluster, and prints their cost and disruption. docs/benchmarks.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/autoscale/autoscale/internal/peers/childprocess"
	"github.com/autoscale/autoscale/internal/peers/report"
)

const usage = `Usage: loopbench [flags] [DIRECTORY...]

Replays timelines with each contender in turn, and prints a Markdown table. Each DIRECTORY
holds a timeline as "simulate -timeline" reads it; with directories, nothing is generated.

`

// defaultScenarios are those of docs/benchmarks.md.
const defaultScenarios = "diurnal:0.1,jobs:0.1"

type settings struct {
	scenarios   []scenario
	contenders  []string
	resultsPath string
}

func main() {
	serveIfChild()
	report.Main("loopbench", run)
}

func run(ctx context.Context, args []string, out io.Writer) error {
	s, err := parseFlags(args)
	if err != nil {
		return err
	}
	// Report an invalid scenario before minutes are spent on the others.
	for _, scenario := range s.scenarios {
		if _, err := scenario.loadTimeline(); err != nil {
			return fmt.Errorf("%s: %w", scenario, err)
		}
	}
	var results []result
	if s.resultsPath != "" {
		results, err = readResults(s.resultsPath)
		if err != nil {
			return err
		}
	}
	for _, scenario := range s.scenarios {
		for _, contender := range s.contenders {
			measured, err := childprocess.Run[result](ctx, job{Scenario: scenario, Contender: contender})
			if err != nil {
				return fmt.Errorf("%s on %s: %w", contender, scenario, err)
			}
			results = append(results, measured)
			if s.resultsPath == "" {
				continue
			}
			if err := appendResult(s.resultsPath, measured); err != nil {
				return err
			}
		}
	}
	printTable(out, results)
	return nil
}

func parseFlags(args []string) (settings, error) {
	flags := flag.NewFlagSet("loopbench", flag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	scenarioList := flags.String("scenarios", defaultScenarios, "a `list` of NAME:SCALE to generate, where NAME is diurnal or jobs")
	seed := flags.Uint64("seed", 1, "the generator's seed")
	contenderList := flags.String("contenders", strings.Join(listContenderNames(), ","), "a `list` of contenders; if empty, only the results file is printed")
	resultsPath := flags.String("results", "", "append each result to this `file`, and include its earlier results in the table")
	flags.String("data", "", "ignored; make bench passes this `directory` to every benchmark")
	if err := flags.Parse(args); err != nil {
		return settings{}, err
	}

	s := settings{resultsPath: *resultsPath, contenders: strings.FieldsFunc(*contenderList, func(r rune) bool { return r == ',' })}
	for _, name := range s.contenders {
		if _, err := findContender(name); err != nil {
			return settings{}, fmt.Errorf("-contenders: %w", err)
		}
	}
	for _, directory := range flags.Args() {
		s.scenarios = append(s.scenarios, scenario{Directory: directory})
	}
	if len(s.scenarios) > 0 {
		return s, nil
	}
	generated, err := parseScenarios(*scenarioList, *seed)
	if err != nil {
		return settings{}, fmt.Errorf("-scenarios: %w", err)
	}
	s.scenarios = generated
	return s, nil
}
