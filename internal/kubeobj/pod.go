package kubeobj

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/saturate"
)

// daemonSetPodAnnotation is how Cluster Autoscaler's users mark the pods of a custom per-node controller.
const daemonSetPodAnnotation = "cluster-autoscaler.kubernetes.io/daemonset-pod"

// Finished reports whether the pod has succeeded or failed.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsMirrorPod reports whether the pod represents a kubelet's static pod.
func IsMirrorPod(pod *corev1.Pod) bool {
	_, found := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return found
}

// DaemonSetName returns the name of the DaemonSet that controls the pod, if one does.
func DaemonSetName(pod *corev1.Pod) (name string, found bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "DaemonSet" {
		return "", false
	}
	return owner.Name, true
}

// IsDaemonPod reports whether a DaemonSet controls the pod, or it is annotated to be treated alike.
func IsDaemonPod(pod *corev1.Pod) bool {
	_, controlled := DaemonSetName(pod)
	return controlled || AnnotationEquals(pod.Annotations, daemonSetPodAnnotation, "true")
}

// NeedsRescheduling reports whether draining the pod's node must find another node for it. Daemon and
// mirror pods end with their node, and finished and terminating pods are not recreated by a drain.
func NeedsRescheduling(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !Finished(pod) && !IsMirrorPod(pod) && !IsDaemonPod(pod)
}

// Condition returns the pod's condition of type conditionType, or nil.
func Condition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[i]; condition.Type == conditionType {
			return condition
		}
	}
	return nil
}

// TrueCondition returns the pod's condition of type conditionType if its status is True, or else nil.
func TrueCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	if condition := Condition(pod, conditionType); condition != nil && condition.Status == corev1.ConditionTrue {
		return condition
	}
	return nil
}

// IsSidecar reports whether an init container runs for the pod's whole life.
func IsSidecar(init *corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// ContainerStatus returns the status of the regular or init container with the given name, or nil.
func ContainerStatus(pod *corev1.Pod, container string) *corev1.ContainerStatus {
	for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == container {
				return &statuses[i]
			}
		}
	}
	return nil
}

// ContainerPeak computes the most of one resource that a pod's containers need at one time. Add the
// containers in their start order: init containers first. The zero value has none.
type ContainerPeak struct {
	longRunning, initPeak int64
}

// Add counts a container's amount. A container that runsToCompletion, which is an init container other
// than a sidecar, overlaps only with the sidecars before it.
func (p *ContainerPeak) Add(amount int64, runsToCompletion bool) {
	total := saturate.Add(p.longRunning, amount)
	if runsToCompletion {
		p.initPeak = max(p.initPeak, total)
	} else {
		p.longRunning = total
	}
}

// Value returns the peak of the containers added so far.
func (p *ContainerPeak) Value() int64 { return max(p.longRunning, p.initPeak) }
