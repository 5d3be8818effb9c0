package hpa_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

// Each load is a demand in replicas, and syncs are 15 seconds apart.
func TestDecide_Sequences(t *testing.T) {
	selecting := func(choice autoscalingv2.ScalingPolicySelect) *rules {
		return &rules{StabilizationWindowSeconds: new(int32(0)), SelectPolicy: &choice, Policies: []policy{hpatest.PodsPolicy(2, 15), hpatest.PercentPolicy(50, 15)}}
	}
	for name, c := range map[string]struct {
		behavior *behavior
		replicas int32
		loads    []int64
		expected []int32
	}{
		"doubles without behavior":      {nil, 1, []int64{30, 30, 30, 30}, []int32{4, 8, 16, 30}},
		"down window never scales up":   {nil, 2, []int64{20, 1, 1, 1}, []int32{4, 4, 4, 4}},
		"default policies":              {&behavior{}, 1, []int64{30, 30, 30, 30}, []int32{5, 10, 20, 30}},
		"up window":                     {&behavior{ScaleUp: hpatest.Rules(45)}, 4, []int64{8, 6, 8, 8, 8}, []int32{4, 4, 4, 6, 8}},
		"down window":                   {&behavior{ScaleDown: hpatest.Rules(30)}, 9, []int64{5, 7, 2, 2}, []int32{9, 9, 7, 2}},
		"largest change":                {&behavior{ScaleUp: selecting("Max"), ScaleDown: selecting("Max")}, 10, []int64{99, 1}, []int32{15, 7}},
		"smallest change":               {&behavior{ScaleUp: selecting("Min"), ScaleDown: selecting("Min")}, 10, []int64{99, 1}, []int32{12, 10}},
		"disabled":                      {&behavior{ScaleUp: selecting("Disabled"), ScaleDown: selecting("Disabled")}, 10, []int64{99, 1}, []int32{10, 10}},
		"exact percentages":             {&behavior{ScaleUp: hpatest.Rules(0, hpatest.PercentPolicy(10, 15)), ScaleDown: hpatest.Rules(0, hpatest.PercentPolicy(80, 15))}, 50, []int64{99, 1}, []int32{55, 11}},
		"a rate outlives restarts":      {&behavior{ScaleDown: hpatest.Rules(0, hpatest.PodsPolicy(1, 1800))}, 9, []int64{1, 1, 1}, []int32{8, 8, 8}},
		"period counts both directions": {&behavior{ScaleUp: hpatest.Rules(0, hpatest.PodsPolicy(10, 15)), ScaleDown: hpatest.Rules(0, hpatest.PodsPolicy(2, 600))}, 10, []int64{20, 20, 20, 20, 30, 30, 30, 30, 1}, []int32{20, 20, 20, 20, 30, 30, 30, 30, 8}},
		"to zero and back":              {hpatest.UnlimitedBehavior(), 3, []int64{0, 0, failedLoad, 2}, []int32{0, 0, 0, 2}},
		"a percentage leaves zero":      {&behavior{ScaleUp: hpatest.Rules(0, hpatest.PercentPolicy(100, 15)), ScaleDown: hpatest.Rules(0)}, 1, []int64{0, 9, 9}, []int32{0, 1, 2}},
		"paused":                        {hpatest.UnlimitedBehavior(), 0, []int64{9, 9}, []int32{0, 0}},
		"failure keeps the count":       {hpatest.UnlimitedBehavior(), 5, []int64{failedLoad, 2}, []int32{5, 2}},
		"maximum":                       {hpatest.UnlimitedBehavior(), 5, []int64{1e12}, []int32{100}},
	} {
		t.Run(name, func(t *testing.T) {
			s := hpatest.Spec(0, 100, hpatest.ExternalMetric(hpatest.AverageValue("1")))
			s.Behavior = c.behavior
			assert.Equal(t, c.expected, newLoop(t, s, hpa.Config{}, c.replicas).run(c.loads...))
		})
	}
}

