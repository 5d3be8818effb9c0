package lp

import (
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
)

const (
	// tolerance is the magnitude below which a reduced cost, a pivot element or a variable counts as zero.
	tolerance = 1e-9
	// dropTolerance is the magnitude below which a row's update is only rounding error, and is skipped.
	dropTolerance = 1e-13
	// Degenerate ties make the method stall, so each right-hand side is perturbed by a relative
	// perturbationStep times its row index modulo perturbationPeriod, which keeps it negligible.
	perturbationStep   = 1e-10
	perturbationPeriod = 97
	// basePivots and pivotsPerRow end a solve that cycles. A normal one needs a few pivots for each row.
	basePivots   = 100
	pivotsPerRow = 50

	// auxiliaryID marks a slack, surplus or penalty column.
	auxiliaryID = -1
)

// Program is a linear program and its current basic solution. Call Reset before any other method.
type Program struct {
	columns      []column
	entries      []Entry   // the storage of columns
	basis        []int     // by row, an index in columns
	basicValues  []float64 // by row
	duals        []float64 // by row
	basisInverse []float64 // in row-major order
	direction    []float64 // basisInverse times the entering column
	work         *int
}

type column struct {
	cost       float64
	start, end int // in entries
	id         int
}

// Entry is one coefficient of a sparse column.
type Entry struct {
	Row         int
	Coefficient float64
}

// Reset removes all rows and columns, and keeps their memory. Optimize adds an estimate of its
// running time to *work, in units of a few nanoseconds.
func (p *Program) Reset(work *int) {
	p.columns = p.columns[:0]
	p.entries = p.entries[:0]
	p.basis = p.basis[:0]
	p.basicValues = p.basicValues[:0]
	p.duals = p.duals[:0]
	p.work = work
}

// AddDemandRow adds a row whose sum must be at least demand, and returns its index. Each unit of
// shortfall costs penalty.
func (p *Program) AddDemandRow(demand, penalty float64) int {
	row := p.addRow(demand, penalty)
	p.AddColumn(0, auxiliaryID, Entry{row, -1})
	return row
}

// AddCapacityRow adds a row whose sum must be at most capacity, and returns its index.
func (p *Program) AddCapacityRow(capacity float64) int { return p.addRow(capacity, 0) }

// addRow adds a row, with a basic unit column of the given cost.
func (p *Program) addRow(rightHandSide, cost float64) int {
	row := len(p.basis)
	p.basis = append(p.basis, len(p.columns))
	p.basicValues = append(p.basicValues, rightHandSide*(1+perturbationStep*float64(row%perturbationPeriod)))
	p.duals = append(p.duals, cost)
	p.AddColumn(cost, auxiliaryID, Entry{row, 1})
	return row
}

// RowCount returns the number of rows.
func (p *Program) RowCount() int { return len(p.basis) }

// InitBasis sets the basis inverse to the identity. No row may be added afterwards.
func (p *Program) InitBasis() {
	rowCount := len(p.basis)
	p.direction = resizeAndClear(p.direction, rowCount)
	p.basisInverse = resizeAndClear(p.basisInverse, rowCount*rowCount)
	for row := range rowCount {
		p.basisInverse[row*rowCount+row] = 1
	}
}

func resizeAndClear(buffer []float64, length int) []float64 {
	buffer = slices.Grow(buffer[:0], length)[:length]
	clear(buffer)
	return buffer
}

// AddColumn adds a variable, and copies entries. Solution reports it under id, which must be non-negative.
func (p *Program) AddColumn(cost float64, id int, entries ...Entry) {
	start := len(p.entries)
	p.entries = append(p.entries, entries...)
	p.columns = append(p.columns, column{cost: cost, start: start, end: len(p.entries), id: id})
}

// Dual returns the dual value of row. At an optimum it is non-negative for a demand row, and
// non-positive for a capacity row.
func (p *Program) Dual(row int) float64 { return p.duals[row] }

// ReducedCost returns the change of the objective per unit of a column. The column improves the
// solution if that is negative.
func (p *Program) ReducedCost(cost float64, entries []Entry) float64 {
	for _, entry := range entries {
		cost -= p.duals[entry.Row] * entry.Coefficient
	}
	return cost
}

// Optimize pivots on the most negative reduced cost until there is none, or the work counter
// reaches workLimit. The solution is feasible in either case.
func (p *Program) Optimize(workLimit int) {
	for range basePivots + pivotsPerRow*len(p.basis) {
		if *p.work >= workLimit {
			return
		}
		entering, minReducedCost := -1, -tolerance
		for i := range p.columns {
			c := &p.columns[i]
			if reducedCost := p.ReducedCost(c.cost, p.entries[c.start:c.end]); reducedCost < minReducedCost {
				entering, minReducedCost = i, reducedCost
			}
		}
		*p.work += len(p.columns)/2 + len(p.entries)/4
		if entering < 0 {
			return
		}
		leavingRow, stepLength := p.runRatioTest(p.columns[entering])
		if leavingRow < 0 {
			return
		}
		p.pivot(entering, leavingRow, stepLength, minReducedCost)
	}
}

// runRatioTest computes p.direction. It returns the row whose variable reaches zero first as
// entering increases, and entering's value there. The row is -1 if the program is unbounded.
func (p *Program) runRatioTest(entering column) (leavingRow int, stepLength float64) {
	rowCount := len(p.basis)
	entries := p.entries[entering.start:entering.end]
	leavingRow, stepLength = -1, math.Inf(1)
	for row := range rowCount {
		inverseRow := p.basisInverse[row*rowCount : (row+1)*rowCount]
		element := 0.0
		for _, entry := range entries {
			element += inverseRow[entry.Row] * entry.Coefficient
		}
		p.direction[row] = element
		if element > tolerance {
			// A tie goes to the larger pivot element, for numerical stability.
			ratio := p.basicValues[row] / element
			if ratio < stepLength || ratio == stepLength && element > p.direction[leavingRow] {
				leavingRow, stepLength = row, ratio
			}
		}
	}
	*p.work += rowCount * (1 + len(entries)/4)
	return leavingRow, stepLength
}

// pivot replaces the basic variable of leavingRow by the column at index entering.
func (p *Program) pivot(entering, leavingRow int, stepLength, reducedCost float64) {
	rowCount := len(p.basis)
	pivotRow := p.basisInverse[leavingRow*rowCount : (leavingRow+1)*rowCount]
	pivotElement := p.direction[leavingRow]
	for i := range pivotRow {
		pivotRow[i] /= pivotElement
	}
	for row, element := range p.direction {
		if row != leavingRow && math.Abs(element) > dropTolerance {
			vector.AddScaled(p.basisInverse[row*rowCount:(row+1)*rowCount], pivotRow, -element)
			p.basicValues[row] = max(0, p.basicValues[row]-element*stepLength)
			*p.work += 1 + rowCount/6
		}
	}
	vector.AddScaled(p.duals, pivotRow, reducedCost)
	p.basis[leavingRow] = entering
	p.basicValues[leavingRow] = stepLength
}

// Solution yields the id and value of each variable from AddColumn whose value is positive.
func (p *Program) Solution(yield func(id int, value float64) bool) {
	for row, index := range p.basis {
		id, value := p.columns[index].id, p.basicValues[row]
		if id != auxiliaryID && value > tolerance && !yield(id, value) {
			return
		}
	}
}

// Objective returns the cost of the current solution, including penalties.
func (p *Program) Objective() float64 {
	cost := 0.0
	for row, index := range p.basis {
		cost += p.columns[index].cost * p.basicValues[row]
	}
	return cost
}
