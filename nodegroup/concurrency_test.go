package nodegroup_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/nodegroup"
)

// Under -race, this also shows that a pass writes neither to the Planner nor to its input.
func TestPlan_ConcurrentCalls(t *testing.T) {
	planner, err := nodegroup.New(nodegroup.Config{})
	require.NoError(t, err)
	observation := newObservation()

	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			plan, _, err := planner.Plan(t.Context(), observation, nodegroup.State{})
			if assert.NoError(t, err) {
				assert.Len(t, plan.Packing.Placements, 5)
			}
		})
	}
	group.Wait()
}
