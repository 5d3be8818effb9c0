package hpa

import (
	"errors"

	"github.com/autoscale/autoscale/hpa/forecast"
)

// A Reason says why a stage gave its result. Where Kubernetes has a condition
// reason for the same thing, the text is the same.
type Reason string

// Reasons for a decision that is made without the metrics.
const (
	// ReasonScalingDisabled means that someone else set the workload to zero, which pauses it.
	ReasonScalingDisabled Reason = "ScalingDisabled"
	// ReasonAboveMaxReplicas means that the count is over the maximum and goes straight to it.
	ReasonAboveMaxReplicas Reason = "AboveMaxReplicas"
	// ReasonBelowMinReplicas means that the count is under the minimum and goes straight to it.
	ReasonBelowMinReplicas Reason = "BelowMinReplicas"
	// ReasonScheduledMinimum means that a [Schedule]'s minimum applied. A [Step] can have it too.
	ReasonScheduledMinimum Reason = "ScheduledMinimum"
	// ReasonScheduledMaximum means that a [Schedule]'s maximum applied. A [Step] can have it too.
	ReasonScheduledMaximum Reason = "ScheduledMaximum"
	// ReasonInvalidSelector means that the workload's pods could not be listed.
	ReasonInvalidSelector Reason = "InvalidSelector"
	// ReasonAmbiguousSelector means that another autoscaler selects some of the same pods.
	ReasonAmbiguousSelector Reason = "AmbiguousSelector"
)

// Reasons of a [Verdict], for a pod that is not [Ready].
const (
	// ReasonPodFinished means that the pod has succeeded or failed.
	ReasonPodFinished Reason = "PodFinished"
	// ReasonPodTerminating means that the pod is being deleted.
	ReasonPodTerminating Reason = "PodTerminating"
	// ReasonPodPending means that the pod's containers have not all been created.
	ReasonPodPending Reason = "PodPending"
	// ReasonPodNotSampled means that the reading has nothing for the pod.
	ReasonPodNotSampled Reason = "PodNotSampled"
	// ReasonPodStarting means that the pod's CPU sample may include the cost of starting up.
	ReasonPodStarting Reason = "PodStarting"
	// ReasonPodNeverReady means that the pod is past its start-up and has never been ready.
	ReasonPodNeverReady Reason = "PodNeverReady"
	// ReasonPodNotReady means that the pod serves none of an Object or External metric's load.
	ReasonPodNotReady Reason = "PodNotReady"
)

// Reasons of a [Proposal].
const (
	// ReasonAboveTarget means that the metric asks for more replicas.
	ReasonAboveTarget Reason = "AboveTarget"
	// ReasonBelowTarget means that the metric asks for fewer replicas.
	ReasonBelowTarget Reason = "BelowTarget"
	// ReasonWithinTolerance means that the metric is close enough to its target.
	ReasonWithinTolerance Reason = "WithinTolerance"
	// ReasonAlreadySized means that the metric is off target, but the load that it measures
	// gives no cause to move the count that way. This is usual while pods are
	// starting, and during a rollout's surge.
	ReasonAlreadySized Reason = "AlreadySized"
	// ReasonUnmeasuredPods means that the value imputed to the missing and unready pods cancels
	// the change that the measured pods ask for.
	ReasonUnmeasuredPods Reason = "UnmeasuredPods"
	// ReasonStableWindow means that the count follows the average over the stable window.
	ReasonStableWindow Reason = "StableWindow"
	// ReasonPanicking means that the count is the highest since a burst began.
	ReasonPanicking Reason = "Panicking"
	// ReasonFallingBack means that the metric keeps failing, so its [Fallback] applies.
	ReasonFallingBack Reason = "FallingBack"

	// ReasonDrainDeadline means that the count empties a [Backlog] by its deadline.
	ReasonDrainDeadline Reason = "DrainDeadline"
	// ReasonDeadlineUnreachable means that no count can empty a [Backlog] by its deadline.
	ReasonDeadlineUnreachable Reason = "DeadlineUnreachable"

	// The reasons of [Metric.Predict] are defined in the forecast package.

	ReasonForecast    = Reason(forecast.ReasonForecast)
	ReasonRecentPeak  = Reason(forecast.ReasonRecentPeak)
	ReasonPresentLoad = Reason(forecast.ReasonPresentLoad)
	ReasonWarmingUp   = Reason(forecast.ReasonWarmingUp)

	// The metric failed; [Proposal.Err] has the cause.

	ReasonFailedGetResourceMetric          Reason = "FailedGetResourceMetric"
	ReasonFailedGetContainerResourceMetric Reason = "FailedGetContainerResourceMetric"
	ReasonFailedGetPodsMetric              Reason = "FailedGetPodsMetric"
	ReasonFailedGetObjectMetric            Reason = "FailedGetObjectMetric"
	ReasonFailedGetExternalMetric          Reason = "FailedGetExternalMetric"
)

// Reasons of a [Step].
const (
	// ReasonReadyForNewScale means that stabilization changed nothing.
	ReasonReadyForNewScale Reason = "ReadyForNewScale"
	// ReasonScaleUpStabilized means that a recommendation in the scale-up window was lower.
	ReasonScaleUpStabilized Reason = "ScaleUpStabilized"
	// ReasonScaleDownStabilized means that a recommendation in the scale-down window was higher.
	ReasonScaleDownStabilized Reason = "ScaleDownStabilized"

	// ReasonActive means that a metric is over its activation threshold, so one replica runs.
	ReasonActive Reason = "Active"
	// ReasonCoolingDown means that one replica stays until the cooldown has passed.
	ReasonCoolingDown Reason = "CoolingDown"
	// ReasonIdle means that no metric is over its activation threshold, so none runs.
	ReasonIdle Reason = "Idle"

	// ReasonDesiredWithinRange means that no limit applied.
	ReasonDesiredWithinRange Reason = "DesiredWithinRange"
	// ReasonTooFewReplicas means that minReplicas applied.
	ReasonTooFewReplicas Reason = "TooFewReplicas"
	// ReasonTooManyReplicas means that maxReplicas applied.
	ReasonTooManyReplicas Reason = "TooManyReplicas"
	// ReasonScaleUpLimit means that the scale-up rate applied.
	ReasonScaleUpLimit Reason = "ScaleUpLimit"
	// ReasonScaleDownLimit means that the scale-down rate applied.
	ReasonScaleDownLimit Reason = "ScaleDownLimit"
)

// Causes of a failed metric or selection, for [errors.Is].
var (
	ErrNoValue           = errors.New("the reading has no value")
	ErrNoPods            = errors.New("the workload has no live pods")
	ErrNoSamples         = errors.New("no ready pod has a sample")
	ErrNoRequest         = errors.New("no request")
	ErrSharedName        = errors.New("two pods or two samples have the same name")
	ErrAmbiguousSelector = errors.New("selected by another autoscaler too")
)
