package vpa

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// Validate returns an error that names the invalid fields of the spec, or nil.
// Every function that takes an autoscaler calls it.
func (a *Autoscaler) Validate() error {
	if a == nil {
		return errors.New("autoscaler: required")
	}
	if errs := a.Spec.validate(); len(errs) > 0 {
		return a.wrapError(toError(withFieldPrefix("spec", errs)))
	}
	return nil
}

func (a *Autoscaler) wrapError(err error) error {
	return fmt.Errorf("autoscaler %s/%s: %w", a.Namespace, a.Name, err)
}

func (s *Spec) validate() field.ErrorList {
	var c validation.Checker
	if len(s.Recommenders) > 1 {
		c.Add(field.TooMany(field.NewPath("recommenders"), len(s.Recommenders), 1))
	}
	policies := s.containerPolicies()
	for i := range policies {
		errs := policies[i].validate()
		for j := range i {
			if policies[j].ContainerName == policies[i].ContainerName {
				errs = append(errs, field.Duplicate(field.NewPath("containerName"), policies[i].ContainerName))
				break
			}
		}
		c.Add(withIndexPrefix("resourcePolicy.containerPolicies", i, errs)...)
	}
	if s.UpdatePolicy != nil {
		c.Add(withFieldPrefix("updatePolicy", s.UpdatePolicy.validate())...)
	}
	if s.StartupBoost != nil {
		c.Add(s.StartupBoost.validate()...)
	}
	return c.Errors
}

func (p *UpdatePolicy) validate() field.ErrorList {
	var c validation.Checker
	for i, requirement := range p.EvictionRequirements {
		var element validation.Checker
		element.OneOf(nil, "changeRequirement", requirement.ChangeRequirement, TargetHigherThanRequests, TargetLowerThanRequests)
		validateResourceNames(&element, "resources", requirement.Resources)
		c.Add(withIndexPrefix("evictionRequirements", i, element.Errors)...)
	}
	c.OneOf(nil, "updateMode", cmp.Or(p.UpdateMode, ModeRecreate), ModeOff, ModeInitial, ModeRecreate, ModeAuto, ModeInPlaceOrRecreate, ModeInPlace)
	c.AtLeast(nil, "minReplicas", ptr.Deref(p.MinReplicas, 1), 1)
	c.AtLeast(nil, "evictAfterOOMSeconds", ptr.Deref(p.EvictAfterOOMSeconds, 1), 1)
	return c.Errors
}

func (p *ContainerPolicy) validate() field.ErrorList {
	var c validation.Checker
	if p.ContainerName == "" {
		c.Add(field.Required(field.NewPath("containerName"), `a container's name or "*"`))
	}
	if p.OOMBumpUpRatio != nil {
		c.AtLeast(nil, "oomBumpUpRatio", float64(saturate.Milli(*p.OOMBumpUpRatio))/1000, 1)
	}
	if p.OOMMinBumpUp != nil {
		c.NonNegative(nil, "oomMinBumpUp", saturate.Value(*p.OOMMinBumpUp))
	}
	validateAmounts(&c, "minAllowed", p.MinAllowed)
	validateAmounts(&c, "maxAllowed", p.MaxAllowed)
	for r := range resourceCount {
		if allowed := p.allowed(r, 0); allowed.low.amount > allowed.high.amount {
			c.Add(field.Invalid(field.NewPath("maxAllowed").Key(r.String()), field.OmitValueType{}, fmt.Sprintf("must be at least minAllowed[%s]", r)))
		}
	}
	c.OneOf(nil, "mode", cmp.Or(p.Mode, ContainerAuto), ContainerAuto, ContainerOff)
	c.OneOf(nil, "controlledValues", cmp.Or(p.ControlledValues, RequestsAndLimits), RequestsAndLimits, RequestsOnly)
	validateResourceNames(&c, "controlledResources", p.ControlledResources)
	c.AtLeast(nil, "memoryAggregationIntervalSeconds", ptr.Deref(p.MemoryAggregationIntervalSeconds, 1), 1)
	c.AtLeast(nil, "memoryAggregationIntervalCount", ptr.Deref(p.MemoryAggregationIntervalCount, 1), 1)
	if p.StartupBoost != nil {
		c.Add(p.StartupBoost.validate()...)
	}
	return c.Errors
}

func (s *StartupBoost) validate() field.ErrorList {
	boost := s.CPU
	if boost == nil {
		return nil
	}
	var c validation.Checker
	boostType := cmp.Or(boost.Type, BoostFactor)
	c.OneOf(nil, "type", boostType, BoostFactor, BoostQuantity)
	if boostType == BoostFactor && boost.Factor == nil {
		c.Add(field.Required(field.NewPath("factor"), "type is Factor"))
	}
	if boostType == BoostQuantity && (boost.Quantity == nil || boost.Quantity.Sign() < 0) {
		c.Add(field.Required(field.NewPath("quantity"), "type is Quantity, which needs a non-negative quantity"))
	}
	c.AtLeast(nil, "factor", ptr.Deref(boost.Factor, 1), 1)
	c.NonNegative(nil, "durationSeconds", ptr.Deref(boost.DurationSeconds, 0))
	return withFieldPrefix("startupBoost.cpu", c.Errors)
}
