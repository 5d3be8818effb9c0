// Package sliceutil holds the slice functions that the standard library lacks.
package sliceutil

import "slices"

// Filter returns a new slice with the elements for which keep returns true, in their order. The
// result is nil only if list is nil, so a list that was supplied stays supplied.
func Filter[S ~[]E, E any](list S, keep func(E) bool) S {
	return slices.DeleteFunc(slices.Clone(list), func(element E) bool { return !keep(element) })
}
