package hpa

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

type (
	status    = autoscalingv2.HorizontalPodAutoscalerStatus
	condition = autoscalingv2.HorizontalPodAutoscalerCondition
	policy    = autoscalingv2.HPAScalingPolicy
)

// A shadow decides each sync beside upstream's controller. The cluster follows
// upstream, so that one difference does not spoil the syncs after it.
type shadow struct {
	*cluster
	spec    autoscalingv2.HorizontalPodAutoscalerSpec
	window  time.Duration
	history *hpa.History

	// For the predicates: every recommendation, and every change of the count.
	recommended, scaled []event
}

type event struct {
	at    time.Time
	count int32
}

// A round is one sync as both sides saw it.
type round struct {
	now          time.Time
	autoscaler   *hpa.Autoscaler
	decision     hpa.Decision
	ours, theirs status
}

func newShadow(spec autoscalingv2.HorizontalPodAutoscalerSpec, window time.Duration, replicas int32) *shadow {
	s := &shadow{cluster: startCluster(spec, window), spec: spec, window: window, history: &hpa.History{}}
	s.replicas, s.selector = replicas, "app=web"
	return s
}

func (s *shadow) round(t require.TestingT) round {
	before, previous := s.world, s.stored(t).Status
	r := round{now: s.sync(t), theirs: s.stored(t).Status}
	if s.readsFail {
		r.ours = hpa.StatusWithoutScale(previous, r.now, errRefused)
		return r
	}

	var err error
	r.autoscaler, err = hpa.New(s.spec, hpa.Config{DownscaleStabilization: &s.window})
	require.NoError(t, err)
	seen := before.observe(r.now, hpa.WithDefaults(s.spec).Metrics)
	seen.Conditions = previous.Conditions
	seen.Pods, seen.PodsErr = hpa.SelectPods(s.selector, seen.Pods)
	r.decision, err = r.autoscaler.Decide(seen, s.history)
	require.NoError(t, err)
	if s.writesFail {
		err = errRefused
	}
	r.ours = r.decision.Status(previous, 1, err)
	if len(s.recommended) == 0 {
		s.recommended = []event{{r.now, before.replicas}}
	}
	if r.decision.Stabilized.Reason != "" {
		s.recommended = append(s.recommended, event{r.now, r.decision.Recommended})
	}
	return r
}

// follow records what upstream did.
func (s *shadow) follow(r *round) {
	if from := r.decision.Current; !s.readsFail && s.replicas != from {
		s.history.RecordScale(r.now, from, s.replicas)
		s.scaled = append(s.scaled, event{r.now, s.replicas - from})
	}
}

// statusDiff passes over the wording of messages, and the order and the given types
// of conditions.
func statusDiff(r *round, ignored ...autoscalingv2.HorizontalPodAutoscalerConditionType) string {
	return cmp.Diff(r.theirs, r.ours, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(condition{}, "Message"),
		cmpopts.SortSlices(func(a, b condition) bool { return a.Type < b.Type }),
		cmpopts.IgnoreSliceElements(func(c condition) bool { return slices.Contains(ignored, c.Type) }))
}

// explain names the listed difference between the two sides, or returns "". Each
// name has a row in docs/upstream.md.
func (s *shadow) explain(r *round) string {
	d, fault := &r.decision, same
	for i, theirs := range r.theirs.Conditions {
		at := slices.IndexFunc(r.ours.Conditions, func(c condition) bool { return c.Type == theirs.Type })
		if at >= 0 && theirs.Type == autoscalingv2.AbleToScale && theirs.Reason == "FailedUpdateScale" &&
			r.ours.Conditions[at].LastTransitionTime.Before(&theirs.LastTransitionTime) {
			fault, r.theirs.Conditions[i].LastTransitionTime = "transition time of a repeated failure", r.ours.Conditions[at].LastTransitionTime
		}
	}
	for i, theirs := range r.theirs.CurrentMetrics {
		if d.Current == 0 && theirs.External != nil && i < len(d.Proposals) {
			fault, theirs.External.Current.AverageValue = "average over no replicas", milli(d.Proposals[i].MilliValue)
		}
	}
	if statusDiff(r) == "" && (s.readsFail || s.writesFail || d.Desired == s.replicas) {
		return fault
	}
	if s.readsFail || !cmp.Equal(r.theirs.CurrentMetrics, r.ours.CurrentMetrics, cmpopts.EquateEmpty()) {
		return ""
	}
	// If its write was refused, upstream's count is not known.
	wrote := func(count int32) bool { return s.writesFail || s.replicas == count }
	if d.Current == 0 && d.Desired > 0 && d.Desired == *s.spec.MinReplicas {
		switch {
		case d.Err != nil && wrote(0):
			return "stays at zero under a raised minimum"
		case d.Reason == hpa.ReasonTooFewReplicas && statusDiff(r, autoscalingv2.ScalingLimited) == "":
			return "a raised minimum is not reported"
		}
	}
	if s.spec.Behavior == nil {
		var peak int32
		for _, e := range s.recommended {
			if r.now.Sub(e.at) <= s.window {
				peak = max(peak, e.count)
			}
		}
		if d.Stabilized.Reason != "" && peak > max(d.Current, d.Recommended) && wrote(r.autoscaler.Limit(r.now, d.Current, peak, nil).Replicas) {
			return "scale-down window scales up"
		}
		return ""
	}
	return s.explainRate(r)
}

