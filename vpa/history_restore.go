package vpa

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/vpa/histogram"
)

func (h *History) restoreWorkload(saved *savedWorkload) (*workloadHistory, error) {
	if err := toError(saved.validate()); err != nil {
		return nil, err
	}
	w := newWorkloadHistory()
	w.overrides = saved.Overrides
	for i := range saved.Containers {
		u, err := h.restoreUsage(&saved.Containers[i])
		if err != nil {
			return nil, fmt.Errorf("containers[%d].%w", i, err)
		}
		w.containers = append(w.containers, u)
	}
	return w, nil
}

func (h *History) restoreUsage(saved *savedUsage) (u *Usage, err error) {
	recent := &saved.Recent
	u = &Usage{
		name:   saved.Name,
		latest: fromTime(recent.Latest),
		recent: recentMemory{
			first: fromTime(recent.FirstMemory), today: recent.Today, sum: recent.MeanSum, weight: recent.MeanWeight,
			peaks: recent.DailyPeaks, highestSample: recent.HighestMemory,
		},
		recentCPU: recentCPU{highest: recent.HighestCPU, sustained: recent.SustainedCPU},
	}
	for r, resource := range [...]*savedResource{CPU: &saved.CPU, Memory: &saved.Memory} {
		u.counts[r] = sampleCount{resource.Times.restore(), resource.Samples}
		snapshot := withHalfLife(resource.Histogram, h.halfLives[r], saved.findNewestEntryTime(Resource(r)))
		u.histograms[r], err = histogram.Restore(h.buckets[r], snapshot)
		if err != nil {
			return nil, fmt.Errorf("%s.%w", Resource(r), err)
		}
	}
	u.pods = slices.Grow(u.onePod[:0], len(saved.Pods))
	for i := range saved.Pods {
		u.pods = append(u.pods, saved.Pods[i].restore())
	}
	u.indexPods()
	for _, oom := range saved.OOMs {
		u.ooms = append(u.ooms, recordedOOM{fromTime(oom.Time), oom.Failed, oom.Needed, oom.IsCapped})
	}
	if len(saved.Unconfirmed) > 0 {
		u.unconfirmed = &unconfirmedSamples{convertEach(saved.Unconfirmed, savedRecord.restore), saved.IsContradicted}
	}
	return u, nil
}

func (s *savedPod) restore() podUsage {
	state := &s.State
	pod := podUsage{
		name:    s.Name,
		ranges:  [...]timeRange{state.CPU.restore(), state.Memory.restore()},
		lastOOM: fromTime(state.LastOOM),
		window:  state.Window.restore(),
		peak:    state.Peak,
		plateau: cpuPlateau{fromTime(state.PlateauStart), state.PlateauLevel},
	}
	if s.Backfill != nil {
		pod.backfill = &backfill{
			ranges:  [...][]timeRange{convertEach(s.Backfill.CPU, savedRange.restore), convertEach(s.Backfill.Memory, savedRange.restore)},
			windows: convertEach(s.Backfill.Windows, savedWindow.restore),
		}
	}
	return pod
}

func (s savedRange) restore() timeRange { return timeRange{fromTime(s.First), fromTime(s.Last)} }

func (s savedWindow) restore() memoryWindow { return memoryWindow{fromTime(s.End), s.Counted} }

func (s savedRecord) restore() record {
	return record{s.Pod, fromTime(s.Time), s.Resource, s.Amount, s.IsOOM}
}

// findNewestEntryTime returns the latest time in a resource's histogram. A memory peak counts at its window's end.
func (s *savedUsage) findNewestEntryTime(r Resource) time.Time {
	if r == CPU || len(s.Pods) == 0 {
		return cmp.Or(s.CPU.Times.Last, s.Recent.Latest)
	}
	var newest time.Time
	for i := range s.Pods {
		if end := s.Pods[i].State.Window.End; end.After(newest) {
			newest = end
		}
	}
	return cmp.Or(newest, s.Recent.Latest)
}

// withHalfLife keeps the weights that the samples have at now, and decays them at a new rate from then on.
func withHalfLife(s histogram.Snapshot, halfLife time.Duration, now time.Time) histogram.Snapshot {
	if s.HalfLife != halfLife && s.HalfLife > 0 && len(s.Weights) > 0 {
		factor := math.Exp2(float64(s.Reference.Sub(now)) / float64(s.HalfLife))
		for i := range s.Weights {
			s.Weights[i] *= factor
		}
		s.Total, s.Reference = s.Total*factor, now
	}
	s.HalfLife = halfLife
	return s
}

