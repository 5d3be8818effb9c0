package kubescheduler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

func podName(pod *corev1.Pod) string {
	return kubeobj.NamespacedName(&pod.ObjectMeta)
}

func admitNode(original *corev1.Node) *corev1.Node {
	node := original.DeepCopy()
	coredefaults.SetObjectDefaults_Node(node)
	return node
}

// admitPod returns a copy of the pod as the API server would have stored it.
func admitPod(original *corev1.Pod) (*framework.PodInfo, error) {
	pod := original.DeepCopy()
	pod.Namespace = kubeobj.Namespace(&pod.ObjectMeta)
	coredefaults.SetObjectDefaults_Pod(pod)
	// These steps happen once, at creation: labels and requests may change afterwards.
	if pod.CreationTimestamp.IsZero() {
		mergeLabelKeys(pod)
		if err := defaultPodLevelResources(pod); err != nil {
			return nil, fmt.Errorf("pod %s: spec.resources: %w", podName(pod), err)
		}
	}
	info, err := framework.NewPodInfo(pod)
	if err != nil {
		return nil, fmt.Errorf("pod %s: spec.affinity: %w", podName(pod), err)
	}
	return info, nil
}

func defaultPodLevelResources(pod *corev1.Pod) error {
	if pod.Spec.Resources == nil {
		return nil
	}
	var internal core.Pod
	if err := coredefaults.Convert_v1_PodSpec_To_core_PodSpec(&pod.Spec, &internal.Spec, nil); err != nil {
		return err
	}
	podutil.DefaultPodLevelResources(&internal)
	return coredefaults.Convert_core_ResourceRequirements_To_v1_ResourceRequirements(internal.Spec.Resources, pod.Spec.Resources, nil)
}

// mergeLabelKeys adds matchLabelKeys and mismatchLabelKeys to their selectors. The API server's own
// function for this is not exported.
func mergeLabelKeys(pod *corev1.Pod) {
	require := func(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, keys []string) {
		for _, key := range keys {
			if value, ok := pod.Labels[key]; ok && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	for _, terms := range [][]corev1.PodAffinityTerm{
		fwk.GetPodAffinityTerms(pod.Spec.Affinity), fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity), preferredTerms(pod),
	} {
		for _, term := range terms {
			require(term.LabelSelector, metav1.LabelSelectorOpIn, term.MatchLabelKeys)
			require(term.LabelSelector, metav1.LabelSelectorOpNotIn, term.MismatchLabelKeys)
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		require(constraint.LabelSelector, metav1.LabelSelectorOpIn, constraint.MatchLabelKeys)
	}
}
