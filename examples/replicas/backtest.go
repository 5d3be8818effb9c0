package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/forecast"
	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/requestfile"
	"github.com/autoscale/autoscale/internal/validation"
)

const (
	day           = 24 * time.Hour
	defaultWarmUp = 7 * day
)

// backtestOptions are the flags that go with -requests.
type backtestOptions struct {
	requestsPath, reportPath   string
	podCapacity, maxUnserved   float64
	startup, warmUp, hpaWindow time.Duration
	hpaTarget                  int
}

func (o *backtestOptions) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.requestsPath, "requests", "", "replay this CSV `file` of unix_seconds,requests (a minute), or - for standard input")
	flags.Float64Var(&o.podCapacity, "pod-capacity", 0, "`requests` a minute that one pod serves; required with -requests")
	flags.DurationVar(&o.startup, "startup", 2*time.Minute, "time from requesting a pod until it serves")
	flags.Float64Var(&o.maxUnserved, "max-unserved", 0.001, "`fraction` of the requests that predictive scaling may leave unserved")
	flags.DurationVar(&o.warmUp, "warm-up", defaultWarmUp, "initial period of the trace that is not scored")
	flags.IntVar(&o.hpaTarget, "hpa-target", 80, "the HPA's target utilization, in `percent`")
	flags.DurationVar(&o.hpaWindow, "hpa-window", 5*time.Minute, "the HPA's scale-down stabilization window")
	flags.StringVar(&o.reportPath, "report", "", "write an HTML report of the replay to this `file`")
}

func (o *backtestOptions) validate() error {
	var checker validation.Checker
	checker.InRange(nil, "-pod-capacity", o.podCapacity, 0.001, requestfile.MaxRequests)
	checker.InRange(nil, "-startup", o.startup, 0, forecast.MaxStartup)
	if o.maxUnserved == 0 || !validation.IsFiniteNonNegative(o.maxUnserved) || o.maxUnserved >= 1 {
		checker.Invalid(nil, "-max-unserved", o.maxUnserved, "must be a fraction above 0 and below 1, such as 0.001")
	}
	checker.NonNegative(nil, "-warm-up", o.warmUp)
	checker.InRange(nil, "-hpa-target", o.hpaTarget, 1, 100)
	checker.InRange(nil, "-hpa-window", o.hpaWindow, 0, time.Hour)

	report, reportErr := os.Stat(o.reportPath)
	requests, requestsErr := os.Stat(o.requestsPath)
	if reportErr == nil && requestsErr == nil && os.SameFile(report, requests) {
		return errors.New("-report would overwrite the file of -requests")
	}
	return checker.Err()
}

// A policyResult is one policy's replay of the trace.
type policyResult struct {
	Policy           string  `json:"policy"`
	ReplicaHours     float64 `json:"replicaHours"`
	UnservedFraction float64 `json:"unservedFraction"`
	IdleFraction     float64 `json:"idleFraction"`
	Replicas         []int32 `json:"replicas"`

	serving []int32
}

func runBacktest(program *cli.Program, options *backtestOptions) error {
	if err := options.validate(); err != nil {
		return err
	}
	trace := hpa.Trace{PodCapacity: options.podCapacity, Startup: options.startup, WarmUp: options.warmUp}
	name, err := program.ReadText(options.requestsPath, nil, func(text io.Reader) (err error) {
		trace.Start, trace.Loads, err = readTrace(text)
		return err
	})
	if err != nil {
		return err
	}
	if duration := time.Duration(len(trace.Loads)-1) * time.Minute; duration < trace.WarmUp {
		return fmt.Errorf("%s covers %.1f days, and the first %.1f are not scored: give a longer trace or a shorter -warm-up",
			name, duration.Hours()/24, trace.WarmUp.Hours()/24)
	}

	reactive, reactiveErr := backtestHPA(trace, int32(options.hpaTarget), options.hpaWindow)
	predictive, predictiveErr := backtestPredictive(trace, options.maxUnserved)
	if err := errors.Join(reactiveErr, predictiveErr); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	results := []policyResult{reactive, predictive}
	if options.reportPath != "" {
		page, err := renderReport(name, options, &trace, results)
		if err != nil {
			return err
		}
		if err := program.WriteFile(options.reportPath, page); err != nil {
			return err
		}
		program.Notef("The report is in %s.", options.reportPath)
	}
	return program.Print(results, func(table *cli.Table) {
		table.Row("POLICY", "REPLICA-HOURS", "UNSERVED", "IDLE")
		for _, r := range results {
			table.Row(r.Policy, fmt.Sprintf("%.0f", r.ReplicaHours), fmt.Sprintf("%.3f%%", 100*r.UnservedFraction), fmt.Sprintf("%.1f%%", 100*r.IdleFraction))
		}
	})
}

// backtestHPA replays an HPA with a utilization target, and otherwise Kubernetes' defaults.
func backtestHPA(trace hpa.Trace, targetPercent int32, window time.Duration) (policyResult, error) {
	spec := autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: math.MaxInt32, Metrics: []autoscalingv2.MetricSpec{{
		Type: autoscalingv2.ResourceMetricSourceType,
		Resource: &autoscalingv2.ResourceMetricSource{
			Name:   corev1.ResourceCPU,
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &targetPercent},
		},
	}}, Behavior: newBehavior(window)}
	return backtest("hpa", spec, hpa.Config{}, trace)
}

func backtestPredictive(trace hpa.Trace, maxUnserved float64) (policyResult, error) {
	// Rounding the capacity down never understates the pods that a load needs.
	capacity := resource.NewMilliQuantity(int64(trace.PodCapacity*1000), resource.DecimalSI)
	spec := autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: math.MaxInt32, Metrics: []autoscalingv2.MetricSpec{{
		Type: autoscalingv2.ExternalMetricSourceType,
		External: &autoscalingv2.ExternalMetricSource{
			Metric: autoscalingv2.MetricIdentifier{Name: "requests"},
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: capacity},
		},
	}}, Behavior: newBehavior(0)}
	config := hpa.Config{Metrics: []hpa.MetricConfig{{Forecast: &forecast.Config{Startup: trace.Startup, MaxUnserved: maxUnserved}}}}
	return backtest("predictive", spec, config, trace)
}

// newBehavior has no scale-up limit. The default one allows a doubling every 15 seconds, which one
// sync a minute would make four times as slow.
func newBehavior(downWindow time.Duration) *autoscalingv2.HorizontalPodAutoscalerBehavior {
	unlimited := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: math.MaxInt32, PeriodSeconds: 15}
	return &autoscalingv2.HorizontalPodAutoscalerBehavior{
		ScaleUp:   &autoscalingv2.HPAScalingRules{Policies: []autoscalingv2.HPAScalingPolicy{unlimited}},
		ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(downWindow / time.Second))},
	}
}

func backtest(policy string, spec autoscalingv2.HorizontalPodAutoscalerSpec, config hpa.Config, trace hpa.Trace) (policyResult, error) {
	result, err := hpa.Backtest(spec, config, trace)
	return policyResult{policy, result.ReplicaHours, result.UnservedFraction, result.IdleFraction, result.Replicas, result.Serving}, err
}
