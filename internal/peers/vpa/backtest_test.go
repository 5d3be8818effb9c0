package vpa

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"sort"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/logic"

	"github.com/autoscale/autoscale/vpa"
)

// A scoredDay is a day after the warm-up, with what was known at its start.
// The scoring here is written apart from vpa.Backtest, and checks it.
type scoredDay struct {
	series    int
	peak, p95 [2]int64
	// upstream has upstream's percentile for each resource, before margin and floor.
	upstream [2]int64
	// target has upstream's whole recommendation.
	target [2]int64
}

var floors = [...]int64{25, 250 << 20}

// replayUpstream runs the real upstream recommender. With mended, it is spared its fault with samples of zero.
func replayUpstream(t testing.TB, all []series, mended bool) (days []scoredDay) {
	recommender := theirRecommender(0)
	for i, s := range all {
		o, id := newOracle(), vpa.ContainerID{Namespace: namespace, Autoscaler: s.name, Container: "app"}
		theirs := o.addAutoscaler(t, named(s.name))
		o.addContainer(t, id)
		byDay := map[int][]vpa.Sample{}
		for _, sample := range s.samples {
			d := int(sample.Time.Sub(s.samples[0].Time) / day)
			byDay[d] = append(byDay[d], sample)
		}
		for _, d := range slices.Sorted(maps.Keys(byDay)) {
			scored, states := scoredDay{series: i}, aggregates(theirs)
			scored.upstream[vpa.CPU] = int64(logic.NewPercentileCPUEstimator(0.9).GetCPUEstimation(states["app"]))
			scored.upstream[vpa.Memory] = int64(logic.NewPercentileMemoryEstimator(0.9).GetMemoryEstimation(states["app"]))
			target := recommender.GetRecommendedPodResources(states)["app"].Target
			for _, r := range resources {
				var values []int64
				for _, sample := range byDay[d] {
					value := [...]int64{sample.CPUMillicores, sample.MemoryBytes}[r]
					if values = append(values, value); mended && r == vpa.Memory {
						value = max(value, 1)
					}
					require.NoError(t, o.add(id, theirName(r), sample.Time, value))
				}
				slices.Sort(values)
				scored.peak[r], scored.p95[r] = slices.Max(values), values[int(math.Ceil(float64(len(values))*95/100))-1]
				scored.target[r] = int64(target[theirName(r)])
			}
			if d >= 2 {
				days = append(days, scored)
			}
		}
	}
	return days
}

func score(days []scoredDay, r vpa.Resource, target func(*scoredDay) int64) vpa.Score {
	s := vpa.Score{Days: len(days)}
	for i := range days {
		recommended := target(&days[i])
		if days[i].peak[r] > recommended {
			s.Overruns++
		}
		s.Slack += max(0, 1-float64(days[i].p95[r])/float64(recommended)) / float64(len(days))
		s.Recommended += float64(recommended) / float64(len(days))
	}
	return s
}

func asIs(days []scoredDay, r vpa.Resource) vpa.Score {
	return score(days, r, func(d *scoredDay) int64 { return d.target[r] })
}

// raised returns upstream's least margin, in thousandths up to 10, with which its score is enough, and that score.
func raised(days []scoredDay, r vpa.Resource, enough func(vpa.Score) bool) (margin float64, s vpa.Score) {
	at := func(thousandths int) vpa.Score {
		margin = float64(thousandths) / 1000
		return score(days, r, func(d *scoredDay) int64 { return max(floors[r], d.upstream[r]+int64(float64(d.upstream[r])*margin)) })
	}
	s = at(sort.Search(10000, func(thousandths int) bool { return enough(at(thousandths)) }))
	return margin, s
}

// replayOurs returns each series' scores.
func replayOurs(t testing.TB, all []series, estimator vpa.Estimator) (scores [][2]vpa.Score) {
	recommender := newRecommender(t, vpa.RecommenderConfig{Estimator: estimator})
	for _, s := range all {
		backtest, err := vpa.NewBacktest(recommender, vpa.HistoryConfig{})
		require.NoError(t, err)
		for _, sample := range s.samples {
			if err := backtest.Add(s.name, sample); err != nil {
				t.Fatal(err)
			}
		}
		scores = append(scores, [2]vpa.Score{backtest.Scores()[0].CPU, backtest.Scores()[0].Memory})
	}
	return scores
}

func total(scores [][2]vpa.Score, r vpa.Resource) (sum vpa.Score) {
	for _, s := range scores {
		sum = sum.Plus(s[r])
	}
	return sum
}

func bySource(all []series) map[string][]series {
	sources := map[string][]series{}
	for _, s := range all {
		sources[s.source()] = append(sources[s.source()], s)
	}
	return sources
}

// allowedSlack is how much more slack than upstream's the adaptive estimator may have on each public data set.
var allowedSlack = map[string]float64{"g": 0.02, "bb": 0.04}

func printRow(table io.Writer, source string, r vpa.Resource, name string, s vpa.Score) {
	fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%.1f%%\t%.1f%%\t%.4g\n", source, r, name, s.Days, s.Overruns, 100*float64(s.Overruns)/float64(s.Days), 100*s.Slack, s.Recommended)
}

