package main

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// lacks reports whether the dump has neither an object nor a typed list of a kind, such as "DaemonSet.apps".
func (d *dump) lacks(kind string) bool {
	_, found := d.counts[schema.ParseGroupKind(kind)]
	return !found
}

// requireKinds fails if the plan depends on a kind that the dump's other objects show was left out.
func (d *dump) requireKinds(groups []group) error {
	pending := len(d.pending) > 0
	volumes := slices.ContainsFunc(d.pending, usesClaim)
	// Where every group has a node, the pods on it stand in for the DaemonSets.
	emptyGroup := slices.ContainsFunc(groups, func(g group) bool { return len(g.members) == 0 })
	for _, check := range []struct {
		kind    string
		matters bool
		shown   func() bool
		sign    string
	}{
		{"Pod", true, func() bool { return len(d.Nodes) == 0 || d.daemonsRun() }, "there is nothing to plan for"},
		{"Node", pending, func() bool { return len(d.bound) > 0 }, "pods run on some"},
		{"DaemonSet.apps", pending && emptyGroup, func() bool { return len(d.daemonSetsWithPods()) > 0 }, "pods belong to some, and a group has no node to copy them from"},
		{"DaemonSet.apps", d.consolidate, func() bool { return len(d.daemonSetsWithPods()) > 0 }, "pods belong to some, which a replacement would run too"},
		{"RuntimeClass.node.k8s.io", pending, func() bool { return d.anyIdleDaemonSet(namesRuntimeClass) }, "a DaemonSet without pods names one"},
		{"LimitRange", pending, func() bool { return d.anyIdleDaemonSet(d.getsDefaults) }, "one sets requests in the namespace of a DaemonSet without pods"},
		{"PersistentVolumeClaim", volumes, func() bool { return slices.ContainsFunc(d.bound, usesClaim) }, "running and pending pods use some"},
		{"PersistentVolume", volumes, func() bool { return slices.ContainsFunc(d.PersistentVolumeClaims, isBound) }, "claims are bound to some"},
		{"CSINode.storage.k8s.io", volumes, func() bool { return slices.ContainsFunc(d.Nodes, runsCSIDriver) }, "nodes run CSI drivers, which limit their volumes"},
		{"CSIDriver.storage.k8s.io", volumes, func() bool { return len(d.CSIStorageCapacities) > 0 }, "one reports its capacity"},
		{"VolumeAttachment.storage.k8s.io", volumes, func() bool { return slices.ContainsFunc(d.Nodes, hasCSIVolume) }, "nodes have volumes attached"},
	} {
		if check.matters && d.lacks(check.kind) && check.shown() {
			return fmt.Errorf("%s: no %s objects: %s. Get all that a plan needs with: %s", d.name, check.kind, check.sign, kubectlGet)
		}
	}
	if (pending || len(d.Nodes) > 0) && len(d.bound) == 0 && d.daemonsRun() {
		return fmt.Errorf("%s: no running Pod objects: DaemonSets report some, and they take up room. Get all that a plan needs with: %s", d.name, kubectlGet)
	}
	return nil
}

// noteDoubts names what the dump may have left out, where the plan holds even so.
func (d *dump) noteDoubts(p *cli.Program, groups []group, plan *nodegroup.Plan) {
	packing := plan.Packing
	var kinds []string
	for _, unplaced := range packing.Unplaced {
		switch unplaced.Cause.Reason {
		case binpack.ReasonVolumeNotReady:
			kinds = append(kinds, "PersistentVolumeClaim", "PersistentVolume", "StorageClass.storage.k8s.io")
		case binpack.ReasonStorageCapacity:
			kinds = append(kinds, "CSIStorageCapacity.storage.k8s.io")
		case binpack.ReasonUnknown:
			kinds = append(kinds, "Namespace")
		}
	}
	slices.Sort(kinds)
	if kinds = slices.DeleteFunc(slices.Compact(kinds), func(kind string) bool { return !d.lacks(kind) }); len(kinds) > 0 {
		p.Notef("Pods may be unplaced only because %s has no %s objects. Get all that a plan needs with: %s", d.name, strings.Join(kinds, " or "), kubectlGet)
	}
	kinds = slices.DeleteFunc([]string{"Pod", "PodDisruptionBudget.policy", "PersistentVolume"}, func(kind string) bool { return !d.lacks(kind) })
	if len(kinds) > 0 && len(plan.Shrinks) > 0 {
		p.Notef("The removals hold only if the cluster, like %s, has no %s objects.", d.name, strings.Join(kinds, " or "))
	}
	if len(groups) == 0 && len(packing.Unplaced) > 0 {
		p.Notef("There is no node group to grow. Label the nodes with their pool or instance type, or list groups with -groups.")
	}
}

// daemonsRun reports whether DaemonSets have pods on nodes. Their status counts a pod as scheduled once
// it is made for a node, even while it is pending.
func (d *dump) daemonsRun() bool {
	pending := map[string]int32{}
	for _, pod := range d.pending {
		pending[daemonSetKey(pod)]++
	}
	return slices.ContainsFunc(d.DaemonSets, func(set *appsv1.DaemonSet) bool {
		return set.Status.NumberReady > 0 || set.Status.CurrentNumberScheduled > pending[kubeobj.NamespacedName(&set.ObjectMeta)]
	})
}

func (d *dump) daemonSetsWithPods() map[string]bool {
	names := map[string]bool{}
	for _, pod := range d.bound {
		if name := daemonSetKey(pod); name != "" {
			names[name] = true
		}
	}
	return names
}

// anyIdleDaemonSet looks at those without pods. The others' pods show what admission added to them.
func (d *dump) anyIdleDaemonSet(test func(*appsv1.DaemonSet) bool) bool {
	active := d.daemonSetsWithPods()
	return slices.ContainsFunc(d.DaemonSets, func(set *appsv1.DaemonSet) bool { return !active[kubeobj.NamespacedName(&set.ObjectMeta)] && test(set) })
}

func namesRuntimeClass(set *appsv1.DaemonSet) bool {
	return set.Spec.Template.Spec.RuntimeClassName != nil
}

func (d *dump) getsDefaults(set *appsv1.DaemonSet) bool {
	return slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool {
		return kubeobj.SameNamespace(&pod.ObjectMeta, &set.ObjectMeta) && pod.Annotations["kubernetes.io/limit-ranger"] != ""
	})
}

func usesClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound
}

func runsCSIDriver(node *corev1.Node) bool {
	return node.Annotations["csi.volume.kubernetes.io/nodeid"] != ""
}

func hasCSIVolume(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return strings.HasPrefix(string(v.Name), "kubernetes.io/csi/") })
}