func TestExplain_NamesDisabledDirection(t *testing.T) {
	s := hpatest.Spec(1, 99, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	s.Behavior = hpatest.UnlimitedBehavior()
	s.Behavior.ScaleUp.SelectPolicy, s.Behavior.ScaleDown.Policies = new(autoscalingv2.DisabledPolicySelect), []policy{hpatest.PodsPolicy(1, 60)}
	l := newLoop(t, s, hpa.Config{}, 10)
	l.run(20)
	assert.Contains(t, l.last.Explain(), "20 becomes 10: behavior.scaleUp.selectPolicy is Disabled")
	l.run(2)
	assert.Contains(t, l.last.Explain(), "2 becomes 9: the scale-down rate allows no fewer for now")
}

func TestStabilize_WindowBoundary(t *testing.T) {
	s := hpatest.Spec(1, 9, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	low := slices.Repeat([]int64{1}, 22)
	assert.Equal(t, []int32{5, 5, 1}, newLoop(t, s, hpa.Config{}, 5).run(low...)[19:], "included without behavior")
	assert.Equal(t, []int32{1}, newLoop(t, s, hpa.Config{DownscaleStabilization: new(time.Duration(0))}, 5).run(1))
	s.Behavior = &behavior{}
	assert.Equal(t, []int32{5, 1, 1}, newLoop(t, s, hpa.Config{}, 5).run(low...)[19:], "left out with behavior")
}

func TestLimit_Saturates(t *testing.T) {
	for _, b := range []*behavior{nil, {ScaleUp: hpatest.Rules(0, hpatest.PodsPolicy(math.MaxInt32, 15))}, {ScaleUp: hpatest.Rules(0, hpatest.PercentPolicy(math.MaxInt32, 15))}} {
		s := hpatest.Spec(1, math.MaxInt32, hpatest.ExternalMetric(hpatest.AverageValue("1")))
		s.Behavior = b
		assert.Equal(t, []int32{math.MaxInt32}, newLoop(t, s, hpa.Config{}, 1.5e9).run(1e13))
	}
}

func TestLimit_CountsOnlyRecordedScales(t *testing.T) {
	s := hpatest.Spec(1, 50, hpatest.ExternalMetric(hpatest.AverageValue("1")))
	s.Behavior = &behavior{ScaleUp: hpatest.Rules(0, hpatest.PodsPolicy(2, 600))}
	autoscaler, history := newAutoscaler(t, s, hpa.Config{}), &hpa.History{}
	for range 3 {
		assert.Equal(t, int32(6), decide(t, autoscaler, withReadings(hpatest.Observe(4), hpatest.Total(20)), history).Desired)
	}
	history.RecordScale(noon, 4, 6)
	assert.Equal(t, int32(6), decide(t, autoscaler, withReadings(hpatest.Observe(6), hpatest.Total(20)), history).Desired)
}

func TestDecide_WithoutMetrics(t *testing.T) {
	autoscaler := newAutoscaler(t, hpatest.Spec(3, 9, hpatest.CPU(hpatest.Utilization(50))), hpa.Config{})
	isScaledToZero := hpatest.Observe(0)
	isScaledToZero.Conditions = []autoscalingv2.HorizontalPodAutoscalerCondition{{Type: autoscalingv2.ScaledToZero, Status: corev1.ConditionTrue}}
	unselected := hpatest.Observe(5)
	_, unselected.PodsErr = hpa.SelectPods("", nil)

	for explanation, c := range map[string]struct {
		observation hpa.Observation
		desired     int32
		reason      hpa.Reason
	}{
		"paused, because someone else":            {hpatest.Observe(0), 0, hpa.ReasonScalingDisabled},
		"20 becomes 9: maxReplicas":               {hpatest.Observe(20), 9, hpa.ReasonAboveMaxReplicas},
		"1 becomes 3: minReplicas":                {hpatest.Observe(1), 3, hpa.ReasonBelowMinReplicas},
		"0 becomes 3: minReplicas":                {isScaledToZero, 3, hpa.ReasonBelowMinReplicas},
		"held at 5: the workload has no selector": {unselected, 5, hpa.ReasonInvalidSelector},
	} {
		d := decide(t, autoscaler, c.observation, nil)
		assert.Equal(t, c.desired, d.Desired, explanation)
		assert.Equal(t, c.reason, d.Reason, explanation)
		assert.Contains(t, d.String(), explanation)
	}
}

func TestCombine(t *testing.T) {
	broken := hpa.Proposal{Err: errDown}
	assert.Equal(t, hpa.Recommendation{Replicas: 7, Proposal: 1}, hpa.Combine(5, []hpa.Proposal{{Replicas: 2}, {Replicas: 7}, {Replicas: 7}}))
	assert.Equal(t, hpa.Recommendation{Replicas: 5, Proposal: 1}, hpa.Combine(5, []hpa.Proposal{broken, {Replicas: 5}}))
	assert.Equal(t, hpa.Recommendation{Replicas: 5, Proposal: 1, Held: true}, hpa.Combine(5, []hpa.Proposal{{Replicas: 4}, broken, broken}))
	assert.Equal(t, hpa.Recommendation{Replicas: 5, Proposal: -1, Held: true}, hpa.Combine(5, nil))
}

func TestDecide_RejectsMalformedObservation(t *testing.T) {
	autoscaler := newAutoscaler(t, spec{MaxReplicas: 9}, hpa.Config{})
	for name, makeInvalid := range map[string]func(*hpa.Observation){
		"Observation.Now":                 func(o *hpa.Observation) { o.Now = time.Time{} },
		"Observation.Replicas":            func(o *hpa.Observation) { o.Replicas = -1 },
		"Observation.StatusReplicas":      func(o *hpa.Observation) { o.StatusReplicas = -1 },
		"Observation.Readings":            func(o *hpa.Observation) { o.Readings = nil },
		"Observation.Readings[0].Samples": func(o *hpa.Observation) { o.Pods = o.Pods[:1] },
		"Observation.Pods[1]":             func(o *hpa.Observation) { o.Pods[1] = nil },
	} {
		observation, history, metric := hpatest.Observe(2, hpatest.Pods(2, 1)), &hpa.History{}, autoscaler.Metrics()[0]
		makeInvalid(&observation)
		_, decideErr := autoscaler.Decide(observation, history)
		_, proposeErr := autoscaler.ProposeAll(observation, history)
		_, concludeErr := autoscaler.Conclude(observation, []hpa.Proposal{{}}, history)
		_, verdictsErr := metric.Verdicts(observation)
		for _, err := range []error{decideErr, proposeErr, concludeErr, verdictsErr, metric.Propose(observation, metric.Classify(observation)).Err} {
			assert.ErrorContains(t, err, name+":")
		}
		assert.Equal(t, &hpa.History{}, history)
	}

	_, err := new(hpa.Autoscaler).Decide(withReadings(hpatest.Observe(2)), nil)
	require.ErrorContains(t, err, "must come from New")
	_, err = autoscaler.Conclude(hpatest.Observe(2), nil, nil)
	require.ErrorContains(t, err, "proposals: Required")
	_, err = autoscaler.Conclude(hpatest.Observe(2), []hpa.Proposal{{Replicas: -1}}, nil)
	require.ErrorContains(t, err, "proposals[0].Replicas")
}

func TestDecide_AllocationsAreIndependentOfPodCount(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"ready":      nil,
		"pending":    hpatest.WithPhase(corev1.PodPending),
		"no request": func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = nil },
		"fraction":   func(pod *corev1.Pod) { pod.Spec.Containers[0] = hpatest.Container("app", "1.5Gi") },
		"pod level":  func(pod *corev1.Pod) { pod.Spec.Resources = &pod.Spec.Containers[0].Resources },
	} {
		allocations := func(pods int) float64 {
			autoscaler, history := newAutoscaler(t, spec{MaxReplicas: 1e6}, hpa.Config{}), &hpa.History{}
			observation := hpatest.Observe(int32(pods), hpatest.Pods(pods, 900, change))
			return testing.AllocsPerRun(10, func() { _, _ = autoscaler.Decide(observation, history) })
		}
		assert.Equal(t, allocations(10), allocations(1000), name)
	}
}

