package vpa_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

const (
	mi  = 1 << 20
	gi  = 1 << 30
	day = 24 * time.Hour
)

var (
	start = vpatest.Now()
	web   = types.NamespacedName{Namespace: vpatest.Namespace, Name: "web"}
)

func id(pod, container string) vpa.ContainerID {
	return vpa.ContainerID{Namespace: web.Namespace, Autoscaler: web.Name, Pod: pod, Container: container}
}

// parse reads the inside of a YAML flow mapping.
func parse[T any](t require.TestingT, text string) *T {
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &value))
	return &value
}

// autoscaler takes the fields of the spec, and one recommendation for each further argument.
func autoscaler(t require.TestingT, spec string, recommendations ...string) *vpa.Autoscaler {
	a := &vpa.Autoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: web.Namespace, Name: web.Name}, Spec: *parse[vpa.Spec](t, spec)}
	if len(recommendations) > 0 {
		a.Status.Recommendation = parse[vpa.RecommendedResources](t, "containerRecommendations: [{"+strings.Join(recommendations, "}, {")+"}]")
	}
	return a
}

func policy(fields string) string {
	return `resourcePolicy: {containerPolicies: [{containerName: "*", ` + fields + "}]}"
}

// pod returns a running, ready pod of the ReplicaSet web, started at start.
func pod(t require.TestingT, name, spec string) *corev1.Pod {
	p := vpatest.Pod(name)
	p.Spec = *parse[corev1.PodSpec](t, spec)
	return p
}

func app(resources string) string { return "containers: [{name: app, resources: {" + resources + "}}]" }

func limitRanges(t require.TestingT, items string) []*corev1.LimitRange {
	return []*corev1.LimitRange{{ObjectMeta: metav1.ObjectMeta{Namespace: web.Namespace}, Spec: *parse[corev1.LimitRangeSpec](t, "limits: ["+items+"]")}}
}

func newHistory(t require.TestingT) *vpa.History {
	h, err := vpa.NewHistory(vpa.HistoryConfig{})
	require.NoError(t, err)
	return h
}

// addSamples adds a sample a minute.
func addSamples(t require.TestingT, h *vpa.History, id vpa.ContainerID, from time.Time, length time.Duration, millicores, bytes int64) {
	require.NoError(t, vpatest.AddSamples(h, id, vpa.Sample{Time: from, CPUMillicores: millicores, MemoryBytes: bytes}, length))
}

func recommendWith(t require.TestingT, config vpa.RecommenderConfig, h *vpa.History, a *vpa.Autoscaler, pods ...*corev1.Pod) vpa.Recommendation {
	r, err := vpa.NewRecommender(config)
	require.NoError(t, err)
	recommendation, err := r.Recommend(h, a, pods)
	require.NoError(t, err)
	require.NoError(t, vpatest.CheckRecommendation(recommendation))
	return recommendation
}

// recommend returns the one container's recommendation under the defaults.
func recommend(t require.TestingT, h *vpa.History) vpa.ContainerRecommendation {
	containers := recommendWith(t, vpa.RecommenderConfig{}, h, autoscaler(t, "")).Containers
	require.Len(t, containers, 1)
	return containers[0]
}

func save(t require.TestingT, h *vpa.History) string {
	data, err := h.Save()
	require.NoError(t, err)
	return string(data)
}

// resources describes a pod as "name resource=request/limit ...", with "pod" for pod-level resources.
func resources(p *corev1.Pod) string {
	var words []string
	describe := func(name string, r corev1.ResourceRequirements) {
		words = append(words, name)
		for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if request, found := r.Requests[resource]; found {
				words = append(words, fmt.Sprintf("%s=%s", resource, &request))
			}
			if limit, found := r.Limits[resource]; found {
				words[len(words)-1] += "/" + limit.String()
			}
		}
	}
	for _, c := range append(p.Spec.InitContainers, p.Spec.Containers...) {
		describe(c.Name, c.Resources)
	}
	if p.Spec.Resources != nil {
		describe("pod", *p.Spec.Resources)
	}
	return strings.Join(words, " ")
}

// describePlan describes a plan as "pod:Action:Reason[:InPlaceBlockedBy] ... pod:Reason ...".
func describePlan(t require.TestingT, now time.Time, w vpa.Workload, config vpa.UpdateConfig) string {
	plan, err := vpa.PlanUpdates(now, w, config)
	require.NoError(t, err)
	require.NoError(t, vpatest.CheckPlan(w, plan))
	var words []string
	for _, u := range plan.Updates {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s:%s:%s:%s", u.Pod.Name, u.Action, u.Reason, u.InPlaceBlockedBy), ":"))
	}
	for _, k := range plan.Kept {
		words = append(words, fmt.Sprintf("%s:%s", k.Pod.Name, k.Reason))
	}
	return strings.Join(words, " ")
}
