package hpa_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func TestPropose(t *testing.T) {
	unready, pending := hpatest.WithReadiness(time.Hour, time.Minute, corev1.ConditionFalse), hpatest.WithPhase(corev1.PodPending)
	requesting := func(amount string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.Containers[0] = hpatest.Container("app", amount) }
	}
	rollout := withReadings(hpatest.Observe(10), hpatest.Total(100))
	rollout.StatusReplicas = 11
	series := func(values ...int64) hpa.Observation {
		return withReadings(hpatest.Observe(4), hpa.Reading{MilliValues: values})
	}

	for name, c := range map[string]struct {
		metric      autoscalingv2.MetricSpec
		observation hpa.Observation
		replicas    int32
		reason      hpa.Reason
	}{
		"exact ceiling":                {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(25, hpatest.Pods(25, 560)), 28, hpa.ReasonAboveTarget},
		"many pods, some of them bare": {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(200, hpatest.Pods(200, 1000), hpatest.Pods(50, hpatest.NoSample, func(pod *corev1.Pod) { *pod = corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}} })), 400, hpa.ReasonAboveTarget},
		"whole percent":                {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(100, hpatest.Pods(100, 609)), 120, hpa.ReasonAboveTarget},
		"upper edge of tolerance":      {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(10, hpatest.Pods(10, 550)), 10, hpa.ReasonWithinTolerance},
		"lower edge of tolerance":      {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(10, hpatest.Pods(10, 450)), 10, hpa.ReasonWithinTolerance},
		"just under tolerance":         {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(10, hpatest.Pods(10, 449)), 9, hpa.ReasonBelowTarget},
		"surge under the target":       {hpatest.CPU(hpatest.Utilization(80)), hpatest.Observe(4, hpatest.Pods(6, 700)), 4, hpa.ReasonAlreadySized},
		"too few pods over target":     {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(10, hpatest.Pods(4, 600)), 10, hpa.ReasonAlreadySized},
		"succeeded pods":               {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(4, hpatest.Pods(4, 1000), hpatest.Pods(4, hpatest.NoSample, hpatest.WithPhase(corev1.PodSucceeded))), 8, hpa.ReasonAboveTarget},
		"missing pods damp a rise":     {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(4, hpatest.Pods(3, 1000), hpatest.Pods(1, hpatest.NoSample)), 6, hpa.ReasonAboveTarget},
		"missing pods damp a fall":     {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(10, hpatest.Pods(9, 100), hpatest.Pods(1, hpatest.NoSample)), 4, hpa.ReasonBelowTarget},
		"missing pods cancel a fall":   {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(4, hpatest.Pods(2, 100), hpatest.Pods(2, hpatest.NoSample)), 4, hpa.ReasonUnmeasuredPods},
		"target over 100%":             {hpatest.CPU(hpatest.Utilization(200)), hpatest.Observe(4, hpatest.Pods(2, 0), hpatest.Pods(2, hpatest.NoSample)), 2, hpa.ReasonBelowTarget},
		"pending pods cancel a rise":   {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(4, hpatest.Pods(1, 1000), hpatest.Pods(3, hpatest.NoSample, pending)), 4, hpa.ReasonUnmeasuredPods},
		"pending pods in a fall":       {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(4, hpatest.Pods(2, 250), hpatest.Pods(2, hpatest.NoSample, pending)), 1, hpa.ReasonBelowTarget},
		"average of a resource":        {hpatest.CPU(hpatest.AverageValue("200m")), hpatest.Observe(3, hpatest.Pods(3, 500)), 8, hpa.ReasonAboveTarget},
		"pods metric":                  {hpatest.PodsMetric(hpatest.AverageValue("10")), hpatest.Observe(4, hpatest.Pods(3, 2000), hpatest.Pods(1, hpatest.NoSample)), 2, hpa.ReasonBelowTarget},
		"sums beyond 64 bits":          {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(100, hpatest.Pods(100, 6e18, requesting("8P"))), 150, hpa.ReasonAboveTarget},
		"request beyond 64 bits":       {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(4, hpatest.Pods(4, math.MaxInt64, requesting("5Ei"))), 8, hpa.ReasonAboveTarget},
		"utilization beyond 32 bits":   {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(2, hpatest.Pods(2, 1e15)), math.MaxInt32, hpa.ReasonAboveTarget},

		"value":                     {hpatest.ObjectMetric(hpatest.Value("100")), withReadings(hpatest.Observe(4, hpatest.Pods(4, 0)), hpatest.Total(150)), 6, hpa.ReasonAboveTarget},
		"overload with none ready":  {hpatest.ExternalMetric(hpatest.Value("100")), withReadings(hpatest.Observe(4, hpatest.Pods(4, 0, unready)), hpatest.Total(200)), 4, hpa.ReasonUnmeasuredPods},
		"some load with none ready": {hpatest.ExternalMetric(hpatest.Value("100")), withReadings(hpatest.Observe(4, hpatest.Pods(4, 0, unready)), hpatest.Total(50)), 2, hpa.ReasonBelowTarget},
		"status ahead of spec":      {hpatest.ExternalMetric(hpatest.AverageValue("10")), rollout, 10, hpa.ReasonWithinTolerance},
		"count beyond 32 bits":      {hpatest.ObjectMetric(hpatest.AverageValue("100m")), withReadings(hpatest.Observe(4), hpatest.Total(300_000_000)), math.MaxInt32, hpa.ReasonAboveTarget},
		"negative total":            {hpatest.ExternalMetric(hpatest.AverageValue("1")), series(-5000), 0, hpa.ReasonBelowTarget},
		"series that cancel":        {hpatest.ExternalMetric(hpatest.AverageValue("1")), series(math.MaxInt64, math.MaxInt64, -math.MaxInt64, -math.MaxInt64, 7000), 7, hpa.ReasonAboveTarget},
	} {
		t.Run(name, func(t *testing.T) {
			p := decide(t, newAutoscaler(t, hpatest.Spec(1, 1000, c.metric), hpa.Config{}), c.observation, nil).Proposals[0]
			require.NoError(t, p.Err)
			assert.Equal(t, hpa.Step{Replicas: c.replicas, Reason: c.reason}, hpa.Step{Replicas: p.Replicas, Reason: p.Reason})
		})
	}
}

