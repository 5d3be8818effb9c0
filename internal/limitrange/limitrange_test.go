package limitrange_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/internal/limitrange"
)

func newCPUList(quantity string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(quantity)}
}

func newLimitRange(namespace string, item corev1.LimitRangeItem) *corev1.LimitRange {
	item.Type = corev1.LimitTypeContainer
	limitRange := &corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}}}
	limitRange.Namespace = namespace
	return limitRange
}

func TestMerge_StrictestBoundsAndLargestDefaultsInAnyOrder(t *testing.T) {
	limitRanges := []*corev1.LimitRange{
		newLimitRange("shop", corev1.LimitRangeItem{
			Min: newCPUList("1"), Max: newCPUList("8"), DefaultRequest: newCPUList("3"), Default: newCPUList("4"), MaxLimitRequestRatio: newCPUList("2"),
		}),
		newLimitRange("shop", corev1.LimitRangeItem{
			Min: newCPUList("2"), Max: newCPUList("6"), DefaultRequest: newCPUList("2"), Default: newCPUList("5"), MaxLimitRequestRatio: newCPUList("3"),
		}),
	}
	expected := limitrange.Limits{
		Min: newCPUList("2"), Max: newCPUList("6"), DefaultRequest: newCPUList("3"), DefaultLimit: newCPUList("5"), MaxLimitRequestRatio: newCPUList("2"),
	}
	original := limitRanges[0].DeepCopy()

	assert.Equal(t, expected, limitrange.Merge(limitRanges, "shop", corev1.LimitTypeContainer))
	assert.Equal(t, original, limitRanges[0])
	slices.Reverse(limitRanges)
	assert.Equal(t, expected, limitrange.Merge(limitRanges, "shop", corev1.LimitTypeContainer))
	assert.Zero(t, limitrange.Merge(limitRanges, "shop", corev1.LimitTypePod))
}

func TestMerge_DefaultsAsTheAPIServer(t *testing.T) {
	for name, test := range map[string]struct {
		item                           corev1.LimitRangeItem
		expectedRequest, expectedLimit corev1.ResourceList
	}{
		"from max":     {corev1.LimitRangeItem{Min: newCPUList("1"), Max: newCPUList("8")}, newCPUList("8"), newCPUList("8")},
		"from default": {corev1.LimitRangeItem{Default: newCPUList("4"), Max: newCPUList("8")}, newCPUList("4"), newCPUList("4")},
		"from min":     {corev1.LimitRangeItem{Min: newCPUList("1")}, newCPUList("1"), nil},
	} {
		merged := limitrange.Merge([]*corev1.LimitRange{newLimitRange("shop", test.item)}, "shop", corev1.LimitTypeContainer)
		assert.Equal(t, test.expectedRequest, merged.DefaultRequest, name)
		assert.Equal(t, test.expectedLimit, merged.DefaultLimit, name)
	}
}

func TestMerge_EmptyNamespaceIsDefault(t *testing.T) {
	for _, test := range []struct {
		limitRangeNamespace, podNamespace string
		applies                           bool
	}{
		{"", "", true}, {"", "default", true}, {"default", "", true}, {"", "shop", false}, {"shop", "", false},
	} {
		limitRange := newLimitRange(test.limitRangeNamespace, corev1.LimitRangeItem{Min: newCPUList("1")})
		merged := limitrange.Merge([]*corev1.LimitRange{limitRange}, test.podNamespace, corev1.LimitTypeContainer)
		assert.Equal(t, test.applies, len(merged.Min) > 0, "%+v", test)
	}
}
