package hpa

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

const (
	defaultMaxJobs = 100
	// partsPerMillion is the precision of JobConfig.RunningJobFraction.
	partsPerMillion = 1_000_000
)

// A JobStrategy says which existing Jobs are deducted from those that a queue needs. The values
// are those of a KEDA ScaledJob's scalingStrategy.strategy.
type JobStrategy string

const (
	// JobStrategyDefault deducts the unfinished Jobs. It suits a queue whose length includes messages in progress.
	JobStrategyDefault JobStrategy = "default"
	// JobStrategyAccurate deducts the pending Jobs. It suits a queue whose length excludes messages in progress.
	JobStrategyAccurate JobStrategy = "accurate"
	// JobStrategyEager deducts nothing, and fills the capacity that unfinished and pending Jobs leave.
	JobStrategyEager JobStrategy = "eager"
	// JobStrategyCustom deducts QueueLengthDeduction, and RunningJobFraction of the unfinished Jobs.
	JobStrategyCustom JobStrategy = "custom"
)

// A QueueAggregation combines several active queues, as a ScaledJob's multipleScalersCalculation does.
type QueueAggregation string

// The aggregations. Max and min select the longest and the shortest queue.
const (
	AggregateMax     QueueAggregation = "max"
	AggregateMin     QueueAggregation = "min"
	AggregateAverage QueueAggregation = "avg"
	AggregateSum     QueueAggregation = "sum"
)

// JobConfig holds the settings of a KEDA ScaledJob. The zero value gives KEDA's defaults.
type JobConfig struct {
	// MinJobs is the number of Jobs that are kept on standby, in addition to those for messages.
	MinJobs int32
	// MaxJobs limits the unfinished Jobs. Nil means 100 more than MinJobs.
	MaxJobs *int32
	// Strategy is JobStrategyDefault if empty.
	Strategy JobStrategy
	// Aggregation is AggregateMax if empty.
	Aggregation QueueAggregation

	// QueueLengthDeduction and RunningJobFraction (from 0 to 1) are read by JobStrategyCustom only.
	QueueLengthDeduction int32
	RunningJobFraction   float64
}

// A JobQueue is the reading of one of a ScaledJob's triggers.
type JobQueue struct {
	Length int64
	// MessagesPerJob is the trigger's target. Zero means 1.
	MessagesPerJob int64
	// ActivationThreshold is the length that the queue must exceed to count.
	ActivationThreshold int64
}

// JobCounts counts a ScaledJob's existing Jobs.
type JobCounts struct {
	// Unfinished counts the Jobs that have neither completed nor failed.
	Unfinished int32
	// Pending counts those of them that have not taken a message yet.
	Pending int32
}

// A JobDecision is the number of Jobs to create.
type JobDecision struct {
	Create int32
	// Needed is the number of Jobs that the queues call for, within the maximum.
	Needed int32
	// Reason is ReasonBelowMinReplicas, ReasonIdle, ReasonTooManyReplicas, ReasonAboveTarget or ReasonAlreadySized.
	Reason Reason
}

