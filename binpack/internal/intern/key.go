// Package intern deduplicates values by a binary key of the fields that distinguish them.
//
// A caller resets a [Key], appends the fields, and looks the key up in a [Table]. A reused Key
// makes a lookup free of allocations.
package intern

import (
	"encoding/binary"
	"maps"
	"slices"
)

// Key is a binary encoding of a sequence of fields. Each variable-length field has a length
// prefix, so equal keys imply equal fields.
type Key []byte

// Reset empties the key and keeps its memory.
func (k *Key) Reset() { *k = (*k)[:0] }

// AddInt64 appends value.
func (k *Key) AddInt64(value int64) { *k = binary.AppendVarint(*k, value) }

// AddInt appends value.
func (k *Key) AddInt(value int) { k.AddInt64(int64(value)) }

// AddBool appends value.
func (k *Key) AddBool(value bool) {
	if value {
		*k = append(*k, 1)
	} else {
		*k = append(*k, 0)
	}
}

// AddString appends value.
func (k *Key) AddString(value string) {
	k.AddInt(len(value))
	*k = append(*k, value...)
}

// AddStrings appends values and their count.
func (k *Key) AddStrings(values ...string) {
	k.AddInt(len(values))
	for _, value := range values {
		k.AddString(value)
	}
}

// AddLabels appends the entries of labelSet in key order, except the one named excludedName.
func (k *Key) AddLabels(labelSet map[string]string, excludedName string) {
	var buffer [16]string
	names := buffer[:0]
	if len(labelSet) > 0 {
		names = slices.AppendSeq(names, maps.Keys(labelSet))
		slices.Sort(names)
	}
	for _, name := range names {
		if name != excludedName {
			k.AddBool(true)
			k.AddString(name)
			k.AddString(labelSet[name])
		}
	}
	k.AddBool(false)
}

// Message is a Kubernetes API type. Its generated protobuf encoding is deterministic, and includes
// the fields that later API versions add.
type Message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

// AddMessage appends message, which may be a nil pointer.
func (k *Key) AddMessage(message Message) {
	size := message.Size()
	k.AddInt(size)
	if size > 0 {
		start := len(*k)
		*k = slices.Grow(*k, size)[:start+size]
		_, _ = message.MarshalToSizedBuffer((*k)[start:]) // fails only for types with a time field
	}
}
