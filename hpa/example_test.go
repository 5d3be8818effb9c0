package hpa_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/forecast"
)

func Example() {
	// With no metrics, a spec aims at 80% of the pods' CPU requests.
	autoscaler, err := hpa.New(autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 20}, hpa.Config{})
	if err != nil {
		log.Fatal(err)
	}
	var history hpa.History

	pods, usage := fetch(4, "1800m")
	decision, err := autoscaler.Decide(hpa.Observation{
		Now:      noon,
		Replicas: 4,
		Pods:     pods,
		Readings: []hpa.Reading{hpa.ResourceReading(pods, usage, corev1.ResourceCPU, "")},
	}, &history)
	if err != nil {
		log.Fatal(err)
	}
	// Write decision.Desired to the workload. If that succeeds:
	history.RecordScale(noon, decision.Current, decision.Desired)

	fmt.Println(decision.Recommended, decision.Desired, decision.Reason)
	for _, line := range decision.Explain() {
		fmt.Println(line)
	}
	// Output:
	// 9 8 ScaleUpLimit
	// cpu is 180% of requests, target 80%, over 4 ready pods: asks for 9
	// 9 becomes 8: the scale-up rate allows no more for now
}

var noon = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

func parse(text string) (spec autoscalingv2.HorizontalPodAutoscalerSpec) {
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		log.Fatal(err)
	}
	return spec
}

// fetch stands in for a cluster's API: pods named web-0 and so on, each requesting
// one core and using the given amount.
func fetch(count int, used string) (pods []*corev1.Pod, usage []metricsv1beta1.PodMetrics) {
	cores := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	for i := range count {
		meta := metav1.ObjectMeta{Name: fmt.Sprintf("web-%d", i)}
		pods = append(pods, &corev1.Pod{
			ObjectMeta: meta,
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: cores("1")}}}},
			Status: corev1.PodStatus{
				Phase:      corev1.PodRunning,
				StartTime:  &metav1.Time{Time: noon.Add(-time.Hour)},
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		})
		usage = append(usage, metricsv1beta1.PodMetrics{ObjectMeta: meta, Containers: []metricsv1beta1.ContainerMetrics{{Name: "app", Usage: cores(used)}}})
	}
	return pods, usage
}

// One autoscaler for a workload that runs in two clusters, as in Karmada. Both have
// pods named web-0 and web-1. A third of the replicas are out of sight, and are
// assumed to be as busy as the rest.
func Example_multiCluster() {
	autoscaler, err := hpa.New(parse(`
maxReplicas: 20
metrics:
- {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
- {type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 100}}}
`), hpa.Config{})
	if err != nil {
		log.Fatal(err)
	}
	history, replicas := &hpa.History{}, int32(6)

	sync := func(minute time.Duration, east, west string, queue hpa.Reading) {
		observation := hpa.Observation{Now: noon.Add(minute * time.Minute), Replicas: replicas, Readings: []hpa.Reading{{}, queue}}
		for _, used := range []string{east, west} {
			// Names are matched within a cluster. After that a sample is matched by index.
			pods, usage := fetch(int(replicas)/3, used)
			observation.Pods = append(observation.Pods, pods...)
			observation.Readings[0].Samples = append(observation.Readings[0].Samples, hpa.ResourceReading(pods, usage, corev1.ResourceCPU, "").Samples...)
		}

		// Calibrate between two stages: propose for the pods in sight, then scale
		// that up to the whole workload.
		inSight := observation
		inSight.Replicas = int32(len(observation.Pods))
		metrics := autoscaler.Metrics()
		proposals := []hpa.Proposal{
			metrics[0].Propose(inSight, metrics[0].Classify(inSight)),
			metrics[1].Propose(observation, metrics[1].Classify(observation)),
		}
		proposals[0].Replicas = (proposals[0].Replicas*replicas + inSight.Replicas - 1) / inSight.Replicas

		decision, err := autoscaler.Conclude(observation, proposals, history)
		if err != nil {
			log.Fatal(err)
		}
		history.RecordScale(observation.Now, replicas, decision.Desired)
		replicas = decision.Desired
		fmt.Printf("minute %d: cpu at %d%% asks for %d, desired %d, %s\n", minute, proposals[0].Utilization, proposals[0].Replicas, replicas, decision.Reason)
	}
	down, empty := hpa.Reading{Err: errors.New("queue adapter is down")}, hpa.Reading{MilliValues: []int64{0}}

	sync(0, "900m", "600m", down) // a failed metric lets the other scale up,
	sync(1, "200m", "100m", down) // but not down
	sync(2, "200m", "100m", empty)

	// Restart in mid-window. The window still ends five minutes after minute 0.
	saved, err := json.Marshal(history)
	if err != nil {
		log.Fatal(err)
	}
	history = &hpa.History{}
	if err := json.Unmarshal(saved, history); err != nil {
		log.Fatal(err)
	}
	sync(4, "200m", "100m", empty)
	sync(6, "200m", "100m", empty)
	// Output:
	// minute 0: cpu at 75% asks for 9, desired 9, AboveTarget
	// minute 1: cpu at 15% asks for 3, desired 9, FailedGetExternalMetric
	// minute 2: cpu at 15% asks for 3, desired 9, ScaleDownStabilized
	// minute 4: cpu at 15% asks for 3, desired 9, ScaleDownStabilized
	// minute 6: cpu at 15% asks for 3, desired 3, BelowTarget
}

