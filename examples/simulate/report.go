package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"path/filepath"
	"slices"
	"time"
)

//go:embed report.html
var pageTemplate string

// A page is what the template shows. html/template escapes all of it but the charts' SVG.
type page struct {
	// Timeline is set instead of Scenario and Trace for a timeline, whose report lists no decisions.
	Period, Scenario, Trace, Timeline string
	Kept                              string
	Figures                           []figure
	Views                             []view
	Counts                            []decisionCount
	Days                              []decisionGroup
	Palette                           []string
}

// A view is the charts over one part of the run.
type view struct {
	Name, When string
	Charts     []chart
}

// A decisionGroup is the decisions of one day, or of one hour of it.
type decisionGroup struct {
	Name      string
	Decisions []decision
	Hours     []decisionGroup
	Counts    []decisionCount
}

func (r *record) renderReport(scenarioName, traceName string) ([]byte, error) {
	views, err := r.drawViews()
	if err != nil {
		return nil, err
	}
	days := groupDecisions(r.Decisions, day, "Monday 2 January")
	for i := range days {
		days[i].Hours = groupDecisions(days[i].Decisions, time.Hour, "15:04")
	}
	return renderPage(page{
		Period: formatPeriod(r.Start, r.End), Scenario: baseName(scenarioName), Trace: baseName(traceName),
		Kept: formatRanking(r.KeptNodeHours), Figures: r.listFigures(), Views: views, Counts: countDecisions(r.Decisions), Days: days,
	})
}

// renderPage returns one HTML file, which has no script and loads nothing.
func renderPage(p page) ([]byte, error) {
	p.Palette = palette
	t, err := template.New("").Funcs(template.FuncMap{
		"number": func(n int) string { return formatInteger(float64(n)) },
	}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = t.Execute(&out, p)
	return out.Bytes(), err
}

// baseName keeps local directory names out of a report that may be shared.
func baseName(path string) string {
	_, name := filepath.Split(path)
	return name
}

// drawViews shows the whole run, and close-ups of what is only a few pixels wide in it.
func (r *record) drawViews() ([]view, error) {
	const hour, maxOutages = int(time.Hour / tick), 3
	type part struct {
		name            string
		at, from, until int
	}
	ticks := len(r.load)
	parts := []part{{"Whole run", -1, 0, ticks}}
	if ticks > 6*hour {
		peak := slices.Index(r.load, slices.Max(r.load))
		parts = append(parts, part{"Highest load", peak, peak - hour, peak + 2*hour})
		for _, outage := range r.spec.SpotOutages {
			if from := int(outage.After.Duration / tick); from < ticks && len(parts) < 2+maxOutages {
				parts = append(parts, part{"Spot outage", from, from - hour, from + int(outage.Lasts.Duration/tick) + 2*hour})
			}
		}
	}
	views := make([]view, len(parts))
	for i, p := range parts {
		views[i] = view{Name: p.name, Charts: r.listCharts()}
		if p.at >= 0 {
			views[i].When = r.Start.Add(time.Duration(p.at) * tick).Format("Mon 2 Jan 15:04")
		}
		if err := drawCharts(views[i].Charts, newWindow(r.Start, max(0, p.from), min(ticks, p.until))); err != nil {
			return nil, err
		}
	}
	return views, nil
}

func drawCharts(charts []chart, w window) error {
	for i := range charts {
		if err := charts[i].draw(w); err != nil {
			return fmt.Errorf("draw the chart %q: %w", charts[i].Title, err)
		}
	}
	return nil
}

// groupDecisions divides decisions, which are in order of time, by intervals of the given length.
func groupDecisions(decisions []decision, length time.Duration, layout string) (groups []decisionGroup) {
	for len(decisions) > 0 {
		start := decisions[0].Time.Truncate(length)
		n, _ := slices.BinarySearchFunc(decisions, start.Add(length), func(d decision, end time.Time) int { return d.Time.Compare(end) })
		groups = append(groups, decisionGroup{Name: start.Format(layout), Decisions: decisions[:n], Counts: countDecisions(decisions[:n])})
		decisions = decisions[n:]
	}
	return groups
}
