package karpenter

import (
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// A tickClock is the simulator's time. Each reading adds a nanosecond, because Karpenter uses
// timestamps as versions of its cluster state and would miss a second change within one tick.
type tickClock struct {
	clock.Clock
	cluster      *simulator.Cluster
	readingCount atomic.Int64
	// waitForNextTick suspends the disruption loop, which is the only caller of After.
	waitForNextTick func()
}

func (c *tickClock) startTick() { c.readingCount.Store(0) }

func (c *tickClock) Now() time.Time {
	return c.cluster.Now().Add(time.Duration(c.readingCount.Add(1)))
}

func (c *tickClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// After blocks until the first tick at which delay has passed, and returns a ready channel.
func (c *tickClock) After(delay time.Duration) <-chan time.Time {
	deadline := c.cluster.Now().Add(delay)
	for c.cluster.Now().Before(deadline) {
		c.waitForNextTick()
	}
	ready := make(chan time.Time, 1)
	ready <- c.Now()
	return ready
}
