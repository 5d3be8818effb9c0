package vpa

// A Reason says why a decision came out as it did.
type Reason string

// What set a target, or why there is none.
const (
	ReasonEstimated               Reason = "Estimated"               // nothing bound the estimate
	ReasonRecentOOM               Reason = "RecentOOM"               // raised above a size that ran out of memory
	ReasonOOMBumpLimit            Reason = "OOMBumpLimit"            // repeated OOMs raise it no further than three times the highest sample
	ReasonCPUThrottling           Reason = "CPUThrottling"           // raised so that the proportional CPU limit is above recent usage
	ReasonPodMinimum              Reason = "PodMinimum"              // the container's share of [RecommenderConfig.PodMinimum]
	ReasonMinAllowed              Reason = "MinAllowed"              // the container policy's minimum
	ReasonMaxAllowed              Reason = "MaxAllowed"              // the policy's or the recommender's maximum
	ReasonMemoryPerCore           Reason = "MemoryPerCore"           // raised to match the other resource
	ReasonDirection               Reason = "Direction"               // held, since it may only move the other way
	ReasonContainerLimit          Reason = "ContainerLimit"          // the limit, which RequestsOnly keeps
	ReasonContainerLimitRange     Reason = "ContainerLimitRange"     // a LimitRange of type Container
	ReasonPodLimit                Reason = "PodLimit"                // a LimitRange of type Pod, or pod-level resources
	ReasonStartupBoost            Reason = "StartupBoost"            // boosted
	ReasonNoSamples               Reason = "NoSamples"               // none: the resource has no history
	ReasonNoRecommendation        Reason = "NoRecommendation"        // none: the autoscaler's status has none
	ReasonNotControlled           Reason = "NotControlled"           // none: the policy leaves the resource alone
	ReasonHorizontallyScaled      Reason = "HorizontallyScaled"      // none: an HPA scales on the resource's utilization
	ReasonLimitRangeUnsatisfiable Reason = "LimitRangeUnsatisfiable" // none: no size near the targets would be admitted
)

// Why a pod is updated.
const (
	ReasonOutsideBounds Reason = "OutsideBounds" // a request is missing or outside its bounds
	ReasonQuickOOM      Reason = "QuickOOM"      // a container ran out of memory soon after starting
	ReasonDrifted       Reason = "Drifted"       // the pod is old, and its requests are far enough from their targets
	ReasonBoostEnded    Reason = "BoostEnded"    // the startup boost is taken back
)

// Why a pod is kept as it is.
const (
	ReasonUpToDate            Reason = "UpToDate"            // an update would change no request
	ReasonWithinBounds        Reason = "WithinBounds"        // the change is small or the pod is young
	ReasonUpdateMode          Reason = "UpdateMode"          // the mode is Off or Initial
	ReasonNotRunning          Reason = "NotRunning"          // finished, being deleted, or too early to resize
	ReasonBoosting            Reason = "Boosting"            // the startup boost has not ended
	ReasonEvictionRequirement Reason = "EvictionRequirement" // no container meets the requirements
	ReasonWebhookStale        Reason = "WebhookStale"        // a replacement might not be sized
	ReasonUnknownOwner        Reason = "UnknownOwner"        // no controller, or its replicas were not given
	ReasonTooFewReplicas      Reason = "TooFewReplicas"      // fewer live pods than the minimum
	ReasonEvictionTolerance   Reason = "EvictionTolerance"   // enough of the owner's pods are down already
	ReasonDisruptionBudget    Reason = "DisruptionBudget"    // a PodDisruptionBudget forbids it
	ReasonMaxUpdates          Reason = "MaxUpdates"          // the plan is full
	ReasonResizing            Reason = "Resizing"            // an earlier resize is in progress
)

// Why a pod cannot be resized in place, so that it is evicted or kept.
const (
	ReasonResizeInfeasible Reason = "ResizeInfeasible" // the node lacks the capacity
	ReasonResizeRefused    Reason = "ResizeRefused"    // the API server rejected this size or a smaller one
	ReasonResizeFailed     Reason = "ResizeFailed"     // the kubelet reports an error
	ReasonResizeTimedOut   Reason = "ResizeTimedOut"   // deferred or in progress for too long
	ReasonQOSChange        Reason = "QOSChange"        // the new size is in another quality-of-service class
	ReasonWindows          Reason = "Windows"          // Windows pods cannot be resized
)

// ReasonOtherRecommender says that an autoscaler names another recommender.
const ReasonOtherRecommender Reason = "OtherRecommender"