func TestDecide_NeedsNoReadingsWhenMetricsAreNotEvaluated(t *testing.T) {
	autoscaler := newAutoscaler(t, hpatest.Spec(3, 9, hpatest.CPU(hpatest.Utilization(50))), hpa.Config{})
	for expected, observation := range map[hpa.Reason]hpa.Observation{
		hpa.ReasonInvalidSelector:   {Now: noon, Replicas: 5, PodsErr: errDown},
		hpa.ReasonAmbiguousSelector: {Now: noon, Replicas: 5, PodsErr: hpa.ErrAmbiguousSelector},
		hpa.ReasonScalingDisabled:   {Now: noon, Replicas: 0},
		hpa.ReasonBelowMinReplicas:  {Now: noon, Replicas: 1},
		hpa.ReasonAboveMaxReplicas:  {Now: noon, Replicas: 20},
	} {
		decision := decide(t, autoscaler, observation, nil)
		assert.Equal(t, expected, decision.Reason)
		assert.Equal(t, observation.PodsErr, decision.Err)

		proposals, err := autoscaler.ProposeAll(observation, nil)
		require.NoError(t, err)
		concluded, err := autoscaler.Conclude(observation, proposals, nil)
		require.NoError(t, err)
		assert.Equal(t, decision, concluded)
	}

	metric, observation := autoscaler.Metrics()[0], hpa.Observation{Now: noon, Replicas: 5, PodsErr: errDown}
	assert.ErrorIs(t, metric.Propose(observation, metric.Classify(observation)).Err, errDown)
}
