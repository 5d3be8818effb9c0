package hpa

import (
	"cmp"
	"fmt"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// maxTraceLoad keeps a load's thousandths within an int64.
const maxTraceLoad = 1e15

// A Trace is a workload's total load over time, and the properties of its pods.
type Trace struct {
	// Start is the time of Loads[0], which schedules and forecasts depend on. Zero means
	// the Unix epoch.
	Start time.Time
	// Step is the time between loads, and between syncs. Zero means a minute.
	Step time.Duration
	// Loads are in any unit, such as requests a minute or cores, and at most 1e15.
	Loads []float64

	// PodCapacity is the load that one pod serves, at least 0.001. Load above the serving
	// pods' capacity is unserved.
	PodCapacity float64
	// Startup is the time from a pod's creation until it serves, rounded up to whole steps.
	Startup time.Duration
	// WarmUp is the initial period that is replayed but not scored.
	WarmUp time.Duration
}

// A BacktestResult is the cost and the service level of a spec on a [Trace].
type BacktestResult struct {
	// Replicas[i] is the count chosen after Loads[i], from the loads up to it alone.
	Replicas []int32
	// Serving[i] is the number of pods that served Loads[i].
	Serving []int32

	// ReplicaHours includes pods that were starting.
	ReplicaHours float64
	// UnservedFraction is the unserved load over the total load.
	UnservedFraction float64
	// IdleFraction is the capacity that was paid for and not used, over the total load. It
	// can exceed 1. Both fractions are 0 if there was no load.
	IdleFraction float64
}

// Backtest replays a trace through the autoscaler that [New] makes of spec and config.
//
// Every metric reads the trace. A Utilization target reads the load as a percentage of the serving
// pods' capacity, which can exceed 100. Other targets are in the trace's unit, for one pod.
//
// The workload starts with the pods that the first load needs. A pod that is requested after
// step i costs from step i+1, and serves from Startup after that. A scale-down is immediate, and
// removes starting pods first.
func Backtest(spec autoscalingv2.HorizontalPodAutoscalerSpec, config Config, trace Trace) (BacktestResult, error) {
	autoscaler, err := New(spec, config)
	if err != nil {
		return BacktestResult{}, err
	}
	trace.Step = cmp.Or(trace.Step, time.Minute)
	if trace.Start.IsZero() {
		trace.Start = time.Unix(0, 0)
	}
	if err := trace.validate(); err != nil {
		return BacktestResult{}, err
	}

	result := BacktestResult{Replicas: make([]int32, len(trace.Loads)), Serving: make([]int32, len(trace.Loads))}
	bounds := autoscaler.BoundsAt(trace.Start)
	needed := saturate.Int32(int64(math.Ceil(trace.Loads[0] / trace.PodCapacity)))
	initial := max(1, min(max(needed, bounds.MinReplicas), bounds.MaxReplicas))
	replay := replay{autoscaler: autoscaler, milliCapacity: int64(math.Round(trace.PodCapacity * 1000)), replicas: initial}
	// lows has the counts of the startup period by step index. Its first is their minimum.
	lows, startupSteps := timeline{{at: -1, value: int64(initial)}}, trace.toSteps(trace.Startup)
	for i, load := range trace.Loads {
		lows.dropBefore(int64(i) - 1 - startupSteps)
		result.Serving[i] = int32(lows[0].value)
		if err := replay.sync(trace.Start.Add(time.Duration(i)*trace.Step), load, result.Serving[i]); err != nil {
			return BacktestResult{}, fmt.Errorf("Trace.Loads[%d]: %w", i, err)
		}
		result.Replicas[i] = replay.replicas
		lows.pushLow(point{int64(i), int64(replay.replicas)})
	}
	result.score(&trace, initial)
	return result, nil
}

func (t *Trace) validate() error {
	var checker validation.Checker
	path := field.NewPath("Trace")
	checker.AtLeast(path, "Step", t.Step, time.Millisecond)
	checker.InRange(path, "PodCapacity", t.PodCapacity, 0.001, maxTraceLoad)
	checker.NonNegative(path, "Startup", t.Startup)
	checker.NonNegative(path, "WarmUp", t.WarmUp)
	for i, load := range t.Loads {
		if !validation.IsFiniteNonNegative(load) || load > maxTraceLoad {
			checker.InRange(path, fmt.Sprintf("Loads[%d]", i), load, 0, maxTraceLoad)
			break
		}
	}
	duration := time.Duration(saturate.Mul(int64(len(t.Loads)), int64(t.Step)))
	switch {
	case len(checker.Errors) > 0:
	case !inRange(t.Start) || !inRange(t.Start.Add(duration)):
		checker.Add(field.Invalid(path.Child("Start"), t.Start.String(), "every step "+yearRange))
	case t.toSteps(t.WarmUp) >= int64(len(t.Loads)):
		checker.Add(field.Required(path.Child("Loads"), fmt.Sprintf("the loads cover %v, and must outlast the WarmUp of %v", duration, t.WarmUp)))
	}
	return checker.Err()
}

func (t *Trace) toSteps(duration time.Duration) int64 {
	return saturate.MulDivCeil(int64(duration), 1, int64(t.Step))
}

func (r *BacktestResult) score(trace *Trace, initialReplicas int32) {
	var replicaSteps, totalLoad, unserved float64
	for i := int(trace.toSteps(trace.WarmUp)); i < len(trace.Loads); i++ {
		replicas := initialReplicas
		if i > 0 {
			replicas = r.Replicas[i-1]
		}
		replicaSteps += float64(replicas)
		totalLoad += trace.Loads[i]
		unserved += max(0, trace.Loads[i]-float64(r.Serving[i])*trace.PodCapacity)
	}
	r.ReplicaHours = replicaSteps * trace.Step.Hours()
	if totalLoad > 0 {
		r.UnservedFraction = unserved / totalLoad
		r.IdleFraction = (replicaSteps*trace.PodCapacity - (totalLoad - unserved)) / totalLoad
	}
}

// A replay is a controller whose pods are identical and whose writes succeed.
type replay struct {
	autoscaler    *Autoscaler
	milliCapacity int64
	history       History
	replicas      int32
}

// sync runs the stages of Decide. It builds each Census directly, so a step's cost does not depend on the pod count.
func (r *replay) sync(now time.Time, load float64, serving int32) error {
	milliLoad := int64(math.Ceil(load * 1000))
	observation := Observation{Now: now, Replicas: r.replicas, Readings: make([]Reading, len(r.autoscaler.metrics))}
	var census Census
	census.usage = toInt128(milliLoad)
	census.counts[Ready], census.counts[Unready] = serving, r.replicas-serving
	for _, class := range [...]PodClass{Ready, Unready} {
		census.requests[class] = toInt128(r.milliCapacity).mul(int64(census.counts[class]))
	}

	var proposals []Proposal
	if r.autoscaler.precheck(&observation, &r.history).Reason == "" {
		proposals = make([]Proposal, len(r.autoscaler.metrics))
	}
	for i, m := range r.autoscaler.metrics[:len(proposals)] {
		value := milliLoad
		if m.targetType == autoscalingv2.ValueMetricType {
			value /= int64(max(1, serving))
		}
		observation.Readings[i].MilliValues = []int64{value}
		if m.specErr != nil {
			return m.specErr
		}
		m.propose(&observation, &census, &proposals[i])
		m.applyOptionalStages(&observation, &proposals[i], &r.history)
	}
	decision, err := r.autoscaler.Conclude(observation, proposals, &r.history)
	if err != nil {
		return err
	}
	r.history.RecordScale(now, r.replicas, decision.Desired)
	r.replicas = decision.Desired
	return nil
}
