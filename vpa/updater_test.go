package vpa_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

const oneCoreRecommendation = "containerName: app, target: {cpu: 1}, lowerBound: {cpu: 500m}, upperBound: {cpu: 2}"

// replicas returns a workload whose pods a, b, ... have the given CPU requests.
func replicas(t *testing.T, updatePolicy string, requests ...string) vpa.Workload {
	var pods []*corev1.Pod
	for i, request := range requests {
		pods = append(pods, pod(t, string(rune('a'+i)), app("requests: {cpu: "+request+"}")))
	}
	return vpatest.Workload(autoscaler(t, "updatePolicy: {"+updatePolicy+"}", oneCoreRecommendation), pods...)
}

func resizing(p *corev1.Pod, conditionType corev1.PodConditionType, reason string) {
	p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
		Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.NewTime(start),
	})
}

func TestPlanUpdates_Eligibility(t *testing.T) {
	all := vpa.UpdateConfig{EvictionTolerance: new(1.0)}
	w := replicas(t, "", "1", "950m", "800m", "3", "100m", "9")
	assert.Equal(t, "e:Evict:OutsideBounds f:Evict:OutsideBounds d:Evict:OutsideBounds a:UpToDate b:WithinBounds c:WithinBounds", describePlan(t, start, w, all))
	assert.Contains(t, describePlan(t, start.Add(12*time.Hour), w, all), "e:Evict:OutsideBounds c:Evict:Drifted f:")
	all.MaxUpdates = 1
	assert.Regexp(t, "^e:Evict:OutsideBounds a:.* d:MaxUpdates f:MaxUpdates$", describePlan(t, start, w, all))

	w = replicas(t, "evictionRequirements: [{resources: [cpu, memory], changeRequirement: TargetLowerThanRequests}]", "100m", "9")
	assert.Equal(t, "b:Evict:OutsideBounds a:EvictionRequirement", describePlan(t, start, w, all))
	w.Pods[1].Annotations = map[string]string{"vpaObservedContainers": "other"}
	assert.Equal(t, "a:EvictionRequirement b:NoRecommendation", describePlan(t, start, w, all))
	assert.Equal(t, "a:UpdateMode b:UpdateMode", describePlan(t, start, replicas(t, "updateMode: Initial", "9", "9"), all))
	assert.Equal(t, "a:UpToDate b:UpToDate", describePlan(t, start.Add(day), replicas(t, "", "1", "1"), vpa.UpdateConfig{MinChange: new(0.0)}))
}

func TestPlanUpdates_TimeSettings(t *testing.T) {
	later := start.Add(2 * time.Minute)
	w := replicas(t, "updateMode: InPlace, minReplicas: 1", "800m")
	config := vpa.UpdateConfig{MinAge: new(time.Minute), DeferredTimeout: time.Minute}
	assert.Equal(t, "a:ResizeInPlace:Drifted", describePlan(t, later, w, config))
	resizing(w.Pods[0], corev1.PodResizePending, corev1.PodReasonDeferred)
	assert.Equal(t, "a:ResizeTimedOut", describePlan(t, later, w, config))
}

func TestPlanUpdates_QuickOOM(t *testing.T) {
	w := replicas(t, "", "950m", "1")
	for _, p := range w.Pods {
		p.Status.ContainerStatuses = parse[corev1.PodStatus](t, `containerStatuses: [{name: app,
			lastState: {terminated: {reason: OOMKilled, startedAt: "2026-02-28T23:55:00Z", finishedAt: "2026-03-01T00:00:00Z"}}}]`).ContainerStatuses
	}
	assert.Equal(t, "a:Evict:QuickOOM b:UpToDate", describePlan(t, start, w, vpa.UpdateConfig{}))
	assert.Equal(t, "a:WithinBounds b:UpToDate", describePlan(t, start.Add(time.Hour), w, vpa.UpdateConfig{}))
	w.Autoscaler.Spec.UpdatePolicy.EvictAfterOOMSeconds = new(int32(60))
	assert.Equal(t, "a:WithinBounds b:UpToDate", describePlan(t, start, w, vpa.UpdateConfig{}))
}

