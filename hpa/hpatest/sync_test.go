package hpatest_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

// failureRecorder records a property's failure instead of failing the test.
type failureRecorder struct {
	*testing.T
	hasFailed bool
}

func (r *failureRecorder) Errorf(string, ...any) { r.hasFailed = true }
func (r *failureRecorder) Logf(string, ...any)   {}
func (r *failureRecorder) FailNow()              {}

func TestChecks_DetectViolations(t *testing.T) {
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	require.NoError(t, flag.Set("rapid.shrinktime", "0s"))
	for name, c := range map[string]struct {
		check     func(hpatest.Sync)
		injectBug func(hpa.Observation, *hpa.Decision)
	}{
		"bounds":    {hpatest.Sync.CheckBounds, func(_ hpa.Observation, d *hpa.Decision) { d.Desired = d.Recommended }},
		"monotonic": {hpatest.Sync.CheckMonotonic, func(_ hpa.Observation, d *hpa.Decision) { d.Recommended = -d.Recommended }},
		"failed metric": {hpatest.Sync.CheckFailedMetric, func(_ hpa.Observation, d *hpa.Decision) {
			if d.Err != nil {
				d.Desired = d.Bounds.MinReplicas
			}
		}},
		"order":     {hpatest.Sync.CheckOrderIndependent, func(o hpa.Observation, d *hpa.Decision) { d.Desired = int32(len(o.Pods)) }},
		"unchanged": {hpatest.Sync.CheckInputUnchanged, func(o hpa.Observation, _ *hpa.Decision) { slices.Reverse(o.Pods) }},
	} {
		decide := func(a *hpa.Autoscaler, observation hpa.Observation, history *hpa.History) (hpa.Decision, error) {
			decision, err := a.Decide(observation, history)
			c.injectBug(observation, &decision)
			return decision, err
		}
		recorder := &failureRecorder{T: t}
		rapid.Check(recorder, func(t *rapid.T) { hpatest.RunSyncs(t, decide, c.check) })
		assert.True(t, recorder.hasFailed, name)
	}
}
