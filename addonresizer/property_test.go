package addonresizer_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/addonresizer"
)

var managed = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceStorage}

func drawConfig(t *rapid.T) config {
	c := config{Estimator: rapid.SampledFrom([]addonresizer.Estimator{addonresizer.Linear, addonresizer.Exponential}).Draw(t, "estimator")}
	c.MinClusterSize = rapid.Int64Range(2, 20).Draw(t, "first step")
	c.Threshold = rapid.Ptr(rapid.Int32Range(0, 100), true).Draw(t, "threshold")
	c.AcceptanceOffset = rapid.Ptr(rapid.Int32Range(0, 100), true).Draw(t, "acceptance")
	if c.AcceptanceOffset != nil {
		c.RecommendationOffset = rapid.Ptr(rapid.Int32Range(0, *c.AcceptanceOffset), true).Draw(t, "recommendation")
	}
	return c
}

func TestOwnOutputIsNeverResized(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quantity := func(label string) resource.Quantity {
			suffix := rapid.SampledFrom([]string{"n", "u", "m", "", ".3Ki", "Mi", "G"}).Draw(t, "suffix")
			return resource.MustParse(fmt.Sprint(rapid.IntRange(0, 99_999).Draw(t, label), suffix))
		}
		f, current := addonresizer.Formula{}, both("")
		for i, name := range managed {
			if i == 0 || rapid.Bool().Draw(t, "managed") {
				f[name] = addonresizer.Amount{Base: quantity("base"), Extra: quantity("extra")}
			}
			if rapid.IntRange(0, 9).Draw(t, "set") < 9 {
				current.Limits[name], current.Requests[name] = quantity("limit"), quantity("request")
			}
		}
		size, c, untouched := rapid.Int64Range(1, math.MaxInt64).Draw(t, "size"), drawConfig(t), current.DeepCopy()
		first, err := addonresizer.Review(size, f, current, c)
		require.NoError(t, err)
		require.Equal(t, *untouched, current)
		if !first.Resize {
			return
		}
		// The API server stores text, and rounds it up to thousandths.
		for _, l := range []corev1.ResourceList{first.Resources.Limits, first.Resources.Requests} {
			for name, q := range l {
				stored := resource.MustParse(q.String())
				stored.RoundUp(resource.Milli)
				l[name] = stored
			}
		}
		second, err := addonresizer.Review(size, f, first.Resources, c)
		require.NoError(t, err)
		require.Equal(t, addonresizer.ReasonWithinRange, second.Reason)
	})
}

// plainResizer is a second implementation of each rule by itself, in whole units.
type plainResizer struct {
	base, extra [3]int64
	// current holds the limits, then the requests; -1 is unset.
	current [2][3]int64
}

func (p plainResizer) amounts(n int64) (amounts [3]int64) {
	for i := range amounts {
		amounts[i] = p.base[i] + p.extra[i]*n
	}
	return amounts
}

func (p plainResizer) byThreshold(n, threshold int64) (addonresizer.Reason, [3]int64) {
	expected := p.amounts(n)
	for i := range expected {
		for _, side := range p.current {
			switch ratio := side[i] * 100 / expected[i]; {
			case side[i] < 0:
				return addonresizer.ReasonMissingResource, expected
			case ratio < 100-threshold:
				return addonresizer.ReasonScaleUp, expected
			case ratio > 100+threshold:
				return addonresizer.ReasonScaleDown, expected
			}
		}
	}
	return addonresizer.ReasonWithinRange, [3]int64{}
}

func (p plainResizer) byOffsets(n, acceptance, recommendation int64) (addonresizer.Reason, [3]int64) {
	wide, narrow := (n*acceptance+99)/100, (n*recommendation+99)/100
	for _, side := range p.current {
		for i, amount := range side {
			switch {
			case amount < 0:
				return addonresizer.ReasonMissingResource, p.amounts(n - narrow)
			case amount < p.amounts(n - wide)[i]:
				return addonresizer.ReasonScaleUp, p.amounts(n - narrow)
			case amount > p.amounts(n + wide)[i]:
				return addonresizer.ReasonScaleDown, p.amounts(n + narrow)
			}
		}
	}
	return addonresizer.ReasonWithinRange, [3]int64{}
}

func TestReviewMatchesPlainImplementation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		between := func(low, high int64, label string) int64 { return rapid.Int64Range(low, high).Draw(t, label) }
		size, f, current := between(1, 5000, "size"), addonresizer.Formula{}, both("")
		var plain plainResizer
		for i, name := range managed {
			plain.base[i], plain.extra[i] = between(1, 500, "base"), between(0, 20, "extra")
			f[name] = addonresizer.Amount{Base: *resource.NewQuantity(plain.base[i], ""), Extra: *resource.NewQuantity(plain.extra[i], "")}
			for side, l := range []corev1.ResourceList{current.Limits, current.Requests} {
				plain.current[side][i] = plain.amounts(size)[i] * (1000 + between(-500, 500, "drift")) / 1000
				l[name] = *resource.NewQuantity(plain.current[side][i], "")
				if between(0, 30, "unset") == 17 {
					plain.current[side][i] = -1
					delete(l, name)
				}
			}
		}
		wide := between(0, 100, "tolerance")
		narrow := between(0, wide, "recommendation")
		c := config{AcceptanceOffset: percent(int32(wide)), RecommendationOffset: percent(int32(narrow))}
		reason, amounts := plain.byOffsets(size, wide, narrow)
		if rapid.Bool().Draw(t, "threshold rule") {
			c = config{Threshold: percent(int32(wide))}
			reason, amounts = plain.byThreshold(size, wide)
		}
		got, err := addonresizer.Review(size, f, current, c)
		require.NoError(t, err)
		require.Equal(t, reason, got.Reason)
		for i, name := range managed {
			require.Equal(t, amounts[i], got.Resources.Limits.Name(name, "").Value())
		}
	})
}

func TestEstimateNeverFallsAsTheClusterGrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := formula(fmt.Sprintf("cpu=1m+%dn", rapid.Int64Min(0).Draw(t, "extra")))
		c, size := drawConfig(t), rapid.Int64Min(0).Draw(t, "size")
		small, err := addonresizer.Estimate(size, f, c)
		require.NoError(t, err)
		large, err := addonresizer.Estimate(rapid.Int64Min(size).Draw(t, "larger"), f, c)
		require.NoError(t, err)
		require.Positive(t, small.Cpu().Sign())
		require.LessOrEqual(t, small.Cpu().Cmp(*large.Cpu()), 0)
	})
}

func TestReview_ExponentialIsNeverBelowLinearFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, size := drawConfig(t), rapid.Int64Range(1, 500).Draw(t, "size")
		c.Estimator = addonresizer.Exponential
		resources := both(fmt.Sprint("memory=", rapid.Int64Range(0, 8*size+80).Draw(t, "current")))
		got, err := addonresizer.Review(size, formula("memory=40+4"), resources, c)
		require.NoError(t, err)
		if got.Resize {
			resources = got.Resources
		}
		require.GreaterOrEqual(t, resources.Requests.Memory().Value(), 40+4*size)
	})
}
