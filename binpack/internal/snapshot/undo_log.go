package snapshot

import (
	"errors"
	"slices"

	"k8s.io/utils/ptr"
)

// Transaction is a state to which a Snapshot can return. It is immutable and may be copied.
type Transaction struct {
	snapshot  *Snapshot
	id        uint64
	savepoint int
}

// undoLog records changes while a transaction is open.
type undoLog struct {
	transactions []Transaction // the open ones, outermost first
	entries      []undoEntry
	lastID       uint64
}

// undoEntry is one change. It is a struct and not a closure, so that recording it allocates nothing.
type undoEntry struct {
	operation     operation
	pod           *PodInfo
	node          *NodeInfo
	previousState *nodeState // for opSetNodeState; nil if the node was absent
}

type operation uint8

const (
	opBind operation = iota
	opUnbind
	opRegisterPod
	opUnregisterPod
	opSetNodeState
)

func (l *undoLog) isRecording() bool { return len(l.transactions) > 0 }

// isRollingBack is true only inside RollbackTo: otherwise entries exist only while recording.
func (l *undoLog) isRollingBack() bool { return !l.isRecording() && len(l.entries) > 0 }

func (l *undoLog) record(entry undoEntry) {
	if l.isRecording() {
		l.entries = append(l.entries, entry)
	}
}

// Begin opens a transaction. Transactions nest, and ending one also ends those opened after it.
func (s *Snapshot) Begin() Transaction {
	s.undoLog.lastID++
	transaction := Transaction{snapshot: s, id: s.undoLog.lastID, savepoint: s.Savepoint()}
	s.undoLog.transactions = append(s.undoLog.transactions, transaction)
	return transaction
}

// Commit ends transaction and keeps its changes. An enclosing transaction can still undo them.
func (s *Snapshot) Commit(transaction Transaction) error {
	depth := slices.Index(s.undoLog.transactions, transaction)
	if depth < 0 {
		return errors.New("the mark has ended, or belongs to another cluster")
	}
	s.undoLog.transactions = s.undoLog.transactions[:depth]
	if depth == 0 {
		s.undoLog.entries = nil
	}
	return nil
}

// Rollback undoes the changes of transaction, and ends it.
func (s *Snapshot) Rollback(transaction Transaction) error {
	if slices.Contains(s.undoLog.transactions, transaction) {
		s.RollbackTo(transaction.savepoint)
	}
	return s.Commit(transaction)
}

// WithRollback calls simulate in a transaction, and rolls that back even if a custom filter panics.
func (s *Snapshot) WithRollback(simulate func() error) error {
	transaction := s.Begin()
	defer s.Rollback(transaction) //nolint:errcheck // only this call ends the transaction
	return simulate()
}

// Savepoint returns the current position in the undo log, for RollbackTo. A transaction must be open.
func (s *Snapshot) Savepoint() int { return len(s.undoLog.entries) }

// GrowUndoLog preallocates for count more changes.
func (s *Snapshot) GrowUndoLog(count int) { s.undoLog.entries = slices.Grow(s.undoLog.entries, count) }

// RollbackTo undoes the changes since savepoint, newest first. Transactions stay open.
func (s *Snapshot) RollbackTo(savepoint int) {
	transactions := s.undoLog.transactions
	s.undoLog.transactions = nil // suspends recording
	for _, entry := range slices.Backward(s.undoLog.entries[savepoint:]) {
		switch entry.operation {
		case opBind:
			s.Unbind(entry.pod)
		case opUnbind:
			s.Bind(entry.pod, entry.node)
		case opRegisterPod:
			s.unregisterPod(entry.pod)
		case opUnregisterPod:
			s.registerPod(entry.pod)
		case opSetNodeState:
			s.setNodeState(entry.node, ptr.Deref(entry.previousState, nodeState{}))
		}
	}
	s.undoLog.transactions = transactions
	s.undoLog.entries = s.undoLog.entries[:savepoint]
}
