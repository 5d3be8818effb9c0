package vpa_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func rules(r vpa.ContainerRules) vpa.SizeConfig {
	return vpa.SizeConfig{Containers: map[string]vpa.ContainerRules{vpa.AnyContainer: r}}
}

func TestAdmit(t *testing.T) {
	const (
		smallRecommendation = "containerName: app, target: {cpu: 25m}"
		twoGiRecommendation = "containerName: app, target: {memory: 2Gi}"
		bothRecommendation  = "containerName: app, target: {cpu: 1, memory: 2Gi}"
		triple              = "startupBoost: {cpu: {factor: 3}}"
	)
	halfCore := app("requests: {cpu: 500m}, limits: {cpu: 1}")
	tenfold := app("requests: {memory: 100Mi}, limits: {memory: 1000Mi}")
	pair := "containers: [{name: a, resources: {limits: {memory: 100Mi}}}, {name: b, resources: {limits: {memory: 100Mi}}}]"
	pairRecommendations := []string{"containerName: a, target: {memory: 200Mi}", "containerName: b, target: {memory: 1800Mi}"}
	for name, c := range map[string]struct {
		spec, pod, ranges string
		recommendations   []string
		config            vpa.SizeConfig
		expected          string
		reason            vpa.Reason // of the last container's sized resource
	}{
		"no limit":        {pod: app(""), recommendations: []string{bothRecommendation}, expected: "app cpu=1 memory=2Gi", reason: "Estimated"},
		"proportion":      {pod: tenfold, recommendations: []string{twoGiRecommendation}, expected: "app memory=2Gi/20Gi"},
		"set ratio":       {pod: tenfold, recommendations: []string{twoGiRecommendation}, config: rules(vpa.ContainerRules{Memory: vpa.ResourceRules{LimitRatio: 2}}), expected: "app memory=2Gi/4Gi"},
		"headroom":        {pod: tenfold, recommendations: []string{twoGiRecommendation}, config: rules(vpa.ContainerRules{Memory: vpa.ResourceRules{LimitHeadroom: gi}}), expected: "app memory=2Gi/3Gi"},
		"headroom is cut": {pod: tenfold, ranges: "{type: Container, max: {memory: 3Gi}}", recommendations: []string{twoGiRecommendation}, config: rules(vpa.ContainerRules{Memory: vpa.ResourceRules{LimitHeadroom: 4 * gi}}), expected: "app memory=2Gi/3Gi"},
		"requests only":   {spec: policy("controlledValues: RequestsOnly"), pod: tenfold, recommendations: []string{twoGiRecommendation}, expected: "app memory=1000Mi/1000Mi", reason: "ContainerLimit"},
		"mode Off":        {spec: `updatePolicy: {updateMode: "Off"}`, pod: tenfold, recommendations: []string{twoGiRecommendation}, expected: "app memory=100Mi/1000Mi"},
		"default limit":   {pod: app("requests: {cpu: 500m}"), ranges: "{type: Container, default: {cpu: 2}}", recommendations: []string{smallRecommendation}, expected: "app cpu=25m/100m"},
		"largest default": {pod: app("requests: {cpu: 500m}"), ranges: "{type: Container, default: {cpu: 2}}, {type: Container, default: {cpu: 1}}", recommendations: []string{smallRecommendation}, expected: "app cpu=25m/100m"},
		"container max":   {pod: tenfold, ranges: "{type: Container, max: {memory: 10Gi}}, {type: Container, max: {memory: 15Gi}}", recommendations: []string{twoGiRecommendation}, expected: "app memory=1Gi/10Gi", reason: "ContainerLimitRange"},
		"range over min":  {spec: policy("minAllowed: {cpu: 4}"), pod: halfCore, ranges: "{type: Container, max: {cpu: 2}}", recommendations: []string{smallRecommendation}, expected: "app cpu=1/2"},
		"limit to request ratio": {
			spec: policy("controlledValues: RequestsOnly"), pod: halfCore, ranges: "{type: Container, maxLimitRequestRatio: {cpu: 4}}",
			recommendations: []string{smallRecommendation}, expected: "app cpu=250m/1", reason: "ContainerLimitRange",
		},
		"pod max":           {pod: pair, ranges: "{type: Pod, max: {memory: 1000Mi}}", recommendations: pairRecommendations, expected: "a memory=100Mi/100Mi b memory=900Mi/900Mi", reason: "PodLimit"},
		"pod max, one kept": {pod: pair, ranges: "{type: Pod, max: {memory: 1000Mi}}", recommendations: pairRecommendations[1:], expected: "a/100Mi b memory=900Mi/900Mi"},
		"pod min rounds up": {
			pod: "containers: [{name: a}, {name: b}, {name: c}]", ranges: "{type: Pod, min: {memory: 100Mi}}",
			recommendations: []string{"containerName: a, target: {memory: 1Mi}", "containerName: b, target: {memory: 1Mi}", "containerName: c, target: {memory: 1Mi}"},
			expected:        "a memory=34952534 b memory=34952534 c memory=34952534",
		},
		"unsatisfiable": {pod: halfCore, ranges: "{type: Pod, min: {cpu: 900m}, max: {cpu: 1}}", recommendations: []string{smallRecommendation}, expected: "app cpu=500m/1", reason: "LimitRangeUnsatisfiable"},
		"pod ratio is not diluted": {
			spec: `resourcePolicy: {containerPolicies: [{containerName: b, controlledValues: RequestsOnly}]}`,
			pod: `containers: [{name: kept, resources: {requests: {cpu: 10m}, limits: {cpu: 1}}},
				{name: b, resources: {requests: {cpu: 1}, limits: {cpu: 1}}}, {name: a, resources: {requests: {cpu: 2}, limits: {cpu: 2}}}]`,
			ranges:          "{type: Pod, min: {cpu: 1}, maxLimitRequestRatio: {cpu: 2}}",
			recommendations: []string{"containerName: a, target: {cpu: 400m}", "containerName: b, target: {cpu: 10m}"},
			expected:        "kept cpu=10m/1 b cpu=508m/1 a cpu=965m/965m",
		},
		"sidecar": {
			pod:             "initContainers: [{name: init}, {name: proxy, restartPolicy: Always}], " + app(""),
			recommendations: []string{"containerName: proxy, target: {cpu: 587m}", "containerName: init, target: {cpu: 1}"}, expected: "init proxy cpu=587m app",
		},
		"pod level": {
			pod:             "resources: {requests: {cpu: 1}, limits: {cpu: 2}}, containers: [{name: app, resources: {requests: {cpu: 100m}}}, {name: b}]",
			recommendations: []string{oneCoreRecommendation, "containerName: b, target: {cpu: 2}"}, expected: "app cpu=1 b pod cpu=3/6",
		},
		"pod level, share unknown": {
			pod: "resources: {requests: {cpu: 4}}, containers: [{name: app}, {name: b}]", recommendations: []string{oneCoreRecommendation}, expected: "app b pod cpu=4",
		},
		"pod level, fixed limit": {
			spec: policy("controlledValues: RequestsOnly"), pod: "resources: {requests: {cpu: 100m}, limits: {cpu: 500m}}, " + app(""),
			recommendations: []string{oneCoreRecommendation}, expected: "app pod cpu=500m/500m",
		},
		"memory follows CPU": {pod: app(""), recommendations: []string{bothRecommendation}, config: rules(vpa.ContainerRules{MemoryPerCore: 4 * gi}), expected: "app cpu=1 memory=4Gi", reason: "MemoryPerCore"},
		"CPU follows memory": {pod: app(""), recommendations: []string{bothRecommendation}, config: rules(vpa.ContainerRules{MemoryPerCore: gi}), expected: "app cpu=2 memory=2Gi"},
		"up only":            {pod: halfCore, recommendations: []string{smallRecommendation}, config: rules(vpa.ContainerRules{CPU: vpa.ResourceRules{Direction: vpa.UpOnly}}), expected: "app cpu=500m/1", reason: "Direction"},
		"down only":          {pod: halfCore, recommendations: []string{oneCoreRecommendation}, config: rules(vpa.ContainerRules{CPU: vpa.ResourceRules{Direction: vpa.DownOnly}}), expected: "app cpu=500m/1"},

		"boost":               {spec: triple, pod: halfCore, recommendations: []string{oneCoreRecommendation}, expected: "app cpu=3/6", reason: "StartupBoost"},
		"boost in mode Off":   {spec: triple + `, updatePolicy: {updateMode: "Off"}`, pod: halfCore, recommendations: []string{oneCoreRecommendation}, expected: "app cpu=1500m/3"},
		"container's boost":   {spec: triple + ", " + policy("startupBoost: {cpu: {type: Quantity, quantity: 100m}}"), pod: halfCore, expected: "app cpu=600m/1200m"},
		"boost cap":           {spec: triple, pod: halfCore, config: vpa.SizeConfig{MaxBoostMillicores: 700}, expected: "app cpu=700m/1400m"},
		"boost, maxAllowed":   {spec: triple + ", " + policy("maxAllowed: {cpu: 1}"), pod: halfCore, expected: "app cpu=1/2"},
		"boost, pod max":      {spec: triple, pod: halfCore, ranges: "{type: Pod, max: {cpu: 2}}", expected: "app cpu=1/2"},
		"boost, RequestsOnly": {spec: triple + ", " + policy("controlledValues: RequestsOnly"), pod: halfCore, expected: "app cpu=999m/1"},
	} {
		t.Run(name, func(t *testing.T) {
			a, p, ranges := autoscaler(t, c.spec, c.recommendations...), pod(t, "p", c.pod), limitRanges(t, c.ranges)
			before := p.DeepCopy()
			resize, err := vpa.Admit(a, p, ranges, c.config)
			require.NoError(t, err)
			admitted := resize.Apply(p)
			assert.Equal(t, c.expected, resources(admitted))
			assert.Equal(t, before, p)
			if last := resize.Containers[len(resize.Containers)-1]; c.reason != "" {
				assert.Contains(t, []vpa.Reason{last.CPU.Reason, last.Memory.Reason}, c.reason)
			}
			again, err := vpa.Admit(a, admitted, ranges, c.config)
			require.NoError(t, err)
			assert.Equal(t, admitted, again.Apply(admitted), "a webhook may be called twice")
		})
	}
}

