package solver

import (
	"context"
	"math"
	"math/rand/v2"
)

// The work budget at an effort of 1 is the sum of these terms, each of which pays for one stage.
const (
	baseWork        = 30_000
	workPerGroup    = 15_000 // each group adds rows to the relaxation
	workPerCopy     = 150    // a greedy pass is linear in the copies
	workPerItemPair = 120    // a pivot of column generation is quadratic in the items
	// maxPairedItems caps the quadratic term, since column generation is too slow for more items.
	maxPairedItems = 200
	// maxBudget prevents integer overflow at a very large effort.
	maxBudget = math.MaxInt32 * 1024
)

const (
	// tolerance is the relative difference below which two costs or values count as equal.
	tolerance = 1e-9
	// targetGap is the relative optimality gap, at an effort of 1, at which the search stops:
	// the possible saving no longer justifies the time.
	targetGap = 0.003
	// restartBudgetPercent of the remaining budget goes to restarts, and the rest to the
	// neighborhood search, which refines the best of them.
	restartBudgetPercent = 60
)

// solver is the state of one call of Solve or Bound. Its components reuse their buffers.
type solver struct {
	*model
	ctx    context.Context
	random *rand.Rand
	effort float64
	work   int // done so far
	budget int

	remaining  remainingItems
	relaxation relaxation
	knapsack   knapsack
	greedy     greedy
}

func newSolver(ctx context.Context, problem *Problem, effort float64) *solver {
	s := &solver{model: presolve(problem), ctx: ctx, effort: effort, random: rand.New(rand.NewPCG(1, 2))}
	pairedItems := min(len(s.items), maxPairedItems)
	unscaledBudget := baseWork + workPerGroup*len(s.groups) + workPerCopy*s.copyCount + workPerItemPair*pairedItems*pairedItems
	s.budget = int(min(effort*float64(unscaledBudget), maxBudget))
	s.remaining.init(s.model)
	s.relaxation.init(s)
	s.knapsack.init(s)
	s.greedy.init(s)
	return s
}

// Solve packs the items of problem. effort scales the work budget; the first greedy pass always
// completes. The result is deterministic, unless ctx is canceled, which makes it incomplete.
func Solve(ctx context.Context, problem *Problem, effort float64) Solution {
	s := newSolver(ctx, problem, effort)
	if len(s.items) == 0 {
		return Solution{}
	}
	s.remaining.reset()
	bound := s.relaxation.solve()
	initialDuals := s.relaxation.saveDuals()
	best := s.completePacking(nil, defaultWeights())
	workPerPass := s.work
	if best.unpackedCount > 0 {
		best = selectBetter(best, s.restartGreedy(initialDuals, heuristicWeights{ignorePrices: true}))
	}
	s.budget += s.work // the budget excludes the first packing

	if !s.isNearOptimal(best, bound) && s.shouldGenerateColumns(best) {
		fixed, patternBound := s.generateColumns(best)
		bound = max(bound, patternBound)
		s.relaxation.solve()
		best = selectBetter(best, s.completePacking(fixed, defaultWeights()))
	}

	// With many items in a bin, a restart with other weights gains more than local changes do.
	if !initialDuals.fewItemsPerBin {
		workLimit := s.work + (s.budget-s.work)*restartBudgetPercent/100
		for range s.items {
			if s.isNearOptimal(best, bound) || !s.canContinue(workLimit-workPerPass/2) {
				break
			}
			best = selectBetter(best, s.restartGreedy(initialDuals, drawWeights(s.random)))
		}
	}

	s.relaxation.restoreDuals(initialDuals)
	best = s.searchNeighborhoods(best, bound)
	return Solution{PackedBins: s.postsolve(best.patterns), Bound: s.unscaleBound(bound)}
}

// canContinue reports whether the work is below workLimit and the context is not canceled.
func (s *solver) canContinue(workLimit int) bool { return s.work < workLimit && s.ctx.Err() == nil }

// isNearOptimal reports whether p is complete and within the target gap of bound.
func (s *solver) isNearOptimal(p packing, bound float64) bool {
	return p.unpackedCount == 0 && p.cost <= bound*(1+targetGap/max(1, s.effort))
}

// restartGreedy packs all items again, starting from initialDuals.
func (s *solver) restartGreedy(initialDuals dualSolution, weights heuristicWeights) packing {
	s.remaining.reset()
	s.relaxation.restoreDuals(initialDuals)
	return s.completePacking(nil, weights)
}

// completePacking returns the fixed patterns plus a greedy packing of the remaining items.
func (s *solver) completePacking(fixed []pattern, weights heuristicWeights) packing {
	rest := s.greedy.pack(weights)
	patterns := appendClones(fixed, rest.patterns)
	return packing{patterns: patterns, cost: s.sumPrices(patterns), unpackedCount: rest.unpackedCount}
}
