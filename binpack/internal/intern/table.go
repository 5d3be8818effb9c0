package intern

import "bytes"

// Table maps keys to interned values. The zero value is an empty table.
type Table[T any] struct {
	values map[string]*T

	// Consecutive pods usually have equal keys, so the last hit is checked before the map.
	lastKey   Key
	lastValue *T
}

// Find returns the value for key, or nil.
func (t *Table[T]) Find(key Key) *T {
	if t.lastValue != nil && bytes.Equal(key, t.lastKey) {
		return t.lastValue
	}
	value := t.values[string(key)]
	if value != nil {
		t.lastKey, t.lastValue = append(t.lastKey[:0], key...), value
	}
	return value
}

// Add stores value under key, which must be new, and returns value.
func (t *Table[T]) Add(key string, value *T) *T {
	if t.values == nil {
		t.values = map[string]*T{}
	}
	t.values[key] = value
	return value
}

// Intern returns the value for key, and calls build to create it if there is none. build may
// overwrite the memory of key.
func (t *Table[T]) Intern(key Key, build func() *T) *T {
	if value := t.Find(key); value != nil {
		return value
	}
	savedKey := string(key)
	return t.Add(savedKey, build())
}

// Len returns the number of values.
func (t *Table[T]) Len() int { return len(t.values) }
