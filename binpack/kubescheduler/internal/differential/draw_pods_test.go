package differential

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
)

// pod draws a pending pod. Half are an earlier pod with at most one aspect drawn again: binpack
// groups equivalent pods, and nearly equal pods are what it might confuse.
func (d *generator) pod() *corev1.Pod {
	aspects := []func(*corev1.Pod){
		d.podLabels, d.containers, d.tolerations, d.nodeSelection, d.podAffinity, d.podAntiAffinity, d.spread, d.priority, d.volumes,
	}
	pod := &corev1.Pod{}
	twin := len(d.pods) > 0 && d.oneIn(2)
	if twin {
		pod = pick(d, d.pods...).DeepCopy()
	}
	pod.Name = d.name("p")
	pod.UID = types.UID(pod.Name)
	if !twin || len(pod.Spec.Volumes) == 0 && d.oneIn(8) {
		pod.Namespace = pick(d, d.namespaces...)
	}
	if twin {
		aspects = some(d, 0, 1, func() func(*corev1.Pod) { return pick(d, aspects...) })
		if d.enables(podShapes, 2) {
			aspects = []func(*corev1.Pod){d.reshape}
		}
	}
	for _, aspect := range aspects {
		aspect(pod)
	}
	d.ephemeralClaims(pod)
	d.pods = append(d.pods, pod.DeepCopy())
	if pod.Spec.Resources == nil && d.oneIn(8) {
		d.store(pod)
	}
	return pod
}

// store merges the pod's label keys into its selectors, as the API server does when it creates the
// pod. The label may have been changed since.
func (d *generator) store(pod *corev1.Pod) {
	revision, labeled := pod.Labels["rev"]
	stored := !pod.CreationTimestamp.IsZero()
	pod.CreationTimestamp = epoch
	if stored || !labeled {
		return
	}
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{revision}})
		}
	}
	for _, term := range listAffinityTerms(pod) {
		merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		merge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
	pod.Labels["rev"] = pick(d, podValues["rev"]...)
}

func listAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	return slices.Concat(fwk.GetPodAffinityTerms(pod.Spec.Affinity), fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity))
}

// existingPod draws a pod that a cluster already knows: bound, nominated, or neither.
func (d *generator) existingPod(nodes []string) *corev1.Pod {
	pod := d.pod()
	d.assignNode(pod, nodes)
	if pod.Spec.NodeName != "" && !d.oneIn(8) { // or the claims' update has not arrived yet
		d.selectNode(pod)
	}
	return pod
}

func (d *generator) assignNode(pod *corev1.Pod, nodes []string) {
	node := pick(d, nodes...)
	if d.oneIn(32) {
		node = pick(d, nodeNames...) // which may not exist
	}
	pod.Spec.NodeName, pod.DeletionTimestamp, pod.Status = "", nil, corev1.PodStatus{Phase: corev1.PodPending}
	if d.enables(nominations, 4) {
		pod.Status.NominatedNodeName = node
		return
	}
	if d.enables(lifecycles, 16) {
		return
	}
	pod.Spec.NodeName, pod.Status.Phase = node, pick(d, corev1.PodRunning, corev1.PodPending, corev1.PodRunning, "")
	if d.enables(nominations, 8) {
		pod.Status.NominatedNodeName = pick(d, nodes...) // stale, since the pod is bound
	}
	if d.enables(lifecycles, 4) {
		pod.DeletionTimestamp = &epoch
	}
	if d.enables(lifecycles, 4) {
		pod.Status.Phase = pick(d, corev1.PodSucceeded, corev1.PodFailed, corev1.PodUnknown)
	}
	if d.enables(resizes, 2) {
		d.resize(pod)
	}
}

// candidate draws a pod to be filtered.
func (d *generator) candidate() *corev1.Pod {
	pod := d.pod()
	if d.enables(nodeSelection, 16) {
		pod.Spec.NodeName = pick(d, nodeNames[:3]...)
	} else if d.enables(lifecycles, 16) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/quota"}}
	}
	if d.faultOneIn(16) {
		pod.UID += "-again" // so the claims of its ephemeral volumes are its predecessor's
	}
	if d.enables(lifecycles, 64) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: new("device")}}
	}
	if d.enables(lifecycles, 256) {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("group")}
	}
	return pod
}

func (d *generator) podLabels(pod *corev1.Pod) {
	pod.Labels = nil
	for _, key := range podKeys {
		if !d.oneIn(4) {
			set(&pod.Labels, key, pick(d, podValues[key]...))
		}
	}
}

func (d *generator) priority(pod *corev1.Pod) {
	pod.Spec.Priority = nil
	if d.enables(nominations, 2) {
		pod.Spec.Priority = new(pick[int32](d, 0, 10, -10, 20))
	}
}

func ensureAffinity(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	return pod.Spec.Affinity
}