// A queue worker in the manner of KEDA: it stays at zero until more than five jobs wait,
// and runs three replicas if the queue cannot be read twice in a row.
func ExampleConfig() {
	spec := parse(`
minReplicas: 0
maxReplicas: 20
metrics:
- {type: External, external: {metric: {name: jobs}, target: {type: AverageValue, averageValue: 10}}}
`)
	autoscaler, err := hpa.New(spec, hpa.Config{
		Cooldown: new(time.Minute),
		Metrics: []hpa.MetricConfig{{
			ActivationThreshold: new(resource.MustParse("5")),
			Fallback:            &hpa.Fallback{Replicas: 3, FailureThreshold: 1},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}

	var history hpa.History
	now, replicas := noon, int32(1)
	jobs := func(n int64) hpa.Reading { return hpa.Reading{MilliValues: []int64{n * 1000}} }
	down := hpa.Reading{Err: errors.New("timeout")}
	for _, reading := range []hpa.Reading{jobs(8), jobs(2), jobs(18), down, down} {
		decision, err := autoscaler.Decide(hpa.Observation{Now: now, Replicas: replicas, Readings: []hpa.Reading{reading}}, &history)
		if err != nil {
			log.Fatal(err)
		}
		history.RecordScale(now, replicas, decision.Desired)
		now, replicas = now.Add(time.Minute), decision.Desired
		fmt.Println(replicas, decision.Reason)
	}
	// Output:
	// 1 AlreadySized
	// 0 Idle
	// 2 AboveTarget
	// 2 FailedGetExternalMetric
	// 3 FallingBack
}

// A custom proposal keeps ten replicas, whatever the metrics ask for.
func ExampleAutoscaler_Conclude() {
	autoscaler, err := hpa.New(autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 20}, hpa.Config{})
	if err != nil {
		log.Fatal(err)
	}
	var history hpa.History
	pods, usage := fetch(6, "400m")
	observation := hpa.Observation{Now: noon, Replicas: 6, Pods: pods, Readings: []hpa.Reading{hpa.ResourceReading(pods, usage, corev1.ResourceCPU, "")}}

	proposals, err := autoscaler.ProposeAll(observation, &history)
	if err != nil {
		log.Fatal(err)
	}
	proposals = append(proposals, hpa.Proposal{Replicas: 10, Reason: "OfficeHours"})
	decision, err := autoscaler.Conclude(observation, proposals, &history)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision.Desired, decision.Reason)
	// Output: 10 OfficeHours
}

// A pod that is marked as a canary is left out of the average.
func ExampleCensus_Add() {
	autoscaler, err := hpa.New(autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 20}, hpa.Config{})
	if err != nil {
		log.Fatal(err)
	}
	pods, usage := fetch(3, "1200m")
	pods[0].Labels = map[string]string{"track": "canary"}
	observation := hpa.Observation{Now: noon, Replicas: 2, Pods: pods, Readings: []hpa.Reading{hpa.ResourceReading(pods, usage, corev1.ResourceCPU, "")}}

	metric := autoscaler.Metrics()[0]
	verdicts, err := metric.Verdicts(observation)
	if err != nil {
		log.Fatal(err)
	}
	var census hpa.Census
	for i, verdict := range verdicts {
		if pods[i].Labels["track"] == "canary" {
			verdict.Class = hpa.Ignored
		}
		census.Add(verdict)
	}
	fmt.Println(metric.Propose(observation, census))
	// Output: cpu is 120% of requests, target 80%, over 2 ready pods: asks for 3
}

