package solver_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/solver"
)

// isFeasibleBin is the reference implementation of the constraints on one bin.
func isFeasibleBin(p *solver.Problem, bin int, items []int) bool {
	residual, counters := slices.Clone(p.Bins[bin].Capacity), map[int]int64{}
	for _, i := range items {
		for d, size := range p.Items[i].Size {
			residual[d] -= size
		}
		for _, increment := range p.Items[i].Increments {
			counters[increment.Index] += increment.Amount
		}
	}
	for _, i := range items {
		if !p.Items[i].Allowed.Has(bin) || slices.ContainsFunc(p.Items[i].MaxCounts, func(c solver.Usage) bool { return counters[c.Index] > c.Amount }) {
			return false
		}
	}
	return slices.Min(residual) >= 0
}

func isWithinLimits(p *solver.Problem, bins []int) bool {
	slack := slices.Clone(p.Limits)
	for _, bin := range bins {
		for _, usage := range p.Bins[bin].LimitUsage {
			slack[usage.Index] -= usage.Amount
			if slack[usage.Index] < 0 {
				return false
			}
		}
	}
	return true
}

// computeOptimum returns the lowest cost by exhaustive search, or +Inf if p is infeasible.
func computeOptimum(p *solver.Problem) float64 {
	var copies []int
	for i, item := range p.Items {
		copies = append(copies, slices.Repeat([]int{i}, item.Count)...)
	}
	best := math.Inf(1)
	var assignCopy func(next int, bins []int, packedBins [][]int, cost float64)
	assignCopy = func(next int, bins []int, packedBins [][]int, cost float64) {
		if cost >= best || !isWithinLimits(p, bins) {
			return
		}
		if next == len(copies) {
			best = cost
			return
		}
		for index, packed := range packedBins {
			packedBins[index] = append(slices.Clip(packed), copies[next])
			if isFeasibleBin(p, bins[index], packedBins[index]) {
				assignCopy(next+1, bins, packedBins, cost)
			}
			packedBins[index] = packed
		}
		for bin := range p.Bins {
			if packed := []int{copies[next]}; isFeasibleBin(p, bin, packed) {
				assignCopy(next+1, append(slices.Clip(bins), bin), append(slices.Clip(packedBins), packed), cost+p.Bins[bin].Price)
			}
		}
	}
	assignCopy(0, nil, nil, 0)
	return best
}

func drawProblem(drawInt func(low, high int) int, maxItems, maxCopies int) *solver.Problem {
	p := &solver.Problem{Limits: []int64{int64(drawInt(1, maxItems*maxCopies)), int64(drawInt(1, 3*maxItems*maxCopies))}}
	for range drawInt(1, 4) {
		bin := solver.Bin{Capacity: []int64{int64(drawInt(4, 30)), int64(drawInt(4, 30))}, Price: float64(drawInt(0, 20))}
		if limit := drawInt(0, 4); limit < 2 {
			bin.LimitUsage = []solver.Usage{{Index: limit, Amount: int64(1 + limit)}}
		}
		p.Bins = append(p.Bins, bin)
	}
	for range drawInt(1, maxItems) {
		item := solver.Item{Size: []int64{int64(drawInt(1, 12)), int64(drawInt(0, 12))}, Count: drawInt(1, maxCopies), Allowed: bitset.New(len(p.Bins))}
		for b, bin := range p.Bins {
			if drawInt(0, 4) > 0 && item.Size[0] <= bin.Capacity[0] && item.Size[1] <= bin.Capacity[1] {
				item.Allowed.Add(b)
			}
		}
		switch counter := drawInt(0, 1); drawInt(0, 7) {
		case 0:
			item.Increments, item.MaxCounts = []solver.Usage{{Index: counter, Amount: 1}}, []solver.Usage{{Index: counter, Amount: int64(drawInt(1, 2))}}
		case 1:
			item.Increments = []solver.Usage{{Index: counter, Amount: 1}}
		case 2:
			item.MaxCounts = []solver.Usage{{Index: counter}}
		}
		if !item.Allowed.Empty() {
			p.Items = append(p.Items, item)
		}
	}
	return p
}

