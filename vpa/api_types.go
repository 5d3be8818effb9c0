package vpa

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An Autoscaler reads and writes the JSON of a VerticalPodAutoscaler.
type Autoscaler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

// Spec says which pods are sized, and how. Its zero value sizes the CPU and
// memory of every container, by eviction.
type Spec struct {
	TargetRef      *autoscalingv1.CrossVersionObjectReference `json:"targetRef"`
	UpdatePolicy   *UpdatePolicy                              `json:"updatePolicy,omitempty"`
	ResourcePolicy *ResourcePolicy                            `json:"resourcePolicy,omitempty"`
	// Recommenders has at most one entry. None means the one named "default".
	Recommenders []RecommenderSelector `json:"recommenders,omitempty"`
	// StartupBoost applies to each container whose policy has none.
	StartupBoost *StartupBoost `json:"startupBoost,omitempty"`
}

// A RecommenderSelector names the recommender that serves an autoscaler.
type RecommenderSelector struct {
	Name string `json:"name"`
}

// An UpdatePolicy says how running pods get their new size.
type UpdatePolicy struct {
	UpdateMode UpdateMode `json:"updateMode,omitempty"`
	// MinReplicas overrides [UpdateConfig.MinReplicas].
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// A pod is updated only if one of its containers meets every requirement.
	EvictionRequirements []EvictionRequirement `json:"evictionRequirements,omitempty"`
	// EvictAfterOOMSeconds overrides [UpdateConfig.QuickOOM].
	EvictAfterOOMSeconds *int32 `json:"evictAfterOOMSeconds,omitempty"`
}

// An UpdateMode says when a recommendation is applied. Empty means Recreate.
type UpdateMode string

// The update modes. All but Off also size each pod as it is created.
const (
	ModeOff               UpdateMode = "Off"               // only recommend
	ModeInitial           UpdateMode = "Initial"           // leave running pods alone
	ModeRecreate          UpdateMode = "Recreate"          // evict
	ModeAuto              UpdateMode = "Auto"              // an old name for Recreate
	ModeInPlaceOrRecreate UpdateMode = "InPlaceOrRecreate" // resize, and evict if that fails
	ModeInPlace           UpdateMode = "InPlace"           // resize, and never evict
)

// An EvictionRequirement is met if any of its resources changes as required.
type EvictionRequirement struct {
	Resources         []corev1.ResourceName `json:"resources"`
	ChangeRequirement ChangeRequirement     `json:"changeRequirement"`
}

// A ChangeRequirement is the way in which a request must change.
type ChangeRequirement string

// The change requirements.
const (
	TargetHigherThanRequests ChangeRequirement = "TargetHigherThanRequests"
	TargetLowerThanRequests  ChangeRequirement = "TargetLowerThanRequests"
)

// A ResourcePolicy holds the policies of a pod's containers.
type ResourcePolicy struct {
	ContainerPolicies []ContainerPolicy `json:"containerPolicies,omitempty"`
}

// AnyContainer names the policy of the containers that have none of their own.
// The two are not merged.
const AnyContainer = "*"

// A ContainerPolicy limits how one container is sized.
type ContainerPolicy struct {
	ContainerName string        `json:"containerName,omitempty"`
	Mode          ContainerMode `json:"mode,omitempty"`
	// MinAllowed and MaxAllowed bound the request. Zero means no bound.
	MinAllowed corev1.ResourceList `json:"minAllowed,omitempty"`
	MaxAllowed corev1.ResourceList `json:"maxAllowed,omitempty"`
	// ControlledResources is CPU and memory if nil, and nothing if empty.
	ControlledResources []corev1.ResourceName `json:"controlledResources,omitzero"`
	ControlledValues    ControlledValues      `json:"controlledValues,omitempty"`

	// These four override [HistoryConfig], through [History.Configure].
	OOMBumpUpRatio                   *resource.Quantity `json:"oomBumpUpRatio,omitempty"`
	OOMMinBumpUp                     *resource.Quantity `json:"oomMinBumpUp,omitempty"`
	MemoryAggregationIntervalSeconds *int32             `json:"memoryAggregationIntervalSeconds,omitempty"`
	MemoryAggregationIntervalCount   *int64             `json:"memoryAggregationIntervalCount,omitempty"`

	StartupBoost *StartupBoost `json:"startupBoost,omitempty"`
}

// A ContainerMode says whether a container is sized. Empty means Auto.
type ContainerMode string

// The container modes.
const (
	ContainerAuto ContainerMode = "Auto"
	ContainerOff  ContainerMode = "Off"
)

// ControlledValues says whether limits follow requests. Empty means that they do.
type ControlledValues string

// The controlled values.
const (
	RequestsAndLimits ControlledValues = "RequestsAndLimits"
	RequestsOnly      ControlledValues = "RequestsOnly"
)

// A StartupBoost gives a container more CPU until its pod is ready.
type StartupBoost struct {
	CPU *Boost `json:"cpu,omitempty"`
}

// A Boost multiplies a request by Factor or adds Quantity to it.
type Boost struct {
	Type     BoostType          `json:"type"`
	Factor   *int32             `json:"factor,omitempty"`
	Quantity *resource.Quantity `json:"quantity,omitempty"`
	// DurationSeconds is how long the boost outlasts the pod's becoming ready.
	DurationSeconds *int32 `json:"durationSeconds,omitempty"`
}

// A BoostType says which field of a [Boost] counts. Empty means Factor.
type BoostType string

// The boost types.
const (
	BoostFactor   BoostType = "Factor"
	BoostQuantity BoostType = "Quantity"
)

// Status is what a recommender publishes.
type Status struct {
	Recommendation     *RecommendedResources `json:"recommendation,omitempty"`
	Conditions         []Condition           `json:"conditions,omitempty"`
	ObservedGeneration *int64                `json:"observedGeneration,omitempty"`
}

// RecommendedResources is the published form of a [Recommendation].
type RecommendedResources struct {
	ContainerRecommendations []ContainerResources `json:"containerRecommendations,omitempty"`
}

// ContainerResources is the published form of a [ContainerRecommendation].
// A bound that is absent is unknown.
type ContainerResources struct {
	ContainerName  string              `json:"containerName,omitempty"`
	Target         corev1.ResourceList `json:"target"`
	LowerBound     corev1.ResourceList `json:"lowerBound,omitempty"`
	UpperBound     corev1.ResourceList `json:"upperBound,omitempty"`
	UncappedTarget corev1.ResourceList `json:"uncappedTarget,omitempty"`
}

// A Condition is one of an autoscaler's conditions. This package only carries them.
type Condition struct {
	Type               string                 `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	ObservedGeneration int64                  `json:"observedGeneration,omitempty"`
}
