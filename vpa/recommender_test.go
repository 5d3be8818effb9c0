package vpa_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
)

func TestRecommend_ConstantUsage(t *testing.T) {
	for _, c := range []struct{ millicores, bytes, expectedMillicores, expectedBytes int64 }{
		{500, 300 * mi, 587, 380258472},
		{1000, gi, 1168, 1238659775},
		{0, 0, 25, 250 * mi},
	} {
		h := newHistory(t)
		addSamples(t, h, id("a", "app"), start, day, c.millicores, c.bytes)
		actual := recommend(t, h)
		assert.Equal(t, c.expectedMillicores, actual.CPU.Target)
		assert.Equal(t, c.expectedBytes, actual.Memory.Target)
	}
}

func TestRecommend_CPUBelowTenMillicores(t *testing.T) {
	for usage, expected := range []int64{1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 23} {
		h := newHistory(t)
		addSamples(t, h, id("a", "app"), start, time.Hour, int64(usage), gi)
		config := vpa.RecommenderConfig{PodMinimum: *parse[corev1.ResourceList](t, "cpu: 1m")}
		assert.Equal(t, expected, recommendWith(t, config, h, autoscaler(t, "")).Containers[0].CPU.Target, usage)
	}
}

func TestRecommend_OneSampleHasNoUpperBound(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, time.Minute, 500, gi)
	assert.Equal(t, vpa.Estimate{Lower: 25, Target: 587, Upper: vpa.Unbounded}, recommend(t, h).CPU.Estimate)
	published := recommendWith(t, vpa.RecommenderConfig{}, h, autoscaler(t, policy("maxAllowed: {cpu: 2}"))).Resources()
	upper := published.ContainerRecommendations[0].UpperBound
	assert.Equal(t, "2", upper.Cpu().String())
	assert.NotContains(t, upper, corev1.ResourceMemory)
}

func TestRecommend_OmitsRenamedContainer(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("old", "a"), start, time.Hour, 1, mi)
	addSamples(t, h, id("new", "b"), start.Add(time.Hour), time.Hour, 1, mi)
	actual := recommendWith(t, vpa.RecommenderConfig{}, h, autoscaler(t, ""), pod(t, "new", "containers: [{name: b}]")).Containers
	require.Len(t, actual, 1)
	assert.Equal(t, "b", actual[0].Name)
	assert.EqualValues(t, 25, actual[0].CPU.Target)
	assert.EqualValues(t, 250*mi, actual[0].Memory.Target)
	assert.Equal(t, vpa.ReasonPodMinimum, actual[0].CPU.Reason)
}

func TestRecommend_IncludesNativeSidecar(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "proxy"), start, time.Hour, 500, gi)
	addSamples(t, h, id("a", "migrate"), start, time.Minute, 500, gi)
	p := pod(t, "a", "initContainers: [{name: migrate}, {name: proxy, restartPolicy: Always}], "+app(""))
	actual := recommendWith(t, vpa.RecommenderConfig{}, h, autoscaler(t, ""), p).Containers
	require.Len(t, actual, 1)
	assert.Equal(t, "proxy", actual[0].Name)
	assert.EqualValues(t, 587, actual[0].CPU.Target)
}

func TestRecommend_PolicyAndRounding(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, day, 500, gi)
	list := func(text string) corev1.ResourceList { return *parse[corev1.ResourceList](t, text) }
	for name, c := range map[string]struct {
		spec       string
		config     vpa.RecommenderConfig
		annotation string
		expected   string
	}{
		"minimum":        {spec: policy("minAllowed: {cpu: 1}"), expected: "1000 of 587 MinAllowed, 1238659775 Estimated"},
		"zero is unset":  {spec: policy("maxAllowed: {cpu: 0, memory: 1Gi}"), expected: "587 of 587 Estimated, 1073741824 MaxAllowed"},
		"global maximum": {spec: policy("maxAllowed: {memory: 2Gi}"), config: vpa.RecommenderConfig{MaxAllowed: list("cpu: 100m, memory: 1Mi")}, expected: "100 of 587 MaxAllowed, 1238659775 Estimated"},
		"only memory":    {spec: policy("controlledResources: [memory]"), expected: "0 of 0 NotControlled, 1238659775 Estimated"},
		"rounding":       {config: vpa.RecommenderConfig{RoundUpTo: list("cpu: 50m, memory: 1Gi")}, expected: "600 of 600 Estimated, 2147483648 Estimated"},
		"whole cores":    {annotation: "vpa-post-processor.kubernetes.io/app_integerCPU", expected: "1000 of 1000 Estimated, 1238659775 Estimated"},
		"no margin":      {config: vpa.RecommenderConfig{Estimator: vpa.Percentile{Margin: new(0.0)}}, expected: "511 of 511 Estimated, 1077095457 Estimated"},
		"exact name wins, unmerged": {
			spec:     `resourcePolicy: {containerPolicies: [{containerName: app}, {containerName: "*", mode: "Off"}]}`,
			expected: "587 of 587 Estimated, 1238659775 Estimated",
		},
	} {
		a := autoscaler(t, c.spec)
		a.Annotations = map[string]string{c.annotation: "true"}
		actual := recommendWith(t, c.config, h, a).Containers[0]
		assert.Equal(t, c.expected, fmt.Sprintf("%d of %d %s, %d %s", actual.CPU.Target, actual.CPU.Uncapped, actual.CPU.Reason, actual.Memory.Target, actual.Memory.Reason), name)
	}
}

