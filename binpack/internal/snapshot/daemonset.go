package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/limitrange"
)

// DaemonSetPod is the pod that a DaemonSet creates on each node that passes its predicates.
type DaemonSetPod struct {
	pod        PodInfo
	predicates []*nodePredicate
}

// findDaemonSet returns the ID of the DaemonSet that controls pod, if one does.
func findDaemonSet(pod *corev1.Pod) (id ObjectID, found bool) {
	name, found := kubeobj.DaemonSetName(pod)
	return ObjectID{kubeobj.Namespace(&pod.ObjectMeta), name}, found
}

// HasDaemonSetOf reports whether the DaemonSet that controls pod is among the snapshot's objects.
func (s *Snapshot) HasDaemonSetOf(pod *corev1.Pod) bool {
	id, found := findDaemonSet(pod)
	return found && slices.ContainsFunc(s.objects.DaemonSets, func(daemonSet *appsv1.DaemonSet) bool {
		return newObjectID(&daemonSet.ObjectMeta) == id
	})
}

// ReadDaemonSets returns a pod for each DaemonSet that is not being deleted, in ID order.
func (s *Snapshot) ReadDaemonSets() ([]DaemonSetPod, error) {
	if s.objects.DaemonSets == nil {
		return nil, &kubeobj.NotSuppliedError{Kind: "DaemonSets"}
	}
	var pods []DaemonSetPod
	for _, daemonSet := range s.objects.DaemonSets {
		if daemonSet.DeletionTimestamp != nil {
			continue
		}
		id := newObjectID(&daemonSet.ObjectMeta)
		pod, err := s.buildDaemonSetPod(id, daemonSet)
		if err != nil {
			return nil, fmt.Errorf("DaemonSet %s: %w", id, err)
		}
		pods = append(pods, pod)
	}
	slices.SortFunc(pods, func(a, b DaemonSetPod) int { return a.pod.id.Compare(b.pod.id) })
	return pods, nil
}

// buildDaemonSetPod returns daemonSet's pod as it would be after admission. Underestimating its
// requests would provision nodes that are too small for their planned pods.
func (s *Snapshot) buildDaemonSetPod(id ObjectID, daemonSet *appsv1.DaemonSet) (DaemonSetPod, error) {
	template := &daemonSet.Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = id.Namespace, id.Name
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(daemonSet, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	pod.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, newDaemonSetTolerations(pod.Spec.HostNetwork))

	// The controller selects nodes by the template, before admission mutates the pod.
	predicates := []*nodePredicate{s.internTaintPredicate(pod.Spec.Tolerations)}
	if affinity := s.internNodeAffinityPredicate(&pod.Spec); affinity != nil {
		predicates = append(predicates, affinity)
	}
	if nodeName := pod.Spec.NodeName; nodeName != "" {
		predicates = append(predicates, s.internNodeNamePredicate(nodeName, Status{Reason: ReasonNodeName, Subject: nodeName}))
	}

	runningPod := findNewestPod(s.podsByDaemonSet[id])
	s.applyLimitRanges(pod)
	if err := s.applyRuntimeClass(pod, runningPod != nil); err != nil {
		return DaemonSetPod{}, err
	}
	if runningPod != nil {
		if err := s.raiseRequests(pod, runningPod); err != nil {
			return DaemonSetPod{}, err
		}
	}
	usage, err := s.internUsage(pod, false)
	return DaemonSetPod{PodInfo{object: pod, id: id, usage: usage}, predicates}, err
}

// newDaemonSetTolerations returns the tolerations that the DaemonSet controller adds to its pods.
func newDaemonSetTolerations(hostNetwork bool) (tolerations []corev1.Toleration) {
	add := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	add(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	add(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure,
		corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if hostNetwork {
		add(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return tolerations
}

// findNewestPod returns the most recently created of pods, or nil.
func findNewestPod(pods []*PodInfo) *corev1.Pod {
	if len(pods) == 0 {
		return nil
	}
	return slices.MaxFunc(pods, func(a, b *PodInfo) int {
		return cmp.Or(a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time), a.id.Compare(b.id))
	}).object
}

// applyLimitRanges sets the default requests of pod's namespace on its containers.
func (s *Snapshot) applyLimitRanges(pod *corev1.Pod) {
	defaults := limitrange.Merge(s.objects.LimitRanges, pod.Namespace, corev1.LimitTypeContainer).DefaultRequest
	if len(defaults) == 0 {
		return
	}
	pod.Spec.Containers, pod.Spec.InitContainers = slices.Clone(pod.Spec.Containers), slices.Clone(pod.Spec.InitContainers)
	for container := range resources.AllContainers(&pod.Spec) {
		requests := resources.WithDefaults(container.Resources.Requests, container.Resources.Limits)
		container.Resources.Requests = resources.WithDefaults(requests, defaults)
	}
}

// applyRuntimeClass sets pod's overhead from its RuntimeClass. If hasRunningPod is true, RuntimeClasses
// need not be supplied, because raiseRequests then accounts for the overhead.
func (s *Snapshot) applyRuntimeClass(pod *corev1.Pod, hasRunningPod bool) error {
	name := pod.Spec.RuntimeClassName
	if name == nil || *name == "" {
		return nil
	}
	classes := s.objects.RuntimeClasses
	if classes == nil && !hasRunningPod {
		return &kubeobj.NotSuppliedError{Kind: "RuntimeClasses"}
	}
	i := slices.IndexFunc(classes, func(class *nodev1.RuntimeClass) bool { return class.Name == *name })
	if i >= 0 && classes[i].Overhead != nil {
		pod.Spec.Overhead = classes[i].Overhead.PodFixed
	}
	return nil
}

// raiseRequests adds to pod's overhead whatever runningPod requests in excess of pod. That accounts for
// mutating webhooks and vertical autoscalers.
func (s *Snapshot) raiseRequests(pod, runningPod *corev1.Pod) error {
	templateRequests, err := resources.ComputePodRequests(pod, false, s.config.FeatureGates)
	if err != nil {
		return err
	}
	actualRequests, err := resources.ComputePodRequests(runningPod, false, s.config.FeatureGates)
	if err != nil {
		return err
	}
	overhead := corev1.ResourceList{}
	maps.Copy(overhead, pod.Spec.Overhead)
	for name, quantity := range actualRequests {
		if raised := quantity.DeepCopy(); raised.Cmp(templateRequests[name]) > 0 {
			raised.Sub(templateRequests[name])
			raised.Add(overhead[name])
			overhead[name] = raised
			pod.Spec.Overhead = overhead
		}
	}
	return nil
}