func ExampleSchedule() {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	config := hpa.Config{Schedules: []hpa.Schedule{
		{Name: "office", Start: "0 9 * * MON-FRI", End: "0 18 * * *", Location: berlin, MinReplicas: new(int32(10)), LeadTime: 5 * time.Minute},
		{Name: "night", Start: "0 22 * * *", End: "0 6 * * *", Location: berlin, MaxReplicas: new(int32(0))},
	}}
	autoscaler, err := hpa.New(autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 20}, config)
	if err != nil {
		log.Fatal(err)
	}
	morning := time.Date(2026, time.March, 2, 8, 55, 0, 0, berlin)
	for _, now := range []time.Time{morning, morning.Add(14 * time.Hour)} {
		decision, err := autoscaler.Decide(hpa.Observation{Now: now, Replicas: 3}, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(now.Format("15:04"), decision)
	}
	// Output:
	// 08:55 3 -> 10 replicas: 3 becomes 10: schedule "office" allows no fewer
	// 22:55 3 -> 0 replicas: 3 becomes 0: schedule "night" allows no more
}

func ExampleProposeDrain() {
	proposal, err := hpa.ProposeDrain(hpa.Observation{Now: noon, Replicas: 2}, hpa.Backlog{
		Length: 9000, Deadline: noon.Add(time.Hour), TimePerMessage: 4 * time.Second, Startup: 10 * time.Minute,
	})
	fmt.Println(proposal.Replicas, proposal.Reason, err)
	// Output: 12 DrainDeadline <nil>
}

func ExampleDecideJobs() {
	queues := []hpa.JobQueue{{Length: 25, MessagesPerJob: 5}}
	decision, err := hpa.DecideJobs(queues, hpa.JobCounts{Unfinished: 2}, hpa.JobConfig{})
	fmt.Println(decision.Create, err)
	// Output: 3 <nil>
}

// The same load, scaled reactively and with a forecast. One pod serves one core.
func ExampleBacktest() {
	trace := hpa.Trace{PodCapacity: 1, Startup: 10 * time.Minute, WarmUp: 48 * time.Hour}
	for minute := range 4 * 1440 {
		trace.Loads = append(trace.Loads, 100+80*math.Sin(2*math.Pi*float64(minute)/1440))
	}
	reactive, err := hpa.Backtest(autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 500}, hpa.Config{}, trace)
	if err != nil {
		log.Fatal(err)
	}

	spec := parse(`
maxReplicas: 500
metrics:
- {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 100}}}
`)
	config := hpa.Config{Metrics: []hpa.MetricConfig{{
		Forecast: &forecast.Config{Startup: 10 * time.Minute, MaxUnserved: 0.001},
	}}}
	predictive, err := hpa.Backtest(spec, config, trace)
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range []hpa.BacktestResult{reactive, predictive} {
		fmt.Printf("%.0f%% idle, %.1f%% unserved\n", 100*result.IdleFraction, 100*result.UnservedFraction)
	}
	// Output:
	// 24% idle, 0.0% unserved
	// 2% idle, 0.0% unserved
}