// DecideJobs returns how many Jobs to create for the queues, as KEDA does for a ScaledJob. Call it
// once in each polling interval. It keeps no state. As in KEDA, JobStrategyCustom applies the
// maximum to the new Jobs alone.
func DecideJobs(queues []JobQueue, jobs JobCounts, config JobConfig) (JobDecision, error) {
	if err := config.validate(queues, jobs); err != nil {
		return JobDecision{}, err
	}
	limit := int64(defaultMaxJobs)
	if config.MaxJobs != nil {
		limit = int64(*config.MaxJobs - config.MinJobs)
	}
	demand := config.aggregate(queues, limit)
	needed := min(demand.jobs, limit)
	decision := JobDecision{Needed: int32(needed)}
	if jobs.Unfinished < config.MinJobs {
		decision.Create, decision.Reason = config.MinJobs-jobs.Unfinished, ReasonBelowMinReplicas
		return decision, nil
	}

	running, pending := int64(jobs.Unfinished-config.MinJobs), int64(jobs.Pending)
	var create int64
	switch config.Strategy {
	case JobStrategyAccurate:
		create = min(needed-pending, limit-running)
	case JobStrategyEager:
		create = min(needed, limit-running-pending)
	case JobStrategyCustom:
		fraction := int64(math.Round(config.RunningJobFraction * partsPerMillion))
		create = needed - int64(config.QueueLengthDeduction) - running*fraction/partsPerMillion
	default:
		create = needed - running
	}
	decision.Create = int32(max(0, create))

	switch {
	case demand.length == 0:
		decision.Reason = ReasonIdle
	case running+int64(decision.Create) >= limit:
		decision.Reason = ReasonTooManyReplicas
	case decision.Create > 0:
		decision.Reason = ReasonAboveTarget
	default:
		decision.Reason = ReasonAlreadySized
	}
	return decision, nil
}

// A jobDemand is a queue's length and the Jobs that it needs, which are never more.
type jobDemand struct{ length, jobs int64 }

// aggregate combines the active queues, each limited to limit Jobs.
func (c *JobConfig) aggregate(queues []JobQueue, limit int64) jobDemand {
	var active []jobDemand
	var total jobDemand
	for _, queue := range queues {
		if queue.Length > queue.ActivationThreshold {
			jobs := min(limit, saturate.MulDivCeil(queue.Length, 1, cmp.Or(queue.MessagesPerJob, 1)))
			active = append(active, jobDemand{queue.Length, jobs})
			total = jobDemand{saturate.Add(total.length, queue.Length), total.jobs + jobs}
		}
	}
	byLength := func(a, b jobDemand) int { return cmp.Or(cmp.Compare(a.length, b.length), cmp.Compare(a.jobs, b.jobs)) }
	switch {
	case len(active) == 0 || c.Aggregation == AggregateSum:
		return total
	case c.Aggregation == AggregateAverage:
		count := int64(len(active))
		return jobDemand{saturate.MulDivCeil(total.length, 1, count), saturate.MulDivCeil(total.jobs, 1, count)}
	case c.Aggregation == AggregateMin:
		return slices.MinFunc(active, byLength)
	}
	return slices.MaxFunc(active, byLength)
}

func (c *JobConfig) validate(queues []JobQueue, jobs JobCounts) error {
	var checker validation.Checker
	path := field.NewPath("JobConfig")
	checker.NonNegative(path, "MinJobs", c.MinJobs)
	checker.AtLeast(path, "MaxJobs", ptr.Deref(c.MaxJobs, c.MinJobs), c.MinJobs)
	checker.OneOf(path, "Strategy", cmp.Or(c.Strategy, JobStrategyDefault), JobStrategyDefault, JobStrategyAccurate, JobStrategyEager, JobStrategyCustom)
	checker.OneOf(path, "Aggregation", cmp.Or(c.Aggregation, AggregateMax), AggregateMax, AggregateMin, AggregateAverage, AggregateSum)
	checker.NonNegative(path, "QueueLengthDeduction", c.QueueLengthDeduction)
	checker.InRange(path, "RunningJobFraction", c.RunningJobFraction, 0, 1)
	checker.NonNegative(field.NewPath("JobCounts"), "Unfinished", jobs.Unfinished)
	checker.InRange(field.NewPath("JobCounts"), "Pending", jobs.Pending, 0, max(0, jobs.Unfinished))
	for i, queue := range queues {
		path := field.NewPath("queues").Index(i)
		checker.NonNegative(path, "Length", queue.Length)
		checker.NonNegative(path, "MessagesPerJob", queue.MessagesPerJob)
		checker.NonNegative(path, "ActivationThreshold", queue.ActivationThreshold)
	}
	return checker.Err()
}
