package solver

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/lp"
)

// activateViolatedLimits adds to activeLimits those that the LP's solution exceeds, and reports
// whether there were any.
func (r *relaxation) activateViolatedLimits() bool {
	previousCount := len(r.activeLimits)
	if len(r.limits) == 0 || previousCount >= maxActiveLimits {
		return false
	}
	totalUsage := map[int]float64{}
	for b, binCount := range r.program.Solution {
		for _, usage := range r.bins[b].limitUsage {
			totalUsage[usage.Index] += binCount * float64(usage.Amount)
			isViolated := totalUsage[usage.Index] > float64(r.remaining.limitSlack[usage.Index])
			if isViolated && !slices.Contains(r.activeLimits, usage.Index) {
				r.activeLimits = append(r.activeLimits, usage.Index)
			}
		}
	}
	return len(r.activeLimits) > previousCount
}

// addLimitRows adds a row to program for each active limit. Column generation uses it for its LP too.
func (r *relaxation) addLimitRows(program *lp.Program) {
	for _, limit := range r.activeLimits {
		r.limitRows[limit] = program.AddCapacityRow(1)
	}
}

// limitRowScale is the divisor that makes the right-hand side of the limit's row 1.
func (r *relaxation) limitRowScale(limit int) float64 {
	return float64(max(1, r.remaining.limitSlack[limit]))
}

// appendLimitEntries appends the coefficients of bin in the limit rows.
func (r *relaxation) appendLimitEntries(column []lp.Entry, bin int) []lp.Entry {
	for _, usage := range r.bins[bin].limitUsage {
		if row := r.limitRows[usage.Index]; row != noRow {
			column = append(column, lp.Entry{Row: row, Coefficient: float64(usage.Amount) / r.limitRowScale(usage.Index)})
		}
	}
	return column
}

// readLimitDuals stores in limitDuals the non-negative price of one unit of each active limit.
func (r *relaxation) readLimitDuals(program *lp.Program, limitDuals []float64) {
	for _, limit := range r.activeLimits {
		limitDuals[limit] = max(0, -program.Dual(r.limitRows[limit])) / r.limitRowScale(limit)
	}
}

// computeLagrangianCost returns the price of bin, plus weight times its limit usage priced at limitDuals.
func (m *model) computeLagrangianCost(bin int, limitDuals []float64, weight float64) float64 {
	cost := m.bins[bin].price
	for _, usage := range m.bins[bin].limitUsage {
		cost += weight * limitDuals[usage.Index] * float64(usage.Amount)
	}
	return cost
}
