package nodetemplate

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
)

// Sanitize returns a node with only the labels, permanent taints, resources and features of node.
// startupTaints holds the key prefixes of the taints to drop besides status taints.
func Sanitize(node *corev1.Node, startupTaints []string) *corev1.Node {
	template := &corev1.Node{Status: corev1.NodeStatus{
		Capacity:         node.Status.Capacity,
		Allocatable:      node.Status.Allocatable,
		DeclaredFeatures: node.Status.DeclaredFeatures,
	}}
	template.Labels = node.Labels
	template.Spec.Taints = ListPermanentTaints(node, startupTaints)
	return template
}

// FromSamples sanitizes the first of samples, and drops the labels that name it and the labels and
// taints that any other sample lacks.
func FromSamples(samples []*corev1.Node, startupTaints []string) *corev1.Node {
	first, others := samples[0], samples[1:]
	template := Sanitize(first, startupTaints)
	template.Labels = maps.Clone(template.Labels)
	maps.DeleteFunc(template.Labels, func(key, value string) bool {
		return key == corev1.LabelHostname || value == first.Name || !allHaveLabel(others, key, value)
	})
	template.Spec.Taints = slices.DeleteFunc(template.Spec.Taints, func(taint corev1.Taint) bool { return !allHaveTaint(others, &taint) })
	return template
}

func allHaveLabel(nodes []*corev1.Node, key, value string) bool {
	for _, node := range nodes {
		if actual, found := node.Labels[key]; !found || actual != value {
			return false
		}
	}
	return true
}

func allHaveTaint(nodes []*corev1.Node, taint *corev1.Taint) bool {
	for _, node := range nodes {
		if !hasTaint(node, taint) {
			return false
		}
	}
	return true
}

func hasTaint(node *corev1.Node, taint *corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(actual corev1.Taint) bool { return actual.MatchTaint(taint) })
}

// IsUsable reports whether node is not nil and states how many pods it can run.
func IsUsable(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	_, found := kubeobj.Allocatable(node)[corev1.ResourcePods]
	return found
}

// ListStaticPods returns, sorted, those of a node's pods that every node of its group runs and that no
// DaemonSet of its cluster accounts for.
func ListStaticPods(node binpack.NodeView) (staticPods []*corev1.Pod) {
	for pod := range node.Pods() {
		runsOnEveryNode := kubeobj.IsMirrorPod(pod) || kubeobj.IsDaemonPod(pod)
		if !runsOnEveryNode || pod.DeletionTimestamp != nil {
			continue
		}
		if !hasBuiltInDaemonSet(pod) || !node.Cluster().HasDaemonSetOf(pod) {
			staticPods = append(staticPods, pod)
		}
	}
	slices.SortFunc(staticPods, podkey.Compare)
	return staticPods
}

// hasBuiltInDaemonSet is false for a DaemonSet of another API group, which no observation lists.
func hasBuiltInDaemonSet(pod *corev1.Pod) bool {
	if _, found := kubeobj.DaemonSetName(pod); !found {
		return false
	}
	apiGroup, _, hasGroup := strings.Cut(metav1.GetControllerOfNoCopy(pod).APIVersion, "/")
	return !hasGroup || apiGroup == appsv1.GroupName
}
