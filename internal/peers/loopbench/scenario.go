package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/autoscale/autoscale/internal/cmdutil/timelinefile"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// A scenario is a timeline directory, or else the arguments of the generator.
type scenario struct {
	Directory string
	Kind      timeline.Scenario
	Scale     float64
	Seed      uint64
}

// parseScenarios parses a list such as "diurnal:0.2,jobs:0.5".
func parseScenarios(list string, seed uint64) ([]scenario, error) {
	var scenarios []scenario
	for item := range strings.SplitSeq(list, ",") {
		kind, scaleText, _ := strings.Cut(item, ":")
		scale, err := strconv.ParseFloat(scaleText, 64)
		if err != nil {
			return nil, fmt.Errorf("%q: expected NAME:SCALE, such as diurnal:0.2", item)
		}
		scenarios = append(scenarios, scenario{Kind: timeline.Scenario(kind), Scale: scale, Seed: seed})
	}
	return scenarios, nil
}

// String identifies the scenario in the table and in a results file.
func (s scenario) String() string {
	if s.Directory != "" {
		return filepath.Base(s.Directory)
	}
	return fmt.Sprintf("%s × %g, seed %d", s.Kind, s.Scale, s.Seed)
}

func (s scenario) loadTimeline() (*timeline.Timeline, error) {
	loaded, err := s.readOrGenerate()
	if err != nil {
		return nil, err
	}
	if loaded.SpotInterruptionsPerHour > 0 || len(loaded.SpotOutages) > 0 {
		return nil, errors.New("the peers' adapters do not handle spot interruptions or outages")
	}
	return loaded, nil
}

func (s scenario) readOrGenerate() (*timeline.Timeline, error) {
	if s.Directory != "" {
		return timelinefile.Read(s.Directory)
	}
	return timeline.Generate(s.Kind, s.Seed, s.Scale)
}
