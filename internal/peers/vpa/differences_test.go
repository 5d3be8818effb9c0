package vpa

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// The tests in this file hold the examples of docs/upstream.md to both sides' real answers.

const mi, gi = 1 << 20, 1 << 30

// An event is a sample or, with oom set, an OOM at that request.
type event struct {
	pod      int
	minute   time.Duration
	resource vpa.Resource
	amount   int64
	oom      bool
}

func TestKnownDifferencesInRecommending(t *testing.T) {
	var twenty []event
	for pod := range 20 {
		twenty = append(twenty, event{pod: pod, resource: vpa.Memory, amount: gi})
	}
	// The answers are memory targets.
	for name, c := range map[string]struct {
		events       []event
		theirs, ours int64
	}{
		"window starts at zero": {[]event{{0, 0, vpa.Memory, 0, false}, {0, 1, vpa.Memory, gi, false}}, 250 * mi, 1238659775},
		"one OOM in twenty":     {append(twenty, event{0, 1, vpa.Memory, 1238659775, true}), 1238659775, 1486391730},
		"repeated OOM":          {[]event{{0, 0, vpa.Memory, gi, true}, {0, 0, vpa.Memory, 2 * gi, true}}, 2975900105, 1555165137},
		"peak below a bump": {
			[]event{{0, 0, vpa.Memory, gi, true}, {0, 1, vpa.Memory, 1200 * mi, false}, {0, 2, vpa.Memory, gi, true}}, 1555165137, 1738144563,
		},
		"future sample": {[]event{{0, 0, vpa.Memory, 4 * gi, false}, {0, 30 * 24 * 60, vpa.Memory, mi, false}}, 250 * mi, 4992073454},
		"late sample":   {[]event{{0, 60, vpa.Memory, mi, false}, {0, 0, vpa.Memory, gi, false}}, 250 * mi, 1238659775},
		"repeated OOMs": {
			[]event{{0, 0, vpa.Memory, gi, false}, {0, 1, vpa.Memory, 2 * gi, true}, {0, 2, vpa.Memory, 4 * gi, true}}, 6117462922, 3 * gi,
		},
		"no samples": {[]event{{0, 0, vpa.CPU, 500, false}}, 250 * mi, 0},
	} {
		h, o := newHistory(t), newOracle()
		object := o.addAutoscaler(t, named("web"))
		for _, e := range c.events {
			id, at := vpa.ContainerID{Namespace: namespace, Autoscaler: "web", Pod: fmt.Sprint(e.pod), Container: "app"}, start.Add(e.minute*time.Minute)
			o.addContainer(t, id)
			if e.oom {
				_ = h.AddOOM(id, vpa.OOM{Time: at, RequestBytes: e.amount}) // it drops a repeat
				require.NoError(t, o.RecordOOM(theirID(id), at, model.ResourceAmount(e.amount)))
			} else {
				require.NoError(t, h.AddOne(id, e.resource, at, e.amount))
				_ = o.add(id, theirName(e.resource), at, e.amount) // it drops a late sample
			}
		}
		ours, err := newRecommender(t, vpa.RecommenderConfig{}).Recommend(h, named("web"), nil)
		require.NoError(t, err)
		theirs := theirRecommender(0).GetRecommendedPodResources(aggregates(object))["app"].Target[model.ResourceMemory]
		assert.Equal(t, [2]int64{c.theirs, c.ours}, [2]int64{int64(theirs), ours.Containers[0].Memory.Target}, name)
	}
}