func TestPropose_FailedMetrics(t *testing.T) {
	noRequest := func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = nil }
	zeroRequest := func(pod *corev1.Pod) { pod.Spec.Containers[0] = hpatest.Container("app", "0") }
	mismatched := hpatest.ObjectMetric(hpatest.AverageValue("1"))
	mismatched.Object.Target.Type = autoscalingv2.ValueMetricType

	for message, c := range map[string]struct {
		metric      autoscalingv2.MetricSpec
		observation hpa.Observation
		reason      hpa.Reason
		cause       error
	}{
		"adapter is down":                                  {hpatest.PodsMetric(hpatest.AverageValue("1")), withReadings(hpatest.Observe(2, hpatest.Pods(2, 0)), failed), hpa.ReasonFailedGetPodsMetric, errDown},
		"the reading has no value":                         {hpatest.ExternalMetric(hpatest.AverageValue("1")), hpatest.Observe(2), hpa.ReasonFailedGetExternalMetric, hpa.ErrNoValue},
		"the workload has no live pods":                    {hpatest.ObjectMetric(hpatest.Value("1")), withReadings(hpatest.Observe(2, hpatest.Pods(2, 0, hpatest.WithPhase(corev1.PodFailed))), hpatest.Total(9)), hpa.ReasonFailedGetObjectMetric, hpa.ErrNoPods},
		"no ready pod has a sample":                        {hpatest.CPU(hpatest.Utilization(50)), withReadings(hpatest.Observe(2, hpatest.Pods(2, 0)), hpa.Reading{}), hpa.ReasonFailedGetResourceMetric, hpa.ErrNoSamples},
		"the ready pods request no cpu":                    {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(2, hpatest.Pods(2, 5, zeroRequest)), hpa.ReasonFailedGetResourceMetric, hpa.ErrNoRequest},
		"pod web-1 has no cpu request for container app":   {hpatest.CPU(hpatest.Utilization(50)), hpatest.Observe(2, hpatest.Pods(1, 5), hpatest.Pods(2, 5, noRequest)), hpa.ReasonFailedGetResourceMetric, hpa.ErrNoRequest},
		"pod web-0 has no cpu request for container proxy": {hpatest.ContainerCPU("proxy", hpatest.Utilization(50)), hpatest.Observe(2, hpatest.Pods(2, 5)), hpa.ReasonFailedGetContainerResourceMetric, hpa.ErrNoRequest},
		"spec.metrics[0].object.target":                    {mismatched, withReadings(hpatest.Observe(2), hpatest.Total(9)), hpa.ReasonFailedGetObjectMetric, nil},
	} {
		t.Run(message, func(t *testing.T) {
			d := decide(t, newAutoscaler(t, hpatest.Spec(1, 10, c.metric), hpa.Config{}), c.observation, nil)
			assert.Equal(t, int32(2), d.Desired)
			assert.Equal(t, c.reason, d.Reason)
			assert.ErrorContains(t, d.Err, message)
			if c.cause != nil {
				assert.ErrorIs(t, d.Err, c.cause)
			}
		})
	}
}