func TestPlanUpdates_PodMaximumCausesNoEvictionLoop(t *testing.T) {
	a := autoscaler(t, "updatePolicy: {minReplicas: 1}",
		"containerName: a, lowerBound: {memory: 200Mi}, target: {memory: 200Mi}, upperBound: {memory: 200Mi}",
		"containerName: b, lowerBound: {memory: 400Mi}, target: {memory: 1800Mi}, upperBound: {memory: 3800Mi}")
	p := pod(t, "p", `containers: [{name: a, resources: {requests: {memory: 100Mi}, limits: {memory: 100Mi}}},
		{name: b, resources: {requests: {memory: 900Mi}, limits: {memory: 900Mi}}}]`)
	w := vpatest.Workload(a, p)
	w.LimitRanges = limitRanges(t, "{type: Pod, max: {memory: 1000Mi}}")
	resize, err := vpa.Admit(a, p, w.LimitRanges, vpa.SizeConfig{})
	require.NoError(t, err)
	assert.Equal(t, vpa.Estimate{Lower: 100 * mi, Target: 100 * mi, Upper: 100 * mi}, resize.Containers[0].Memory.Estimate)
	assert.Equal(t, "p:UpToDate", describePlan(t, start.Add(day), w, vpa.UpdateConfig{}))
}

