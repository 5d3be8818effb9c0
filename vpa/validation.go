package vpa

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/validation"
)

// withFieldPrefix prepends parent to the path of each error. Validators name their fields
// relative to themselves, so that valid input builds no paths.
func withFieldPrefix(parent string, errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		err.Field = parent + "." + err.Field
	}
	return errs
}

// withIndexPrefix is withFieldPrefix for an element of the list parent.
func withIndexPrefix(parent string, index int, errs field.ErrorList) field.ErrorList {
	if len(errs) == 0 {
		return nil
	}
	return withFieldPrefix(fmt.Sprintf("%s[%d]", parent, index), errs)
}

// toError returns errs as one error, or nil if there are none.
func toError(errs field.ErrorList) error { return (&validation.Checker{Errors: errs}).Err() }

func validateResourceNames(c *validation.Checker, name string, names []corev1.ResourceName) {
	for _, resourceName := range names {
		c.OneOf(nil, name, resourceName, corev1.ResourceCPU, corev1.ResourceMemory)
	}
}

// validateAmounts checks that the CPU and memory of list are non-negative.
func validateAmounts(c *validation.Checker, name string, list corev1.ResourceList) {
	for r := range resourceCount {
		if quantity := list[r.Name()]; quantity.Sign() < 0 {
			c.Add(field.Invalid(field.NewPath(name).Key(r.String()), field.OmitValueType{}, "must be non-negative"))
		}
	}
}

func validateTime(c *validation.Checker, name string, t time.Time) {
	if !isValidTime(t) {
		c.Add(field.Invalid(field.NewPath(name), t.UTC().String(), "must be from 1970 to 2099"))
	}
}

func validateAmount(c *validation.Checker, name string, amount int64) {
	c.InRange(nil, name, amount, 0, MaxAmount)
}

func isValidTime(t time.Time) bool { return uint64(t.Unix()) < maxUnixSeconds }

func isValidAmount(amount int64) bool { return uint64(amount) <= MaxAmount }

func (s *Sample) validate() error {
	if isValidTime(s.Time) && isValidAmount(s.CPUMillicores) && isValidAmount(s.MemoryBytes) {
		return nil
	}
	var c validation.Checker
	validateTime(&c, "Time", s.Time)
	validateAmount(&c, "CPUMillicores", s.CPUMillicores)
	validateAmount(&c, "MemoryBytes", s.MemoryBytes)
	return c.Err()
}

func validateResourceSample(r Resource, at time.Time, amount int64) error {
	if (r == CPU || r == Memory) && isValidTime(at) && isValidAmount(amount) {
		return nil
	}
	var c validation.Checker
	if r != CPU && r != Memory {
		c.Invalid(nil, "resource", int(r), "must be CPU or Memory")
	}
	validateTime(&c, "time", at)
	validateAmount(&c, r.String(), amount)
	return c.Err()
}
