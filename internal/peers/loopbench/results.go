package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/autoscale/autoscale/internal/peers/report"
)

// readResults decodes a results file, which has one JSON object per line. A missing file has no results.
func readResults(path string) ([]result, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var results []result
	for decoder := json.NewDecoder(file); decoder.More(); {
		var decoded result
		if err := decoder.Decode(&decoded); err != nil {
			return nil, fmt.Errorf("%s: result %d: %w", path, len(results)+1, err)
		}
		results = append(results, decoded)
	}
	return results, nil
}

// appendResult makes one write, so that several processes can share a file.
func appendResult(path string, r result) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

// printTable prints the last result of each contender on each scenario.
func printTable(out io.Writer, results []result) {
	names := listContenderNames()
	compareRows := func(a, b result) int {
		return cmp.Or(
			cmp.Compare(a.Scenario, b.Scenario),
			slices.Index(names, a.Contender)-slices.Index(names, b.Contender),
			cmp.Compare(a.Contender, b.Contender))
	}
	rows := slices.Clone(results)
	slices.Reverse(rows)
	slices.SortStableFunc(rows, compareRows)
	rows = slices.CompactFunc(rows, func(a, b result) bool { return compareRows(a, b) == 0 })

	report.Table(out, "Closed loop", "Scenario", "Contender", "Cost, $", "Over the lower bound", "Evictions", "Unavailable pod-hours", "Nodes launched", "CPU time")
	for _, r := range rows {
		report.Row(out, r.Scenario, r.Contender, report.Dollars(r.Cost), report.Excess(r.Cost, r.LowerBound),
			strconv.Itoa(r.Evictions), fmt.Sprintf("%.1f", r.UnavailablePodHours), strconv.Itoa(r.NodesLaunched),
			report.Duration(time.Duration(r.CPUSeconds*float64(time.Second))))
	}
	for _, r := range rows {
		if r.ViolationCount > 0 {
			fmt.Fprintf(out, "\n%q on %q: %d violated invariants\n", r.Contender, r.Scenario, r.ViolationCount)
		}
	}
}
