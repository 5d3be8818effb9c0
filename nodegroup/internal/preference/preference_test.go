package preference

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/autoscale/autoscale/binpack"
)

func newPod(namespace, name, revision string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": "web", "revision": revision}}}
}

func addAntiAffinity(pod *corev1.Pod, edit func(*corev1.PodAffinityTerm)) *corev1.Pod {
	term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}}
	edit(&term)
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
	}}
	return pod
}

func TestIndex_LocatesSelectedPods(t *testing.T) {
	terminating := newPod("", "terminating", "1")
	terminating.DeletionTimestamp = &metav1.Time{}
	pods := []*corev1.Pod{newPod("default", "same", "1"), newPod("", "newer", "2"), newPod("other", "foreign", "1"), terminating}
	for _, pod := range pods {
		pod.Spec.NodeName = "a"
	}
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	cluster, err := binpack.NewCluster(binpack.Objects{Nodes: nodes, Pods: pods}, binpack.ClusterConfig{})
	require.NoError(t, err)
	index := NewIndex(cluster)
	require.NoError(t, cluster.Place(pods[0], "b"))

	for name, test := range map[string]struct {
		edit     func(*corev1.PodAffinityTerm)
		expected []string
	}{
		"own namespace":     {func(*corev1.PodAffinityTerm) {}, []string{"same on b", "newer on a"}},
		"matchLabelKeys":    {func(term *corev1.PodAffinityTerm) { term.MatchLabelKeys = []string{"revision"} }, []string{"same on b"}},
		"mismatchLabelKeys": {func(term *corev1.PodAffinityTerm) { term.MismatchLabelKeys = []string{"revision"} }, []string{"newer on a"}},
		"listed namespace":  {func(term *corev1.PodAffinityTerm) { term.Namespaces = []string{"other"} }, []string{"foreign on a"}},
		"all namespaces": {
			func(term *corev1.PodAffinityTerm) { term.NamespaceSelector = &metav1.LabelSelector{} },
			[]string{"same on b", "newer on a", "foreign on a"},
		},
	} {
		terms := new(Parser).ListPreferences(addAntiAffinity(newPod("", "web", "1"), test.edit))
		require.Len(t, terms, 1, name)
		var located []string
		for pod, node := range index.LocatePods(terms[0]) {
			located = append(located, pod.Name+" on "+node.Name())
		}
		assert.ElementsMatch(t, test.expected, located, name)
	}
}

func TestParser_SkipsUnusableTerms(t *testing.T) {
	for name, edit := range map[string]func(*corev1.PodAffinityTerm){
		"no topology key":    func(term *corev1.PodAffinityTerm) { term.TopologyKey = "" },
		"no selector":        func(term *corev1.PodAffinityTerm) { term.LabelSelector = nil },
		"invalid selector":   func(term *corev1.PodAffinityTerm) { term.LabelSelector.MatchLabels["app"] = "not a value" },
		"namespace selector": func(term *corev1.PodAffinityTerm) { term.NamespaceSelector = term.LabelSelector },
	} {
		assert.Empty(t, new(Parser).ListPreferences(addAntiAffinity(newPod("", "web", "1"), edit)), name)
	}
}

func TestRequire_KeepsRequiredNodeAffinity(t *testing.T) {
	requireLabel := func(key string) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpExists}}}
	}
	pod := newPod("", "web", "1")
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{requireLabel("required"), {}}},
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 1, Preference: requireLabel("second")}, {Weight: 2, Preference: requireLabel("first")},
		},
	}}
	before := pod.DeepCopy()
	copies := Require([]*corev1.Pod{pod}, new(Parser).ListPreferences)
	assert.Equal(t, before, pod)
	assert.Same(t, pod, copies.FindOriginal(copies.Pods[0]))

	for keys, expected := range map[[2]string]bool{{"required", "first"}: true, {"required", "second"}: false, {"first", "second"}: false} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{keys[0]: "", keys[1]: ""}}}
		matches, err := nodeaffinity.GetRequiredNodeAffinity(copies.Pods[0]).Match(node)
		require.NoError(t, err)
		assert.Equal(t, expected, matches, keys)
	}
}
