package addonresizer_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/addonresizer"
)

type config = addonresizer.Config

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func percent(n int32) *int32 { return &n }

// formula reads "cpu=40m+1m memory=40Mi+4Mi".
func formula(text string) addonresizer.Formula {
	f := addonresizer.Formula{}
	for _, entry := range strings.Fields(text) {
		name, sum, _ := strings.Cut(entry, "=")
		base, extra, _ := strings.Cut(sum, "+")
		f[corev1.ResourceName(name)] = addonresizer.Amount{Base: resource.MustParse(base), Extra: resource.MustParse(extra)}
	}
	return f
}

// list reads "cpu=40m memory=40Mi".
func list(text string) corev1.ResourceList {
	l := corev1.ResourceList{}
	for _, entry := range strings.Fields(text) {
		name, amount, _ := strings.Cut(entry, "=")
		l[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return l
}

func both(text string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Limits: list(text), Requests: list(text)}
}

func texts(l corev1.ResourceList) map[corev1.ResourceName]string {
	m := map[corev1.ResourceName]string{}
	for name, q := range l {
		m[name] = q.String()
	}
	return m
}

func TestEstimate(t *testing.T) {
	exponential := config{Estimator: addonresizer.Exponential}
	for _, c := range []struct {
		size     int64
		formula  string
		config   config
		expected string
	}{
		{10, "memory=40Mi+4Mi storage=1Gi+1Gi ephemeral-storage=0+1Mi", config{}, "memory=80Mi storage=11Gi ephemeral-storage=10Mi"},
		{3, "cpu=1m+0.5m memory=1+100m", config{}, "cpu=3m memory=2"},
		{0, "cpu=1+1", exponential, "cpu=17"},
		{16, "cpu=0+1", exponential, "cpu=16"},
		{17, "cpu=0+1", exponential, "cpu=24"},
		{82, "cpu=0+1", exponential, "cpu=121"},
		{5, "cpu=0+1", config{Estimator: addonresizer.Exponential, MinClusterSize: 2}, "cpu=6"},
		{math.MaxInt64, "cpu=1+1 memory=1+1Gi", exponential, "cpu=9223372036854775807m memory=9223372036854775807"},
	} {
		got, err := addonresizer.Estimate(c.size, formula(c.formula), c.config)
		require.NoError(t, err)
		assert.Equal(t, texts(list(c.expected)), texts(got), "%s at %d", c.formula, c.size)
	}
}

func TestReview(t *testing.T) {
	const cpu, two = "cpu=0+10m", "cpu=0+10m memory=0+1Mi"
	threshold := config{Threshold: percent(5)}
	mixed := corev1.ResourceRequirements{Limits: list("cpu=1 memory=1Gi"), Requests: list("cpu=1m memory=100Mi")}
	for name, c := range map[string]struct {
		formula          string
		current          corev1.ResourceRequirements
		config           config
		reason, expected string
	}{
		"lowest accepted":         {cpu, both("cpu=800m"), config{}, "WithinRange", ""},
		"highest accepted":        {cpu, both("cpu=1200m"), config{}, "WithinRange", ""},
		"too low":                 {cpu, both("cpu=799m"), config{}, "ScaleUp cpu", "cpu=900m"},
		"too high":                {cpu, both("cpu=1201m"), config{}, "ScaleDown cpu", "cpu=1100m"},
		"narrow acceptance":       {cpu, both("cpu=900m"), config{AcceptanceOffset: percent(4)}, "ScaleUp cpu", "cpu=960m"},
		"at the low threshold":    {cpu, both("cpu=950m"), threshold, "WithinRange", ""},
		"under the threshold":     {cpu, both("cpu=949m"), threshold, "ScaleUp cpu", "cpu=1"},
		"ratio is truncated":      {cpu, both("cpu=1059m"), threshold, "WithinRange", ""},
		"over the threshold":      {cpu, both("cpu=1060m"), threshold, "ScaleDown cpu", "cpu=1"},
		"zero is expected":        {"cpu=0+0", both("cpu=0"), threshold, "WithinRange", ""},
		"more than zero":          {"cpu=0+0", both("cpu=1m"), threshold, "ScaleDown cpu", "cpu=0"},
		"limits first":            {two, mixed, config{}, "ScaleDown memory", "cpu=1100m memory=110Mi"},
		"by resource":             {two, mixed, threshold, "ScaleUp cpu", "cpu=1 memory=100Mi"},
		"no limit":                {cpu, corev1.ResourceRequirements{Requests: list("cpu=1")}, config{}, "MissingResource cpu", "cpu=900m"},
		"others cause nothing":    {cpu, both("cpu=1 memory=1Gi"), threshold, "WithinRange", ""},
		"others are carried over": {cpu, both("cpu=2 memory=1Gi"), threshold, "ScaleDown cpu", "cpu=1 memory=1Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := addonresizer.Review(100, formula(c.formula), c.current, c.config)
			require.NoError(t, err)
			assert.Equal(t, c.reason, strings.TrimSpace(fmt.Sprint(got.Reason, " ", got.Cause)))
			assert.Equal(t, c.expected != "", got.Resize)
			assert.Equal(t, texts(list(c.expected)), texts(got.Resources.Limits))
			assert.Equal(t, texts(list(c.expected)), texts(got.Resources.Requests))
		})
	}
}

