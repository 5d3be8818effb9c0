// Package labelindex finds the selectors that match a set of labels without evaluating them all.
package labelindex

import (
	"iter"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Narrowest chooses the label key under which to index selector. Among the requirements that list
// their values, it takes the one whose buckets are smallest according to bucketSize, because a label
// that many selectors share, such as component=server, would exclude nothing. If no requirement
// lists values, the key and its one value are "".
func Narrowest(selector labels.Selector, bucketSize func(key, value string) int) (key string, values []string) {
	minSize := math.MaxInt
	values = []string{""}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if !listsValues(requirement.Operator()) {
			continue
		}
		requiredValues := requirement.ValuesUnsorted()
		slices.Sort(requiredValues)
		requiredValues = slices.Compact(requiredValues)
		size := 0
		for _, value := range requiredValues {
			size += bucketSize(requirement.Key(), value)
		}
		if size < minSize {
			key, values, minSize = requirement.Key(), requiredValues, size
		}
	}
	return key, values
}

func listsValues(operator selection.Operator) bool {
	return operator == selection.Equals || operator == selection.DoubleEquals || operator == selection.In
}

// An Index holds values by selector. The zero value is empty. It is not safe for concurrent use while
// values are added.
type Index[T any] struct {
	keysByScope map[string][]keyIndex[T]
}

// keyIndex holds the entries that are indexed under one label key. Those under "" require no label.
type keyIndex[T any] struct {
	key            string
	bucketsByValue map[string][]entry[T]
}

type entry[T any] struct {
	// selector is nil if the bucket's label is its only requirement.
	selector labels.Selector
	value    T
}

// Add indexes value for the objects in scope, such as a namespace, that selector matches.
func (x *Index[T]) Add(scope string, selector labels.Selector, value T) {
	key, labelValues := Narrowest(selector, func(key, labelValue string) int { return len(x.findBuckets(scope, key)[labelValue]) })
	buckets := x.findBuckets(scope, key)
	if buckets == nil {
		buckets = x.addKey(scope, key)
	}
	added := entry[T]{selector, value}
	if requirements, _ := selector.Requirements(); key != "" && len(requirements) == 1 {
		added.selector = nil
	}
	for _, labelValue := range labelValues {
		buckets[labelValue] = append(buckets[labelValue], added)
	}
}

func (x *Index[T]) findBuckets(scope, key string) map[string][]entry[T] {
	for _, indexed := range x.keysByScope[scope] {
		if indexed.key == key {
			return indexed.bucketsByValue
		}
	}
	return nil
}

func (x *Index[T]) addKey(scope, key string) map[string][]entry[T] {
	if x.keysByScope == nil {
		x.keysByScope = map[string][]keyIndex[T]{}
	}
	buckets := map[string][]entry[T]{}
	x.keysByScope[scope] = append(x.keysByScope[scope], keyIndex[T]{key, buckets})
	return buckets
}

// Matching yields each value in scope whose selector matches objectLabels, once and in no particular order.
func (x *Index[T]) Matching(scope string, objectLabels map[string]string) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, indexed := range x.keysByScope[scope] {
			for _, candidate := range indexed.findCandidates(objectLabels) {
				matches := candidate.selector == nil || candidate.selector.Matches(labels.Set(objectLabels))
				if matches && !yield(candidate.value) {
					return
				}
			}
		}
	}
}

func (k *keyIndex[T]) findCandidates(objectLabels map[string]string) []entry[T] {
	if k.key == "" {
		return k.bucketsByValue[""]
	}
	if labelValue, found := objectLabels[k.key]; found {
		return k.bucketsByValue[labelValue]
	}
	return nil
}
