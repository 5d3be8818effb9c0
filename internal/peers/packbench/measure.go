package main

import (
	"context"
	"fmt"
	"time"

	"github.com/autoscale/autoscale/internal/peers/childprocess"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/internal/peers/report"
)

// A job is one contender on one scenario.
type job struct {
	Contender, Dir string
	// Cap limits each decision, then the rest of the plan, and then each scheduling simulation. Zero means no limit.
	Cap time.Duration
	// Realise goes on to what the plan comes to when kube-scheduler places the pods.
	Realise bool
}

type result struct {
	// Time and Bytes are medians or, when Over, what had been spent at the cap.
	Time  time.Duration
	Bytes uint64
	Over  bool
	// Outcome is nil if the cap came first.
	Outcome *scenario.Outcome
	// Realised is with the pods in file order and then shuffled, as far as the cap allowed.
	Realised []realizedCost
}

// measure runs the job in a process of its own, so that no contender inherits
// another's heap and one that reaches the cap really stops.
func (j job) measure(ctx context.Context) (result, error) {
	measured, err := childprocess.Run[result](ctx, j)
	if err != nil {
		return result{}, fmt.Errorf("%s on %s: %w", j.Contender, j.Dir, err)
	}
	return measured, nil
}

// serveIfChild does not return in a child process.
func serveIfChild() {
	childprocess.Serve(func(j job, exit func(result, error)) {
		exit(j.run(context.Background(), func(partial result) { exit(partial, nil) }))
	})
}

// run calls stop, on another goroutine, if the cap is reached.
func (j job) run(ctx context.Context, stop func(result)) (result, error) {
	s, err := scenario.Read(j.Dir)
	if err != nil {
		return result{}, err
	}
	decide, err := prepare(ctx, j.Contender, s)
	if err != nil {
		return result{}, err
	}
	var finish scenario.Finish
	spent, err := report.Sample(func() (report.Spent, error) {
		finish = nil // or the last plan would weigh on this run's collector
		before := report.Allocated()
		defer j.atCap(func() { stop(result{Time: j.Cap, Bytes: report.Allocated() - before, Over: true}) })()
		return report.Measure(func() (err error) {
			finish, err = decide(ctx)
			return err
		})
	})
	measured := result{Time: spent.Time, Bytes: spent.Bytes}
	if err != nil {
		return result{}, err
	}
	// Should a step reach the cap, what was known before it stands.
	step := func() (done func()) {
		sofar := measured
		return j.atCap(func() { stop(sofar) })
	}
	done := step()
	outcome, err := finish(ctx)
	done()
	measured.Outcome = &outcome
	for _, shuffled := range [2]bool{false, true} {
		if err != nil || !j.Realise {
			break
		}
		plan := newPeerPlanner(j.Contender, outcome.NewNodeGroups)
		if j.Contender == us {
			plan = newNodeGroupPlanner()
		}
		var realised realizedCost
		done = step()
		realised, err = simulateScheduling(ctx, s, plan, shuffled)
		done()
		measured.Realised = append(measured.Realised, realised)
	}
	return measured, err
}

func (j job) atCap(do func()) (cancel func()) {
	if j.Cap == 0 {
		return func() {}
	}
	timer := time.AfterFunc(j.Cap, do)
	return func() { timer.Stop() }
}
