package vpa

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/patch"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// A deployment is running pods as a kubelet reports them, each with a container and a proxy.
type deployment struct {
	pods int
	// Every outdated-th pod needs an update.
	outdated int
	// Pods have the sizes of a few past recommendations, unless each has its own.
	distinct bool
	// podRange adds a LimitRange of type Pod that the recommendation exceeds.
	podRange bool
	budgets  int
}

func (d deployment) workload() vpa.Workload {
	w := vpa.Workload{Autoscaler: named("web"), LimitRanges: []*corev1.LimitRange{}, Budgets: noBudgets}
	w.Replicas = map[vpa.Owner]int32{{Kind: "ReplicaSet", Name: "web"}: int32(d.pods)}
	cpu, memory := vpa.Size{Estimate: vpa.Estimate{Lower: 900, Target: 1000, Upper: 2000}}, vpa.Size{Estimate: vpa.Estimate{Lower: 900 << 20, Target: 1000 << 20, Upper: 2000 << 20}}
	w.Autoscaler.Status.Recommendation = vpa.Recommendation{Containers: []vpa.ContainerRecommendation{{Name: "app", CPU: cpu, Memory: memory}, {Name: "proxy", CPU: cpu, Memory: memory}}}.Resources()
	w.Autoscaler.Spec.ResourcePolicy = &vpa.ResourcePolicy{ContainerPolicies: []vpa.ContainerPolicy{{ContainerName: vpa.AnyContainer, MinAllowed: listOf(50, 64<<20), MaxAllowed: listOf(8000, 16<<30)}}}
	if d.podRange {
		item := corev1.LimitRangeItem{Type: corev1.LimitTypePod, Max: listOf(3900, 3900<<20)}
		w.LimitRanges = append(w.LimitRanges, &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}}})
	}
	for i := range d.budgets {
		budget := &policyv1.PodDisruptionBudget{Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: int32(d.pods)}}
		budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": fmt.Sprint("app-", i)}}
		w.Budgets = append(w.Budgets, budget)
	}
	for i := range d.pods {
		pod := vpatest.Pod(fmt.Sprintf("web-7d9c5b6f84-%05x", i*7919%(1<<20)))
		pod.Labels, pod.Annotations = map[string]string{"app": "app-0", "pod-template-hash": "7d9c5b6f84"}, map[string]string{"vpaObservedContainers": "app, proxy"}
		pod.Status = vpatest.RunningSince(start.Add(-time.Duration(i) * time.Second))
		request := 945 + int64(i%3)*15
		if i%d.outdated == 0 {
			request -= 200
		}
		bytes := request << 20
		if d.distinct {
			bytes += int64(i)
		}
		for _, name := range []string{"app", "proxy"} {
			size := corev1.ResourceRequirements{Requests: listOf(request, bytes), Limits: listOf(2*request, 2*bytes)}
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name, Resources: size})
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, Resources: size.DeepCopy()})
		}
		w.Pods = append(w.Pods, pod)
	}
	return w
}

func listOf(millicores, bytes int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: vpa.CPU.Quantity(millicores), corev1.ResourceMemory: vpa.Memory.Quantity(bytes)}
}

// BenchmarkPlanUpdates times our whole plan, for each pod, against only upstream's capping and ordering.
func BenchmarkPlanUpdates(b *testing.B) {
	for _, c := range []struct {
		name string
		deployment
	}{
		{"pods=3", deployment{pods: 3, outdated: 10}},
		{"pods=3/budgets=300", deployment{pods: 3, outdated: 10, budgets: 300}},
		{"pods=5000", deployment{pods: 5000, outdated: 10}},
		{"pods=5000/distinct", deployment{pods: 5000, outdated: 10, distinct: true}},
		{"pods=5000/all-outdated", deployment{pods: 5000, outdated: 1}},
		{"pods=5000/all-outdated/budgets=300", deployment{pods: 5000, outdated: 1, budgets: 300}},
		{"pods=5000/pod-range", deployment{pods: 5000, outdated: 10, podRange: true}},
		{"pods=50000", deployment{pods: 50000, outdated: 10}},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := c.workload()
			object := convert[api.VerticalPodAutoscaler](b, w.Autoscaler)
			processor, _ := theirCapping(b, w.LimitRanges...)
			require.Len(b, planAll(b, w).Updates, len(theirOrder(object, w.Pods, processor)))
			rounds := max(1, 1000/c.pods)
			compareBenchmarks(b, rounds*c.pods, nothing, repeat(rounds, func() { planAll(b, w) }), repeat(rounds, func() { theirOrder(object, w.Pods, processor) }))
		})
	}
}

// BenchmarkAdmit times one pod's admission against the resource patches of upstream's webhook.
func BenchmarkAdmit(b *testing.B) {
	for _, podRange := range []bool{false, true} {
		b.Run(fmt.Sprint("pod-range=", podRange), func(b *testing.B) {
			w := deployment{pods: 1, outdated: 1, podRange: podRange}.workload()
			pod, object := w.Pods[0], convert[api.VerticalPodAutoscaler](b, w.Autoscaler)
			pod.Status = corev1.PodStatus{}
			_, provider := theirCapping(b, w.LimitRanges...)
			theirs := patch.NewResourceUpdatesCalculator(provider, resource.QuantityValue{})
			const rounds = 500
			compareBenchmarks(b, rounds, nothing, repeat(rounds, func() {
				if _, err := vpa.Admit(w.Autoscaler, pod, w.LimitRanges, vpa.SizeConfig{}); err != nil {
					b.Fatal(err)
				}
			}), repeat(rounds, func() {
				if _, err := theirs.CalculatePatches(pod, object); err != nil {
					b.Fatal(err)
				}
			}))
		})
	}
}
