package memory

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud"
)

// Op names a method of the driver.
type Op string

// The driver's methods.
const (
	OpGroups      Op = "Groups"
	OpGroup       Op = "Group"
	OpCatalog     Op = "Catalog"
	OpGrow        Op = "Grow"
	OpDelete      Op = "Delete"
	OpEmpty       Op = "Empty"
	OpCancel      Op = "Cancel"
	OpCreateGroup Op = "CreateGroup"
	OpDeleteGroup Op = "DeleteGroup"
)

// Writes reports whether the method changes the cloud.
func (o Op) Writes() bool { return o != OpGroups && o != OpGroup && o != OpCatalog }

// Call is a call to the driver that is about to be served.
type Call struct {
	Op    Op
	Group string
	// Count is that of a Grow or a Cancel, and Instances are those of a Delete.
	Count     int
	Instances []cloud.Instance
}

// Fault is what goes wrong with a call. The zero value is nothing.
type Fault struct {
	// Err is returned, and the call has no effect.
	Err error
	// LoseReply serves the call and returns an error with no code, as a broken connection would.
	LoseReply bool
	// Delay loses a write's reply, and holds the write itself back for so long.
	Delay time.Duration
	// Repeat delivers a write twice. The caller gets the first reply.
	Repeat bool
	// Stale answers a read of groups with what the same read last returned.
	Stale bool
}

// Inject has decide choose the fault of each call to the driver from now on. decide may call the
// cloud's other methods, such as Resize to get between a read and its write. Nil ends the faults.
func (c *Cloud) Inject(decide func(Call) Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inject = decide
}

type delayedWrite struct {
	due   time.Time
	apply func(time.Time) error
}

// serve runs a call under the lock and through its fault.
func (c *Cloud) serve(ctx context.Context, call Call, do func(now time.Time, stale bool) error) error {
	if err := ctx.Err(); err != nil {
		return cloud.Wrap(cloud.Other, err)
	}
	c.mu.Lock()
	decide := c.inject
	c.mu.Unlock()
	var fault Fault
	if decide != nil {
		fault = decide(call)
	}
	if fault.Err != nil {
		return fault.Err
	}

	now := c.lock()
	defer c.mu.Unlock()
	if fault.Delay > 0 && call.Op.Writes() {
		c.delayed = append(c.delayed, delayedWrite{now.Add(fault.Delay), func(at time.Time) error { return do(at, false) }})
		slices.SortStableFunc(c.delayed, func(a, b delayedWrite) int { return a.due.Compare(b.due) })
		return errors.New("the request timed out")
	}
	err := do(now, fault.Stale)
	if fault.Repeat && call.Op.Writes() {
		_ = do(now, false)
	}
	if fault.LoseReply {
		return errors.New("the connection was lost")
	}
	return err
}