func TestPlanUpdates_Budgets(t *testing.T) {
	const evict, wait = ":Evict:OutsideBounds ", ":EvictionTolerance"
	budget := func(fields string) *policyv1.PodDisruptionBudget {
		return parse[policyv1.PodDisruptionBudget](t, "spec: {selector: {matchLabels: {app: web}}}, "+fields)
	}
	owner := vpa.Owner{Kind: "ReplicaSet", Name: "web"}
	for name, c := range map[string]struct {
		change   func(*vpa.Workload)
		config   vpa.UpdateConfig
		expected string
	}{
		"half":           {expected: "a" + evict + "b" + evict + "c" + wait + " d" + wait},
		"at least one":   {config: vpa.UpdateConfig{EvictionTolerance: new(0.0)}, expected: "^a" + evict + "b" + wait},
		"pods missing":   {change: func(w *vpa.Workload) { w.Replicas[owner] = 8 }, expected: "^a" + wait},
		"two unready":    {change: func(w *vpa.Workload) { setUnready(w.Pods[2:]) }, expected: "^c" + evict + "d" + evict + "a" + wait},
		"all unready":    {change: func(w *vpa.Workload) { setUnready(w.Pods) }, expected: "^a" + evict + "b" + evict + "c" + wait},
		"too few":        {config: vpa.UpdateConfig{MinReplicas: 5}, expected: "^a:TooFewReplicas"},
		"unknown owner":  {change: func(w *vpa.Workload) { w.Replicas = nil }, expected: "^a:UnknownOwner"},
		"bare pod":       {change: func(w *vpa.Workload) { w.Pods[0].OwnerReferences = nil }, expected: "^b" + evict + "a:UnknownOwner"},
		"pending":        {change: func(w *vpa.Workload) { w.Pods[3].Status.Phase = corev1.PodPending }, expected: "^a" + evict + "d" + evict + "b" + wait},
		"deleting":       {change: func(w *vpa.Workload) { w.Pods[0].DeletionTimestamp = &metav1.Time{} }, expected: "^b" + evict + "a:NotRunning c" + wait},
		"earlier resize": {change: func(w *vpa.Workload) { resizing(w.Pods[0], corev1.PodResizeInProgress, "") }, expected: "^b" + evict + "a:Resizing c" + wait},
		"stale webhook":  {change: func(w *vpa.Workload) { w.WebhookRenewed = start.Add(-time.Hour) }, expected: "^a:WebhookStale"},
		"disruption budget": {
			change: func(w *vpa.Workload) {
				w.Budgets = append(w.Budgets, budget("status: {disruptionsAllowed: 1}"))
			},
			expected: "^a" + evict + "b:DisruptionBudget",
		},
		"budget of some pods": {
			change: func(w *vpa.Workload) {
				w.Pods[0].Labels = map[string]string{"app": "other"}
				w.Budgets = append(w.Budgets, budget(""), parse[policyv1.PodDisruptionBudget](t, "spec: {selector: {matchLabels: {app: none}}}"))
			},
			expected: "^a" + evict + "b:DisruptionBudget",
		},
		"budget of all pods": {
			change: func(w *vpa.Workload) {
				w.Budgets = append(w.Budgets, parse[policyv1.PodDisruptionBudget](t, "spec: {selector: {}}"))
			},
			expected: "^a:DisruptionBudget",
		},
		"invalid selector matches nothing": {
			change: func(w *vpa.Workload) {
				w.Budgets = append(w.Budgets, parse[policyv1.PodDisruptionBudget](t, "spec: {selector: {matchExpressions: [{key: app, operator: Like}]}}"))
			},
			expected: "^a" + evict + "b" + evict,
		},
		"budget out of date": {
			change: func(w *vpa.Workload) {
				w.Budgets = append(w.Budgets, budget("metadata: {generation: 2}, status: {disruptionsAllowed: 1}"))
			},
			expected: "^a:DisruptionBudget",
		},
		"two budgets": {
			change: func(w *vpa.Workload) {
				w.Budgets = append(w.Budgets, budget("status: {disruptionsAllowed: 9}"), budget("status: {disruptionsAllowed: 9}"))
			},
			expected: "^a:DisruptionBudget",
		},
		"unready pod of an intact budget": {
			change: func(w *vpa.Workload) {
				w.Pods[2].Status.Conditions[0].Status = corev1.ConditionFalse
				w.Budgets = append(w.Budgets, budget("status: {currentHealthy: 3, desiredHealthy: 3}"))
			},
			expected: "^c" + evict + "a:DisruptionBudget",
		},
	} {
		w := replicas(t, "", "9", "9", "9", "9")
		if c.change != nil {
			c.change(&w)
		}
		for _, budget := range w.Budgets {
			budget.Namespace = web.Namespace
		}
		assert.Regexp(t, c.expected, describePlan(t, start, w, c.config), name)
	}
}