func TestPlanUpdates_EndsBoost(t *testing.T) {
	for mode, expected := range map[string]string{"Recreate": "app cpu=1/2", "Off": "app cpu=500m/1"} {
		a := autoscaler(t, `startupBoost: {cpu: {factor: 3, durationSeconds: 60}}, updatePolicy: {updateMode: "`+mode+`"}`, oneCoreRecommendation)
		p := pod(t, "p", app("requests: {cpu: 500m}, limits: {cpu: 1}"))
		resize, err := vpa.Admit(a, p, nil, vpa.SizeConfig{})
		require.NoError(t, err)
		w := vpatest.Workload(a, resize.Apply(p))
		assert.JSONEq(t, `{"requests": {"cpu": "500m"}, "limits": {"cpu": "1"}}`, w.Pods[0].Annotations["vpaCpuStartupBoost/app"])
		assert.Regexp(t, "^p:(Boosting|UpdateMode)$", describePlan(t, start.Add(time.Minute), w, vpa.UpdateConfig{}))

		later := start.Add(61 * time.Second)
		assert.Equal(t, "p:ResizeInPlace:BoostEnded", describePlan(t, later, w, vpa.UpdateConfig{}))
		plan, err := vpa.PlanUpdates(later, w, vpa.UpdateConfig{})
		require.NoError(t, err)
		unboosted := plan.Updates[0].Resize.Apply(w.Pods[0])
		assert.Equal(t, expected, resources(unboosted))
		assert.NotContains(t, unboosted.Annotations, "vpaCpuStartupBoost/app")
	}
}

