package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"
)

func TestReport_EscapesNames(t *testing.T) {
	for _, name := range []string{"<script>", `"></style></svg><script>alert(1)</script><img src=x onerror=alert(1)>`, "a&amp;b\x1b[2J"} {
		text := editScenario("web", fmt.Sprintf("%q", name), "cheap", fmt.Sprintf("%q", name), "days: 0.25", "days: 0.1") + "spotOutages: [{after: 1h, lasts: 20m}]"
		report := filepath.Join(t.TempDir(), "report.html")
		stdout, stderr, code := runWith(text, "-scenario", "-", "-report", report, "-o", "json")
		require.Zero(t, code, stderr)
		assert.NotContains(t, stdout, "<")
		assert.NotContains(t, stdout+stderr, "\x1b")

		page, err := os.ReadFile(report)
		require.NoError(t, err)
		document, err := html.Parse(strings.NewReader(string(page)))
		require.NoError(t, err)
		shownIn := map[string]bool{}
		for node := range document.Descendants() {
			if node.Type == html.TextNode && node.Data == name {
				shownIn[node.Parent.Parent.Attr[0].Val] = true
			}
			if node.Type == html.ElementNode {
				require.NotContains(t, []string{"script", "img", "link", "iframe"}, node.Data)
			}
			for _, attribute := range node.Attr {
				require.NotRegexp(t, "^(on.*|src|href)$", attribute.Key)
			}
		}
		assert.Subset(t, shownIn, map[string]bool{"legend": true, byVPA: true, byBalancer: true, byNodeGroup: true})
	}
}

func TestReport_ListsEveryDecision(t *testing.T) {
	r := simulateScenario(t, editScenario("low: 5000", "low: 1000", "days: 0.25", "days: 0.5")+"spotOutages: [{after: 1h, lasts: 1h}]", sampleStart.Add(17*time.Hour+7*time.Second))
	page, err := r.renderReport("", "")
	require.NoError(t, err)
	require.NotEmpty(t, r.Decisions)
	assert.Equal(t, len(r.Decisions), strings.Count(string(page), "<li "))
	assert.Equal(t, 3*len(r.listCharts()), strings.Count(string(page), "<svg "))
	assert.Contains(t, string(page), "Tuesday 3 March")
}

func TestChart_DownsamplingKeepsBriefPeaks(t *testing.T) {
	low, high := make(series, ticksIn(7)), make(series, ticksIn(7))
	// The run starts at noon, so this is Thursday at 00:00:15, three of the eight days shown.
	low[ticksIn(2.5)+1], high[ticksIn(2.5)+2] = 5, 7
	start := sampleStart.Add(12 * time.Hour)
	for stacked, expectedLow := range map[bool]float64{false: 5, true: 0} {
		values, labels, highest := chart{stacked: stacked, Lines: newLinePair("", low, "", high)}.downsample(newWindow(start, 0, len(low)))
		peak := slices.Index(values[1], 7)
		assert.Equal(t, 7.0, highest)
		assert.Equal(t, expectedLow, values[0][peak])
		assert.Equal(t, "Thu 5", labels[peak])
		assert.Equal(t, 3*(len(labels)-1)/8, peak)
	}
}
