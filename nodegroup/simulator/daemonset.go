package simulator

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *Cluster) queueDaemonSets() {
	for _, w := range c.daemonSets {
		c.workloadQueue.add(w)
	}
}

func (c *Cluster) reconcileDaemonSet(w *workload) {
	hasPod := make(map[string]bool, len(w.pods))
	for _, p := range slices.Clone(w.pods) {
		nodeName := cmp.Or(p.object.Spec.NodeName, p.daemonNodeName)
		hasPod[nodeName] = true
		if !p.isBound() && c.nodeByName[nodeName] == nil {
			c.removePod(p)
		}
	}
	current := w.currentRevision()
	for _, n := range c.nodes {
		if !hasPod[n.object.Name] && current.class.MatchesNode(n.object) {
			c.createDaemonPod(current, n)
		}
	}
	c.replaceOutdatedPod(w)
}

// createDaemonPod binds the pod at once if it fits, since it has only one candidate node. Otherwise
// the pod waits for the scheduler.
func (c *Cluster) createDaemonPod(r *revision, n *node) {
	p := newReplica(r, c.generatePodName(r))
	p.daemonNodeName = n.object.Name
	if r.class.FitsCapacity(n.usage) {
		c.addPod(p)
		c.bindPod(p, n, 0)
		return
	}
	p.object.Spec.Affinity = withRequiredNode(p.object.Spec.Affinity, n.object.Name)
	p.class = c.scheduler.PinClass(r.class, n.object.Name)
	c.addPod(p)
}

// withRequiredNode returns a copy of affinity, which may be nil, whose required node affinity names one node.
func withRequiredNode(affinity *corev1.Affinity, nodeName string) *corev1.Affinity {
	affinity = cmp.Or(affinity.DeepCopy(), &corev1.Affinity{})
	requirement := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{nodeName}}
	affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{requirement}}},
	}}
	return affinity
}

// listDaemonTolerations returns the tolerations that the DaemonSet controller adds to its pods.
func listDaemonTolerations() []corev1.Toleration {
	tolerate := func(key string, effect corev1.TaintEffect) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
	}
	return []corev1.Toleration{
		tolerate(corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute),
		tolerate(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute),
		tolerate(corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule),
		tolerate(corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule),
		tolerate(corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule),
		tolerate(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule),
	}
}
