package drainability

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// The annotations of Cluster Autoscaler and Karpenter.
const (
	safeToEvictAnnotation       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeLocalVolumesAnnotation  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	daemonEvictionAnnotation    = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"
	scaleDownDisabledAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisruptAnnotation      = "karpenter.sh/do-not-disrupt"
)

// UndoAnnotation marks a node that the actuator has tainted or cordoned, and has not restored yet.
const UndoAnnotation = "autoscale.autoscale.github.io/undo"

// terminationMargin is how long after the end of its grace period a pod is assumed to have stopped. A
// pod on an unreachable node is never deleted, and would otherwise block the drain.
const terminationMargin = 30 * time.Second

// Rules selects the kinds of pod that may be evicted without a safe-to-evict annotation.
type Rules struct {
	EvictSystemPods, EvictLocalData, EvictCustomControlled bool
}

// Role is how a drain treats a pod.
type Role uint8

// The roles of a pod.
const (
	Ignored     Role = iota // finished, past its grace period, or a mirror pod
	Daemon                  // ends with the node
	Terminating             // the drain waits for it
	Workload                // must be evicted and rescheduled
)

// ClassifyPod returns the role of pod at now.
func ClassifyPod(pod *corev1.Pod, now time.Time) Role {
	switch {
	case kubeobj.NeedsRescheduling(pod):
		return Workload
	case kubeobj.Finished(pod) || kubeobj.IsMirrorPod(pod):
		return Ignored
	case IsPastGracePeriod(pod, now):
		return Ignored
	case kubeobj.IsDaemonPod(pod):
		return Daemon
	}
	return Terminating
}

// IsPastGracePeriod reports whether pod is being deleted, and is assumed to have stopped by now.
func IsPastGracePeriod(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > terminationMargin
}

// CheckNodeAnnotations returns the annotation that disables the removal of node, if it has one.
func CheckNodeAnnotations(node *corev1.Node) reason.Cause {
	for _, key := range [...]string{scaleDownDisabledAnnotation, doNotDisruptAnnotation} {
		if kubeobj.AnnotationEquals(node.Annotations, key, "true") {
			return reason.Cause{Reason: reason.Annotated, Subject: key}
		}
	}
	return reason.Cause{}
}

// checkPodAnnotations returns why the annotations of pod forbid its eviction at now, or "". No setting
// overrides them.
func checkPodAnnotations(pod *corev1.Pod, now time.Time) reason.Code {
	annotations := pod.Annotations
	switch {
	case len(annotations) == 0:
		return ""
	case kubeobj.AnnotationEquals(annotations, safeToEvictAnnotation, "false"),
		kubeobj.AnnotationEquals(annotations, doNotDisruptAnnotation, "true"):
		return reason.DoNotEvict
	case kubeobj.AnnotationEquals(annotations, safeToEvictAnnotation, "on-completion"):
		return reason.RunsToCompletion
	}
	// A duration protects the pod for that long after it starts.
	if period, err := time.ParseDuration(annotations[doNotDisruptAnnotation]); err == nil && period > 0 {
		if start := pod.Status.StartTime; start == nil || now.Sub(start.Time) < period {
			return reason.DoNotEvict
		}
	}
	return ""
}

// checkWorkload returns why pod is not evicted unless it is annotated as safe to evict, or "".
func (r Rules) checkWorkload(pod *corev1.Pod, hasPDB bool) reason.Code {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case kubeobj.AnnotationEquals(pod.Annotations, safeToEvictAnnotation, "true"):
		return ""
	case owner == nil:
		return reason.Uncontrolled
	case !r.EvictCustomControlled && !HasBuiltInController(pod):
		return reason.CustomController
	case !r.EvictSystemPods && pod.Namespace == metav1.NamespaceSystem && !hasPDB:
		return reason.SystemPod
	case !r.EvictLocalData && hasLocalData(pod):
		return reason.LocalData
	}
	return ""
}

// HasBuiltInController reports whether one of Kubernetes' own workload controllers would recreate pod.
func HasBuiltInController(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return false
	}
	switch owner.Kind {
	case "ReplicaSet", "StatefulSet", "Job", "ReplicationController":
		apiGroup, _, hasGroup := strings.Cut(owner.APIVersion, "/")
		return !hasGroup || apiGroup == "apps" || apiGroup == "batch"
	}
	return false
}

// hasLocalData reports whether pod has a hostPath or a disk-backed emptyDir that is not annotated as safe to evict.
func hasLocalData(pod *corev1.Pod) bool {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		isLocal := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if isLocal && !isSafeLocalVolume(pod, volume.Name) {
			return true
		}
	}
	return false
}

func isSafeLocalVolume(pod *corev1.Pod, volumeName string) bool {
	for name := range strings.SplitSeq(pod.Annotations[safeLocalVolumesAnnotation], ",") {
		if strings.TrimSpace(name) == volumeName {
			return true
		}
	}
	return false
}
