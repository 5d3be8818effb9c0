package differential

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	taintKeys    = []string{"dedicated", "spot"}
	taintValues  = []string{"", "1", "2"}
	taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}
)

func (d *generator) node(name string) *corev1.Node {
	if len(d.objects.Nodes) > 0 && d.oneIn(4) { // binpack shares answers among nodes that differ only in name
		twin := pick(d, d.objects.Nodes...).DeepCopy()
		twin.Name, twin.Labels[hostKey] = name, name
		return twin
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: d.nodeLabels(name)}}
	node.Status.Capacity = d.nodeResources()
	if !d.oneIn(8) { // or it is left for the API server to default
		node.Status.Allocatable = node.Status.Capacity.DeepCopy()
		node.Status.Capacity[corev1.ResourceCPU] = resource.MustParse("8")
	}
	node.Spec.Unschedulable = d.enables(cordons, 2)
	if d.enables(taints, 2) {
		for _, key := range subset(d, taintKeys...) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: pick(d, taintValues...), Effect: pick(d, taintEffects...)})
		}
	}
	for _, feature := range []string{"RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport", "VolumeBindMountOptions"} {
		if d.enables(declaredFeatures, 2) {
			node.Status.DeclaredFeatures = append(node.Status.DeclaredFeatures, feature)
		}
	}
	return node
}

func (d *generator) nodeLabels(name string) map[string]string {
	labels := map[string]string{hostKey: name}
	if d.oneIn(16) {
		// Nothing makes the hostname label unique, equal to the name, or present.
		labels[hostKey] = pick(d, nodeNames...)
		if d.oneIn(2) {
			delete(labels, hostKey)
		}
	}
	if !d.oneIn(16) {
		labels[zoneKey] = pick(d, nodeValues[zoneKey]...)
	}
	for _, key := range []string{rackKey, coresKey} {
		if !d.oneIn(4) {
			labels[key] = pick(d, nodeValues[key]...)
		}
	}
	if d.enables(boundVolumes, 2) {
		labels[corev1.LabelTopologyRegion] = pick(d, "east", "west")
	}
	if d.enables(boundVolumes, 8) {
		labels[corev1.LabelFailureDomainBetaZone] = pick(d, nodeValues[zoneKey]...)
	}
	if zone, ok := labels[zoneKey]; ok && d.enables(boundVolumes, 2) {
		labels[ebsZoneKey] = zone
	}
	return labels
}

func (d *generator) nodeResources() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    d.quantity("4", "2", "1500m", "3"),
		corev1.ResourceMemory: d.quantity("4Gi", "2Gi", "3G", "8Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	if !d.uses[requests] {
		return list
	}
	if d.oneIn(4) {
		list[corev1.ResourcePods] = d.quantity("3", "2", "1", "4")
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceEphemeralStorage, gpu, hugePages} {
		if !d.oneIn(8) {
			list[name] = units(name, pick(d, 8, 4, 2, 0))
		}
	}
	if d.oneIn(64) {
		delete(list, pick(d, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods))
	}
	return list
}

func (d *generator) tolerations(pod *corev1.Pod) {
	pod.Spec.Tolerations = nil
	if d.enables(cordons, 2) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists,
			Effect: pick(d, corev1.TaintEffectNoSchedule, "", corev1.TaintEffectNoExecute),
		})
	}
	if d.enables(taints, 2) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, some(d, 1, 3, d.toleration)...)
	}
}

func (d *generator) toleration() corev1.Toleration {
	toleration := corev1.Toleration{Key: pick(d, taintKeys...), Operator: corev1.TolerationOpExists}
	if d.oneIn(2) {
		toleration.Effect = pick(d, taintEffects...)
	}
	switch {
	case d.oneIn(2):
		toleration.Operator, toleration.Value = pick(d, corev1.TolerationOpEqual, ""), pick(d, taintValues...)
	case d.oneIn(4):
		toleration.Key = ""
	case d.oneIn(8): // behind a feature gate that is off
		toleration.Operator, toleration.Value = pick(d, corev1.TolerationOpGt, corev1.TolerationOpLt), pick(d, "1", "2")
	}
	return toleration
}

func (d *generator) nodeSelection(pod *corev1.Pod) {
	pod.Spec.NodeSelector = nil
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity.NodeAffinity = nil
	}
	if d.enables(nodeSelection, 4) {
		for _, key := range subset(d, zoneKey, rackKey, hostKey) {
			set(&pod.Spec.NodeSelector, key, pick(d, nodeValues[key]...))
		}
	}
	if !d.enables(nodeSelection, 2) {
		return
	}
	affinity := &corev1.NodeAffinity{}
	ensureAffinity(pod).NodeAffinity = affinity
	if d.oneIn(8) {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: d.nodeSelectorTerm()}}
		return
	}
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = d.nodeSelector()
}

func (d *generator) nodeSelector() *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: some(d, 1, 2, d.nodeSelectorTerm)}
}

// nodeSelectorTerm may be empty, and then matches no node.
func (d *generator) nodeSelectorTerm() corev1.NodeSelectorTerm {
	term := corev1.NodeSelectorTerm{}
	for range pick(d, 1, 1, 1, 1, 1, 2, 2, 0) {
		if d.oneIn(8) {
			term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{
				Key: metav1.ObjectNameField, Operator: pick(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn),
				Values: []string{pick(d, nodeNames[:3]...)},
			})
		} else {
			term.MatchExpressions = append(term.MatchExpressions, d.nodeRequirement())
		}
	}
	return term
}

func (d *generator) nodeRequirement() corev1.NodeSelectorRequirement {
	key := pick(d, zoneKey, zoneKey, rackKey, hostKey)
	switch operator := pick(d,
		corev1.NodeSelectorOpIn, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpNotIn,
		corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt,
	); operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		return corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: subset(d, nodeValues[key]...)}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		return corev1.NodeSelectorRequirement{Key: coresKey, Operator: operator, Values: []string{pick(d, "4", "3")}}
	default:
		return corev1.NodeSelectorRequirement{Key: key, Operator: operator}
	}
}

func (d *generator) namespaceObjects() []*corev1.Namespace {
	var drawn []*corev1.Namespace
	for _, name := range namespaces {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if !d.oneIn(4) {
			set(&namespace.Labels, "team", pick(d, teams["team"]...))
		}
		if d.oneIn(2) { // or it is left for the API server to default
			set(&namespace.Labels, corev1.LabelMetadataName, name)
		}
		drawn = append(drawn, namespace)
	}
	if d.oneIn(64) {
		gone := d.below(len(drawn))
		drawn = slices.Delete(drawn, gone, gone+1)
	}
	return drawn
}