func TestPropose_TolerancePrecedence(t *testing.T) {
	sided := &behavior{ScaleUp: &rules{Tolerance: parseQuantity("0")}, ScaleDown: &rules{Tolerance: parseQuantity("0.5")}}
	for name, c := range map[string]struct {
		behavior   *behavior
		config     hpa.Config
		at89, at70 int32
	}{
		"default":    {nil, hpa.Config{}, 88, 70},
		"config":     {nil, hpa.Config{Tolerance: parseQuantity("0.25")}, 88, 88},
		"enormous":   {nil, hpa.Config{Tolerance: parseQuantity("1e30")}, 88, 88},
		"behavior":   {sided, hpa.Config{Tolerance: parseQuantity("0.05")}, 89, 88},
		"per metric": {sided, hpa.Config{Metrics: []hpa.MetricConfig{{Tolerance: parseQuantity("0")}}}, 89, 70},
	} {
		t.Run(name, func(t *testing.T) {
			s := hpatest.Spec(1, 100, hpatest.ExternalMetric(hpatest.AverageValue("1")))
			s.Behavior = c.behavior
			autoscaler := newAutoscaler(t, s, c.config)
			assert.Equal(t, c.at89, decide(t, autoscaler, withReadings(hpatest.Observe(88), hpatest.Total(89)), nil).Recommended)
			assert.Equal(t, c.at70, decide(t, autoscaler, withReadings(hpatest.Observe(88), hpatest.Total(70)), nil).Recommended)
		})
	}
}

