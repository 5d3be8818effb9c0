package simulator

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"time"
)

// Now returns the virtual time.
func (c *Cluster) Now() time.Time { return c.now }

// AutoscalerNow returns the time on the autoscaler's clock, which is off by Faults.ClockSkew.
func (c *Cluster) AutoscalerNow() time.Time { return c.now.Add(c.Faults.ClockSkew) }

// After has action called once the clock has advanced by delay. Actions that are due at the same time
// run in the order of these calls. An error ends the [Cluster.Advance] or [Cluster.Run] in progress.
func (c *Cluster) After(delay time.Duration, action func() error) {
	heap.Push(&c.timers, timer{c.now.Add(delay), c.nextSequence(), action})
}

// startTimer is After for an action that cannot fail.
func (c *Cluster) startTimer(delay time.Duration, action func()) {
	c.After(delay, func() error {
		action()
		return nil
	})
}

// Run advances the clock by duration, and calls the autoscaler at the start of each tick. It stops at
// the first error.
func (c *Cluster) Run(ctx context.Context, autoscaler Autoscaler, duration time.Duration) error {
	if autoscaler == nil {
		return errors.New("autoscaler is nil")
	}
	end := c.now.Add(duration)
	if err := c.Advance(ctx, min(duration, 0)); err != nil {
		return err
	}
	for c.now.Before(end) {
		tickEnd := c.now.Add(min(c.config.Tick, end.Sub(c.now)))
		if err := autoscaler.Step(ctx); err != nil {
			return fmt.Errorf("autoscaler at %s: %w", c.now.Format(time.RFC3339), err)
		}
		// A step may itself have advanced the clock, to simulate a slow call.
		if err := c.Advance(ctx, max(0, tickEnd.Sub(c.now))); err != nil {
			return err
		}
	}
	return nil
}

// Advance advances the clock by duration without an autoscaler. The cluster reacts to earlier
// changes first, and then after each tick. So a duration of zero registers, creates and binds what is due.
func (c *Cluster) Advance(ctx context.Context, duration time.Duration) error {
	if duration < 0 {
		return fmt.Errorf("duration: %v is negative", duration)
	}
	end := c.now.Add(duration)
	err := c.advanceTo(ctx, c.now)
	for err == nil && c.now.Before(end) {
		err = c.advanceTo(ctx, c.now.Add(min(c.config.Tick, end.Sub(c.now))))
	}
	return err
}

// advanceTo runs the timers up to target, and then each component once.
func (c *Cluster) advanceTo(ctx context.Context, target time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := c.runTimers(target); err != nil {
		return err
	}
	c.syncInstances()
	c.registerNodes()
	c.workloadQueue.drain(c.reconcileWorkload)
	if err := c.schedulePods(ctx); err != nil {
		return err
	}
	// The components may have started timers without a delay.
	err := c.runTimers(target)
	c.syncBudgets()
	return err
}

func (c *Cluster) runTimers(target time.Time) error {
	for len(c.timers) > 0 && !c.timers[0].due.After(target) {
		next := heap.Pop(&c.timers).(timer)
		c.setClock(next.due)
		if err := next.action(); err != nil {
			return fmt.Errorf("action at %s: %w", c.now.Format(time.RFC3339), err)
		}
	}
	c.setClock(target)
	return nil
}

// setClock never moves the clock back.
func (c *Cluster) setClock(target time.Time) {
	if target.After(c.now) {
		c.accumulateResults(target.Sub(c.now))
		c.now = target
	}
}

type timer struct {
	due      time.Time
	sequence int
	action   func() error
}

// timerHeap implements heap.Interface, with the earliest timer first.
type timerHeap []timer

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h timerHeap) Less(i, j int) bool {
	return cmp.Or(h[i].due.Compare(h[j].due), cmp.Compare(h[i].sequence, h[j].sequence)) < 0
}
func (h *timerHeap) Push(item any) { *h = append(*h, item.(timer)) }
func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
