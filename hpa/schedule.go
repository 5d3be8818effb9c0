package hpa

import (
	"cmp"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/cronwindow"
)

// maxLeadTime is longer than any pod takes to start.
const maxLeadTime = 24 * time.Hour

// A Schedule replaces the spec's minReplicas, maxReplicas or both during a recurring window. A
// count outside the bounds goes straight to the bound, whatever the stabilization windows and
// rate policies. A workload that someone else scaled to zero stays paused.
//
// Where windows overlap, the highest minimum and the lowest maximum apply. A scheduled maximum
// overrides the spec's minimum, and a scheduled minimum overrides another schedule's maximum.
type Schedule struct {
	// Name identifies the schedule in a Decision. Empty means Start.
	Name string

	// Start and End are five-field cron expressions. The window includes its start, and
	// excludes its end. A time that daylight saving skips takes effect when the clock jumps
	// past it, and a repeated time takes effect once.
	Start, End string
	// Location is the time zone of Start and End. Nil means UTC.
	Location *time.Location

	// MinReplicas and MaxReplicas are nil to keep the spec's. A MaxReplicas of 0 scales any
	// workload to zero for the window. Otherwise a MinReplicas of 0 needs an Object or
	// External metric, as in the spec.
	MinReplicas, MaxReplicas *int32

	// LeadTime applies the bounds this long before Start if they raise the spec's, so that
	// the pods are ready on time. It is at most a day.
	LeadTime time.Duration
}

// A compiledSchedule is a validated Schedule. An unset bound is -1.
type compiledSchedule struct {
	name                     string
	window                   cronwindow.Window
	minReplicas, maxReplicas int32
	leadTime                 time.Duration
}

func (c *checker) compileSchedule(path *field.Path, schedule *Schedule, spec *autoscalingv2.HorizontalPodAutoscalerSpec) compiledSchedule {
	start, startErr := cronwindow.Parse(schedule.Start)
	if startErr != nil {
		c.Add(field.Invalid(path.Child("Start"), schedule.Start, startErr.Error()))
	}
	end, endErr := cronwindow.Parse(schedule.End)
	if endErr != nil {
		c.Add(field.Invalid(path.Child("End"), schedule.End, endErr.Error()))
	}
	if startErr == nil && endErr == nil && start.Equal(end) {
		c.Add(field.Invalid(path.Child("End"), schedule.End, "must differ from Start"))
	}
	c.InRange(path, "LeadTime", schedule.LeadTime, 0, maxLeadTime)

	maxReplicas := ptr.Deref(schedule.MaxReplicas, spec.MaxReplicas)
	c.NonNegative(path, "MaxReplicas", maxReplicas)
	switch {
	case schedule.MinReplicas == nil && schedule.MaxReplicas == nil:
		c.Add(field.Required(path.Child("MinReplicas"), "set this or MaxReplicas"))
	case schedule.MinReplicas == nil:
	case *schedule.MinReplicas == 0 && maxReplicas > 0 && !slices.ContainsFunc(spec.Metrics, isWorkloadMetric):
		c.Invalid(path, "MinReplicas", 0, "needs an Object or External metric, or a MaxReplicas of 0")
	default:
		c.InRange(path, "MinReplicas", *schedule.MinReplicas, 0, maxReplicas)
	}
	return compiledSchedule{
		name:        cmp.Or(schedule.Name, schedule.Start),
		window:      cronwindow.Window{Start: start, End: end, Location: schedule.Location},
		minReplicas: ptr.Deref(schedule.MinReplicas, -1),
		maxReplicas: ptr.Deref(schedule.MaxReplicas, -1),
		leadTime:    schedule.LeadTime,
	}
}

// Bounds are the lowest and highest replica count at one time.
type Bounds struct {
	MinReplicas, MaxReplicas int32
	// MinSchedule and MaxSchedule name the [Schedule] that set each. They are empty for the spec's.
	MinSchedule, MaxSchedule string
}

// BoundsAt returns the spec's bounds, as replaced by the schedules that apply at now.
func (a *Autoscaler) BoundsAt(now time.Time) Bounds { return *a.getBounds(now) }

// getBounds is inlined, and copies nothing unless there are schedules. The result is read-only.
func (a *Autoscaler) getBounds(now time.Time) *Bounds {
	if len(a.schedules) == 0 {
		return &a.specBounds
	}
	return a.applySchedules(now)
}

// applySchedules relies on the schedules being sorted by name, so that ties do not depend on their order.
func (a *Autoscaler) applySchedules(now time.Time) *Bounds {
	bounds := a.specBounds
	for i := range a.schedules {
		s := &a.schedules[i]
		isOpen := s.window.Contains(now)
		if !isOpen && (s.leadTime == 0 || !s.window.OpensWithin(now, s.leadTime)) {
			continue
		}
		setsMin := s.minReplicas >= 0 && (isOpen || s.minReplicas >= a.specBounds.MinReplicas)
		if setsMin && (bounds.MinSchedule == "" || s.minReplicas > bounds.MinReplicas) {
			bounds.MinReplicas, bounds.MinSchedule = s.minReplicas, s.name
		}
		setsMax := s.maxReplicas >= 0 && (isOpen || s.maxReplicas > a.specBounds.MaxReplicas)
		if setsMax && (bounds.MaxSchedule == "" || s.maxReplicas < bounds.MaxReplicas) {
			bounds.MaxReplicas, bounds.MaxSchedule = s.maxReplicas, s.name
		}
	}
	switch {
	case bounds.MinReplicas <= bounds.MaxReplicas:
	case bounds.MinSchedule != "":
		bounds.MaxReplicas, bounds.MaxSchedule = bounds.MinReplicas, bounds.MinSchedule
	default:
		bounds.MinReplicas, bounds.MinSchedule = bounds.MaxReplicas, bounds.MaxSchedule
	}
	return &bounds
}

// minStep returns the minimum, with specReason unless a schedule set it.
func (b *Bounds) minStep(specReason Reason) Step {
	if b.MinSchedule != "" {
		return Step{b.MinReplicas, ReasonScheduledMinimum}
	}
	return Step{b.MinReplicas, specReason}
}

// maxStep returns the maximum, with specReason unless a schedule set it.
func (b *Bounds) maxStep(specReason Reason) Step {
	if b.MaxSchedule != "" {
		return Step{b.MaxReplicas, ReasonScheduledMaximum}
	}
	return Step{b.MaxReplicas, specReason}
}
