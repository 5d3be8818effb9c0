// Package validation collects range errors of settings in a field.ErrorList, so that every package
// words them alike.
//
// Each check names its field by a parent path, which may be nil, and a name. The path is built only
// when the check fails, so valid input allocates nothing.
package validation

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Number is the type of a numeric setting. It includes time.Duration.
type Number interface {
	~int | ~int32 | ~int64 | ~float64
}

// IsFiniteNonNegative reports whether value is at least 0, and neither infinite nor NaN.
func IsFiniteNonNegative[T Number](value T) bool {
	return value >= 0 && !math.IsInf(float64(value), 1)
}

// A Checker collects errors. The zero value has none.
type Checker struct {
	Errors field.ErrorList
}

// Err returns the collected errors as one error, or nil if there are none.
func (c *Checker) Err() error {
	if len(c.Errors) == 0 {
		return nil
	}
	return c.Errors.ToAggregate()
}

// Add records errors that the caller found.
func (c *Checker) Add(errs ...*field.Error) {
	c.Errors = append(c.Errors, errs...)
}

// Invalid records that the field's value is invalid, for the reason in detail.
func (c *Checker) Invalid[T Number](parent *field.Path, name string, value T, detail string) {
	var shown any = value
	if duration, ok := shown.(time.Duration); ok {
		shown = duration.String() // field.Error would print nanoseconds.
	}
	c.Add(field.Invalid(parent.Child(name), shown, detail))
}

// AtLeast checks that value is at least minimum. It rejects NaN.
func (c *Checker) AtLeast[T Number](parent *field.Path, name string, value, minimum T) {
	if value >= minimum {
		return
	}
	c.Invalid(parent, name, value, fmt.Sprintf("must be at least %v", minimum))
}

// InRange checks that value is from minimum to maximum, inclusive. It rejects NaN.
func (c *Checker) InRange[T Number](parent *field.Path, name string, value, minimum, maximum T) {
	if value >= minimum && value <= maximum {
		return
	}
	c.Invalid(parent, name, value, fmt.Sprintf("must be from %v to %v", minimum, maximum))
}

// NonNegative checks that value is finite and at least 0.
func (c *Checker) NonNegative[T Number](parent *field.Path, name string, value T) {
	if !IsFiniteNonNegative(value) {
		c.Invalid(parent, name, value, "must be finite and non-negative")
	}
}

// OneOf checks that value is one of the allowed values.
func (c *Checker) OneOf[T ~string](parent *field.Path, name string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		// The clone keeps allowed off the heap when the value is valid.
		c.Add(field.NotSupported(parent.Child(name), value, slices.Clone(allowed)))
	}
}
