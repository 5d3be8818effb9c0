package sliceutil_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

func TestFilter(t *testing.T) {
	isEven := func(number int) bool { return number%2 == 0 }
	input := []int{1, 2, 3, 4}

	assert.Equal(t, []int{2, 4}, sliceutil.Filter(input, isEven))
	assert.Equal(t, []int{1, 2, 3, 4}, input)
	assert.Equal(t, []int{}, sliceutil.Filter([]int{1}, isEven))
	assert.Nil(t, sliceutil.Filter([]int(nil), isEven))
}
