package kube

import (
	"maps"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// eventBuffer is a cache.ResourceEventHandler that collects the events of one kind until the next
// observation. It keeps only the latest event for each object. It is safe for concurrent use.
type eventBuffer[T Object] struct {
	mu     sync.Mutex
	events map[cache.ObjectName]objectEvent[T]
}

type objectEvent[T Object] struct {
	object  T
	deleted bool
}

func (b *eventBuffer[T]) OnAdd(object any, _ bool) { b.addEvent(object, false) }
func (b *eventBuffer[T]) OnUpdate(_, object any)   { b.addEvent(object, false) }

func (b *eventBuffer[T]) OnDelete(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	b.addEvent(object, true)
}

func (b *eventBuffer[T]) addEvent(untyped any, deleted bool) {
	object, ok := untyped.(T)
	if !ok {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.events == nil {
		b.events = map[cache.ObjectName]objectEvent[T]{}
	}
	b.events[cache.MetaObjectToName(object)] = objectEvent[T]{object: object, deleted: deleted}
}

// takeEvents empties the buffer, and returns its contents.
func (b *eventBuffer[T]) takeEvents() map[cache.ObjectName]objectEvent[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	events := b.events
	b.events = nil
	return events
}

// processEvents calls apply for each buffered event, and returns the first error. An event for which
// apply fails is requeued.
func (b *eventBuffer[T]) processEvents(apply func(name cache.ObjectName, object T, deleted bool) error) (firstErr error) {
	failed := map[cache.ObjectName]objectEvent[T]{}
	for name, event := range b.takeEvents() {
		err := apply(name, event.object, event.deleted)
		if err == nil {
			continue
		}
		failed[name] = event
		if firstErr == nil {
			firstErr = err
		}
	}
	if firstErr != nil {
		b.requeueEvents(failed)
	}
	return firstErr
}

// requeueEvents puts events back, except where a newer event for the same object has arrived.
func (b *eventBuffer[T]) requeueEvents(events map[cache.ObjectName]objectEvent[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.Copy(events, b.events)
	b.events = events
}
