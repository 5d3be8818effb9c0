package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

// english groups digits.
var english = message.NewPrinter(language.English)

func formatInteger(value float64) string { return english.Sprintf("%.0f", value) }

func formatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}

// formatSeconds writes a duration with no zeros at its end.
func formatSeconds(seconds float64) string {
	text := time.Duration(seconds * float64(time.Second)).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

// A figure is one line of the summary, in the terminal and in the report.
type figure struct{ Name, Value, Remark string }

func (r *record) listFigures() []figure {
	served := 1.0
	if r.Requests > 0 {
		served -= r.DroppedRequests / r.Requests
	}
	var overloaded time.Duration
	for _, dropped := range r.dropped {
		if dropped > 0 {
			overloaded += tick
		}
	}
	return []figure{
		{"Cost", english.Sprintf("$%.2f", r.Cost), english.Sprintf("$%.2f at the peak hourly cost", r.PeakHourlyCost*r.End.Sub(r.Start).Hours())},
		{"Requests served", fmt.Sprintf("%.3f%%", 100*served), "short of pods for " + formatSeconds(overloaded.Seconds())},
		{"Peak", formatCount(r.PeakPods, "pod"), "and " + formatCount(r.PeakNodes, "node")},
		{"CPU requested", fmt.Sprintf("%.1f%%", 100*r.CPURequestedShare), "of what the nodes have"},
		{"Wait for a node", formatSeconds(r.MedianWaitSeconds), fmt.Sprintf("at the median, and at most %s", formatSeconds(r.LongestWaitSeconds))},
		{"Nodes added", formatInteger(float64(r.NodesAdded)), english.Sprintf("%d gone within an hour", r.ShortLivedNodes)},
		{"Evictions", formatInteger(float64(r.DrainEvictions + r.ResizeEvictions)), english.Sprintf("%d to drain, %d to resize", r.DrainEvictions, r.ResizeEvictions)},
	}
}

// A decisionCount counts one algorithm's decisions.
type decisionCount struct {
	By      string
	Count   int
	Reasons string
}

func countDecisions(decisions []decision) (decisionCounts []decisionCount) {
	for _, by := range []string{byHPA, byBalancer, byVPA, byNodeGroup, byAddonResizer, byScenario} {
		total, counts := 0, map[string]float64{}
		for _, d := range decisions {
			if d.By == by {
				total++
				counts[d.Reason]++
			}
		}
		if total > 0 {
			decisionCounts = append(decisionCounts, decisionCount{by, total, formatRanking(counts)})
		}
	}
	return decisionCounts
}

// formatRanking lists reasons with their amounts, the greatest first.
func formatRanking[R ~string](amounts map[R]float64) string {
	var parts []string
	for _, reason := range slices.SortedFunc(maps.Keys(amounts), func(a, b R) int { return cmp.Or(cmp.Compare(amounts[b], amounts[a]), cmp.Compare(a, b)) }) {
		if amounts[reason] > 0.5 {
			parts = append(parts, string(reason)+" "+formatInteger(amounts[reason]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func formatPeriod(start, end time.Time) string {
	const layout = "Mon 2 Jan 2006 15:04"
	return start.Format(layout) + " to " + end.Format(layout) + " UTC"
}

func printFigures(t *cli.Table, start, end time.Time, figures []figure) {
	t.Linef("%s", formatPeriod(start, end))
	t.Linef("")
	for _, f := range figures {
		t.Row(f.Name, f.Value, f.Remark)
	}
}

func (r *record) printTable(t *cli.Table) {
	printFigures(t, r.Start, r.End, r.listFigures())
	t.Linef("")
	t.Row("BY", "DECISIONS", "REASONS")
	for _, count := range countDecisions(r.Decisions) {
		t.Row(count.By, formatInteger(float64(count.Count)), count.Reasons)
	}
	t.Linef("")
	t.Linef("Why nodes were kept, in node-hours: %s", formatRanking(r.KeptNodeHours))
}
