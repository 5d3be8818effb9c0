package hpa

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestInt128_MatchesBigInt(t *testing.T) {
	clampToInt64 := func(n *big.Int) int64 {
		switch {
		case n.IsInt64():
			return n.Int64()
		case n.Sign() < 0:
			return math.MinInt64
		}
		return math.MaxInt64
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b")
		factor, divisor := rapid.Int64Range(1, 1<<62).Draw(t, "factor"), rapid.Int64Min(1).Draw(t, "divisor")
		sum := new(big.Int).Add(big.NewInt(a), big.NewInt(b))
		product := new(big.Int).Mul(sum, big.NewInt(factor))
		got := toInt128(a).add(toInt128(b)).mul(factor)

		require.Equal(t, product.String(), got.big().String())
		require.Equal(t, toInt128(a), toInt128(a).add(got).sub(got))
		require.Equal(t, product.Cmp(big.NewInt(a)) < 0, got.less(toInt128(a)))
		require.Equal(t, clampToInt64(product), got.clampToInt64())
		require.Equal(t, clampToInt64(new(big.Int).Quo(product, big.NewInt(divisor))), got.div(toInt128(divisor)))
		require.Equal(t, clampToInt64(new(big.Int).Quo(sum, big.NewInt(divisor))), got.div(toInt128(divisor).mul(factor)))
	})
}
