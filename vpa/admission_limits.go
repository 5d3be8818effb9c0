package vpa

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/limitrange"
	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// A limitRange is what all of a namespace's LimitRanges ask of one resource. Zero is unset.
type limitRange struct {
	min, max, ratioMilli         int64
	defaultRequest, defaultLimit int64
}

type limitRanges struct{ container, pod [resourceCount]limitRange }

// mergeLimitRanges ignores those of other namespaces than the autoscaler's.
func mergeLimitRanges(a *Autoscaler, ranges []*corev1.LimitRange) (merged limitRanges, err error) {
	if len(ranges) == 0 {
		return merged, nil
	}
	for _, lr := range ranges {
		if !kubeobj.SameNamespace(&lr.ObjectMeta, &a.ObjectMeta) {
			continue
		}
		if err := validateLimitRange(lr); err != nil {
			return merged, fmt.Errorf("LimitRange %s: %w", lr.Name, err)
		}
	}
	containerLimits := limitrange.Merge(ranges, a.Namespace, corev1.LimitTypeContainer)
	podLimits := limitrange.Merge(ranges, a.Namespace, corev1.LimitTypePod)
	for r := range resourceCount {
		merged.container[r], merged.pod[r] = newLimitRange(&containerLimits, r), newLimitRange(&podLimits, r)
	}
	return merged, nil
}

func validateLimitRange(lr *corev1.LimitRange) error {
	var errs field.ErrorList
	for i := range lr.Spec.Limits {
		item := &lr.Spec.Limits[i]
		var c validation.Checker
		validateAmounts(&c, "min", item.Min)
		validateAmounts(&c, "max", item.Max)
		validateAmounts(&c, "default", item.Default)
		validateAmounts(&c, "defaultRequest", item.DefaultRequest)
		validateAmounts(&c, "maxLimitRequestRatio", item.MaxLimitRequestRatio)
		errs = append(errs, withIndexPrefix("spec.limits", i, c.Errors)...)
	}
	return toError(errs)
}

func newLimitRange(limits *limitrange.Limits, r Resource) limitRange {
	return limitRange{
		min:            r.in(limits.Min),
		max:            r.in(limits.Max),
		ratioMilli:     saturate.Milli(limits.MaxLimitRequestRatio[r.Name()]),
		defaultRequest: r.in(limits.DefaultRequest),
		defaultLimit:   r.in(limits.DefaultLimit),
	}
}

// minNonZero returns the lesser of two bounds, of which 0 is unset.
func minNonZero(a, b int64) int64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// exceedsRatio rounds as the API server does, which rejects some exact ratios.
func exceedsRatio(request, limit, ratioMilli int64) bool {
	return ratioMilli > 0 && limit > 0 && float64(limit)/float64(request)*1000 > float64(ratioMilli)
}

// A limitRule gives the limit that goes with a request: request×num/den + extra,
// cut to max and ratioMilli. Its zero value sets no limit.
type limitRule struct {
	num, den, extra int64
	max, ratioMilli int64
	// capsAtMax lets max cut the limit. Otherwise it holds back the request, since a
	// ratio that is read from the pod would be lost for good.
	capsAtMax bool
}

func fixedLimit(limit int64) limitRule {
	if limit == 0 {
		return limitRule{}
	}
	return limitRule{den: 1, extra: limit}
}

// proportionalLimit keeps a ratio. A missing request counts as equal to the limit.
func proportionalLimit(request, limit int64) limitRule {
	if limit == 0 {
		return limitRule{}
	}
	return limitRule{num: max(limit, request), den: cmp.Or(request, limit)}
}

func (l *limitRule) isFixed() bool { return l.den > 0 && l.num == 0 }

func (l *limitRule) isProportional() bool { return l.num > 0 }

func (l *limitRule) limit(request int64) int64 {
	if !l.isProportional() {
		return l.extra
	}
	limit := minNonZero(saturate.Add(saturate.MulDivFloor(request, l.num, l.den), l.extra), l.max)
	if exceedsRatio(request, limit, l.ratioMilli) {
		limit = saturate.MulDivFloor(request, l.ratioMilli, 1000)
		if exceedsRatio(request, limit, l.ratioMilli) {
			limit--
		}
	}
	return max(limit, request)
}

// requests returns the requests that the rule and a LimitRange allow a container.
func (l *limitRule) requests(lr limitRange) interval {
	low, high := max(lr.min, 1), lr.max
	switch {
	case l.isFixed() && lr.ratioMilli > 0:
		least := saturate.MulDivCeil(l.extra, 1000, lr.ratioMilli)
		if exceedsRatio(least, l.extra, lr.ratioMilli) {
			least++
		}
		low = max(low, least)
	case l.isProportional() && !l.capsAtMax && lr.max > 0:
		high = max(low, saturate.MulDivFloor(lr.max, l.den, l.num))
		if l.ratioMilli > 0 {
			high = max(high, min(lr.max, saturate.MulDivFloor(lr.max, 1000, l.ratioMilli)))
		}
	}
	return between(low, ReasonContainerLimitRange, high, ReasonContainerLimitRange)
}
