package bitset_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
)

func newSet(members ...int) bitset.Set {
	set := bitset.New(130)
	for _, i := range members {
		set.Add(i)
	}
	return set
}

func TestSet_QueriesAcrossWords(t *testing.T) {
	set := newSet(129, 0, 62, 63, 64)
	assert.Equal(t, []int{0, 62, 63, 64, 129}, slices.Collect(set.All))
	assert.True(t, set.Has(64))
	assert.False(t, set.Has(65))
	assert.False(t, newSet(129).Empty())
	assert.True(t, newSet().Empty())
	assert.Equal(t, 2, set.RunFrom(62), "a run stops at the word boundary")
	assert.Equal(t, 0, set.RunFrom(1))
	assert.Equal(t, newSet(63, 129), set.Where(func(i int) bool { return i%2 == 1 }))
}

func TestSet_BinaryOperations(t *testing.T) {
	set := newSet(1, 70)
	set.UnionWith(newSet(2, 129))
	assert.Equal(t, newSet(1, 2, 70, 129), set)
	set.IntersectWith(newSet(2, 3, 70))
	assert.Equal(t, newSet(2, 70), set)
	assert.True(t, set.IsSubsetOf(newSet(2, 3, 70)))
	assert.False(t, set.IsSubsetOf(newSet(2, 3)))
	assert.Equal(t, newSet(2, 70).AppendKey(nil), set.AppendKey(nil))
	assert.NotEqual(t, newSet(2, 71).AppendKey(nil), set.AppendKey(nil))
}
