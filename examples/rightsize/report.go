package main

import (
	"fmt"
	"slices"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/vpa"
)

const mebibyte = 1 << 20

// A result omits a resource that had no samples, and PodCount unless pods are grouped.
type result struct {
	Series        string     `json:"series"`
	PodCount      int        `json:"podCount,omitempty"`
	CPUMillicores int64      `json:"cpuMillicores,omitempty"`
	MemoryBytes   int64      `json:"memoryBytes,omitempty"`
	CPUReason     vpa.Reason `json:"cpuReason"`
	MemoryReason  vpa.Reason `json:"memoryReason"`
	Backtest      *scores    `json:"backtest,omitempty"`
}

type scores struct {
	CPU    vpa.Score `json:"cpu"`
	Memory vpa.Score `json:"memory"`
}

func printTable(table *cli.Table, results []result, withBacktest bool) {
	withPods := slices.ContainsFunc(results, func(r result) bool { return r.PodCount > 0 })
	printRow := func(series, podCount, cpu, memory string, scoreCells []any) {
		cells := []any{series, cpu, memory}
		if withPods {
			cells = []any{series, podCount, cpu, memory}
		}
		if withBacktest {
			cells = append(cells, scoreCells...)
		}
		table.Row(cells...)
	}
	printRow("SERIES", "PODS", "CPU", "MEMORY", []any{"CPU OVERRUNS", "CPU SLACK", "MEMORY OVERRUNS", "MEMORY SLACK"})
	var total scores
	hasPodMinimum := false
	for _, r := range results {
		hasPodMinimum = hasPodMinimum || r.CPUReason == vpa.ReasonPodMinimum || r.MemoryReason == vpa.ReasonPodMinimum
		podCount := "-"
		if r.PodCount > 0 {
			podCount = fmt.Sprint(r.PodCount)
		}
		var scoreCells []any
		if withBacktest {
			scoreCells = r.Backtest.formatCells()
			total = scores{total.CPU.Plus(r.Backtest.CPU), total.Memory.Plus(r.Backtest.Memory)}
		}
		cpu := formatSize(r.CPUMillicores, "m", r.CPUReason)
		memory := formatSize((r.MemoryBytes+mebibyte-1)/mebibyte, "Mi", r.MemoryReason)
		printRow(r.Series, podCount, cpu, memory, scoreCells)
	}
	if withBacktest {
		printRow("(all)", "", "", "", total.formatCells())
		table.Linef("")
		table.Linef("After two days of warm-up, a day overruns if its peak is above that day's size.")
		table.Linef("Slack is the fraction of the size that is above the day's 95th percentile.")
	}
	if hasPodMinimum {
		table.Linef("")
		table.Linef("* The minimum for a pod; the series needs less.")
	}
}

func formatSize(amount int64, unit string, reason vpa.Reason) string {
	switch reason {
	case vpa.ReasonNoSamples:
		return "no samples"
	case vpa.ReasonPodMinimum:
		unit += "*"
	}
	return fmt.Sprint(amount, unit)
}

func (s scores) formatCells() (cells []any) {
	for _, score := range []vpa.Score{s.CPU, s.Memory} {
		if score.Days == 0 {
			cells = append(cells, "no days", "-")
		} else {
			cells = append(cells, fmt.Sprintf("%d of %d days", score.Overruns, score.Days), fmt.Sprintf("%.1f%%", 100*score.Slack))
		}
	}
	return cells
}
