package kubescheduler

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownerSelector returns what the pod's controller is taken to select by: those of the pod's labels
// that its replicas share. It is nil for the kinds of owner that the scheduler does not read.
func ownerSelector(pod *corev1.Pod) *metav1.LabelSelector {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "ReplicaSet" && owner.Kind != "StatefulSet" && owner.Kind != "ReplicationController" {
		return nil
	}
	shared := maps.Clone(pod.Labels)
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.ControllerRevisionHashLabelKey} {
		delete(shared, key)
	}
	return &metav1.LabelSelector{MatchLabels: shared}
}

// addOwner synthesizes the pod's controller, whose replicas the scheduler spreads by default.
func (s *stores) addOwner(pod *corev1.Pod) error {
	selector := ownerSelector(pod)
	if selector == nil {
		return nil
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name}
	switch owner.Kind {
	case "ReplicaSet":
		return s.factory.Apps().V1().ReplicaSets().Informer().GetStore().Add(
			&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: selector}})
	case "StatefulSet":
		return s.factory.Apps().V1().StatefulSets().Informer().GetStore().Add(
			&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector}})
	default:
		return s.factory.Core().V1().ReplicationControllers().Informer().GetStore().Add(
			&corev1.ReplicationController{ObjectMeta: meta, Spec: corev1.ReplicationControllerSpec{Selector: selector.MatchLabels}})
	}
}