func TestRecommendAll(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, time.Hour, 500, gi)
	unseen := autoscaler(t, "")
	unseen.Name = "other"
	r, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	require.NoError(t, err)
	var reasons []vpa.Reason
	results := r.RecommendAll(h, []vpa.Workload{
		{}, {Autoscaler: autoscaler(t, "")}, {Autoscaler: unseen},
		{Autoscaler: autoscaler(t, "recommenders: [{name: frugal}]")},
		{Autoscaler: autoscaler(t, policy(`mode: "Off"`))},
		{Autoscaler: autoscaler(t, policy("controlledResources: []"))},
	})
	assert.ErrorContains(t, results[0].Err, "autoscaler: required")
	for _, result := range results[1:] {
		require.NoError(t, result.Err)
		reasons = append(reasons, result.Reason)
	}
	assert.Equal(t, []vpa.Reason{"Estimated", "NoSamples", "OtherRecommender", "NotControlled", "NotControlled"}, reasons)

	frugal := recommendWith(t, vpa.RecommenderConfig{Name: "frugal"}, h, autoscaler(t, "recommenders: [{name: frugal}]"))
	assert.Equal(t, results[1].Recommendation, frugal, "another recommender reads the same history")
}

func TestRecommendAll_MatchesRecommend(t *testing.T) {
	r, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	require.NoError(t, err)
	specs := []vpa.Spec{{}, {}, autoscaler(t, policy("controlledResources: [cpu]")).Spec, autoscaler(t, policy(`mode: "Off"`)).Spec, {Recommenders: make([]vpa.RecommenderSelector, 2)}}
	rapid.Check(t, func(t *rapid.T) {
		h, workloads := newHistory(t), make([]vpa.Workload, rapid.IntRange(0, 100).Draw(t, "workloads"))
		for i := range workloads {
			a := &vpa.Autoscaler{Spec: rapid.SampledFrom(specs).Draw(t, "spec")}
			a.Name, workloads[i].Autoscaler = fmt.Sprint(i), a
			for j, resource := range rapid.SliceOfN(rapid.SampledFrom([]vpa.Resource{vpa.CPU, vpa.Memory}), 0, 3).Draw(t, "containers") {
				require.NoError(t, h.AddOne(vpa.ContainerID{Autoscaler: a.Name, Container: fmt.Sprint(j)}, resource, start, int64(i+j)<<(5+20*resource)))
			}
		}
		for i, actual := range r.RecommendAll(h, workloads) {
			expected, err := r.Recommend(h, workloads[i].Autoscaler, nil)
			require.Equal(t, vpa.Result{Recommendation: expected, Err: err}, actual)
			_ = append(actual.Containers, vpa.ContainerRecommendation{}) // must not reach the next result
		}
	})
}

func TestRecommend_ResourceWithoutSamplesHasNoTarget(t *testing.T) {
	h := newHistory(t)
	require.NoError(t, h.AddOne(id("a", "app"), vpa.Memory, start, gi))
	assert.Equal(t, vpa.Size{Reason: vpa.ReasonNoSamples}, recommend(t, h).CPU)
}