// verifySolution checks every constraint, and returns the cost and the number of unpacked copies.
func verifySolution(t require.TestingT, p *solver.Problem, solution solver.Solution) (cost float64, unpackedCount int) {
	var bins []int
	packed := make([]int, len(p.Items))
	for _, bin := range solution.PackedBins {
		var items []int
		for _, entry := range bin.Contents {
			items = append(items, slices.Repeat([]int{entry.Item}, entry.Count)...)
			packed[entry.Item] += entry.Count
		}
		require.NotEmpty(t, items)
		require.True(t, isFeasibleBin(p, bin.Bin, items), "%+v", bin)
		bins = append(bins, bin.Bin)
		cost += p.Bins[bin.Bin].Price
	}
	require.True(t, isWithinLimits(p, bins))
	for i, item := range p.Items {
		require.LessOrEqual(t, packed[i], item.Count)
		unpackedCount += item.Count - packed[i]
	}
	return cost, unpackedCount
}

func TestSolve_FeasibleDeterministicAndAboveBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "") }, 12, 40)
		solution := solver.Solve(context.Background(), p, 1)
		cost, unpackedCount := verifySolution(t, p, solution)
		if unpackedCount == 0 {
			require.LessOrEqual(t, solution.Bound, cost)
			require.LessOrEqual(t, solver.Bound(context.Background(), p), cost)
		} else {
			require.True(t, slices.ContainsFunc(p.Bins, func(b solver.Bin) bool { return len(b.LimitUsage) > 0 }), "only limits may cause unpacked items")
		}
		require.Equal(t, solution, solver.Solve(context.Background(), p, 1))
	})
}

func TestSolve_MatchesExhaustiveSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	feasible, suboptimal, incomplete := 0, 0, 0
	for range 1000 {
		p := drawProblem(func(low, high int) int { return low + random.IntN(high-low+1) }, 4, 2)
		best := computeOptimum(p)
		if math.IsInf(best, 1) {
			continue
		}
		solution := solver.Solve(t.Context(), p, 1)
		require.LessOrEqual(t, solution.Bound, best, "%+v", p)
		feasible++
		if cost, unpackedCount := verifySolution(t, p, solution); unpackedCount > 0 {
			incomplete++
		} else if cost > best {
			suboptimal++
		}
	}
	t.Logf("of %d problems, %d solutions were suboptimal and %d incomplete", feasible, suboptimal, incomplete)
	require.Less(t, suboptimal, feasible/50)
	require.Zero(t, incomplete)
}

// With this many items the knapsack only samples them. The one item that requires the last bin type must still be packed.
func TestSolve_ManyDistinctItemsNearBound(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	p := &solver.Problem{Bins: []solver.Bin{
		{Capacity: []int64{8_000, 32_000}, Price: 1.1}, {Capacity: []int64{64_000, 256_000}, Price: 8},
		{Capacity: []int64{64_000, 128_000}, Price: 7}, {Capacity: []int64{1_000, 1_000}, Price: 1},
	}}
	for range 40_000 {
		cpu := 50 + random.Int64N(3_000)
		p.Items = append(p.Items, solver.Item{Size: []int64{cpu, cpu + random.Int64N(5*cpu)}, Count: 1, Allowed: bitset.Set{0b0111}})
	}
	p.Items[20_000] = solver.Item{Size: []int64{1, 1}, Count: 1, Allowed: bitset.Set{0b1000}}
	solution := solver.Solve(t.Context(), p, 1)
	cost, unpackedCount := verifySolution(t, p, solution)
	require.Zero(t, unpackedCount)
	require.Less(t, cost, 1.02*solution.Bound)
}