func TestReview_ExponentialResizesOnceAtStepBoundary(t *testing.T) {
	for _, threshold := range []*int32{nil, percent(0), percent(5)} {
		current, resizeCount := both("memory=104Mi"), 0
		for _, nodes := range []int64{16, 17, 16, 17, 16} {
			got, err := addonresizer.Review(nodes, formula("memory=40Mi+4Mi"), current, config{Estimator: addonresizer.Exponential, Threshold: threshold})
			require.NoError(t, err)
			if got.Resize {
				current = got.Resources
				resizeCount++
			}
		}
		assert.Equal(t, 1, resizeCount)
		assert.Equal(t, "136Mi", current.Limits.Memory().String())
	}
}

func TestReview_ExponentialGrowsPastPreviousStep(t *testing.T) {
	for _, nodes := range []int64{82, 102} {
		got, err := addonresizer.Review(nodes, formula("memory=40Mi+4Mi"), both("memory=364Mi"), config{Estimator: addonresizer.Exponential})
		require.NoError(t, err)
		assert.Equal(t, addonresizer.ReasonScaleUp, got.Reason)
		assert.Equal(t, "524Mi", got.Resources.Limits.Memory().String())
	}
}

func TestDelays(t *testing.T) {
	delays := config{ScaleUpDelay: time.Minute, ScaleDownDelay: time.Hour}
	for _, c := range []struct {
		size       int64
		current    string
		lastChange time.Time
		expected   addonresizer.Reason
		wait       time.Duration
	}{
		{100, "cpu=1", start.Add(-59 * time.Second), addonresizer.ReasonScaleUpDelayed, time.Second},
		{100, "cpu=1", start.Add(-time.Minute), addonresizer.ReasonScaleUp, 0},
		{100, "cpu=999", start.Add(-time.Minute), addonresizer.ReasonScaleDownDelayed, 59 * time.Minute},
		{100, "cpu=999", start.Add(-time.Hour), addonresizer.ReasonScaleDown, 0},
		{100, "cpu=999", time.Time{}, addonresizer.ReasonScaleDown, 0},
		{100, "", start, addonresizer.ReasonMissingResource, 0},
		{0, "cpu=999", time.Time{}, addonresizer.ReasonEmptyCluster, 0},
	} {
		got, err := addonresizer.Decide(start, c.lastChange, c.size, formula("cpu=0+1"), both(c.current), delays)
		require.NoError(t, err)
		assert.Equal(t, c.expected, got.Reason)
		assert.Equal(t, c.wait == 0 && c.size > 0, got.Resize, c.expected)
		if c.wait > 0 {
			assert.Equal(t, start.Add(c.wait), got.NotBefore)
		}
	}
}

func TestCountContainers(t *testing.T) {
	var pods []*corev1.Pod
	for _, phase := range []corev1.PodPhase{"", corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed} {
		pods = append(pods, &corev1.Pod{Status: corev1.PodStatus{Phase: phase}, Spec: corev1.PodSpec{
			Containers:          make([]corev1.Container, 4),
			InitContainers:      make([]corev1.Container, 2),
			EphemeralContainers: make([]corev1.EphemeralContainer, 1),
		}})
	}
	count, err := addonresizer.CountContainers(pods)
	require.NoError(t, err)
	assert.EqualValues(t, 21, count)
	_, err = addonresizer.CountContainers(append(pods, nil))
	assert.ErrorContains(t, err, "pods[5]")
}

func TestBadInput(t *testing.T) {
	decide := func(size int64, text string, c config) error {
		_, err := addonresizer.Decide(start, start, size, formula(text), both(""), c)
		return err
	}
	const cpu = "cpu=1+1"
	for expected, err := range map[string]error{
		"size: Invalid":               decide(-1, cpu, config{}),
		"formula: Required":           decide(1, "", config{}),
		`Unsupported value: "memroy"`: decide(1, "cpu=1+1 memroy=1+1", config{}),
		"formula[cpu].Base":           decide(1, "cpu=-1+1", config{}),
		"formula[memory].Extra":       decide(1, "memory=1+1e999999", config{}),
		"Config.Estimator":            decide(1, cpu, config{Estimator: "cubic"}),
		"Config.MinClusterSize":       decide(1, cpu, config{MinClusterSize: 1}),
		"Config.Threshold":            decide(1, cpu, config{Threshold: percent(101)}),
		"Config.AcceptanceOffset":     decide(1, cpu, config{AcceptanceOffset: percent(-1)}),
		"Config.RecommendationOffset": decide(1, cpu, config{RecommendationOffset: percent(21)}),
		"Config.ScaleUpDelay":         decide(1, cpu, config{ScaleUpDelay: -1}),
		"Config.ScaleDownDelay":       decide(1, cpu, config{ScaleDownDelay: -1}),
	} {
		assert.ErrorContains(t, err, expected)
	}
}

func BenchmarkDecide(b *testing.B) {
	f, current := formula("cpu=40m+0.5m memory=40Mi+4Mi"), both("cpu=90m memory=440Mi")
	for _, c := range []struct {
		name string
		size int64
	}{{"hold", 100}, {"resize", 5000}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := addonresizer.Decide(start, start, c.size, f, current, config{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
