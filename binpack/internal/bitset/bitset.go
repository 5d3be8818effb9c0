// Package bitset implements a fixed-capacity set of small non-negative integers, one bit for each.
//
// A [Set] is a slice, so assignment shares its storage, and several sets can be cut from one
// allocation. An operation on two sets requires that they have the same capacity.
package bitset

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Set holds the integer i in bit i%64 of word i/64.
type Set []uint64

// New returns an empty set for the integers in [0, capacity).
func New(capacity int) Set { return make(Set, (capacity+63)/64) }

// Add inserts i.
func (s Set) Add(i int) { s[i>>6] |= 1 << (i & 63) }

// Has reports whether i is a member.
func (s Set) Has(i int) bool { return s[i>>6]&(1<<(i&63)) != 0 }

// RunFrom returns the number of consecutive members that start at i. The count stops at the next
// multiple of 64.
func (s Set) RunFrom(i int) int { return bits.TrailingZeros64(^(s[i>>6] >> (i & 63))) }

// Empty reports whether the set has no members.
func (s Set) Empty() bool {
	return !slices.ContainsFunc(s, func(word uint64) bool { return word != 0 })
}

// All yields the members in ascending order.
func (s Set) All(yield func(int) bool) {
	for w, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(w<<6 + bits.TrailingZeros64(word)) {
				return
			}
		}
	}
}

// Where returns a new set of the members that satisfy predicate.
func (s Set) Where(predicate func(int) bool) Set {
	result := make(Set, len(s))
	for i := range s.All {
		if predicate(i) {
			result.Add(i)
		}
	}
	return result
}

// UnionWith inserts the members of other.
func (s Set) UnionWith(other Set) {
	for w := range s {
		s[w] |= other[w]
	}
}

// IntersectWith removes the members that are not in other.
func (s Set) IntersectWith(other Set) {
	for w := range s {
		s[w] &= other[w]
	}
}

// IsSubsetOf reports whether every member is in other.
func (s Set) IsSubsetOf(other Set) bool {
	for w := range s {
		if s[w]&^other[w] != 0 {
			return false
		}
	}
	return true
}

// AppendKey appends to key an encoding that is equal for equal sets, for use as a map key.
func (s Set) AppendKey(key []byte) []byte {
	for _, word := range s {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	return key
}
