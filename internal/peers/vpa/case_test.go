package vpa

import (
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// A testCase is a pod that passes its LimitRange, and an autoscaler with a recommendation for it.
type testCase vpatest.Admission

func (s testCase) ranges() []*corev1.LimitRange { return []*corev1.LimitRange{s.LimitRange} }

// drawTestCase applies the API server's defaults, and verifies that it admits what was generated.
func drawTestCase(t *rapid.T, admissions *rapid.Generator[vpatest.Admission]) testCase {
	s := testCase(admissions.Draw(t, "admission"))
	coreconversion.SetObjectDefaults_LimitRange(s.LimitRange)
	require.NoError(t, s.admissionError(t, s.Pod))
	return s
}

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func setAmount(list *corev1.ResourceList, r vpa.Resource, amount int64) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[r.Name()] = r.Quantity(amount)
}

func containerResources(pod *corev1.Pod) (all []corev1.ResourceRequirements) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		all = append(all, c.Resources)
	}
	return all
}

// admissionError is the verdict of the API server's own LimitRanger and validation of resources.
func (s testCase) admissionError(t require.TestingT, pod *corev1.Pod) error {
	pod = pod.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Image = "image"
		}
	}
	coreconversion.SetObjectDefaults_Pod(pod)
	var internal core.Pod
	require.NoError(t, coreconversion.Convert_v1_Pod_To_core_Pod(pod, &internal, nil))
	if err := validation.ValidatePodSpec(&internal.Spec, &internal.ObjectMeta, nil, validation.PodValidationOptions{PodLevelResourcesEnabled: true}).ToAggregate(); err != nil {
		return err
	}
	return limitranger.PodValidateLimitFunc(s.LimitRange, &internal)
}
