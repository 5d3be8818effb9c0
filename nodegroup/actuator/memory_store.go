package actuator

import (
	"context"
	"sync"

	"github.com/autoscale/autoscale/nodegroup"
)

// MemoryStore is an in-memory Store, for tests and simulations with one actuator. Its zero value is
// empty. It is safe for concurrent use.
type MemoryStore struct {
	mu    sync.Mutex
	state nodegroup.State
}

// Load implements [Store].
func (m *MemoryStore) Load(context.Context) (nodegroup.State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Clone(), nil
}

// Save implements [Store].
func (m *MemoryStore) Save(_ context.Context, state nodegroup.State) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state.Clone()
	return nil
}
