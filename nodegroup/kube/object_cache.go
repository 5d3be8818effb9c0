package kube

import (
	"maps"
	"slices"

	"k8s.io/client-go/tools/cache"
)

// objectCache holds all objects of one kind, as of the last call of sync.
type objectCache[T Object] struct {
	buffer eventBuffer[T]
	// equivalent reports whether a and b are the same for planning, so that the update from one to the
	// other can be ignored. If it is nil, every update is a change.
	equivalent func(a, b T) bool
	byName     map[cache.ObjectName]T
	list       []T
}

// sync applies the buffered events. It returns all objects, in a list that is never nil, and whether
// they have changed since the last call.
func (c *objectCache[T]) sync() (list []T, changed bool) {
	if c.byName == nil {
		c.byName = map[cache.ObjectName]T{}
		changed = true
	}
	for name, event := range c.buffer.takeEvents() {
		previous, exists := c.byName[name]
		switch {
		case event.deleted:
			delete(c.byName, name)
			changed = changed || exists
		case !exists || c.equivalent == nil || !c.equivalent(previous, event.object):
			c.byName[name] = event.object
			changed = true
		}
	}
	if changed {
		c.list = slices.AppendSeq(make([]T, 0, len(c.byName)), maps.Values(c.byName))
	}
	return c.list, changed
}
