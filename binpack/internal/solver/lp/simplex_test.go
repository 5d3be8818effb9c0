package lp_test

import (
	"maps"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/binpack/internal/solver/lp"
)

const delta = 1e-6

// newProgram returns: minimize 3x + 5y subject to x + y >= 10 with a penalty of 100, and x <= 4.
func newProgram() (program *lp.Program, demandRow, capacityRow int) {
	program = new(lp.Program)
	program.Reset(new(0))
	demandRow = program.AddDemandRow(10, 100)
	capacityRow = program.AddCapacityRow(4)
	program.InitBasis()
	program.AddColumn(3, 0, lp.Entry{Row: demandRow, Coefficient: 1}, lp.Entry{Row: capacityRow, Coefficient: 1})
	program.AddColumn(5, 1, lp.Entry{Row: demandRow, Coefficient: 1})
	return program, demandRow, capacityRow
}

func TestOptimize_FindsPrimalAndDualOptimum(t *testing.T) {
	program, demandRow, capacityRow := newProgram()
	program.Optimize(math.MaxInt)
	assert.InDeltaMapValues(t, map[int]float64{0: 4, 1: 6}, maps.Collect(program.Solution), delta)
	assert.InDelta(t, 42, program.Objective(), delta)
	assert.InDelta(t, 5, program.Dual(demandRow), delta)
	assert.InDelta(t, -2, program.Dual(capacityRow), delta)
}

func TestOptimize_ContinuesAfterAddColumn(t *testing.T) {
	program, demandRow, _ := newProgram()
	program.Optimize(math.MaxInt)
	column := []lp.Entry{{Row: demandRow, Coefficient: 2}}
	assert.InDelta(t, -6, program.ReducedCost(4, column), delta)
	program.AddColumn(4, 2, column...)
	program.Optimize(math.MaxInt)
	assert.InDeltaMapValues(t, map[int]float64{2: 5}, maps.Collect(program.Solution), delta)
	assert.InDelta(t, 20, program.Objective(), delta)
}

func TestOptimize_StopsAtWorkLimit(t *testing.T) {
	program, _, _ := newProgram()
	program.Optimize(1)
	assert.InDelta(t, 3*4+100*6, program.Objective(), delta, "after one pivot, the shortfall costs the penalty")
}
