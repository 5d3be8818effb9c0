// Package undo records changes so that they can be rolled back in reverse order.
package undo

import "slices"

// A Log holds one undo function for each recorded change. The zero value is an empty log.
type Log struct {
	entries []func()
}

// Record adds the function that reverts a change.
func (l *Log) Record(revert func()) {
	l.entries = append(l.entries, revert)
}

// Set assigns value to *variable, and records how to restore the previous value.
func (l *Log) Set[T any](variable *T, value T) {
	previous := *variable
	l.Record(func() { *variable = previous })
	*variable = value
}

// Savepoint returns the current position for RollbackTo. That of an empty log is 0.
func (l *Log) Savepoint() int { return len(l.entries) }

// RollbackTo reverts every change recorded since savepoint, newest first.
func (l *Log) RollbackTo(savepoint int) {
	for _, revert := range slices.Backward(l.entries[savepoint:]) {
		revert()
	}
	l.entries = l.entries[:savepoint]
}
