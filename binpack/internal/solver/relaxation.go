package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/solver/lp"
	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

const (
	// maxCardinalityRows and maxActiveLimits keep the LP small, since it is solved many times in a
	// pass. Omitting a row only weakens the relaxation.
	maxCardinalityRows = 4
	maxActiveLimits    = 48
	// unpackedPenalty is the cost of leaving one copy unpacked. It far exceeds the highest price, which is 1.
	unpackedPenalty = 100
	// minDemand separates a real demand, which is an integer, from rounding error.
	minDemand = 0.5
	// basePricingRounds and pricingRoundsPerRow stop a solve that does not converge.
	basePricingRounds   = 20
	pricingRoundsPerRow = 4
	// minRelativeGain is above the simplex tolerance, so that a column in the LP is not added again.
	minRelativeGain = 10 * tolerance
	// nearBestGainFraction of the round's best gain is required of a new column. Weaker columns
	// would rarely enter the basis.
	nearBestGainFraction = 0.9
	// fewItemsThreshold is the mean number of copies in a bin below which integrality dominates the waste.
	fewItemsThreshold = 6
	// The LP has many optimal duals, and an extreme one values some items at zero. So values are
	// interpolated toward weightedSizeCost by these weights, more where the relaxation is weak.
	manyItemsSmoothing = 0.1
	fewItemsSmoothing  = 0.5

	noRow = -1
)

// relaxation is the LP relaxation of the residual problem. Bins are opened in fractions, items are
// divisible, and each dimension of a bin may serve any group that is allowed in the bin.
//
// Its dual gives each bin a unit price for each dimension, such that the value of a full bin does
// not exceed its cost. An item's dual value is its lowest price in any allowed bin.
type relaxation struct {
	*solver
	dualSolution
	lastSolveWork int

	program      lp.Program
	demandRows   []int // indexed like remainingItems.demand; noRow for no demand
	activeLimits []int // the limits that have rows
	limitRows    []int // by limit; noRow unless active
	column       []lp.Entry
}

// dualSolution is the result of one solve of the relaxation.
type dualSolution struct {
	itemDuals       []float64 // by item
	itemValues      []float64 // by item: the dual, smoothed with weightedSizeCost
	unitPrices      []float64 // dimensionCount values for each bin
	valueRatios     []float64 // by bin: its value when full over its cost, before unitPrices were normalized
	cardinalityRows []cardinalityRow
	counterDuals    []float64 // by counter: the value of one more bin for its self-limited items
	limitDuals      []float64 // by limit

	fractionalBinCount float64 // in the primal solution
	solvedCopyCount    int     // remainingItems.totalCount at the time of the solve
	fewItemsPerBin     bool
}

// cardinalityRow requires as many bins, of the given types, as the self-limited items of counter need.
type cardinalityRow struct {
	counter, row int
	bins         bitset.Set
}

func (d dualSolution) clone() dualSolution {
	d.itemDuals = slices.Clone(d.itemDuals)
	d.itemValues = slices.Clone(d.itemValues)
	d.unitPrices = slices.Clone(d.unitPrices)
	d.valueRatios = slices.Clone(d.valueRatios)
	d.cardinalityRows = slices.Clone(d.cardinalityRows)
	d.counterDuals = slices.Clone(d.counterDuals)
	d.limitDuals = slices.Clone(d.limitDuals)
	return d
}

func (r *relaxation) init(s *solver) {
	*r = relaxation{
		solver:     s,
		limitRows:  slices.Repeat([]int{noRow}, len(s.limits)),
		demandRows: make([]int, len(s.groups)*s.dimensionCount),
		dualSolution: dualSolution{
			itemDuals:    make([]float64, len(s.items)),
			itemValues:   make([]float64, len(s.items)),
			unitPrices:   make([]float64, len(s.bins)*s.dimensionCount),
			valueRatios:  make([]float64, len(s.bins)),
			counterDuals: make([]float64, s.counterCount),
			limitDuals:   make([]float64, len(s.limits)),
		},
	}
}

func (r *relaxation) saveDuals() dualSolution { return r.clone() }

func (r *relaxation) restoreDuals(saved dualSolution) { r.dualSolution = saved.clone() }

