package vpatest

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
)

// An Admission holds the arguments of [vpa.Admit].
type Admission struct {
	Autoscaler *vpa.Autoscaler
	Pod        *corev1.Pod
	LimitRange *corev1.LimitRange
	Config     vpa.SizeConfig
}

// Admit calls [vpa.Admit].
func (a Admission) Admit() (vpa.Resize, error) {
	return vpa.Admit(a.Autoscaler, a.Pod, a.limitRanges(), a.Config)
}

func (a Admission) limitRanges() []*corev1.LimitRange {
	if a.LimitRange == nil {
		return []*corev1.LimitRange{}
	}
	return []*corev1.LimitRange{a.LimitRange}
}

// Admissions generates a new pod of 1 to 4 containers, a LimitRange that admits it, and an autoscaler
// for it. They include init containers, native sidecars, pod-level resources and SizeConfig rules.
func Admissions() *rapid.Generator[Admission] {
	return rapid.Custom(func(t *rapid.T) Admission {
		pod := drawNewPod(t)
		regular := pod.Spec.Containers[:1:1]
		for _, container := range pod.Spec.Containers[1:] {
			if !drawOneIn(t, 3, "is init container") {
				regular = append(regular, container)
				continue
			}
			if !drawOneIn(t, 3, "runs to completion") {
				container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			}
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		}
		pod.Spec.Containers = regular
		if drawOneIn(t, 4, "has pod-level resources") {
			pod.Spec.Resources = drawPodLevelResources(t, pod)
		}
		admission := drawAdmission(t, pod)
		admission.Config = drawSizeConfig(t)
		return admission
	})
}

// UpstreamAdmissions is [Admissions] with only regular containers and a zero SizeConfig, which is what
// upstream's webhook supports.
func UpstreamAdmissions() *rapid.Generator[Admission] {
	return rapid.Custom(func(t *rapid.T) Admission { return drawAdmission(t, drawNewPod(t)) })
}

func drawNewPod(t *rapid.T) *corev1.Pod {
	const nothing, requestOnly, requestAndLimit = 0, 1, 2
	// A minimum for all containers makes it likely that a LimitRange can have a min or a max.
	minimum := [...]int{rapid.IntRange(nothing, requestAndLimit).Draw(t, "minimum cpu"), rapid.IntRange(nothing, requestAndLimit).Draw(t, "minimum memory")}
	pod := Pod("web-0")
	pod.Status = corev1.PodStatus{}
	for i := range rapid.IntRange(1, 4).Draw(t, "container count") {
		container := Container(fmt.Sprint("c", i), nil, nil)
		for _, r := range resources() {
			request, fields := drawRequest(t, r, "request"), rapid.IntRange(minimum[r], requestAndLimit).Draw(t, "fields")
			if fields >= requestOnly {
				setAmount(&container.Resources.Requests, r, request)
			}
			if fields == requestAndLimit {
				setAmount(&container.Resources.Limits, r, drawAtLeast(t, request, "limit"))
			}
		}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	return pod
}

func drawPodLevelResources(t *rapid.T, pod *corev1.Pod) *corev1.ResourceRequirements {
	requests := resourcehelpers.AggregateContainerRequests(pod, resourcehelpers.PodResourcesOptions{})
	limits := resourcehelpers.AggregateContainerLimits(pod, resourcehelpers.PodResourcesOptions{})
	podLevel := &corev1.ResourceRequirements{}
	for _, r := range resources() {
		request := drawAtLeast(t, max(getAmount(requests, r), 10), "pod request")
		setAmount(&podLevel.Requests, r, request)
		if rapid.Bool().Draw(t, "has pod limit") {
			setAmount(&podLevel.Limits, r, drawAtLeast(t, max(request, getAmount(limits, r)), "pod limit"))
		}
	}
	return podLevel
}

func drawSizeConfig(t *rapid.T) vpa.SizeConfig {
	drawRules := func(r vpa.Resource) (rules vpa.ResourceRules) {
		if drawOneIn(t, 4, "has ratio") {
			rules.LimitRatio = rapid.Float64Range(1, 5).Draw(t, "ratio")
		}
		if drawOneIn(t, 4, "has headroom") {
			rules.LimitHeadroom = drawRequest(t, r, "headroom")
		}
		rules.Direction = rapid.SampledFrom([]vpa.Direction{"", "", "", vpa.UpOnly, vpa.DownOnly}).Draw(t, "direction")
		return rules
	}
	rules := vpa.ContainerRules{CPU: drawRules(vpa.CPU), Memory: drawRules(vpa.Memory)}
	if drawOneIn(t, 4, "has memory per core") {
		rules.MemoryPerCore = drawRequest(t, vpa.Memory, "memory per core")
	}
	container := rapid.SampledFrom([]string{vpa.AnyContainer, "c0"}).Draw(t, "container of the rules")
	return vpa.SizeConfig{Containers: map[string]vpa.ContainerRules{container: rules}}
}

func drawAdmission(t *rapid.T, pod *corev1.Pod) Admission {
	var names []string
	var containerResources []corev1.ResourceRequirements
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names, containerResources = append(names, container.Name), append(containerResources, container.Resources)
	}
	limitRange := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "limits"}}
	if rapid.Bool().Draw(t, "has container item") {
		limitRange.Spec.Limits = append(limitRange.Spec.Limits, drawLimitRangeItem(t, corev1.LimitTypeContainer, containerResources...))
	}
	if rapid.Bool().Draw(t, "has pod item") {
		limitRange.Spec.Limits = append(limitRange.Spec.Limits, drawLimitRangeItem(t, corev1.LimitTypePod, corev1.ResourceRequirements{
			Requests: resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}),
			Limits:   resourcehelpers.PodLimits(pod, resourcehelpers.PodResourcesOptions{}),
		}))
	}
	return Admission{Autoscaler: Autoscalers(names...).Draw(t, "autoscaler"), Pod: pod, LimitRange: limitRange}
}

// drawLimitRangeItem returns an item that admits all of the given resources. It is not defaulted.
func drawLimitRangeItem(t *rapid.T, limitType corev1.LimitType, admitted ...corev1.ResourceRequirements) corev1.LimitRangeItem {
	item := corev1.LimitRangeItem{Type: limitType}
	for _, r := range resources() {
		lowest, highest, ratioMilli, allHaveLimits := int64(vpa.MaxAmount), int64(0), int64(1000), true
		for _, each := range admitted {
			request, limit := getAmount(each.Requests, r), getAmount(each.Limits, r)
			lowest, highest, allHaveLimits = min(lowest, request), max(highest, request, limit), allHaveLimits && limit > 0
			if limit > 0 {
				lowest, ratioMilli = min(lowest, limit), max(ratioMilli, limit*1000/request+1)
			}
		}
		if lowest > 0 && rapid.Bool().Draw(t, "has min") {
			setAmount(&item.Min, r, max(1, lowest*1000/drawAtLeast(t, 1000, "min divisor")))
		}
		if allHaveLimits && rapid.Bool().Draw(t, "has max") {
			setAmount(&item.Max, r, drawAtLeast(t, highest, "max"))
		}
		if allHaveLimits && drawOneIn(t, 3, "has ratio") {
			if item.MaxLimitRequestRatio == nil {
				item.MaxLimitRequestRatio = corev1.ResourceList{}
			}
			item.MaxLimitRequestRatio[r.Name()] = vpa.CPU.Quantity(drawAtLeast(t, ratioMilli, "ratio"))
		}
	}
	return item
}
