package main

import (
	"context"
	"fmt"
	"time"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const (
	// tick is the clock's step, and the Horizontal Pod Autoscaler's own period.
	tick = 15 * time.Second
	day  = 24 * time.Hour
	// warmUp runs at the first load and is not recorded, so that the cluster starts out full.
	warmUp = time.Hour
)

// A simulation is the autoscalers, and the cluster that they act on.
type simulation struct {
	*cluster
	demand     load
	workloads  []*workload
	addon      *addon
	nodeScaler *nodeScaler
	outages    spotOutages
}

// simulate runs a scenario under a load, and calls progress after each day.
func simulate(ctx context.Context, spec *scenario, demand load, seed uint64, progress func(format string, args ...any)) (*record, error) {
	s, err := newSimulation(spec, demand, seed)
	if err != nil {
		return nil, err
	}
	autoscalers := simulator.AutoscalerFunc(s.step)
	if err := s.Run(ctx, autoscalers, warmUp); err != nil {
		return nil, err
	}
	s.ResetResults()
	r := s.record
	dayCount := int((r.End.Sub(r.Start) + day - 1) / day)
	for dayIndex := range dayCount {
		if err := s.Run(ctx, autoscalers, min(day, r.End.Sub(s.Now()))); err != nil {
			return nil, err
		}
		progress("day %d of %d: up to %d pods on %d nodes, $%.2f so far", dayIndex+1, dayCount, r.PeakPods, r.PeakNodes, r.Cost)
	}
	r.finish(s.Results().PodWaits)
	return r, nil
}

func newSimulation(spec *scenario, demand load, seed uint64) (*simulation, error) {
	c, err := newCluster(demand.start.Add(-warmUp), seed, newRecord(spec, demand))
	if err != nil {
		return nil, err
	}
	s := &simulation{cluster: c, demand: demand, outages: spotOutages{cluster: c, spec: spec}}
	s.nodeScaler, err = newNodeScaler(c, spec)
	if err != nil {
		return nil, err
	}
	for _, workloadSpec := range spec.Workloads {
		w, err := newWorkload(c, workloadSpec, spec)
		if err != nil {
			return nil, fmt.Errorf("workload %q: %w", workloadSpec.Name, err)
		}
		s.workloads = append(s.workloads, w)
	}
	s.addon, err = newAddon(c)
	return s, err
}

// step is one tick. The node autoscaler runs last, once the pods that the others asked for have been
// created and offered to the scheduler.
func (s *simulation) step(ctx context.Context) error {
	rate := s.demand.rates[max(0, s.elapsed()/tick)]
	s.refreshDeployments()
	for _, w := range s.workloads {
		if err := w.step(ctx, rate); err != nil {
			return fmt.Errorf("workload %q: %w", w.Name, err)
		}
	}
	if err := s.addon.step(); err != nil {
		return err
	}
	if err := s.outages.step(); err != nil {
		return err
	}
	if err := s.Advance(ctx, 0); err != nil {
		return err
	}
	s.refreshDeployments()
	s.nodeScaler.refreshGroups()
	if s.record.covers(s.Now()) {
		s.measure(rate)
	}
	return s.nodeScaler.step(ctx)
}
