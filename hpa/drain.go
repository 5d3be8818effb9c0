package hpa

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// A Backlog is a queue that must be empty by a deadline.
type Backlog struct {
	// Length is the number of messages that are waiting or in progress.
	Length int64
	// ArrivalsPerSecond is the rate of new messages that is expected until Deadline.
	ArrivalsPerSecond float64
	// Deadline is a fixed time, such as the end of a batch window, or the oldest message's
	// enqueue time plus the longest acceptable delay.
	Deadline time.Time

	// TimePerMessage is the inverse of one replica's throughput. It must be positive.
	TimePerMessage time.Duration
	// Startup is the time from a pod's creation until it consumes messages.
	Startup time.Duration
}

// ProposeDrain returns the fewest replicas that empty backlog by its deadline. Append the
// result to those of [Autoscaler.ProposeAll], and pass them to [Autoscaler.Conclude].
//
// A target per replica scales down as the backlog shrinks, so the last messages wait longest.
// This count stays level until the deadline. Starting pods count for the time in which they
// will serve. If observation has no Pods, all of its Replicas count as serving.
//
// If no count can meet the deadline, it proposes a replica for each message, so that the
// bounds and rate policies decide.
func ProposeDrain(observation Observation, backlog Backlog) (Proposal, error) {
	if err := backlog.validate(&observation); err != nil {
		return Proposal{}, err
	}
	remaining := max(0, backlog.Deadline.Sub(observation.Now))
	const maxArrivals = 1 << 62
	arrivals := int64(min(math.Ceil(backlog.ArrivalsPerSecond*remaining.Seconds()), maxArrivals))
	messages := saturate.Add(backlog.Length, arrivals)
	if messages == 0 {
		return Proposal{Reason: ReasonDrainDeadline}, nil
	}

	// A pod's throughput is the number of whole messages that it finishes by the deadline.
	getThroughput := func(delay time.Duration) int64 { return int64(max(0, remaining-delay) / backlog.TimePerMessage) }
	unassigned, replicas := messages, int64(0)
	assign := func(podCount, throughput int64) {
		if throughput > 0 && unassigned > 0 {
			used := min(podCount, saturate.MulDivCeil(unassigned, 1, throughput))
			unassigned, replicas = unassigned-saturate.Mul(used, throughput), replicas+used
		}
	}
	if len(observation.Pods) == 0 {
		assign(int64(observation.Replicas), getThroughput(0))
	}
	for _, delay := range backlog.getStartupDelays(&observation) {
		assign(1, getThroughput(delay))
	}
	assign(math.MaxInt32, getThroughput(backlog.Startup))

	if unassigned > 0 {
		return Proposal{Replicas: saturate.Int32(messages), Reason: ReasonDeadlineUnreachable}, nil
	}
	return Proposal{Replicas: saturate.Int32(replicas), Reason: ReasonDrainDeadline}, nil
}

// getStartupDelays returns the time until each live pod serves, in ascending order. A pod that is
// overdue, or has no creation time, is expected to take as long as a new one.
func (b *Backlog) getStartupDelays(observation *Observation) []time.Duration {
	var delays []time.Duration
	for _, pod := range observation.Pods {
		age := max(0, observation.Now.Sub(pod.CreationTimestamp.Time))
		switch {
		case kubeobj.Finished(pod) || pod.DeletionTimestamp != nil:
		case isServing(pod):
			delays = append(delays, 0)
		case age <= b.Startup:
			delays = append(delays, b.Startup-age)
		default:
			delays = append(delays, b.Startup)
		}
	}
	slices.Sort(delays)
	return delays
}

func (b *Backlog) validate(observation *Observation) error {
	if err := observation.validate(); err != nil {
		return err
	}
	if err := kubeobj.ValidateNoNil("Observation.Pods", observation.Pods); err != nil {
		return err
	}
	var checker validation.Checker
	path := field.NewPath("Backlog")
	checker.NonNegative(path, "Length", b.Length)
	checker.NonNegative(path, "ArrivalsPerSecond", b.ArrivalsPerSecond)
	checker.AtLeast(path, "TimePerMessage", b.TimePerMessage, time.Nanosecond)
	checker.NonNegative(path, "Startup", b.Startup)
	if !inRange(b.Deadline) {
		checker.Add(field.Invalid(path.Child("Deadline"), b.Deadline.String(), yearRange))
	}
	return checker.Err()
}