// explainRate accepts a difference only between the current and the stabilized
// count, and only where one of the policies that applied has a listed fault.
func (s *shadow) explainRate(r *round) string {
	d, behavior := &r.decision, hpa.WithDefaults(s.spec).Behavior
	wanted := d.Stabilized.Replicas
	if d.Stabilized.Reason == "" || wanted == d.Current || s.replicas < min(wanted, d.Current) || s.replicas > max(wanted, d.Current, *s.spec.MinReplicas) {
		return ""
	}
	rules, opposite, sign := behavior.ScaleUp, behavior.ScaleDown, int32(1)
	if wanted < d.Current {
		rules, opposite, sign = opposite, rules, -1
	}
	kept := seconds(slices.MaxFunc(opposite.Policies, func(a, b policy) int { return int(a.PeriodSeconds - b.PeriodSeconds) }).PeriodSeconds)
	for _, p := range rules.Policies {
		start := d.Current
		for _, e := range s.scaled {
			if r.now.Sub(e.at) >= seconds(p.PeriodSeconds) {
				continue
			}
			start -= e.count
			overwrites := func(later event) bool { return later.count*sign < 0 && later.at.Sub(e.at) > kept }
			if e.count*sign < 0 && slices.ContainsFunc(s.scaled, overwrites) {
				return "forgotten scale event"
			}
		}
		if p.Type != autoscalingv2.PercentScalingPolicy {
			continue
		}
		hundredths, inFloats := start*(100+sign*p.Value), float64(start)*(1+float64(sign*p.Value)/100)
		switch {
		case start == 0 && sign > 0 && d.Desired <= max(1, *s.spec.MinReplicas):
			return "a percentage of zero never wakes"
		case hundredths%100 == 0 && inFloats != math.Trunc(inFloats) && (s.writesFail || s.replicas == d.Desired+sign || s.replicas == d.Desired):
			return "float percentage"
		}
	}
	return ""
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// TestController compares the count and the whole status after each of up to 60
// syncs. Its targets are powers of two and its pods keep up with the count, which
// leaves the calculator's faults to TestCalculator.
func TestController(t *testing.T) {
	quietErrors(t)
	tally := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			spec, sleeps := drawSpec(t)
			s := newShadow(spec, seconds(rapid.SampledFrom([]int32{30, 60, 300}).Draw(t, "window")), rapid.Int32Range(1, 20).Draw(t, "replicas"))
			defer s.stop()
			var demand int64
			for i := range rapid.SampledFrom([]int{60, 30, 10, 3}).Draw(t, "syncs") {
				if i == 0 || rapid.IntRange(0, 2).Draw(t, "new demand") == 2 {
					demand = rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(0, 120_000), rapid.Int64Range(2000, 20_000)).Draw(t, "demand")
				}
				if i > 0 {
					s.disturb(t, sleeps)
				}
				s.load(demand)
				if rarely(t, "no usage") {
					s.usage, s.custom = nil, nil
				}
				if rarely(t, "no whole metric") {
					s.object, s.external = nil, nil
				}
				r := s.round(t)
				outcome := s.explain(&r)
				require.NotEmpty(t, outcome, "sync %d: upstream has %d; ours is %v\n%s", i, s.replicas, r.decision, statusDiff(&r))
				tally[outcome]++
				s.follow(&r)
			}
		})
	})
	logTally(t, tally)
}

// load spreads a demand, in thousandths of a replica, over as many pods as replicas.
func (s *shadow) load(demand int64) {
	each := demand / int64(max(1, s.replicas))
	s.world = *steadyWorld(s.replicas, int(s.replicas), each, time.Now()).setWhole(demand)
	s.object.Value = *milli(each)
}

func (s *shadow) disturb(t *rapid.T, sleeps bool) {
	s.readsFail, s.writesFail, s.selector = false, false, "app=web"
	switch rapid.IntRange(0, 40).Draw(t, "disturbance") {
	case 9:
		s.readsFail = true
	case 10, 11, 12:
		s.writesFail = true
	case 13:
		s.selector = rapid.SampledFrom([]string{"", "app in web"}).Draw(t, "selector")
	case 14:
		s.replicas = rapid.Int32Range(0, 60).Draw(t, "scaled by hand")
	case 15:
		drawBounds(t, &s.spec, sleeps)
		s.setBounds(t, *s.spec.MinReplicas, s.spec.MaxReplicas)
	case 16, 17, 18:
		saved, err := json.Marshal(s.history)
		require.NoError(t, err)
		s.history = &hpa.History{}
		require.NoError(t, json.Unmarshal(saved, s.history))
	}
}

