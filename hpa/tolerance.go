package hpa

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/internal/saturate"
)

// nanoUnitsPerUnit is 1 in billionths, the finest unit of a Quantity.
const nanoUnitsPerUnit = 1_000_000_000

// A tolerance is the fraction of a target, in billionths, that is tolerated on
// each side of it.
type tolerance struct{ down, up int64 }

func toNanoUnits(fraction *resource.Quantity, fallback int64) int64 {
	if fraction == nil {
		return fallback
	}
	return saturate.Scaled(*fraction, resource.Nano)
}

// contains reports whether value, which is not negative, is close enough to goal,
// which is below 2^94. The edges are included.
func (t tolerance) contains(value int64, goal int128) bool {
	gap, allowed := goal.sub(toInt128(value)), min(t.down, nanoUnitsPerUnit)
	if gap.high < 0 {
		gap, allowed = int128{}.sub(gap), t.up
	}
	return !goal.mul(allowed).less(gap.mul(nanoUnitsPerUnit))
}