// solve updates the dual solution for the remaining items, and returns a lower bound on their cost.
func (r *relaxation) solve() float64 {
	startWork := r.work
	r.selectCardinalityRows()
	// Most limits never bind, so a limit gets its row only after a solution has violated it.
	r.solveProgram()
	for r.activateViolatedLimits() {
		r.solveProgram()
	}
	r.readSolution()
	r.normalizeDuals()
	r.computeItemValues()
	r.lastSolveWork = r.work - startWork
	return r.computeLowerBound()
}

// selectCardinalityRows selects the counters whose self-limited items require the most bins.
func (r *relaxation) selectCardinalityRows() {
	binsRequired := r.remaining.binsRequired
	rows := r.cardinalityRows[:0]
	for _, i := range r.remaining.active {
		limit := r.items[i].selfLimit
		if !limit.isSet() || binsRequired[limit.counter] <= 1 || findCardinalityRow(rows, limit.counter) != nil {
			continue
		}
		rows = append(rows, cardinalityRow{counter: limit.counter})
		slices.SortStableFunc(rows, func(a, b cardinalityRow) int {
			return cmp.Compare(binsRequired[b.counter], binsRequired[a.counter])
		})
		rows = rows[:min(len(rows), maxCardinalityRows)]
	}
	for i := range rows {
		rows[i].bins = bitset.New(len(r.bins))
	}
	for _, i := range r.remaining.active {
		it := &r.items[i]
		if !it.selfLimit.isSet() || r.remaining.counts[i] <= 0 {
			continue
		}
		if row := findCardinalityRow(rows, it.selfLimit.counter); row != nil {
			row.bins.UnionWith(it.allowedBins)
		}
	}
	r.cardinalityRows = rows
}

func findCardinalityRow(rows []cardinalityRow, counter int) *cardinalityRow {
	for i := range rows {
		if rows[i].counter == counter {
			return &rows[i]
		}
	}
	return nil
}

// solveProgram builds the LP, with every right-hand side scaled to 1, and generates its columns.
func (r *relaxation) solveProgram() {
	program := &r.program
	program.Reset(&r.work)
	penalty := unpackedPenalty * float64(r.remaining.totalCount)
	for index, demand := range r.remaining.demand {
		r.demandRows[index] = noRow
		if demand > minDemand {
			r.demandRows[index] = program.AddDemandRow(1, penalty)
		}
	}
	for i := range r.cardinalityRows {
		r.cardinalityRows[i].row = program.AddDemandRow(1, penalty)
	}
	r.addLimitRows(program)
	program.InitBasis()
	for range basePricingRounds + pricingRoundsPerRow*program.RowCount() {
		if !r.addImprovingColumns() {
			return
		}
		program.Optimize(math.MaxInt)
	}
}

// addImprovingColumns adds the columns with about the highest gain for their price, and reports
// whether there were any.
func (r *relaxation) addImprovingColumns() bool {
	added := false
	threshold := minRelativeGain
	for b := range r.bins {
		if !r.remaining.canOpen(b) {
			continue
		}
		price := r.bins[b].price
		column := r.priceBin(b)
		relativeGain := -r.program.ReducedCost(price, column) / price
		if relativeGain > threshold {
			r.program.AddColumn(price, b, column...)
			added = true
			threshold = max(threshold, relativeGain*nearBestGainFraction)
		}
	}
	return added
}

// priceBin solves the pricing problem of bin b: each dimension goes to the allowed group with the
// highest dual per unit. It updates the bin's unitPrices, and returns a column that is valid until the next call.
func (r *relaxation) priceBin(b int) []lp.Entry {
	column := r.column[:0]
	for d, capacity := range r.bins[b].capacity {
		bestIndex, bestUnitPrice := -1, 0.0
		for group, allowedBins := range r.groups {
			index := group*r.dimensionCount + d
			if r.demandRows[index] == noRow || !allowedBins.Has(b) {
				continue
			}
			unitPrice := r.program.Dual(r.demandRows[index]) / r.remaining.demand[index]
			if bestIndex < 0 || unitPrice > bestUnitPrice {
				bestIndex, bestUnitPrice = index, unitPrice
			}
		}
		r.unitPrices[b*r.dimensionCount+d] = max(bestUnitPrice, 0)
		if bestIndex >= 0 && capacity > 0 {
			column = append(column, lp.Entry{Row: r.demandRows[bestIndex], Coefficient: capacity / r.remaining.demand[bestIndex]})
		}
	}
	for _, row := range r.cardinalityRows {
		if row.bins.Has(b) {
			column = append(column, lp.Entry{Row: row.row, Coefficient: 1 / r.remaining.binsRequired[row.counter]})
		}
	}
	r.work += 4 + len(r.groups)*r.dimensionCount/2
	r.column = r.appendLimitEntries(column, b)
	return r.column
}