func drawBounds(t *rapid.T, spec *autoscalingv2.HorizontalPodAutoscalerSpec, sleeps bool) {
	spec.MinReplicas = new(rapid.Int32Range(1, 6).Draw(t, "min"))
	spec.MaxReplicas = *spec.MinReplicas + rapid.SampledFrom([]int32{100, 40, 10, 0}).Draw(t, "range")
	if sleeps && rapid.Bool().Draw(t, "to zero") {
		spec.MinReplicas = new(int32(0))
	}
}

func drawSpec(t *rapid.T) (spec autoscalingv2.HorizontalPodAutoscalerSpec, sleeps bool) {
	// The External value is the whole demand, which a Value target would chase forever.
	usable := sliceutil.Filter(kinds, func(k kind) bool { return k != externalValue && k != objectAverage })
	for _, kind := range rapid.SliceOfN(rapid.SampledFrom(usable), 1, 3).Draw(t, "metrics") {
		amount := rapid.SampledFrom([]int64{1024, 512, 2048}).Draw(t, "target")
		if kind.target == autoscalingv2.UtilizationMetricType {
			amount /= 16
		}
		name := rapid.SampledFrom([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}).Draw(t, "resource")
		spec.Metrics, sleeps = append(spec.Metrics, kind.spec(name, "app", amount)), sleeps || !kind.perPod()
	}
	drawBounds(t, &spec, sleeps)
	policies := rapid.Custom(func(t *rapid.T) policy {
		return policy{
			Type:          rapid.SampledFrom([]autoscalingv2.HPAScalingPolicyType{"Pods", "Percent"}).Draw(t, "type"),
			Value:         rapid.SampledFrom([]int32{1, 2, 4, 10, 30, 50, 80, 100}).Draw(t, "value"),
			PeriodSeconds: rapid.SampledFrom([]int32{15, 20, 60, 120, 600}).Draw(t, "period"),
		}
	})
	rules := rapid.Custom(func(t *rapid.T) autoscalingv2.HPAScalingRules {
		return autoscalingv2.HPAScalingRules{
			StabilizationWindowSeconds: rapid.Ptr(rapid.SampledFrom([]int32{0, 15, 40, 60, 300}), true).Draw(t, "window"),
			SelectPolicy:               rapid.Ptr(rapid.SampledFrom([]autoscalingv2.ScalingPolicySelect{"Max", "Min", "Max", "Min", "Disabled"}), true).Draw(t, "select"),
			Policies:                   append([]policy(nil), rapid.SliceOfN(policies, 0, 3).Draw(t, "policies")...),
			Tolerance:                  rapid.SampledFrom([]*resource.Quantity{nil, milli(0), milli(250)}).Draw(t, "tolerance"),
		}
	})
	if rapid.IntRange(0, 3).Draw(t, "behavior") > 0 {
		spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{
			ScaleUp:   rapid.Ptr(rules, true).Draw(t, "up"),
			ScaleDown: rapid.Ptr(rules, true).Draw(t, "down"),
		}
	}
	return spec, sleeps
}

// TestKnownControllerFaults runs the examples of docs/upstream.md that take a
// controller. Each demand is in replicas and lasts one sync.
func TestKnownControllerFaults(t *testing.T) {
	quietErrors(t)
	rules := func(kind autoscalingv2.HPAScalingPolicyType, value, period int32) *autoscalingv2.HPAScalingRules {
		return &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(0)), Policies: []policy{{Type: kind, Value: value, PeriodSeconds: period}}}
	}
	type behavior = autoscalingv2.HorizontalPodAutoscalerBehavior
	for fault, c := range map[string]struct {
		behavior     *behavior
		replicas     int32
		demands      []int64
		theirs, ours int32
	}{
		"scale-down window scales up":      {nil, 2, []int64{20, 1}, 8, 4},
		"forgotten scale event":            {&behavior{ScaleUp: rules("Pods", 10, 15), ScaleDown: rules("Pods", 2, 600)}, 10, []int64{20, 20, 20, 20, 30, 30, 30, 30, 1}, 18, 8},
		"float percentage":                 {&behavior{ScaleUp: rules("Percent", 10, 15)}, 50, []int64{99}, 56, 55},
		"a percentage of zero never wakes": {&behavior{ScaleUp: rules("Percent", 100, 15), ScaleDown: rules("Pods", 9, 15)}, 1, []int64{0, 5}, 0, 1},
	} {
		t.Run(fault, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newShadow(autoscalingv2.HorizontalPodAutoscalerSpec{
					MinReplicas: new(int32(0)), MaxReplicas: 100, Behavior: c.behavior,
					Metrics: []autoscalingv2.MetricSpec{externalAverage.spec("", "", 1000)},
				}, 5*time.Minute, c.replicas)
				defer s.stop()
				var r round
				var outcome string
				for _, demand := range c.demands {
					s.load(demand * 1000)
					r = s.round(t)
					outcome = s.explain(&r)
					s.follow(&r)
				}
				assert.Equal(t, c.theirs, s.replicas, "upstream")
				assert.Equal(t, c.ours, r.decision.Desired, "ours")
				assert.Equal(t, fault, outcome)
			})
		})
	}
}
