package main

import (
	"fmt"
	"slices"

	"github.com/autoscale/autoscale/internal/peers/report"
)

func (b *bench) table(title string, columns ...string) { report.Table(b.out, title, columns...) }

func (b *bench) filledTable(rows [][]string, title string, columns ...string) {
	if len(rows) > 0 {
		b.table(title, columns...)
	}
	for _, cells := range rows {
		b.row(cells...)
	}
}

func (b *bench) row(cells ...string) { report.Row(b.out, cells...) }

func (r result) cells() []string {
	cells := []string{r.over() + report.Duration(r.Time), r.over() + report.Size(r.Bytes)}
	if r.Outcome == nil {
		return append(cells, "stopped", report.Absent, report.Absent)
	}
	return append(cells, report.Dollars(r.Outcome.Cost), fmt.Sprint(len(r.Outcome.NewNodeGroups)), fmt.Sprint(r.Outcome.UnplacedCount))
}

// realisedCells takes the lower bound from our result, if there is one.
func (r result) realisedCells(ours result) []string {
	cells, bound := []string{"stopped"}, 0.0
	if r.Outcome != nil {
		cells[0] = report.Dollars(r.Outcome.Cost)
	}
	if ours.Outcome != nil {
		bound = ours.Outcome.LowerBound
	}
	for _, realised := range r.Realised {
		rounds := fmt.Sprint(realised.Rounds)
		if realised.UnplacedCount > 0 {
			rounds += fmt.Sprintf(", and %d pods left over", realised.UnplacedCount)
		}
		cells = append(cells, report.Dollars(realised.Cost), report.Excess(realised.Cost, bound), rounds)
	}
	return append(cells, slices.Repeat([]string{"stopped", report.Absent, report.Absent}, 2-len(r.Realised))...)
}

func (r result) over() string {
	if r.Over {
		return "over "
	}
	return ""
}
