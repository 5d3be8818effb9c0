package vpatest

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/vpa"
)

func resources() [2]vpa.Resource { return [...]vpa.Resource{vpa.CPU, vpa.Memory} }

func getAmount(list corev1.ResourceList, r vpa.Resource) int64 {
	return kubeobj.Units(r.Name(), list[r.Name()])
}

// Amounts generates 1 to 2^bits, for bits from 1 to 62, with each order of magnitude about equally likely.
func Amounts(bits int) *rapid.Generator[int64] {
	return rapid.Custom(func(t *rapid.T) int64 {
		top := int64(1) << (bits - rapid.IntRange(0, bits-1).Draw(t, "shift"))
		return rapid.Int64Range(top/2, top).Draw(t, "amount")
	})
}

// drawRequest returns up to 8 cores, or 1 MiB to 16 GiB.
func drawRequest(t *rapid.T, r vpa.Resource, label string) int64 {
	if r == vpa.Memory {
		return 1<<20 + Amounts(34).Draw(t, label)
	}
	return Amounts(13).Draw(t, label)
}

// drawAtLeast returns one to eight times amount.
func drawAtLeast(t *rapid.T, amount int64, label string) int64 {
	return amount + rapid.Int64Range(0, 7000).Draw(t, label)*amount/1000
}

func drawOneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

// ResourceLists generates lists with up to 16 cores and 32 GiB, in which either may be absent.
func ResourceLists() *rapid.Generator[corev1.ResourceList] {
	return rapid.Custom(func(t *rapid.T) corev1.ResourceList {
		list := corev1.ResourceList{}
		for r, bits := range [...]int{vpa.CPU: 14, vpa.Memory: 35} {
			if rapid.Bool().Draw(t, "is set") {
				setAmount(&list, vpa.Resource(r), Amounts(bits).Draw(t, "amount"))
			}
		}
		return list
	})
}

// ContainerPolicies generates valid policies for a container, with bounds and controlled values.
func ContainerPolicies(container string) *rapid.Generator[vpa.ContainerPolicy] {
	return rapid.Custom(func(t *rapid.T) vpa.ContainerPolicy {
		low, high := ResourceLists().Draw(t, "minAllowed"), ResourceLists().Draw(t, "maxAllowed")
		for name, maximum := range high {
			if minimum := low[name]; minimum.Cmp(maximum) > 0 {
				low[name], high[name] = maximum, minimum
			}
		}
		policy := vpa.ContainerPolicy{ContainerName: container, MinAllowed: low, MaxAllowed: high}
		if drawOneIn(t, 3, "requests only") {
			policy.ControlledValues = vpa.RequestsOnly
		}
		return policy
	})
}

// StartupBoosts generates valid boosts of both types.
func StartupBoosts() *rapid.Generator[*vpa.StartupBoost] {
	return rapid.Custom(func(t *rapid.T) *vpa.StartupBoost {
		if rapid.Bool().Draw(t, "by factor") {
			return &vpa.StartupBoost{CPU: &vpa.Boost{Type: vpa.BoostFactor, Factor: new(rapid.Int32Range(1, 5).Draw(t, "factor"))}}
		}
		return &vpa.StartupBoost{CPU: &vpa.Boost{Type: vpa.BoostQuantity, Quantity: new(vpa.CPU.Quantity(drawRequest(t, vpa.CPU, "quantity")))}}
	})
}

// Autoscalers generates valid autoscalers named "web", which have a recommendation for most of the
// containers and a policy for some. Their UpdatePolicy, ResourcePolicy and Recommendation are not nil.
func Autoscalers(containers ...string) *rapid.Generator[*vpa.Autoscaler] {
	return rapid.Custom(func(t *rapid.T) *vpa.Autoscaler {
		policies, published := &vpa.ResourcePolicy{}, &vpa.RecommendedResources{}
		for _, container := range containers {
			if drawOneIn(t, 3, "has policy") {
				policies.ContainerPolicies = append(policies.ContainerPolicies, ContainerPolicies(container).Draw(t, "policy"))
			}
			if drawOneIn(t, 8, "has no recommendation") {
				continue
			}
			recommendation := vpa.ContainerResources{ContainerName: container}
			for _, r := range resources() {
				lower := drawRequest(t, r, "lower")
				target := drawAtLeast(t, lower, "target")
				setAmount(&recommendation.LowerBound, r, lower)
				setAmount(&recommendation.Target, r, target)
				setAmount(&recommendation.UpperBound, r, drawAtLeast(t, target, "upper"))
			}
			published.ContainerRecommendations = append(published.ContainerRecommendations, recommendation)
		}
		a := Autoscaler("web")
		a.Spec.UpdatePolicy, a.Spec.ResourcePolicy, a.Status.Recommendation = &vpa.UpdatePolicy{}, policies, published
		return a
	})
}

// Workloads generates 1 to 12 running pods, as of [Now], with the containers "app" and "proxy". Their
// requests are in and around their bounds, and some are being resized or have run out of memory.
func Workloads() *rapid.Generator[vpa.Workload] {
	return rapid.Custom(func(t *rapid.T) vpa.Workload {
		autoscaler := Autoscalers("app", "proxy").Draw(t, "autoscaler")
		pods := make([]*corev1.Pod, rapid.IntRange(1, 12).Draw(t, "pod count"))
		for i := range pods {
			pods[i] = drawRunningPod(t, fmt.Sprintf("web-%02d", i), autoscaler)
		}
		return Workload(autoscaler, pods...)
	})
}

func drawRunningPod(t *rapid.T, name string, autoscaler *vpa.Autoscaler) *corev1.Pod {
	pod := Pod(name, Container("app", nil, nil), Container("proxy", nil, nil))
	// Ages and times are on both sides of the updater's default thresholds.
	pod.Status = RunningSince(Now().Add(-time.Duration(rapid.IntRange(10, 14).Draw(t, "age in hours")) * time.Hour))
	resize, err := vpa.Admit(autoscaler, pod, nil, vpa.SizeConfig{})
	if err != nil {
		t.Fatal(err)
	}
	for i, sized := range resize.Containers {
		container := &pod.Spec.Containers[i]
		for _, r := range resources() {
			percent := rapid.SampledFrom([]int64{100, 100, 100, 97, 104, 80, 130, 10, 900, 0}).Draw(t, "percent of target")
			// One request is always set, so that no pod is BestEffort.
			if percent > 0 || i == 0 && r == vpa.CPU {
				setAmount(&container.Resources.Requests, r, max(1, getAmount(sized.Resources.Requests, r)*percent/100))
			}
		}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, drawContainerStatus(t, container))
	}
	if drawOneIn(t, 6, "proxy is unobserved") {
		pod.Annotations = map[string]string{vpa.ObservedAnnotation: "app"}
	}
	return pod
}

// drawContainerStatus may also change the container's spec, as an unfinished resize does.
func drawContainerStatus(t *rapid.T, container *corev1.Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name}
	if drawOneIn(t, 5, "is being resized") {
		status.Resources = container.Resources.DeepCopy()
		setAmount(&container.Resources.Requests, vpa.CPU, 77)
	}
	if drawOneIn(t, 5, "was killed") {
		killed := Now().Add(-time.Duration(rapid.IntRange(8, 11).Draw(t, "minutes ago")) * time.Minute)
		started := killed.Add(-time.Duration(rapid.IntRange(8, 11).Draw(t, "minutes run")) * time.Minute)
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "OOMKilled", StartedAt: metav1.NewTime(started), FinishedAt: metav1.NewTime(killed),
		}
	}
	return status
}
