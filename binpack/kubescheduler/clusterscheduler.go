package kubescheduler

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
)

// ClusterScheduler makes the real plugins the scheduler of a nodegroup/simulator cluster: set a pointer
// to it as Config.Scheduler. It builds a [Simulator] for each call, so it suits small clusters. The zero
// value is ready to use. It is not safe for concurrent use.
type ClusterScheduler struct {
	// Seed decides among nodes with the same score.
	Seed uint64

	callCount uint64
}

// Schedule returns a placement for each pending pod that fits the nodes and pods of objects.
func (c *ClusterScheduler) Schedule(ctx context.Context, objects binpack.Objects, pending []*corev1.Pod) ([]binpack.Placement, error) {
	// One seed for all calls would break every tie in favor of the same node.
	c.callCount++
	simulator, err := NewSimulator(ctx, objects, SimulatorConfig{Seed: c.Seed<<32 + c.callCount})
	if err != nil {
		return nil, err
	}
	placements, _, err := simulator.Schedule(ctx, pending)
	return placements, errors.Join(err, simulator.Close())
}
