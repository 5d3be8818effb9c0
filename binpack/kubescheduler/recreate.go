package kubescheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// recreate returns the pod that a controller makes once a bound one is evicted. Its generic
// ephemeral volumes get new claims, from their templates.
func (s *stores) recreate(bound *corev1.Pod) (*corev1.Pod, error) {
	pod := *bound
	pod.Spec.NodeName, pod.DeletionTimestamp, pod.Status = "", nil, corev1.PodStatus{}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		template := volume.Ephemeral.VolumeClaimTemplate.DeepCopy()
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		claim.Namespace, claim.Name = kubeobj.Namespace(&pod.ObjectMeta), ephemeral.VolumeClaimName(&pod, &volume)
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
		coredefaults.SetObjectDefaults_PersistentVolumeClaim(claim)
		if claim.Spec.StorageClassName == nil {
			claim.Spec.StorageClassName = s.defaultClass()
		}
		if err := s.factory.Core().V1().PersistentVolumeClaims().Informer().GetStore().Add(claim); err != nil {
			return nil, err
		}
	}
	return &pod, nil
}

// defaultClass returns the class that admission gives a claim without one: the newest default.
func (s *stores) defaultClass() *string {
	var defaults []*storagev1.StorageClass
	for _, stored := range s.factory.Storage().V1().StorageClasses().Informer().GetStore().List() {
		if class := stored.(*storagev1.StorageClass); storageutil.IsDefaultAnnotation(class.ObjectMeta) {
			defaults = append(defaults, class)
		}
	}
	if len(defaults) == 0 {
		return nil
	}
	return &slices.MinFunc(defaults, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}
