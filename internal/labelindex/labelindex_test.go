package labelindex_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/internal/labelindex"
)

func TestMatching_EqualsLinearScan(t *testing.T) {
	terms := rapid.SampledFrom([]string{"a=1", "a==2", "a=", "b=1", "a in (1,2)", "b in (2,2)", "c", "!c", "b!=1", "a notin (1)"})
	scopes := rapid.SampledFrom([]string{"", "x"})
	rapid.Check(t, func(t *rapid.T) {
		set := rapid.MapOf(rapid.SampledFrom([]string{"", "a", "b", "c"}), rapid.SampledFrom([]string{"", "1", "2"})).Draw(t, "labels")
		var index labelindex.Index[int]
		index.Add("x", labels.Nothing(), -1)
		var expected []int
		for i, listed := range rapid.SliceOf(rapid.SliceOfN(terms, 0, 3)).Draw(t, "selectors") {
			selector, err := labels.Parse(strings.Join(listed, ","))
			require.NoError(t, err)
			scope := scopes.Draw(t, "scope")
			index.Add(scope, selector, i)
			if scope == "x" && selector.Matches(labels.Set(set)) {
				expected = append(expected, i)
			}
		}
		require.Equal(t, expected, slices.Sorted(index.Matching("x", set)))
	})
}

type countingSelector struct {
	labels.Selector
	matchCount *int
}

func (c countingSelector) Matches(set labels.Labels) bool {
	*c.matchCount++
	return c.Selector.Matches(set)
}

func TestMatching_SkipsSharedLabel(t *testing.T) {
	newLabels := func(app int) labels.Set {
		return labels.Set{"component": "server", "name": fmt.Sprint(app), "zone": "a"}
	}
	var index labelindex.Index[int]
	matchCount := 0
	for app := range 1000 {
		index.Add("", countingSelector{labels.SelectorFromSet(newLabels(app)), &matchCount}, app)
	}
	require.Equal(t, []int{500}, slices.Collect(index.Matching("", newLabels(500))))
	require.LessOrEqual(t, matchCount, 3)
}
