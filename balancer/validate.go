package balancer

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/validation"
)

const notNegative = "must not be negative"

func (c Config) validate(now time.Time) error {
	var checker validation.Checker
	checker.NonNegative(nil, "Config.StartupTimeout", ptr.Deref(c.StartupTimeout, 0))
	checker.NonNegative(nil, "Config.MinReady", c.MinReady)
	switch {
	case len(checker.Errors) > 0:
		return checker.Errors[0]
	case c.StartupTimeout == nil && c.CrashLoopFallback:
		return field.Required(field.NewPath("Config", "StartupTimeout"), "CrashLoopFallback needs it")
	case now.IsZero() && (c.StartupTimeout != nil || c.MinReady > 0):
		return field.Required(field.NewPath("now"), "StartupTimeout and MinReady need it")
	}
	return nil
}

func (t *Target) validate() error {
	var checker validation.Checker
	checker.NonNegative(nil, "MinReplicas", t.MinReplicas)
	checker.AtLeast(nil, "MaxReplicas", ptr.Deref(t.MaxReplicas, t.MinReplicas), t.MinReplicas)
	checker.NonNegative(nil, "CurrentReplicas", ptr.Deref(t.CurrentReplicas, 0))
	if len(checker.Errors) == 0 {
		return nil
	}
	// The target's path is built only here, so that valid targets allocate nothing.
	err := checker.Errors[0]
	err.Field = t.path(err.Field).String()
	return err
}

func (t *Target) path(name string) *field.Path {
	return field.NewPath("targets").Key(t.Name).Child(name)
}

func (s Summary) validate(target string) error {
	if min(s.Running, s.Available, s.Stuck) < 0 || s.Running > s.Total || int64(s.Available)+int64(s.Stuck) > int64(s.Total) {
		return field.Invalid(field.NewPath("summaries").Key(target), s,
			"counts must not be negative, and Total must cover Running and also Available plus Stuck")
	}
	return nil
}
