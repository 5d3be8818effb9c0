package vpatest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func TestCheckRecommendation_DetectsViolations(t *testing.T) {
	valid := vpa.Size{Reason: vpa.ReasonNoSamples}
	for expected, size := range map[string]vpa.Size{
		"out of order": {Estimate: vpa.Estimate{Lower: 2, Target: 1, Upper: 3}, Reason: vpa.ReasonEstimated},
		"no reason":    {},
	} {
		assert.ErrorContains(t, vpatest.CheckRecommendation(vpa.Recommendation{Containers: []vpa.ContainerRecommendation{{CPU: valid, Memory: size}}}), expected)
		assert.ErrorContains(t, vpatest.CheckResize(vpa.Resize{Containers: []vpa.ContainerResize{{CPU: size, Memory: valid}}}), expected)
	}
}

func TestCheckPlan_DetectsViolations(t *testing.T) {
	app := vpatest.Container("app", vpatest.Resources(100, 0), nil)
	for expected, makeInvalid := range map[string]func(*vpa.Workload, *vpa.Plan){
		"listed 0 times":     func(_ *vpa.Workload, plan *vpa.Plan) { plan.Kept = nil },
		"lists 2 pods":       func(w *vpa.Workload, _ *vpa.Plan) { w.Pods = w.Pods[:1] },
		"changes no request": func(_ *vpa.Workload, plan *vpa.Plan) { plan.Updates[0].Resize.Containers[0].Resources = app.Resources },
		"Evict in mode InPlace": func(w *vpa.Workload, _ *vpa.Plan) {
			w.Autoscaler.Spec.UpdatePolicy = &vpa.UpdatePolicy{UpdateMode: vpa.ModeInPlace}
		},
	} {
		w := vpatest.Workload(vpatest.Autoscaler("web", vpatest.Recommendation("app", vpatest.Resources(500, 0))), vpatest.Pod("a", app), vpatest.Pod("b", app))
		plan, err := vpa.PlanUpdates(vpatest.Now(), w, vpa.UpdateConfig{})
		require.NoError(t, err)
		makeInvalid(&w, &plan)
		assert.ErrorContains(t, vpatest.CheckPlan(w, plan), expected)
	}
}

func TestCheckNoUpdateLoop_DetectsUnsizedPod(t *testing.T) {
	admission := vpatest.Admission{
		Autoscaler: vpatest.Autoscaler("web", vpatest.Recommendation("app", vpatest.Resources(500, 0))),
		Pod:        vpatest.Pod("a", vpatest.Container("app", nil, nil)),
	}
	_, err := vpatest.CheckNoUpdateLoop(admission, admission.Pod)
	assert.ErrorContains(t, err, "updated again (OutsideBounds)")
}

func TestCheckRestore_DetectsChangedHalfLife(t *testing.T) {
	history, err := vpa.NewHistory(vpa.HistoryConfig{})
	require.NoError(t, err)
	require.NoError(t, vpatest.AddSamples(history, vpa.ContainerID{}, vpa.Sample{Time: vpatest.Now()}, time.Hour))
	_, err = vpatest.CheckRestore(history, vpa.HistoryConfig{CPUHalfLife: time.Hour})
	assert.ErrorContains(t, err, "after a restore")
}
