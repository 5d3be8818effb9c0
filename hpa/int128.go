package hpa

import (
	"math"
	"math/big"
	"math/bits"
)

// int128 is a signed 128-bit integer. Totals need one: a percentage of a thousand
// pods' memory in milli-bytes overflows an int64 from 86 GiB a pod, and a
// saturating sum of mixed signs would depend on the order of its terms.
type int128 struct {
	high int64
	low  uint64
}

func toInt128(n int64) int128 { return int128{n >> 63, uint64(n)} }

func (a int128) add(b int128) int128 {
	low, carry := bits.Add64(a.low, b.low, 0)
	return int128{a.high + b.high + int64(carry), low}
}

func (a int128) sub(b int128) int128 {
	low, borrow := bits.Sub64(a.low, b.low, 0)
	return int128{a.high - b.high - int64(borrow), low}
}

// mul needs a factor that is not negative and a product that fits.
func (a int128) mul(factor int64) int128 {
	high, low := bits.Mul64(a.low, uint64(factor))
	return int128{a.high*factor + int64(high), low}
}

func (a int128) less(b int128) bool { return a.high < b.high || a.high == b.high && a.low < b.low }

func (a int128) fitsInt64() bool { return a.high == int64(a.low)>>63 }

// clampToInt64 returns the int64 nearest to a.
func (a int128) clampToInt64() int64 {
	switch {
	case a.fitsInt64():
		return int64(a.low)
	case a.high < 0:
		return math.MinInt64
	}
	return math.MaxInt64
}

// div divides by a positive number, rounds toward zero and saturates.
func (a int128) div(b int128) int64 {
	if a.fitsInt64() && b.fitsInt64() {
		return int64(a.low) / int64(b.low)
	}
	quotient := new(big.Int).Quo(a.big(), b.big())
	if !quotient.IsInt64() {
		return a.clampToInt64()
	}
	return quotient.Int64()
}

// divCeil divides a number that is not negative, and rounds up.
func (a int128) divCeil(b int128) int64 { return a.add(b).sub(toInt128(1)).div(b) }

func (a int128) big() *big.Int {
	n := big.NewInt(a.high)
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(a.low))
}