func TestPlanUpdates_UnsuppliedKindIsError(t *testing.T) {
	w := replicas(t, "", "9", "9")
	w.Budgets = nil
	_, err := vpa.PlanUpdates(start, w, vpa.UpdateConfig{})
	assert.Equal(t, &vpa.NotSuppliedError{Kind: "Budgets"}, err)
	w.LimitRanges = nil
	_, err = vpa.PlanUpdates(start, w, vpa.UpdateConfig{})
	assert.ErrorContains(t, err, "LimitRanges were not supplied")
}

func TestPlanUpdates_InvalidInputNamesField(t *testing.T) {
	for expected, makeInvalid := range map[string]func(*vpa.Workload, *vpa.UpdateConfig){
		"UpdateConfig.MaxUpdates: Invalid value: -1":              func(_ *vpa.Workload, c *vpa.UpdateConfig) { c.MaxUpdates = -1 },
		"UpdateConfig.Size.MaxBoostMillicores: Invalid value: -1": func(_ *vpa.Workload, c *vpa.UpdateConfig) { c.Size.MaxBoostMillicores = -1 },
		"Workload.Pods[1] is nil":                                 func(w *vpa.Workload, _ *vpa.UpdateConfig) { w.Pods[1] = nil },
		"Workload.LimitRanges[0] is nil":                          func(w *vpa.Workload, _ *vpa.UpdateConfig) { w.LimitRanges = append(w.LimitRanges, nil) },
		"Workload.Budgets[0] is nil":                              func(w *vpa.Workload, _ *vpa.UpdateConfig) { w.Budgets = append(w.Budgets, nil) },
		"Workload.Refusals.Version: version is 9":                 func(w *vpa.Workload, _ *vpa.UpdateConfig) { w.Refusals.Version = 9 },
	} {
		w, config := replicas(t, "", "9", "9"), vpa.UpdateConfig{}
		makeInvalid(&w, &config)
		_, err := vpa.PlanUpdates(start, w, config)
		assert.ErrorContains(t, err, expected)
	}
}