func TestAdaptive(t *testing.T) {
	target := func(h *vpa.History) float64 {
		return float64(recommendWith(t, vpa.RecommenderConfig{Estimator: vpa.Adaptive{}}, h, autoscaler(t, "")).Containers[0].Memory.Target) / gi
	}
	flat, bursty := newHistory(t), newHistory(t)
	addSamples(t, flat, id("a", "app"), start, time.Hour, 500, gi)
	assert.InDelta(t, 1.28, target(flat), 1e-3, "an hour counts as a day")
	addSamples(t, flat, id("a", "app"), start.Add(time.Hour), 4*day-time.Hour, 500, gi)
	assert.InDelta(t, 1+0.28/2, target(flat), 1e-3)

	addSamples(t, bursty, id("a", "app"), start, time.Minute, 500, gi)
	addSamples(t, bursty, id("a", "app"), start.Add(time.Minute), 4*day-time.Minute, 500, gi/2)
	assert.InDelta(t, 1+(0.28+0.25/2)/2, target(bursty), 1e-3)
	addSamples(t, bursty, id("a", "app"), start.Add(4*day), 10*day, 500, gi/2)
	assert.Greater(t, target(bursty), 1.0, "the peak counts for 14 days")
	addSamples(t, bursty, id("a", "app"), start.Add(14*day), time.Minute, 500, gi/2)
	assert.InDelta(t, (1+0.28/math.Sqrt(14))/2, target(bursty), 1e-3)
}

type constant vpa.Estimate

func (c constant) Estimate(*vpa.Usage, vpa.Resource) vpa.Estimate { return vpa.Estimate(c) }

func TestRecommend_OrdersInvalidEstimate(t *testing.T) {
	h := newHistory(t)
	addSamples(t, h, id("a", "app"), start, time.Hour, 500, gi)
	for invalid, expected := range map[constant]vpa.Estimate{
		{Lower: 900, Target: 100, Upper: -5}: {Lower: 100, Target: 100, Upper: 100},
		{Lower: -1, Target: math.MaxInt64}:   {Lower: 25, Target: vpa.MaxAmount, Upper: vpa.MaxAmount},
	} {
		assert.Equal(t, expected, recommendWith(t, vpa.RecommenderConfig{Estimator: invalid}, h, autoscaler(t, "")).Containers[0].CPU.Estimate)
	}
}

func TestConstructors_InvalidConfigNamesField(t *testing.T) {
	for expected, config := range map[string]vpa.RecommenderConfig{
		"RecommenderConfig.Estimator.CPU.Target: Invalid value: 90":             {Estimator: vpa.Percentile{CPU: vpa.Percentiles{Target: 90}}},
		"RecommenderConfig.Estimator.Margin: Invalid value: NaN":                {Estimator: &vpa.Percentile{Margin: new(math.NaN())}},
		"RecommenderConfig.Estimator.Headroom: Invalid value: -1":               {Estimator: vpa.Adaptive{Headroom: new(-1.0)}},
		"RecommenderConfig.RoundUpTo[cpu]: Invalid value: must be non-negative": {RoundUpTo: *parse[corev1.ResourceList](t, "cpu: -1")},
	} {
		_, err := vpa.NewRecommender(config)
		assert.ErrorContains(t, err, expected)
	}
	for expected, config := range map[string]vpa.HistoryConfig{
		"HistoryConfig.CPUHalfLife: Invalid value: \"-1s":  {CPUHalfLife: -time.Second},
		"HistoryConfig.MemoryWindow: Invalid value: \"1ns": {MemoryWindow: 1},
		"HistoryConfig.OOMBumpRatio: Invalid value: 0.2":   {OOMBumpRatio: 0.2},
	} {
		_, err := vpa.NewHistory(config)
		assert.ErrorContains(t, err, expected)
	}
	_, err := new(vpa.Recommender).Recommend(nil, nil, nil)
	assert.ErrorContains(t, err, "NewRecommender")
	assert.ErrorContains(t, new(vpa.History).Add(id("a", "app"), vpa.Sample{Time: start}), "NewHistory")
}

