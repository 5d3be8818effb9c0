package hpatest

import (
	"errors"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
)

// ErrMetricUnavailable is the error of the failed readings that this package generates.
var ErrMetricUnavailable = errors.New("the metrics adapter is unavailable")

// A Setup is the input of [hpa.New].
type Setup struct {
	Spec   autoscalingv2.HorizontalPodAutoscalerSpec
	Config hpa.Config
}

// Setups generates valid setups with all five metric sources, behaviors, schedules, fallbacks,
// panic windows and activation thresholds. It generates no forecast, as a forecast does not
// guarantee [Sync.CheckMonotonic].
func Setups() *rapid.Generator[Setup] {
	return rapid.Custom(func(t *rapid.T) Setup {
		metrics := rapid.SliceOfN(rapid.SampledFrom([]autoscalingv2.MetricSpec{
			ExternalMetric(AverageValue("1")), CPU(Utilization(50)), CPU(Utilization(150)), CPU(AverageValue("300m")),
			ContainerCPU("app", Utilization(70)), PodsMetric(AverageValue("1")),
			ObjectMetric(Value("1")), ObjectMetric(AverageValue("1m")), ExternalMetric(Value("2")),
		}), 1, 3).Draw(t, "metrics")
		minReplicas := rapid.Int32Range(1, 4).Draw(t, "minReplicas")
		var config hpa.Config
		for _, metric := range metrics {
			var settings hpa.MetricConfig
			if isWorkloadMetric(metric) && rapid.Bool().Draw(t, "scales to zero") {
				minReplicas = 0
				settings.ActivationThreshold = rapid.SampledFrom([]*resource.Quantity{nil, new(resource.MustParse("1"))}).Draw(t, "threshold")
			}
			settings.Fallback = rapid.SampledFrom([]*hpa.Fallback{
				nil, nil, {Replicas: 3, FailureThreshold: 1}, {Replicas: 9, After: time.Minute},
			}).Draw(t, "fallback")
			settings.Windows = rapid.SampledFrom([]*hpa.Windows{nil, nil, {}}).Draw(t, "windows")
			config.Metrics = append(config.Metrics, settings)
		}
		if rapid.IntRange(0, 3).Draw(t, "has schedules") == 3 {
			config.Schedules = rapid.SliceOfN(generateSchedules(), 1, 2).Draw(t, "schedules")
		}
		spec := Spec(minReplicas, rapid.SampledFrom([]int32{30, 5, math.MaxInt32}).Draw(t, "maxReplicas"), metrics...)
		if rapid.Bool().Draw(t, "has behavior") {
			rules := generateRules()
			spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: rules.Draw(t, "scaleUp"), ScaleDown: rules.Draw(t, "scaleDown")}
		}
		return Setup{spec, config}
	})
}

func generateSchedules() *rapid.Generator[hpa.Schedule] {
	return rapid.SampledFrom([]hpa.Schedule{
		{Name: "minimum", Start: "*/10 * * * *", End: "3-59/10 * * * *", MinReplicas: new(int32(5)), LeadTime: time.Minute},
		{Name: "zero", Start: "2-59/10 * * * *", End: "8-59/10 * * * *", MaxReplicas: new(int32(0))},
		{Name: "range", Start: "0 * * * *", End: "30 * * * *", MinReplicas: new(int32(7)), MaxReplicas: new(int32(40))},
	})
}

func generateRules() *rapid.Generator[*autoscalingv2.HPAScalingRules] {
	return rapid.SampledFrom([]*autoscalingv2.HPAScalingRules{
		Rules(0), nil, Rules(60, PodsPolicy(2, 60)), Rules(0, PercentPolicy(30, 120), PodsPolicy(1, 15)),
		{Tolerance: new(resource.MustParse("0"))}, {Tolerance: new(resource.MustParse("1.5"))},
		{SelectPolicy: new(autoscalingv2.MinChangePolicySelect), Policies: []autoscalingv2.HPAScalingPolicy{PercentPolicy(250, 1800), PodsPolicy(3, 30)}},
		{SelectPolicy: new(autoscalingv2.DisabledPolicySelect)},
	})
}

func isWorkloadMetric(metric autoscalingv2.MetricSpec) bool {
	return metric.Object != nil || metric.External != nil
}

// MilliValues generates metric values: mostly near the targets of [Setups], and some negative or huge.
// The sum of any two fits in an int64.
func MilliValues() *rapid.Generator[int64] {
	return rapid.OneOf(rapid.Int64Range(0, 2000), rapid.Just[int64](0), rapid.Int64Range(0, 30_000), rapid.Int64Range(math.MinInt64/2, math.MaxInt64/2))
}

// Observations generates valid observations for spec, with surges, pods that are pending, unready,
// terminating or without a sample, and failed readings.
func Observations(spec autoscalingv2.HorizontalPodAutoscalerSpec, now time.Time, replicas int32) *rapid.Generator[hpa.Observation] {
	const maxPodCount = 12
	values := MilliValues()
	modifiers := rapid.SampledFrom([]func(*corev1.Pod){
		nil, WithPhase(corev1.PodPending), MarkTerminating, WithReadiness(time.Hour, time.Hour, corev1.ConditionFalse),
	})
	metrics := hpa.WithDefaults(spec).Metrics
	return rapid.Custom(func(t *rapid.T) hpa.Observation {
		readyCount := max(0, int(min(replicas, maxPodCount))+rapid.IntRange(-3, 2).Draw(t, "surge"))
		otherValue := rapid.OneOf(rapid.Just[int64](NoSample), values).Draw(t, "value of other pods")
		observation := Observe(replicas,
			Pods(readyCount, values.Draw(t, "value of ready pods")),
			Pods(rapid.IntRange(0, 2).Draw(t, "other pods"), otherValue, modifiers.Draw(t, "modifier")))
		samples := observation.Readings[0]
		observation.Now, observation.StatusReplicas, observation.Readings = now, int32(len(observation.Pods)), nil
		for _, metric := range metrics {
			reading := samples
			if rapid.IntRange(0, 4).Draw(t, "failure") == 4 {
				reading = hpa.Reading{Err: ErrMetricUnavailable}
			} else if isWorkloadMetric(metric) {
				reading = hpa.Reading{MilliValues: rapid.SliceOfN(values, 1, 3).Draw(t, "series")}
			}
			observation.Readings = append(observation.Readings, reading)
		}
		return observation
	})
}
