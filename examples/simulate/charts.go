package main

import (
	"html/template"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-analyze/charts"
)

// palette has cool and warm colours in turn, so that spot can be warm in every chart.
var palette = []string{"#2166ac", "#e08214", "#67a9cf", "#fdc86e", "#009e73", "#b2182b", "#5e3c99", "#8c510a"}

// A chart is some series that share a unit.
type chart struct {
	Title, Unit string
	Lines       []line
	stacked     bool
	// SVG is drawn for one view. It holds only numbers and times, and none of the user's text.
	SVG template.HTML
}

type line struct {
	Name   string
	values series
	// Color is an index into the palette.
	Color int
}

func newLinePair(cool string, coolValues series, warm string, warmValues series) []line {
	return []line{{cool, coolValues, 0}, {warm, warmValues, 1}}
}

func (r *record) listCharts() []chart {
	var nodes, memory []line
	for color, isSpot := range []bool{false, true} {
		for _, g := range r.spec.Groups {
			if g.Spot == isSpot {
				nodes, color = append(nodes, line{g.Name, *r.nodes[g.Name], color % len(palette)}), color+2
			}
		}
	}
	for i, w := range r.spec.Workloads {
		memory = append(memory, line{w.Name, r.memory[i], i % len(palette)})
	}
	return []chart{
		{Title: "Load", Unit: "requests a second", Lines: newLinePair("offered", r.load, "dropped", r.dropped)},
		{Title: "Replicas", Unit: "ready pods", stacked: true, Lines: newLinePair(onDemand, r.onDemandPods, spot, r.spotPods)},
		{Title: "Nodes", stacked: true, Lines: nodes},
		{Title: "Pending pods", Unit: "waiting for a node", stacked: true, Lines: newLinePair(onDemand, r.onDemandPending, spot, r.spotPending)},
		{Title: "Cost", Unit: "dollars an hour", stacked: true, Lines: newLinePair(onDemand, r.onDemandCost, spot, r.spotCost)},
		{Title: "CPU", Unit: "cores", Lines: newLinePair("on the nodes", r.allocatableCPU, "requested", r.requestedCPU)},
		{Title: "Memory request", Unit: "MiB a pod", Lines: memory},
		{Title: "Add-on memory", Unit: "MiB", Lines: []line{{addonName, r.addonMemory, 0}}},
	}
}

// A window is the ticks that a chart shows, as a whole number of steps between labels.
type window struct {
	start      time.Time // of the run
	from       int
	step       time.Duration
	stepsShown int
}

// newWindow covers at least the given ticks, with labels at round times.
func newWindow(start time.Time, from, until int) window {
	const maxSteps = 8
	w := window{start: start}
	for _, minutes := range []time.Duration{1, 5, 15, 30, 60, 180, 360, 720, 1440, 2 * 1440, 4 * 1440, 7 * 1440, 14 * 1440, 28 * 1440} {
		w.step = minutes * time.Minute
		first := start.Add(time.Duration(from) * tick).Truncate(min(w.step, day))
		w.from = int(first.Sub(start) / tick)
		perStep := int(w.step / tick)
		if w.stepsShown = (until - w.from + perStep - 1) / perStep; w.stepsShown <= maxSteps {
			break
		}
	}
	return w
}

func (w window) label(ticks int) string {
	at := w.start.Add(time.Duration(ticks) * tick).Round(time.Minute)
	switch {
	case w.step > day:
		return at.Format("2 Jan")
	case w.step == day, w.step >= 6*time.Hour && at.Hour() == 0:
		return at.Format("Mon 2")
	}
	return at.Format("15:04")
}

// downsample reduces a chart's lines to about a point for each pixel. Each point is the highest of its
// ticks, or in a stack the tick with the highest total, so that no brief peak is lost.
func (c chart) downsample(w window) (values [][]float64, labels []string, highest float64) {
	perStep := int(w.step / tick)
	pointsPerStep := min(perStep, 480/w.stepsShown)
	values = make([][]float64, len(c.Lines))
	for point := range w.stepsShown*pointsPerStep + 1 {
		from, until := w.from+point*perStep/pointsPerStep, w.from+(point+1)*perStep/pointsPerStep
		labels = append(labels, w.label(from))
		from, until = max(from, 0), min(until, len(c.Lines[0].values))
		if from >= until {
			if until <= 0 {
				for i := range values {
					values[i] = append(values[i], charts.GetNullValue())
				}
			}
			continue
		}
		peakTick, total := c.findHighestTotal(from, until)
		for i, l := range c.Lines {
			value := float64(l.values[peakTick])
			if !c.stacked {
				value = float64(slices.Max(l.values[from:until]))
				total = value
			}
			values[i], highest = append(values[i], value), max(highest, total)
		}
	}
	// A label stands to the right of its mark, where the last has no room.
	labels[len(labels)-1] = ""
	return values, labels, highest
}

func (c chart) findHighestTotal(from, until int) (peakTick int, highest float64) {
	highest = -1
	for at := from; at < until; at++ {
		var total float64
		for _, l := range c.Lines {
			total += float64(l.values[at])
		}
		if total > highest {
			peakTick, highest = at, total
		}
	}
	return peakTick, highest
}

func (c *chart) draw(w window) error {
	values, labels, highest := c.downsample(w)
	// The value axis goes up in at most five steps of 1, 2 or 5 times a power of ten.
	highest = max(highest, 1)
	step := math.Pow(10, math.Floor(math.Log10(highest/5)))
	for _, factor := range []float64{2, 2.5, 2} {
		if highest > 5*step || step < 1 {
			step *= factor
		}
	}
	steps := math.Ceil(highest / step)

	var colors []charts.Color
	for _, l := range c.Lines {
		colors = append(colors, charts.ColorFromHex(palette[l.Color]))
	}
	if c.stacked {
		values = append(values, []float64{0}) // or a least value under 1 takes the axis below zero
	}
	font := charts.FontStyle{FontSize: 9}
	options := charts.NewLineChartOptionWithData(values)
	options.Theme = charts.MakeTheme(charts.ThemeOption{
		SeriesColors: colors, BackgroundColor: charts.ColorWhite, TextColor: charts.ColorFromHex("#57606a"),
		AxisStrokeColor: charts.ColorFromHex("#8c959f"), AxisSplitLineColor: charts.ColorFromHex("#e6e9ed"),
	})
	options.Padding = charts.NewBox(0, 10, 6, 0)
	options.StackSeries, options.FillOpacity = &c.stacked, 215
	options.LineStrokeWidth, options.Symbol = 1.4, charts.Symbol{Shape: charts.SymbolNone}
	if c.stacked {
		options.LineStrokeWidth = 0.01 // or an empty layer would draw its line over those below
	}
	options.XAxis = charts.XAxisOption{Labels: labels, LabelCount: w.stepsShown + 1, BoundaryGap: new(false), LabelFontStyle: font}
	options.YAxis = []charts.YAxisOption{{Min: new(0.0), Max: new(steps * step), LabelCount: int(steps) + 1, LabelFontStyle: font, ValueFormatter: formatAxisValue}}

	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: 500, Height: 170})
	if err := painter.LineChart(options); err != nil {
		return err
	}
	svg, err := painter.Bytes()
	c.SVG = template.HTML(svg)
	return err
}

func formatAxisValue(value float64) string {
	switch {
	case value >= 1e6:
		return strconv.FormatFloat(value/1e6, 'f', -1, 32) + "M"
	case value >= 1e3:
		return strconv.FormatFloat(value/1e3, 'f', -1, 32) + "k"
	}
	return strconv.FormatFloat(value, 'f', -1, 32)
}