func (d *generator) podAffinity(pod *corev1.Pod) {
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity.PodAffinity = nil
	}
	if d.enables(podAffinity, 2) {
		required, preferred := d.affinityTerms(pod)
		ensureAffinity(pod).PodAffinity = &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred,
		}
	}
}

func (d *generator) podAntiAffinity(pod *corev1.Pod) {
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity.PodAntiAffinity = nil
	}
	if d.enables(podAntiAffinity, 2) {
		required, preferred := d.affinityTerms(pod)
		ensureAffinity(pod).PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred,
		}
	}
}

func (d *generator) affinityTerms(pod *corev1.Pod) ([]corev1.PodAffinityTerm, []corev1.WeightedPodAffinityTerm) {
	if d.oneIn(8) {
		return nil, []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: d.affinityTerm(pod)}}
	}
	return some(d, 1, pick(d, 1, 2), func() corev1.PodAffinityTerm { return d.affinityTerm(pod) }), nil
}

func (d *generator) affinityTerm(pod *corev1.Pod) corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{TopologyKey: d.topologyKey(), LabelSelector: d.podSelector(pod)}
	if d.oneIn(4) {
		term.Namespaces = subset(d, namespaces...)
	}
	if d.oneIn(4) {
		term.NamespaceSelector = d.selector(teams, "team", "team", corev1.LabelMetadataName)
	}
	if term.LabelSelector != nil && d.oneIn(4) {
		*pick(d, &term.MatchLabelKeys, &term.MismatchLabelKeys) = []string{"rev"}
	}
	return term
}

func (d *generator) topologyKey() string { return pick(d, hostKey, zoneKey, zoneKey, rackKey, hostKey) }

// podSelector leaves out rev, which the API server allows in matchLabelKeys only then.
func (d *generator) podSelector(owner *corev1.Pod) *metav1.LabelSelector {
	if app, ok := owner.Labels["app"]; ok && d.oneIn(2) {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	}
	return d.selector(podValues, "app", "app", "app", "tier")
}

func (d *generator) spread(pod *corev1.Pod) {
	pod.Spec.TopologySpreadConstraints = nil
	if !d.uses[spread] || d.oneIn(4) {
		return
	}
	for _, key := range subset(d, zoneKey, hostKey, rackKey) {
		constraint := corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: pick[int32](d, 1, 1, 1, 2), WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.podSelector(pod),
		}
		if d.oneIn(8) {
			constraint.WhenUnsatisfiable = corev1.ScheduleAnyway
		} else if d.oneIn(4) {
			constraint.MinDomains = new(pick[int32](d, 2, 3, 4, 1))
		}
		for _, policy := range []**corev1.NodeInclusionPolicy{&constraint.NodeAffinityPolicy, &constraint.NodeTaintsPolicy} {
			if d.oneIn(2) {
				*policy = new(pick(d, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore))
			}
		}
		if constraint.LabelSelector != nil && d.oneIn(4) {
			constraint.MatchLabelKeys = []string{"rev"}
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	}
}

func (d *generator) hostPorts(pod *corev1.Pod) {
	pod.Spec.HostNetwork = d.enables(ports, 4)
	for _, container := range listContainers(pod) {
		if !d.enables(ports, 2) {
			continue
		}
		port := corev1.ContainerPort{
			ContainerPort: pick[int32](d, 80, 443),
			Protocol:      pick(d, "", corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP),
			HostIP:        pick(d, "", "0.0.0.0", "10.0.0.1", "10.0.0.2", "10.0.0.1", "::"),
		}
		if pod.Spec.HostNetwork {
			port.HostPort = pick(d, 0, port.ContainerPort)
		} else if !d.oneIn(4) {
			port.HostPort = pick[int32](d, 80, 443)
		}
		container.Ports = append(container.Ports, port)
	}
}

func (d *generator) neededFeatures(pod *corev1.Pod) {
	pod.Spec.HostUsers = nil
	if d.enables(declaredFeatures, 4) {
		pod.Spec.HostUsers = new(d.oneIn(4))
		hasPorts := slices.ContainsFunc(listContainers(pod), func(c *corev1.Container) bool { return len(c.Ports) > 0 })
		pod.Spec.HostNetwork = pod.Spec.HostNetwork || !hasPorts && !d.oneIn(4)
	}
	if d.enables(declaredFeatures, 4) {
		pick(d, listContainers(pod)...).RestartPolicyRules = []corev1.ContainerRestartRule{{
			Action: pick(d, corev1.ContainerRestartRuleActionRestartAllContainers, corev1.ContainerRestartRuleActionRestart),
		}}
	}
	// An emulated older scheduler would ask for this feature, which the real one does not know.
	if d.minor >= 37 && d.enables(declaredFeatures, 4) {
		pick(d, listContainers(pod)...).VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/tmp", BindMountOptions: []string{"noexec"}}}
	}
}