func TestAdmit_RejectsInvalidInput(t *testing.T) {
	a, p := autoscaler(t, "", oneCoreRecommendation), pod(t, "p", app(""))
	damaged := p.DeepCopy()
	damaged.Annotations = map[string]string{"vpaCpuStartupBoost/app": "{"}
	endless := p.DeepCopy()
	endless.Annotations = map[string]string{"vpaCpuStartupBoost/app": `{"limits": {"cpu": "1e-999999999"}}`}
	errorOf := func(_ vpa.Resize, err error) error { return err }
	for expected, err := range map[string]error{
		"pod: required": errorOf(vpa.Admit(a, nil, nil, vpa.SizeConfig{})),
		"pod shop/p: container app: resources.limits[cpu]: Invalid value: must be non-negative": errorOf(vpa.Admit(a, pod(t, "p", app("limits: {cpu: -1}")), nil, vpa.SizeConfig{})),
		"annotations[vpaCpuStartupBoost/app]":                                                   errorOf(vpa.Admit(a, damaged, nil, vpa.SizeConfig{})),
		"not a quantity of a sensible size":                                                     errorOf(vpa.Admit(a, endless, nil, vpa.SizeConfig{})),
		"spec.limits[0].min[cpu]: Invalid value: must be non-negative":                          errorOf(vpa.Admit(a, p, limitRanges(t, "{type: Pod, min: {cpu: -1}}"), vpa.SizeConfig{})),
		"containerRecommendations[0].target[cpu]: Invalid value: must be non-negative":          errorOf(vpa.Admit(autoscaler(t, "", "target: {cpu: -1}"), p, nil, vpa.SizeConfig{})),
		"SizeConfig.Containers[*].CPU.LimitRatio":                                               errorOf(vpa.Admit(a, p, nil, rules(vpa.ContainerRules{CPU: vpa.ResourceRules{LimitRatio: 0.5}}))),
	} {
		assert.ErrorContains(t, err, expected)
	}
}

func TestAdmit_EmptyNamespaceMeansDefault(t *testing.T) {
	ranges := limitRanges(t, "{type: Container, min: {cpu: 2}}")
	ranges[0].Namespace = ""
	for namespace, expected := range map[string]int64{"": 2000, "default": 2000, "shop": 1000} {
		a := autoscaler(t, "", oneCoreRecommendation)
		a.Namespace = namespace
		resize, err := vpa.Admit(a, pod(t, "p", app("")), ranges, vpa.SizeConfig{})
		require.NoError(t, err)
		assert.Equal(t, expected, resize.Containers[0].CPU.Target, namespace)
	}
}
