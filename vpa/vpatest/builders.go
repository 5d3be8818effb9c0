package vpatest

import (
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
)

// Namespace is that of every object that this package makes.
const Namespace = "shop"

// Now returns the fixed time at which built pods start, and as of which workloads are generated.
func Now() time.Time { return time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC) }

// Resources returns a list of CPU and memory. An amount of zero is left out.
func Resources(millicores, bytes int64) corev1.ResourceList {
	var list corev1.ResourceList
	for r, amount := range [...]int64{vpa.CPU: millicores, vpa.Memory: bytes} {
		if amount != 0 {
			setAmount(&list, vpa.Resource(r), amount)
		}
	}
	return list
}

func setAmount(list *corev1.ResourceList, r vpa.Resource, amount int64) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[r.Name()] = r.Quantity(amount)
}

// Autoscaler returns one with default policies, for the Deployment of the same name. Its status
// has the given recommendations.
func Autoscaler(name string, recommendations ...vpa.ContainerResources) *vpa.Autoscaler {
	a := &vpa.Autoscaler{
		TypeMeta:   metav1.TypeMeta{APIVersion: "autoscaling.k8s.io/v1", Kind: "VerticalPodAutoscaler"},
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
		Spec:       vpa.Spec{TargetRef: &autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name}},
	}
	if len(recommendations) > 0 {
		a.Status.Recommendation = &vpa.RecommendedResources{ContainerRecommendations: recommendations}
	}
	return a
}

// Recommendation returns one whose bounds equal its target, so that any other request is out of bounds.
func Recommendation(container string, target corev1.ResourceList) vpa.ContainerResources {
	return vpa.ContainerResources{ContainerName: container, LowerBound: target.DeepCopy(), Target: target.DeepCopy(), UpperBound: target.DeepCopy()}
}

// Container returns a container with the given requests and limits. Either may be nil.
func Container(name string, requests, limits corev1.ResourceList) corev1.Container {
	return corev1.Container{Name: name, Image: name, Resources: corev1.ResourceRequirements{Requests: requests, Limits: limits}}
}

// Pod returns a pod of the ReplicaSet "web", labeled app=web, that has been ready since [Now].
func Pod(name string, containers ...corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Namespace, Name: name, Labels: map[string]string{"app": "web"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{Containers: containers},
		Status: RunningSince(Now()),
	}
}

// RunningSince returns the status of a pod that started and became ready at start.
func RunningSince(start time.Time) corev1.PodStatus {
	return corev1.PodStatus{
		Phase:      corev1.PodRunning,
		StartTime:  new(metav1.NewTime(start)),
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(start)}},
	}
}

// Workload returns one without LimitRanges or budgets, in which each owner has all of its replicas.
func Workload(autoscaler *vpa.Autoscaler, pods ...*corev1.Pod) vpa.Workload {
	w := vpa.Workload{
		Autoscaler: autoscaler, Pods: pods, Replicas: map[vpa.Owner]int32{},
		LimitRanges: []*corev1.LimitRange{}, Budgets: []*policyv1.PodDisruptionBudget{},
	}
	for _, pod := range pods {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			w.Replicas[vpa.Owner{Kind: owner.Kind, Name: owner.Name}]++
		}
	}
	return w
}

// AddSamples adds constant usage to a history, once a minute for duration, starting at first.Time.
func AddSamples(history *vpa.History, id vpa.ContainerID, first vpa.Sample, duration time.Duration) error {
	end := first.Time.Add(duration)
	for sample := first; sample.Time.Before(end); sample.Time = sample.Time.Add(time.Minute) {
		if err := history.Add(id, sample); err != nil {
			return err
		}
	}
	return nil
}
