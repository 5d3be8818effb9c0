package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"slices"
	"time"

	"github.com/go-analyze/charts"

	"github.com/autoscale/autoscale/hpa"
)

const (
	minutesPerDay = int(day / time.Minute)
	// maxChartPoints is about one point for every two pixels.
	maxChartPoints = 480
	loadColor      = "#9aa4af"
)

// policyColors are in the order of the results.
var policyColors = []string{"#e08214", "#2166ac"}

//go:embed report.html
var reportTemplate string

// A chart draws series of one value a minute.
type chart struct {
	Title, Note string
	Series      []series
	// SVG holds only numbers and times, and none of the user's text.
	SVG template.HTML

	fromMinute, toMinute int
}

type series struct {
	Name, Color string
	values      []float64
}

func renderReport(traceName string, options *backtestOptions, trace *hpa.Trace, results []policyResult) ([]byte, error) {
	from, to := int((trace.WarmUp+time.Minute-1)/time.Minute), len(trace.Loads)
	needed := make([]float64, to)
	var totalLoad float64
	for minute := from; minute < to; minute++ {
		needed[minute] = trace.Loads[minute] / trace.PodCapacity
		totalLoad += trace.Loads[minute]
	}
	replicas, unserved := []series{{"load, in pods", loadColor, needed}}, []series{}
	for i, result := range results {
		counts, cumulative := make([]float64, to), make([]float64, to)
		var sum float64
		for minute := from; minute < to && totalLoad > 0; minute++ {
			sum += max(0, trace.Loads[minute]-float64(result.serving[minute])*trace.PodCapacity)
			cumulative[minute] = 100 * sum / totalLoad
		}
		for minute, count := range result.Replicas {
			counts[minute] = float64(count)
		}
		replicas = append(replicas, series{result.Policy, policyColors[i], counts})
		unserved = append(unserved, series{result.Policy, policyColors[i], cumulative})
	}

	peakMinute := from + slices.Index(trace.Loads[from:], slices.Max(trace.Loads[from:]))
	peakFrom := max(from, min(peakMinute-minutesPerDay/2, to-minutesPerDay))
	pageCharts := []chart{
		{Title: "Load and replicas", Note: "the scored period", Series: replicas, fromMinute: from, toMinute: to},
		{Title: "Load and replicas", Note: "the day around the highest load", Series: replicas, fromMinute: peakFrom, toMinute: min(to, peakFrom+minutesPerDay)},
		{Title: "Unserved requests", Note: "cumulative, in percent of all scored requests", Series: unserved, fromMinute: from, toMinute: to},
	}
	for i := range pageCharts {
		if err := pageCharts[i].draw(trace.Start); err != nil {
			return nil, err
		}
	}

	functions := template.FuncMap{"percent": func(digits int, fraction float64) string { return fmt.Sprintf("%.*f%%", digits, 100*fraction) }}
	page, err := template.New("report").Funcs(functions).Parse(reportTemplate)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = page.Execute(&out, struct {
		TraceName                string
		ScoredDays               float64
		PodCapacity, MaxUnserved float64
		Startup, HPAWindow       time.Duration
		HPATarget                int
		Results                  []policyResult
		Charts                   []chart
	}{
		traceName, float64(to-from) / float64(minutesPerDay), options.podCapacity, options.maxUnserved,
		options.startup, options.hpaWindow, options.hpaTarget, results, pageCharts,
	})
	return out.Bytes(), err
}

// draw sets SVG. Each point is the highest value of its minutes, so that no brief peak is lost.
func (c *chart) draw(start time.Time) error {
	minutesPerPoint := (c.toMinute - c.fromMinute + maxChartPoints - 1) / maxChartPoints
	layout := "2 Jan"
	if c.toMinute-c.fromMinute <= 7*minutesPerDay {
		layout = "2 Jan 15:04"
	}
	var labels []string
	for minute := c.fromMinute; minute < c.toMinute; minute += minutesPerPoint {
		labels = append(labels, start.Add(time.Duration(minute)*time.Minute).Format(layout))
	}
	values, colors := make([][]float64, len(c.Series)), make([]charts.Color, len(c.Series))
	var highest float64
	for i, s := range c.Series {
		colors[i] = charts.ColorFromHex(s.Color)
		for minutes := range slices.Chunk(s.values[c.fromMinute:c.toMinute], minutesPerPoint) {
			values[i] = append(values[i], slices.Max(minutes))
		}
		highest = max(highest, slices.Max(values[i]))
	}
	tickStep, tickCount := chooseTicks(highest)

	font := charts.FontStyle{FontSize: 9}
	options := charts.NewLineChartOptionWithData(values)
	options.Theme = charts.MakeTheme(charts.ThemeOption{
		SeriesColors: colors, BackgroundColor: charts.ColorWhite, TextColor: charts.ColorFromHex("#57606a"),
		AxisStrokeColor: charts.ColorFromHex("#8c959f"), AxisSplitLineColor: charts.ColorFromHex("#e6e9ed"),
	})
	options.Padding = charts.NewBox(0, 10, 10, 0)
	options.LineStrokeWidth, options.Symbol = 1.3, charts.Symbol{Shape: charts.SymbolNone}
	options.XAxis = charts.XAxisOption{Labels: labels, LabelCount: min(7, len(labels)), BoundaryGap: new(false), LabelFontStyle: font}
	options.YAxis = []charts.YAxisOption{{
		Min: new(0.0), Max: new(tickStep * float64(tickCount)), LabelCount: tickCount + 1, LabelFontStyle: font,
		ValueFormatter: func(value float64) string { return fmt.Sprintf("%.6g", value) },
	}}
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: 1100, Height: 260})
	if err := painter.LineChart(options); err != nil {
		return err
	}
	svg, err := painter.Bytes()
	c.SVG = template.HTML(svg)
	return err
}

// chooseTicks covers highest in at most five steps of 1, 2 or 5 times a power of ten.
func chooseTicks(highest float64) (step float64, count int) {
	const maxCount, minRange = 5, 0.01
	highest = max(highest, minRange)
	step = math.Pow(10, math.Floor(math.Log10(highest/maxCount)))
	for _, factor := range []float64{2, 2.5, 2} {
		if highest > maxCount*step {
			step *= factor
		}
	}
	return step, int(math.Ceil(highest / step))
}
