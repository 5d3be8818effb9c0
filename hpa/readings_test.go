package hpa_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalmetrics "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func testResourceReading[T metricsv1.PodMetrics | metricsv1beta1.PodMetrics](t *testing.T) {
	var items []T
	require.NoError(t, yaml.Unmarshal([]byte(`
- {metadata: {name: web-1}, containers: [{name: app, usage: {cpu: 50m}}, {name: proxy, usage: {memory: 1Mi}}]}
- {metadata: {name: gone}, containers: [{name: app, usage: {cpu: 9}}]}
- {metadata: {name: web-2}, containers: []}
- {metadata: {name: web-0}, window: 15s, containers: [{name: app, usage: {cpu: 120000001n}}, {name: proxy, usage: {cpu: 9m}}]}
`), &items))
	pods := hpatest.Observe(3, hpatest.Pods(3, 0)).Pods
	assert.Equal(t, []*hpa.Sample{{MilliValue: 130, Window: 15 * time.Second}, nil, nil}, hpa.ResourceReading(pods, items, corev1.ResourceCPU, "").Samples)
	assert.Equal(t, []*hpa.Sample{{MilliValue: 121, Window: 15 * time.Second}, {MilliValue: 50}, nil}, hpa.ResourceReading(pods, items, corev1.ResourceCPU, "app").Samples)

	assert.ErrorIs(t, hpa.ResourceReading(slices.Concat(pods, pods), items, corev1.ResourceCPU, "").Err, hpa.ErrSharedName)
	assert.ErrorIs(t, hpa.ResourceReading(pods, slices.Concat(items, items), corev1.ResourceCPU, "").Err, hpa.ErrSharedName)
	assert.ErrorContains(t, hpa.ResourceReading([]*corev1.Pod{pods[2], pods[2], pods[1], pods[1]}, items, corev1.ResourceCPU, "").Err, `"web-1"`)
	assert.EqualError(t, hpa.ResourceReading([]*corev1.Pod{nil}, items, corev1.ResourceCPU, "").Err, "pods[0] is nil")
	assert.Empty(t, hpa.ResourceReading(nil, items, corev1.ResourceCPU, "").Samples)
}

func TestResourceReading(t *testing.T) {
	t.Run("v1", testResourceReading[metricsv1.PodMetrics])
	t.Run("v1beta1", testResourceReading[metricsv1beta1.PodMetrics])
}

func TestPodsReading(t *testing.T) {
	pods := hpatest.Observe(1, hpatest.Pods(1000, 0)).Pods
	var items []custommetrics.MetricValue
	for i, pod := range slices.Backward(pods) {
		items = append(items, custommetrics.MetricValue{DescribedObject: corev1.ObjectReference{Name: pod.Name}})
		items[len(items)-1].Value.SetMilli(int64(i))
	}
	samples := hpa.PodsReading(pods, items).Samples
	require.Len(t, samples, len(pods))
	for i, sample := range samples {
		require.Equal(t, int64(i), sample.MilliValue)
	}
}

func TestReadings_MatchPodNamespace(t *testing.T) {
	pods := hpatest.Observe(2, hpatest.Pods(2, 0)).Pods
	pods[0].Namespace, pods[1].Namespace = "shop", "shop"
	var usage []metricsv1.PodMetrics
	var custom []custommetrics.MetricValue
	for _, item := range [][3]string{{"staging", "web-0", "9"}, {"staging", "web-1", "9"}, {"shop", "web-1", "1"}} {
		usage = append(usage, metricsv1.PodMetrics{
			ObjectMeta: metav1.ObjectMeta{Namespace: item[0], Name: item[1]},
			Containers: []metricsv1.ContainerMetrics{{Usage: hpatest.Container("", item[2]).Resources.Requests}},
		})
		custom = append(custom, custommetrics.MetricValue{DescribedObject: corev1.ObjectReference{Namespace: item[0], Name: item[1]}, Value: *parseQuantity(item[2])})
	}
	expected := hpa.Reading{Samples: []*hpa.Sample{nil, {MilliValue: 1000}}}
	assert.Equal(t, expected, hpa.ResourceReading(pods, usage, corev1.ResourceCPU, ""))
	assert.Equal(t, expected, hpa.PodsReading(pods, custom))
}

func TestReadings_ObjectAndExternal(t *testing.T) {
	assert.Zero(t, hpa.ObjectReading(nil))
	assert.Equal(t, []int64{2500}, hpa.ObjectReading(&custommetrics.MetricValue{Value: *parseQuantity("2.5")}).MilliValues)
	assert.Equal(t, []int64{-1000, math.MaxInt64}, hpa.ExternalReading([]externalmetrics.ExternalMetricValue{{Value: *parseQuantity("-1")}, {Value: *parseQuantity("5E")}}).MilliValues)
}

func TestResourceReading_IgnoresTerminatedContainerWithoutUsage(t *testing.T) {
	for name, c := range map[string]struct {
		addContainer func(*corev1.Pod)
		expected     int32
		expectedErr  error
	}{
		"init":      {func(pod *corev1.Pod) { pod.Spec.InitContainers = []corev1.Container{{Name: "other"}} }, 4, nil},
		"ephemeral": {func(pod *corev1.Pod) { pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{Name: "other"}} }, 4, nil},
		"sidecar":   {func(pod *corev1.Pod) { pod.Spec.InitContainers = []corev1.Container{newSidecar("other", "1")} }, 2, hpa.ErrNoSamples},
		"regular": {func(pod *corev1.Pod) {
			pod.Spec.Containers = append(pod.Spec.Containers, hpatest.Container("other", "1"))
		}, 2, hpa.ErrNoSamples},
	} {
		observation := hpatest.Observe(2, hpatest.Pods(2, hpatest.NoSample, c.addContainer))
		var items []metricsv1beta1.PodMetrics
		for _, pod := range observation.Pods {
			items = append(items, metricsv1beta1.PodMetrics{ObjectMeta: pod.ObjectMeta, Containers: []metricsv1beta1.ContainerMetrics{
				{Name: "app", Usage: corev1.ResourceList{corev1.ResourceCPU: *parseQuantity("900m")}},
				{Name: "other", Usage: corev1.ResourceList{corev1.ResourceMemory: *parseQuantity("0")}},
			}})
		}
		observation.Readings[0] = hpa.ResourceReading(observation.Pods, items, corev1.ResourceCPU, "")
		decision := decide(t, newAutoscaler(t, hpatest.Spec(1, 10, hpatest.CPU(hpatest.Utilization(50))), hpa.Config{}), observation, nil)
		assert.Equal(t, c.expected, decision.Desired, name)
		assert.Equal(t, c.expectedErr, decision.Err, name)
	}
}