// TestBacktest prints the figures of docs/vpa.md when run with -v.
func TestBacktest(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "series\tresource\trecommender\tdays\toverruns\t\tslack\tmean size")
	sources := bySource(usage(t))
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		all := sources[source]
		theirs, mended := replayUpstream(t, all, false), replayUpstream(t, all, true)
		percentile, adaptive := replayOurs(t, all, vpa.Percentile{}), replayOurs(t, all, vpa.Adaptive{})
		for _, r := range resources {
			row := func(name string, s vpa.Score) { printRow(table, source, r, name, s) }
			expected, actual := asIs(mended, r), total(percentile, r)
			assert.Equal(t, [2]int{expected.Days, expected.Overruns}, [2]int{actual.Days, actual.Overruns})
			assert.InDelta(t, expected.Slack, actual.Slack, 1e-9)
			row("upstream", asIs(theirs, r))
			row("percentile", actual)
			ours := total(adaptive, r)
			row("adaptive", ours)
			margin, rival := raised(mended, r, func(s vpa.Score) bool { return s.Slack >= ours.Slack-1e-9 })
			row(fmt.Sprintf("upstream (zeros mended), same slack, margin %.1f%%", 100*margin), rival)
			margin, rival = raised(mended, r, func(s vpa.Score) bool { return s.Recommended >= ours.Recommended*(1-1e-9) })
			row(fmt.Sprintf("upstream (zeros mended), same size, margin %.1f%%", 100*margin), rival)
		}
		if allowed, public := allowedSlack[source]; public {
			for _, c := range [][2]float64{{0.24, 0.25}, {0.04, 0}} {
				leaner := replayOurs(t, all, vpa.Adaptive{Headroom: &c[0], BurstHeadroom: &c[1]})
				printRow(table, source, vpa.Memory, fmt.Sprint("adaptive, headrooms ", c), total(leaner, vpa.Memory))
			}
			for _, upstream := range []vpa.Score{asIs(theirs, vpa.Memory), asIs(mended, vpa.Memory)} {
				assert.LessOrEqual(t, 2*total(adaptive, vpa.Memory).Overruns, upstream.Overruns, source)
				assert.LessOrEqual(t, total(adaptive, vpa.Memory).Slack, upstream.Slack+allowed, source)
			}
		}
	}
	if testing.Verbose() {
		require.NoError(t, table.Flush())
	}
}

// TestCrossValidation chooses the adaptive estimator's two constants on four
// fifths of the public series, and scores them on the fifth that was left out.
func TestCrossValidation(t *testing.T) {
	if *dataDir == "" {
		t.Skip("needs -data")
	}
	sources := bySource(usage(t))
	upstream, grid := map[string][][2]vpa.Score{}, map[string][][][2]vpa.Score{}
	var constants [][2]float64
	for headroom := 0.16; headroom < 0.41; headroom += 0.04 {
		for burst := 0.0; burst < 0.51; burst += 0.125 {
			constants = append(constants, [2]float64{headroom, burst})
		}
	}
	for source, all := range sources {
		upstream[source] = replayOurs(t, all, vpa.Percentile{})
		for _, c := range constants {
			grid[source] = append(grid[source], replayOurs(t, all, vpa.Adaptive{Headroom: &c[0], BurstHeadroom: &c[1]}))
		}
	}
	for source, ours := range crossValidate(t, constants, grid, upstream) {
		theirs := total(upstream[source], vpa.Memory)
		assert.LessOrEqual(t, 2*ours.Overruns, theirs.Overruns, source)
		assert.LessOrEqual(t, ours.Slack, theirs.Slack+allowedSlack[source], source)
	}
}

// crossValidate picks, for each fold, the constants with the fewest overruns
// relative to upstream's that leave half a point of the allowed slack unused on the other folds.
func crossValidate(t *testing.T, constants [][2]float64, grid map[string][][][2]vpa.Score, upstream map[string][][2]vpa.Score) map[string]vpa.Score {
	const folds = 5
	part := func(scores [][2]vpa.Score, fold int, heldOut bool) (sum vpa.Score) {
		for i, s := range scores {
			if (i%folds == fold) == heldOut {
				sum = sum.Plus(s[vpa.Memory])
			}
		}
		return sum
	}
	heldOut, sources := map[string]vpa.Score{}, slices.Sorted(maps.Keys(grid))
	for fold := range folds {
		best, least := -1, math.Inf(1)
		for i := range constants {
			var cost float64
			for _, source := range sources {
				ours, theirs := part(grid[source][i], fold, false), part(upstream[source], fold, false)
				if cost += float64(ours.Overruns) / float64(theirs.Overruns); ours.Slack > theirs.Slack+allowedSlack[source]-0.005 {
					cost = math.Inf(1)
				}
			}
			if cost < least {
				best, least = i, cost
			}
		}
		require.GreaterOrEqual(t, best, 0, "no constants are within the allowance")
		t.Logf("fold %d chose %.3f", fold, constants[best])
		for _, source := range sources {
			heldOut[source] = heldOut[source].Plus(part(grid[source][best], fold, true))
		}
	}
	for _, source := range sources {
		ours, theirs := heldOut[source], total(upstream[source], vpa.Memory)
		t.Logf("%s held out: %d overruns at %.1f%% slack; percentile has %d at %.1f%%", source, ours.Overruns, 100*ours.Slack, theirs.Overruns, 100*theirs.Slack)
	}
	return heldOut
}