// validate rejects values that would break the arithmetic. The checksum has already caught corruption.
func (s *savedWorkload) validate() (errs field.ErrorList) {
	for i, o := range s.Overrides {
		var c validation.Checker
		c.NonNegative(nil, "windowSeconds", o.WindowSeconds)
		c.NonNegative(nil, "windows", o.Windows)
		c.NonNegative(nil, "oomMinBump", ptr.Deref(o.OOMMinBump, 0))
		errs = append(errs, withIndexPrefix("overrides", i, c.Errors)...)
	}
	for i := range s.Containers {
		c := validation.Checker{Errors: s.Containers[i].validate()}
		if i > 0 {
			validateNameOrder(&c, s.Containers[i-1].Name, s.Containers[i].Name)
		}
		errs = append(errs, withIndexPrefix("containers", i, c.Errors)...)
	}
	return errs
}

func (s *savedUsage) validate() field.ErrorList {
	var c validation.Checker
	validateOptionalTimes(&c, "latest", s.Recent.Latest)
	validateOptionalTimes(&c, "firstMemory", s.Recent.FirstMemory)
	validateOptionalTimes(&c, "cpu", s.CPU.Times.First, s.CPU.Times.Last)
	validateOptionalTimes(&c, "memory", s.Memory.Times.First, s.Memory.Times.Last)
	c.NonNegative(nil, "cpu.samples", s.CPU.Samples)
	c.NonNegative(nil, "memory.samples", s.Memory.Samples)
	c.InRange(nil, "today", s.Recent.Today, 0, maxUnixSeconds/int64(day/time.Second))
	validateAmount(&c, "highestMemory", s.Recent.HighestMemory.value())
	validateAmount(&c, "highestCPU", s.Recent.HighestCPU.value())
	validateAmount(&c, "sustainedCPU", s.Recent.SustainedCPU.value())
	for i := range s.Pods {
		pod := validation.Checker{Errors: s.Pods[i].validate()}
		if i > 0 {
			validateNameOrder(&pod, s.Pods[i-1].Name, s.Pods[i].Name)
		}
		c.Add(withIndexPrefix("pods", i, pod.Errors)...)
	}
	for i, saved := range s.OOMs {
		var oom validation.Checker
		validateTime(&oom, "time", saved.Time)
		validateAmount(&oom, "failed", saved.Failed)
		validateAmount(&oom, "needed", saved.Needed)
		c.Add(withIndexPrefix("ooms", i, oom.Errors)...)
	}
	for i, saved := range s.Unconfirmed {
		var rec validation.Checker
		validateTime(&rec, "time", saved.Time)
		validateAmount(&rec, "amount", saved.Amount)
		rec.InRange(nil, "resource", int(saved.Resource), int(CPU), int(Memory))
		c.Add(withIndexPrefix("unconfirmed", i, rec.Errors)...)
	}
	return c.Errors
}

func (s *savedPod) validate() field.ErrorList {
	state := &s.State
	var c validation.Checker
	validateOptionalTimes(&c, "cpu", state.CPU.First, state.CPU.Last)
	validateOptionalTimes(&c, "memory", state.Memory.First, state.Memory.Last)
	validateOptionalTimes(&c, "lastOOM", state.LastOOM)
	validateOptionalTimes(&c, "plateauStart", state.PlateauStart)
	validateAmount(&c, "peak", state.Peak)
	validateAmount(&c, "plateauLevel", state.PlateauLevel)
	c.Add(withFieldPrefix("window", state.Window.validate())...)
	if s.Backfill == nil {
		return c.Errors
	}
	for _, times := range slices.Concat(s.Backfill.CPU, s.Backfill.Memory) {
		validateOptionalTimes(&c, "backfill", times.First, times.Last)
	}
	for i, window := range s.Backfill.Windows {
		c.Add(withIndexPrefix("backfill.windows", i, window.validate())...)
	}
	return c.Errors
}

func (s savedWindow) validate() field.ErrorList {
	var c validation.Checker
	// A window ends up to maxWindow after its samples.
	if !isValidTime(s.End.Add(-maxWindow)) {
		validateOptionalTimes(&c, "end", s.End)
	}
	validateAmount(&c, "counted", s.Counted)
	return c.Errors
}

func validateOptionalTimes(c *validation.Checker, name string, times ...time.Time) {
	for _, t := range times {
		if !t.IsZero() {
			validateTime(c, name, t)
		}
	}
}

func validateNameOrder(c *validation.Checker, previous, name string) {
	if name <= previous {
		c.Add(field.Invalid(field.NewPath("name"), name, fmt.Sprintf("must sort after %q", previous)))
	}
}
