package vpa

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// An AutoscalerList reads and writes the JSON of a VerticalPodAutoscalerList.
type AutoscalerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Autoscaler `json:"items"`
}

// An UpstreamCheckpointList reads and writes the JSON of a VerticalPodAutoscalerCheckpointList.
type UpstreamCheckpointList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []UpstreamCheckpoint `json:"items"`
}

// DeepCopy returns a copy that shares no memory with a.
func (a *Autoscaler) DeepCopy() *Autoscaler {
	return clonePointer(a, func(a *Autoscaler) {
		a.ObjectMeta = *a.ObjectMeta.DeepCopy()
		a.Spec.unshare()
		a.Status.unshare()
	})
}

// DeepCopyObject implements [runtime.Object].
func (a *Autoscaler) DeepCopyObject() runtime.Object { return a.DeepCopy() }

// DeepCopyObject implements [runtime.Object].
func (l *AutoscalerList) DeepCopyObject() runtime.Object {
	return clonePointer(l, func(l *AutoscalerList) {
		l.ListMeta = *l.DeepCopy() // ListMeta's method
		l.Items = cloneSlice(l.Items, func(a *Autoscaler) { *a = *a.DeepCopy() })
	})
}

// DeepCopy returns a copy that shares no memory with c.
func (c *UpstreamCheckpoint) DeepCopy() *UpstreamCheckpoint {
	return clonePointer(c, func(c *UpstreamCheckpoint) {
		c.ObjectMeta = *c.ObjectMeta.DeepCopy()
		c.Status.CPUHistogram.BucketWeights = maps.Clone(c.Status.CPUHistogram.BucketWeights)
		c.Status.MemoryHistogram.BucketWeights = maps.Clone(c.Status.MemoryHistogram.BucketWeights)
	})
}

// DeepCopyObject implements [runtime.Object].
func (c *UpstreamCheckpoint) DeepCopyObject() runtime.Object { return c.DeepCopy() }

// DeepCopyObject implements [runtime.Object].
func (l *UpstreamCheckpointList) DeepCopyObject() runtime.Object {
	return clonePointer(l, func(l *UpstreamCheckpointList) {
		l.ListMeta = *l.DeepCopy() // ListMeta's method
		l.Items = cloneSlice(l.Items, func(c *UpstreamCheckpoint) { *c = *c.DeepCopy() })
	})
}

// Each unshare method turns a shallow copy into a deep one.

func (s *Spec) unshare() {
	s.TargetRef = s.TargetRef.DeepCopy()
	s.UpdatePolicy = clonePointer(s.UpdatePolicy, (*UpdatePolicy).unshare)
	s.ResourcePolicy = clonePointer(s.ResourcePolicy, func(p *ResourcePolicy) {
		p.ContainerPolicies = cloneSlice(p.ContainerPolicies, (*ContainerPolicy).unshare)
	})
	s.Recommenders = slices.Clone(s.Recommenders)
	s.StartupBoost = clonePointer(s.StartupBoost, (*StartupBoost).unshare)
}

func (p *UpdatePolicy) unshare() {
	p.MinReplicas = cloneInteger(p.MinReplicas)
	p.EvictionRequirements = cloneSlice(p.EvictionRequirements, func(e *EvictionRequirement) { e.Resources = slices.Clone(e.Resources) })
	p.EvictAfterOOMSeconds = cloneInteger(p.EvictAfterOOMSeconds)
}

func (p *ContainerPolicy) unshare() {
	p.MinAllowed = p.MinAllowed.DeepCopy()
	p.MaxAllowed = p.MaxAllowed.DeepCopy()
	p.ControlledResources = slices.Clone(p.ControlledResources)
	p.OOMBumpUpRatio = cloneQuantity(p.OOMBumpUpRatio)
	p.OOMMinBumpUp = cloneQuantity(p.OOMMinBumpUp)
	p.MemoryAggregationIntervalSeconds = cloneInteger(p.MemoryAggregationIntervalSeconds)
	p.MemoryAggregationIntervalCount = cloneInteger(p.MemoryAggregationIntervalCount)
	p.StartupBoost = clonePointer(p.StartupBoost, (*StartupBoost).unshare)
}

func (s *StartupBoost) unshare() {
	s.CPU = clonePointer(s.CPU, func(b *Boost) {
		b.Factor = cloneInteger(b.Factor)
		b.Quantity = cloneQuantity(b.Quantity)
		b.DurationSeconds = cloneInteger(b.DurationSeconds)
	})
}

func (s *Status) unshare() {
	s.Recommendation = clonePointer(s.Recommendation, func(r *RecommendedResources) {
		r.ContainerRecommendations = cloneSlice(r.ContainerRecommendations, (*ContainerResources).unshare)
	})
	s.Conditions = slices.Clone(s.Conditions)
	s.ObservedGeneration = cloneInteger(s.ObservedGeneration)
}

func (c *ContainerResources) unshare() {
	c.Target = c.Target.DeepCopy()
	c.LowerBound = c.LowerBound.DeepCopy()
	c.UpperBound = c.UpperBound.DeepCopy()
	c.UncappedTarget = c.UncappedTarget.DeepCopy()
}

func clonePointer[T any](original *T, unshare func(*T)) *T {
	if original == nil {
		return nil
	}
	clone := *original
	unshare(&clone)
	return &clone
}

func cloneSlice[T any](original []T, unshare func(*T)) []T {
	clone := slices.Clone(original)
	for i := range clone {
		unshare(&clone[i])
	}
	return clone
}

func cloneInteger[T int32 | int64](original *T) *T { return clonePointer(original, func(*T) {}) }

func cloneQuantity(original *resource.Quantity) *resource.Quantity {
	return clonePointer(original, func(q *resource.Quantity) { *q = q.DeepCopy() })
}
