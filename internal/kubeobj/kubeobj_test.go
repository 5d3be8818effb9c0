package kubeobj_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

func TestNeedsRescheduling(t *testing.T) {
	ownedBy := func(kind string, isController bool) metav1.ObjectMeta {
		return metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: "owner", Controller: &isController}}}
	}
	annotated := func(key, value string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Annotations: map[string]string{key: value}}
	}
	const daemonSetPod = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	for name, test := range map[string]struct {
		pod      corev1.Pod
		expected bool
	}{
		"ReplicaSet":               {corev1.Pod{ObjectMeta: ownedBy("ReplicaSet", true)}, true},
		"DaemonSet":                {corev1.Pod{ObjectMeta: ownedBy("DaemonSet", true)}, false},
		"DaemonSet not controller": {corev1.Pod{ObjectMeta: ownedBy("DaemonSet", false)}, true},
		"annotated as daemon":      {corev1.Pod{ObjectMeta: annotated(daemonSetPod, "True")}, false},
		"annotated as no daemon":   {corev1.Pod{ObjectMeta: annotated(daemonSetPod, "false")}, true},
		"mirror":                   {corev1.Pod{ObjectMeta: annotated(corev1.MirrorPodAnnotationKey, "")}, false},
		"terminating":              {corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}, false},
		"finished":                 {corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}, false},
	} {
		assert.Equal(t, test.expected, kubeobj.NeedsRescheduling(&test.pod), name)
	}
}

func TestSameNamespace_EmptyIsDefault(t *testing.T) {
	assert.True(t, kubeobj.SameNamespace(&metav1.ObjectMeta{}, &metav1.ObjectMeta{Namespace: "default"}))
	assert.False(t, kubeobj.SameNamespace(&metav1.ObjectMeta{}, &metav1.ObjectMeta{Namespace: "shop"}))
}

func TestContainerPeak_EqualsPodRequests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pod corev1.Pod
		var peak kubeobj.ContainerPeak
		amounts := rapid.SliceOfN(rapid.Int64Range(0, 100), 0, 4)
		newContainer := func(bytes int64) corev1.Container {
			requests := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.DecimalSI)}
			return corev1.Container{Resources: corev1.ResourceRequirements{Requests: requests}}
		}
		for _, amount := range amounts.Draw(t, "init containers") {
			container := newContainer(amount)
			if rapid.Bool().Draw(t, "sidecar") {
				container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			}
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
			peak.Add(amount, !kubeobj.IsSidecar(&container))
		}
		for _, amount := range amounts.Draw(t, "containers") {
			pod.Spec.Containers = append(pod.Spec.Containers, newContainer(amount))
			peak.Add(amount, false)
		}
		expected := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
		require.Equal(t, expected.Memory().Value(), peak.Value())
	})
}