func TestPlanUpdates_InPlaceBlockers(t *testing.T) {
	pending := func(reason string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { resizing(p, corev1.PodResizePending, reason) }
	}
	inProgress := func(reason string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { resizing(p, corev1.PodResizeInProgress, reason) }
	}
	for _, c := range []struct {
		change  func(*corev1.Pod)
		after   time.Duration
		blocker vpa.Reason
	}{
		{pending("Infeasible"), 0, "ResizeInfeasible"},
		{pending("Deferred"), 5 * time.Minute, "Resizing"},
		{pending("Deferred"), 6 * time.Minute, "ResizeTimedOut"},
		{inProgress(""), time.Hour, "Resizing"},
		{inProgress(""), 2 * time.Hour, "ResizeTimedOut"},
		{inProgress("Error"), 0, "ResizeFailed"},
		{func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = nil }, 0, "QOSChange"},
		{func(p *corev1.Pod) { p.Spec.OS = &corev1.PodOS{Name: corev1.Windows} }, 0, "Windows"},
	} {
		w := replicas(t, "updateMode: InPlace, minReplicas: 1", "100m")
		assert.Equal(t, "a:ResizeInPlace:OutsideBounds", describePlan(t, start, w, vpa.UpdateConfig{}))
		c.change(w.Pods[0])
		expected := "a:" + string(c.blocker)
		assert.Equal(t, expected, describePlan(t, start.Add(c.after), w, vpa.UpdateConfig{}))
		if w.Autoscaler.Spec.UpdatePolicy.UpdateMode = vpa.ModeInPlaceOrRecreate; c.blocker != vpa.ReasonResizing {
			expected = "a:Evict:OutsideBounds:" + string(c.blocker)
		}
		assert.Equal(t, expected, describePlan(t, start.Add(c.after), w, vpa.UpdateConfig{}))
	}
}

func TestPlanUpdates_RetriesInfeasibleResizeWhenTargetFalls(t *testing.T) {
	for tried, expected := range map[string]string{"1": "a:ResizeInfeasible", "1100m": "a:ResizeInPlace:OutsideBounds"} {
		w := replicas(t, "updateMode: InPlace, minReplicas: 1", tried)
		w.Pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Resources: parse[corev1.ResourceRequirements](t, "requests: {cpu: 100m}")}}
		resizing(w.Pods[0], corev1.PodResizePending, corev1.PodReasonInfeasible)
		assert.Equal(t, expected, describePlan(t, start, w, vpa.UpdateConfig{}))
	}
}

func TestPlanUpdates_SkipLimitsForInPlaceResize(t *testing.T) {
	for resource, expected := range map[corev1.ResourceName]string{"memory": "a:ResizeInPlace:OutsideBounds", "cpu": "a:TooFewReplicas"} {
		w := replicas(t, "updateMode: InPlaceOrRecreate", "100m")
		w.Pods[0].Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: resource, RestartPolicy: corev1.RestartContainer}}
		assert.Equal(t, expected, describePlan(t, start, w, vpa.UpdateConfig{SkipLimitsForInPlaceResize: true}))
	}
}

func TestConflicts(t *testing.T) {
	const target = "{kind: Deployment, name: web}"
	for _, c := range []struct{ policy, hpa, expected string }{
		{"", target, "[{h cpu}]"},
		{"", "{kind: Deployment, name: other}", "[]"},
		{"", target + ", metrics: [{resource: {name: memory}}, {external: {}}]", "[{h memory}]"},
		{policy("controlledResources: [memory]"), target + ", metrics: [{resource: {name: cpu}}]", "[]"},
		{`resourcePolicy: {containerPolicies: [{containerName: a, mode: "Off"}]}`, target + ", metrics: [{containerResource: {name: cpu, container: a}}]", "[]"},
		{"", target + ", metrics: [{containerResource: {name: cpu, container: a}}]", "[{h cpu}]"},
		{`updatePolicy: {updateMode: "Off"}`, target, "[]"},
	} {
		w := vpatest.Workload(autoscaler(t, "targetRef: "+target+", "+c.policy))
		w.HPAs = append(w.HPAs, parse[autoscalingv2.HorizontalPodAutoscaler](t, "metadata: {namespace: shop, name: h}, spec: {scaleTargetRef: "+c.hpa+"}"))
		plan, err := vpa.PlanUpdates(start, w, vpa.UpdateConfig{})
		assert.NoError(t, err)
		assert.Equal(t, c.expected, fmt.Sprint(plan.Conflicts), c)
	}
}

func setUnready(pods []*corev1.Pod) {
	for _, pod := range pods {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	}
}
