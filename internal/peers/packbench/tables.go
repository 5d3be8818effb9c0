package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/internal/peers/report"
)

// smallScale is an everyday burst: 200 pods.
const smallScale = 0.02

func (b *bench) peers(ctx context.Context) error {
	var full, small []input
	for _, name := range b.scenarios {
		for _, seed := range b.seeds {
			in, err := b.generate(name, cmp.Or(b.scale, 1), seed)
			full = append(full, in)
			if err == nil && b.scale == 0 && slices.Contains([]string{"services", "gpu", "spread"}, name) {
				in, err = b.generate(name, smallScale, seed)
				small = append(small, in)
			}
			if err != nil {
				return err
			}
		}
	}
	return b.compare(ctx, append(full, small...))
}

// compare prints each contender's row as soon as it has it, and then the ratios.
func (b *bench) compare(ctx context.Context, inputs []input) error {
	b.table(fmt.Sprintf("Side by side (%s, %d CPUs, cap %v)", runtime.Version(), runtime.GOMAXPROCS(0), b.limit),
		"Scenario", "Contender", "Time", "Allocated", "Cost, $/h", "New nodes", "Pods left over")
	var summary, realised [][]string
	for _, in := range inputs {
		var ours result
		var peers []result
		for _, contender := range b.contenders {
			j := job{Contender: contender, Dir: in.dir, Realise: slices.Contains(b.realised, in.name)}
			if contender != us {
				j.Cap = b.limit
			}
			measured, err := j.measure(ctx)
			if err != nil {
				return err
			}
			b.row(append([]string{in.label, contender}, measured.cells()...)...)
			if contender == us {
				ours = measured
			} else {
				peers = append(peers, measured)
			}
			if j.Realise {
				realised = append(realised, append([]string{in.label, contender}, measured.realisedCells(ours)...))
			}
		}
		if ours.Outcome != nil {
			summary = append(summary, append([]string{in.label}, ratios(ours, peers)...))
		}
	}
	b.filledTable(summary, "Ratios", "Scenario", "Faster peer's time ÷ ours", "Leaner peer's bytes ÷ ours", "Our cost against the cheaper peer's", "Lower bound, $/h", "Our cost against the bound")
	b.filledTable(realised, "Planned and realised cost, $/h", "Scenario", "Contender", "Planned",
		"Realised in file order", "Against the bound", "Rounds", "Realised shuffled", "Against the bound", "Rounds")
	return nil
}

func ratios(ours result, peers []result) []string {
	speed, memory, cost := report.Absent, report.Absent, report.Absent
	if len(peers) > 0 {
		fastest := slices.MinFunc(peers, func(a, b result) int { return cmp.Compare(a.Time, b.Time) })
		leanest := slices.MinFunc(peers, func(a, b result) int { return cmp.Compare(a.Bytes, b.Bytes) })
		speed, memory = fastest.over()+report.Times(fastest.Time, ours.Time), leanest.over()+report.Times(leanest.Bytes, ours.Bytes)
	}
	// Only plans that place the same number of pods have costs that compare.
	var costs []float64
	for _, peer := range peers {
		if peer.Outcome != nil && peer.Outcome.UnplacedCount == ours.Outcome.UnplacedCount {
			costs = append(costs, peer.Outcome.Cost)
		}
	}
	if len(costs) > 0 {
		cost = report.Excess(ours.Outcome.Cost, slices.Min(costs))
	}
	return []string{speed, memory, cost, report.Dollars(ours.Outcome.LowerBound), report.Excess(ours.Outcome.Cost, ours.Outcome.LowerBound)}
}

func (b *bench) growth(ctx context.Context) error {
	if !slices.Contains(b.contenders, us) {
		return nil
	}
	b.table("binpack at ten times the size", "Scenario", "Time", "At ten times", "Ratio", "Allocated", "At ten times", "Ratio", "Cost against the bound at ten times")
	for _, name := range b.scenarios {
		for _, seed := range b.seeds {
			label, usual, err := b.alone(ctx, name, cmp.Or(b.scale, 1), seed)
			if err != nil {
				return err
			}
			_, large, err := b.alone(ctx, name, 10*cmp.Or(b.scale, 1), seed)
			if err != nil {
				return err
			}
			b.row(label, report.Duration(usual.Time), report.Duration(large.Time), report.Times(large.Time, usual.Time),
				report.Size(usual.Bytes), report.Size(large.Bytes), report.Times(large.Bytes, usual.Bytes), report.Excess(large.Outcome.Cost, large.Outcome.LowerBound))
		}
	}
	return nil
}

func (b *bench) alone(ctx context.Context, name string, scale float64, seed uint64) (label string, measured result, err error) {
	in, err := b.generate(name, scale, seed)
	if err == nil {
		measured, err = job{Contender: us, Dir: in.dir}.measure(ctx)
	}
	return in.label, measured, err
}

func (b *bench) optima(ctx context.Context) error {
	if b.data == "" || !slices.Contains(b.contenders, us) {
		return nil
	}
	instances, err := scenario.ReadSolved(b.data)
	if err != nil {
		return err
	}
	b.table(fmt.Sprintf("%d instances with a known optimum", len(instances)), "Packer", "Bins", "Over the optima in total", "Mean of ratios", "Solved optimally", "Time")
	var bins []int
	for _, instance := range instances {
		bins = append(bins, instance.BestHeuristic)
	}
	b.row(score("best of the paper's heuristics", instances, bins, report.Absent)...)
	for _, effort := range []float64{1, b.effort} {
		var spent time.Duration
		for i, instance := range instances {
			var took time.Duration
			if bins[i], took, err = solve(ctx, instance, effort); err != nil {
				return fmt.Errorf("%s at Effort %g: %w", instance.Name, effort, err)
			}
			spent += took
		}
		b.row(score(fmt.Sprintf("binpack, Effort %g", effort), instances, bins, report.Duration(spent))...)
	}
	return nil
}

func solve(ctx context.Context, instance *scenario.Solved, effort float64) (bins int, took time.Duration, err error) {
	decide := prepareBinpack(&instance.Scenario, binpack.Config{Effort: effort})
	start := time.Now()
	finish, err := decide(ctx)
	took = time.Since(start)
	if err != nil {
		return 0, 0, err
	}
	outcome, err := finish(ctx)
	switch {
	case err != nil:
	case outcome.UnplacedCount > 0:
		err = fmt.Errorf("%d items were left over", outcome.UnplacedCount)
	case outcome.LowerBound > float64(instance.Optimum)+1e-6:
		err = fmt.Errorf("the lower bound %g is above the optimum %d", outcome.LowerBound, instance.Optimum)
	}
	return len(outcome.NewNodeGroups), took, err
}

func score(packer string, instances []*scenario.Solved, bins []int, took string) []string {
	var used, needed, optimal int
	var sumOfRatios float64
	for i, instance := range instances {
		used, needed = used+bins[i], needed+instance.Optimum
		sumOfRatios += float64(bins[i]) / float64(instance.Optimum)
		if bins[i] == instance.Optimum {
			optimal++
		}
	}
	return []string{packer, fmt.Sprint(used), report.Excess(float64(used), float64(needed)), report.Excess(sumOfRatios, float64(len(instances))), fmt.Sprint(optimal), took}
}