func TestVerdicts(t *testing.T) {
	const yes, no = corev1.ConditionTrue, corev1.ConditionFalse
	metric := newAutoscaler(t, spec{MaxReplicas: 9}, hpa.Config{}).Metrics()[0]
	for name, c := range map[string]struct {
		pod    hpatest.PodGroup
		class  hpa.PodClass
		reason hpa.Reason
	}{
		"succeeded":                {hpatest.Pods(1, 1, hpatest.WithPhase(corev1.PodSucceeded)), hpa.Ignored, hpa.ReasonPodFinished},
		"terminating":              {hpatest.Pods(1, 1, hpatest.MarkTerminating), hpa.Ignored, hpa.ReasonPodTerminating},
		"pending":                  {hpatest.Pods(1, 1, hpatest.WithPhase(corev1.PodPending)), hpa.Unready, hpa.ReasonPodPending},
		"no sample":                {hpatest.Pods(1, hpatest.NoSample), hpa.Missing, hpa.ReasonPodNotSampled},
		"no status":                {hpatest.Pods(1, 1, func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{} }), hpa.Unready, hpa.ReasonPodStarting},
		"young and unready":        {hpatest.Pods(1, 1, hpatest.WithReadiness(299*time.Second, time.Minute, no)), hpa.Unready, hpa.ReasonPodStarting},
		"sampled while unready":    {hpatest.Pods(1, 1, hpatest.WithReadiness(time.Minute, 30*time.Second-1, yes)), hpa.Unready, hpa.ReasonPodStarting},
		"sampled wholly ready":     {hpatest.Pods(1, 1, hpatest.WithReadiness(time.Minute, 30*time.Second, yes)), hpa.Ready, ""},
		"never ready":              {hpatest.Pods(1, 1, hpatest.WithReadiness(300*time.Second, 271*time.Second, no)), hpa.Unready, hpa.ReasonPodNeverReady},
		"unready after it was not": {hpatest.Pods(1, 1, hpatest.WithReadiness(300*time.Second, 270*time.Second, no)), hpa.Ready, ""},
	} {
		t.Run(name, func(t *testing.T) {
			verdicts, err := metric.Verdicts(hpatest.Observe(1, c.pod))
			require.NoError(t, err)
			assert.Equal(t, c.class.String(), verdicts[0].Class.String())
			assert.Equal(t, c.reason, verdicts[0].Reason)
		})
	}
}

func TestVerdicts_UseConfiguredStartupPeriods(t *testing.T) {
	observation := hpatest.Observe(1, hpatest.Pods(1, 1, hpatest.WithReadiness(2*time.Minute, time.Minute, corev1.ConditionFalse)))
	for expected, config := range map[hpa.Reason]hpa.Config{
		hpa.ReasonPodStarting:   {},
		"":                      {CPUInitializationPeriod: new(time.Minute)},
		hpa.ReasonPodNeverReady: {CPUInitializationPeriod: new(time.Minute), InitialReadinessDelay: new(90 * time.Second)},
	} {
		verdicts, err := newAutoscaler(t, spec{MaxReplicas: 9}, config).Metrics()[0].Verdicts(observation)
		require.NoError(t, err)
		assert.Equal(t, expected, verdicts[0].Reason)
	}
}

func TestVerdicts_Requests(t *testing.T) {
	podLevel := func(name corev1.ResourceName) *corev1.ResourceRequirements {
		return &corev1.ResourceRequirements{Requests: corev1.ResourceList{name: *parseQuantity("3")}}
	}
	for name, c := range map[string]struct {
		metric   autoscalingv2.MetricSpec
		podLevel *corev1.ResourceRequirements
		expected int64
	}{
		"containers and sidecars":       {hpatest.CPU(hpatest.Utilization(50)), nil, 1100},
		"named sidecar":                 {hpatest.ContainerCPU("proxy", hpatest.Utilization(50)), podLevel(corev1.ResourceCPU), 100},
		"pod level and overhead":        {hpatest.CPU(hpatest.Utilization(50)), podLevel(corev1.ResourceCPU), 3020},
		"pod level of another resource": {hpatest.CPU(hpatest.Utilization(50)), podLevel(corev1.ResourceMemory), 2120},
	} {
		t.Run(name, func(t *testing.T) {
			verdicts, err := newAutoscaler(t, hpatest.Spec(1, 9, c.metric), hpa.Config{}).Metrics()[0].Verdicts(hpatest.Observe(1, hpatest.Pods(1, 0, func(pod *corev1.Pod) {
				pod.Spec.InitContainers = []corev1.Container{newSidecar("proxy", "100m"), hpatest.Container("setup", "2")}
				pod.Spec.Resources, pod.Spec.Overhead = c.podLevel, hpatest.Container("", "20m").Resources.Requests
			})))
			require.NoError(t, err)
			assert.Equal(t, c.expected, verdicts[0].MilliRequest)
		})
	}
}