func TestKnownDifferencesInAdmitting(t *testing.T) {
	container := func(name, request, limit string) string {
		if limit != "" {
			limit = ", limits: {cpu: " + limit + "}"
		}
		return fmt.Sprintf("{name: %s, resources: {requests: {cpu: %s}%s}},", name, request, limit)
	}
	recommendations := func(name, target string) string {
		return fmt.Sprintf("{containerName: %s, lowerBound: {%s}, target: {%[2]s}, upperBound: {%[2]s}},", name, target)
	}
	policy := func(fields string) string {
		return "resourcePolicy: {containerPolicies: [{containerName: a, " + fields + "}]}"
	}
	const triple = "startupBoost: {cpu: {type: Factor, factor: 3}}"
	half, requestsOnly := container("a", "500m", "1"), policy("controlledValues: RequestsOnly")
	pair := container("a", "500m", "500m") + container("b", "500m", "500m")
	// Answers list each container's request and limit.
	for name, c := range map[string]struct {
		spec, containers, recommendations, limits string
		resource                                  vpa.Resource
		theirs, ours                              string
	}{
		"ratio": {
			spec: requestsOnly, containers: half, recommendations: recommendations("a", "cpu: 25m"), limits: "type: Container, maxLimitRequestRatio: {cpu: 4}",
			theirs: "[[25 1000]] refused", ours: "[[250 1000]]",
		},
		"minAllowed above maximum": {
			spec: policy("minAllowed: {cpu: 4}"), containers: half, recommendations: recommendations("a", "cpu: 25m"), limits: "type: Container, max: {cpu: 2}",
			theirs: "[[4000 8000]] refused", ours: "[[1000 2000]]",
		},
		"maximum under RequestsOnly": {
			spec: requestsOnly, containers: half, recommendations: recommendations("a", "cpu: 900m"), limits: "type: Container, max: {cpu: 1}",
			theirs: "[[500 1000]]", ours: "[[900 1000]]",
		},
		"pod range and minAllowed": {
			spec: policy("minAllowed: {cpu: 800m}"), containers: pair, recommendations: recommendations("a", "cpu: 1") + recommendations("b", "cpu: 1"), limits: "type: Pod, max: {cpu: 1}",
			theirs: "[[800 800] [500 500]] refused", ours: "[[800 800] [200 200]]",
		},
		"pod range, one unrecommended": {
			containers: pair, recommendations: recommendations("a", "cpu: 1"), limits: "type: Pod, max: {cpu: 1}",
			theirs: "[[666 666] [333 333]]", ours: "[[500 500] [500 500]]",
		},
		"pod range, one unrecommended, far over": {
			containers: pair, recommendations: recommendations("a", "cpu: 2"), limits: "type: Pod, max: {cpu: 1}",
			theirs: "panics", ours: "[[500 500] [500 500]]",
		},
		"pod range, no limits": {
			containers: container("a", "1", ""), recommendations: recommendations("a", "cpu: 25m"), limits: "type: Pod, min: {cpu: 500m}",
			theirs: "[[25 0]] refused", ours: "[[500 0]]",
		},
		"scaled to zero": {
			containers: pair, recommendations: recommendations("a", "cpu: 1m") + recommendations("b", "cpu: 4"), limits: "type: Pod, max: {cpu: 1}",
			theirs: "[[0 500] [999 999]] refused", ours: "[[1 1] [999 999]]",
		},
		"pod minimum of memory": {
			containers:      "{name: a, resources: &r {requests: {memory: 50Mi}, limits: {memory: 50Mi}}}, {name: b, resources: *r}, {name: c, resources: *r}",
			recommendations: recommendations("a", "memory: 1Mi") + recommendations("b", "memory: 1Mi") + recommendations("c", "memory: 1Mi"), limits: "type: Pod, min: {memory: 100Mi}", resource: vpa.Memory,
			theirs: "[[34952533 34952533] [34952533 34952533] [34952533 34952533]] refused", ours: "[[34952534 34952534] [34952534 34952534] [34952534 34952534]]",
		},
		"boost and maxAllowed": {
			spec: triple + ", " + policy("maxAllowed: {cpu: 1}"), containers: half, recommendations: recommendations("a", "cpu: 500m"),
			theirs: "[[1500 3000]]", ours: "[[1000 2000]]",
		},
		"boost meets the limit": {
			spec: triple + ", " + requestsOnly, containers: container("a", "500m", "1500m"), recommendations: recommendations("a", "cpu: 500m"),
			theirs: "[[1500 1500]]", ours: "[[1499 1500]]",
		},
	} {
		s := testCase{Autoscaler: named("web"), Pod: vpatest.Pod("web-0"), LimitRange: &corev1.LimitRange{}}
		s.LimitRange.Namespace = namespace
		require.NoError(t, yaml.Unmarshal([]byte("{spec: {"+c.spec+"}, status: {recommendation: {containerRecommendations: ["+c.recommendations+"]}}}"), s.Autoscaler))
		require.NoError(t, yaml.Unmarshal([]byte("{containers: ["+c.containers+"]}"), &s.Pod.Spec))
		require.NoError(t, yaml.Unmarshal([]byte("{limits: [{"+c.limits+"}]}"), &s.LimitRange.Spec))
		theirs := "panics"
		if pod := theirAdmission(t, s); pod != nil {
			if theirs = fmt.Sprint(sizes(pod, c.resource)); s.admissionError(t, pod) != nil {
				theirs += " refused"
			}
		}
		_, ours := admit(t, s)
		assert.NoError(t, s.admissionError(t, ours), name)
		assert.Equal(t, [2]string{c.theirs, c.ours}, [2]string{theirs, fmt.Sprint(sizes(ours, c.resource))}, name)
	}
}