func TestValidate_InvalidSpecNamesField(t *testing.T) {
	const first = "spec.resourcePolicy.containerPolicies[0]."
	for spec, expected := range map[string]string{
		"updatePolicy: {updateMode: Sometimes}":                                         `spec.updatePolicy.updateMode: Unsupported value: "Sometimes"`,
		"updatePolicy: {minReplicas: 0}":                                                "spec.updatePolicy.minReplicas: Invalid value: 0",
		"updatePolicy: {evictionRequirements: [{resources: [cpu]}]}":                    "spec.updatePolicy.evictionRequirements[0].changeRequirement",
		"recommenders: [{name: a}, {name: b}]":                                          "spec.recommenders: Too many: 2",
		"startupBoost: {cpu: {type: Factor}}":                                           "spec.startupBoost.cpu.factor: Required",
		"resourcePolicy: {containerPolicies: [{containerName: a}, {containerName: a}]}": `containerPolicies[1].containerName: Duplicate value: "a"`,
		policy("minAllowed: {cpu: 2}, maxAllowed: {cpu: 1}"):                            first + "maxAllowed[cpu]: Invalid value: must be at least minAllowed[cpu]",
		policy("minAllowed: {memory: -1}"):                                              first + "minAllowed[memory]: Invalid value: must be non-negative",
		policy("controlledResources: [gpu]"):                                            first + `controlledResources: Unsupported value: "gpu"`,
		policy("oomBumpUpRatio: 0.5"):                                                   first + "oomBumpUpRatio: Invalid value: 0.5",
		policy("startupBoost: {cpu: {factor: 0}}"):                                      first + "startupBoost.cpu.factor: Invalid value: 0",
	} {
		assert.ErrorContains(t, autoscaler(t, spec).Validate(), expected)
	}
}

func TestControlling(t *testing.T) {
	named := func(name, target string, age time.Duration) *vpa.Autoscaler {
		a := autoscaler(t, "targetRef: {apiVersion: "+target+"}")
		a.Name, a.CreationTimestamp = name, metav1.NewTime(start.Add(-age))
		return a
	}
	const ours = "apps/v1, kind: StatefulSet, name: web"
	all := []*vpa.Autoscaler{
		named("a", ours, 0), named("c", ours, day), nil, named("b", ours, day),
		named("d", "apps/v1, kind: StatefulSet, name: db", 2*day), named("e", "apps.kruise.io/v1, kind: StatefulSet, name: web", 2*day),
	}
	assert.Equal(t, "b", vpa.Controlling(all, "shop", *all[0].Spec.TargetRef).Name)
	assert.Nil(t, vpa.Controlling(all, "other", *all[0].Spec.TargetRef))
}

func TestControlling_ActiveAutoscalerBeatsOlderOneInModeOff(t *testing.T) {
	const target = "targetRef: {kind: Deployment, name: web}"
	active, off := autoscaler(t, target), autoscaler(t, target+`, updatePolicy: {updateMode: "Off"}`)
	active.CreationTimestamp, off.CreationTimestamp = metav1.NewTime(start), metav1.NewTime(start.Add(-day))
	findControlling := func(all ...*vpa.Autoscaler) *vpa.Autoscaler { return vpa.Controlling(all, "shop", *off.Spec.TargetRef) }
	assert.Same(t, active, findControlling(off, active))
	assert.Same(t, active, findControlling(active, off))
	assert.Same(t, off, findControlling(off))
	off.Spec.StartupBoost = parse[vpa.StartupBoost](t, "cpu: {factor: 2}")
	assert.Same(t, off, findControlling(active, off), "a boost applies in mode Off")
}

// recordingEstimator stores the last container that it was given.
type recordingEstimator struct {
	vpa.Percentile
	container vpa.Container
}

func (e *recordingEstimator) EstimateContainer(container vpa.Container, usage *vpa.Usage, r vpa.Resource) vpa.Estimate {
	e.container = container
	return e.Estimate(usage, r)
}

func TestRecommend_EstimatorLearnsNewestPodsContainer(t *testing.T) {
	h, a := newHistory(t), autoscaler(t, "")
	addSamples(t, h, id("a", "app"), start, time.Minute, 500, gi)
	older, newer := pod(t, "b", app("requests: {cpu: 1}")), pod(t, "a", app("requests: {cpu: 2}, limits: {cpu: 3}"))
	newer.CreationTimestamp = metav1.NewTime(start)
	resources := newer.Spec.Containers[0].Resources
	for _, pods := range [][]*corev1.Pod{{older, newer}, {newer, older}} {
		estimator := &recordingEstimator{}
		assert.EqualValues(t, 587, recommendWith(t, vpa.RecommenderConfig{Estimator: estimator}, h, a, pods...).Containers[0].CPU.Target)
		assert.Equal(t, vpa.Container{Autoscaler: a, Name: "app", Requests: resources.Requests, Limits: resources.Limits}, estimator.container)
	}
}