// readSolution copies the bin count, and the duals of limits and counters, from the LP.
func (r *relaxation) readSolution() {
	r.fractionalBinCount = 0
	for _, binCount := range r.program.Solution {
		r.fractionalBinCount += binCount
	}
	r.solvedCopyCount = r.remaining.totalCount
	r.fewItemsPerBin = float64(r.solvedCopyCount) < fewItemsThreshold*r.fractionalBinCount
	r.readLimitDuals(&r.program, r.limitDuals)
	clear(r.counterDuals)
	for _, row := range r.cardinalityRows {
		r.counterDuals[row.counter] = max(0, r.program.Dual(row.row)) / r.remaining.binsRequired[row.counter]
	}
}

// normalizeDuals scales the duals so that no bin's value exceeds its cost. That makes them
// feasible, and the lower bound valid, even if the LP was not solved to optimality.
func (r *relaxation) normalizeDuals() {
	for b := range r.bins {
		value := r.sumCounterDuals(b)
		cost := r.computeLagrangianCost(b, r.limitDuals, 1)
		if value > cost && r.remaining.canOpen(b) {
			for _, row := range r.cardinalityRows {
				r.counterDuals[row.counter] *= cost / value
			}
		}
	}
	for b := range r.bins {
		r.priceBin(b)
		unitPrices := r.binUnitPrices(b)
		value := vector.Dot(unitPrices, r.bins[b].capacity)
		cost := max(0, r.computeLagrangianCost(b, r.limitDuals, 1)-r.sumCounterDuals(b))
		r.valueRatios[b] = 0
		if value > 0 && cost > 0 {
			r.valueRatios[b] = min(1, value/cost)
		}
		if value > 0 {
			vector.Scale(unitPrices, cost/value)
		}
	}
}

func (r *relaxation) binUnitPrices(bin int) []float64 {
	return r.unitPrices[bin*r.dimensionCount:][:r.dimensionCount]
}

// sumCounterDuals returns the value that bin contributes to the cardinality rows.
func (r *relaxation) sumCounterDuals(bin int) float64 {
	value := 0.0
	for _, row := range r.cardinalityRows {
		if row.bins.Has(bin) {
			value += r.counterDuals[row.counter]
		}
	}
	return value
}

// computeItemValues sets itemDuals and itemValues for the remaining items.
func (r *relaxation) computeItemValues() {
	smoothing := manyItemsSmoothing
	if r.fewItemsPerBin {
		smoothing = fewItemsSmoothing
	}
	for _, i := range r.remaining.active {
		if r.remaining.counts[i] > 0 {
			dual := r.computeItemDual(i)
			r.itemDuals[i] = dual
			r.itemValues[i] = dual + smoothing*(r.items[i].weightedSizeCost-dual)
		}
	}
	r.work += len(r.remaining.active) * len(r.bins)
}

// computeItemDual returns the lowest price of item i in a bin that can be opened, or 0 if there is none.
func (r *relaxation) computeItemDual(i int) float64 {
	it, size := &r.items[i], r.size(i)
	dual := math.Inf(1)
	for b := range it.allowedBins.All {
		price := vector.Dot(size, r.unitPrices[b*r.dimensionCount:])
		if price < dual && r.remaining.canOpen(b) {
			dual = price
		}
	}
	if math.IsInf(dual, 1) {
		return 0
	}
	if it.selfLimit.isSet() {
		dual += r.counterDuals[it.selfLimit.counter] / float64(it.selfLimit.maxCopies)
	}
	return dual
}
