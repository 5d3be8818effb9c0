package differential

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podhelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// query is a pod and a node of a cluster, which binpack rejects and the plugins accept.
type query struct {
	objects      binpack.Objects
	pod          *corev1.Pod
	node         string
	filterResult binpack.FilterResult
}

// difference is a row of docs/upstream.md. Most say that binpack anticipates a change to the
// cluster, so their predicate makes that change and requires that the plugins then reject too.
type difference struct {
	name    string
	reasons []binpack.Reason
	holds   func(query) bool
}

var differences = []difference{
	{"scheduling group", []binpack.Reason{binpack.ReasonUnknown}, func(q query) bool { return q.pod.Spec.SchedulingGroup != nil }},
	{"namespace without an object", []binpack.Reason{binpack.ReasonUnknown}, selectsMissingNamespace},
	{"nominee's anti-affinity", []binpack.Reason{binpack.ReasonPodAntiAffinity}, func(q query) bool {
		return len(listAffinityTerms(q.pod)) == 0 && q.withNominatedPodsBound().isRejectedBy(names.InterPodAffinity)
	}},
	{"nominee's ReadWriteOncePod claim", []binpack.Reason{binpack.ReasonVolumeInUse}, func(q query) bool {
		return q.isAboutClaim() && q.withNominatedPodsBound().isRejectedBy(names.VolumeRestrictions)
	}},
	{"unbound claim in use elsewhere", []binpack.Reason{binpack.ReasonVolumeInUse}, usesUnboundClaimOfOtherNode},
	{"volume made in advance", []binpack.Reason{binpack.ReasonUnknown, binpack.ReasonVolumeNotReady, binpack.ReasonVolumeTopology, binpack.ReasonStorageCapacity}, func(q query) bool {
		return q.withoutUnclaimedVolumes().isRejectedBy(names.VolumeBinding)
	}},
	{"zone label of an ephemeral volume", []binpack.Reason{binpack.ReasonVolumeTopology}, func(q query) bool {
		return q.withPlainClaims().isRejectedBy(names.VolumeZone)
	}},
	{"ReadWriteOncePod claim of an ephemeral volume", []binpack.Reason{binpack.ReasonVolumeInUse}, func(q query) bool {
		return q.isAboutClaim() && q.withNominatedPodsBound().withPlainClaims().isRejectedBy(names.VolumeRestrictions)
	}},
	{"nominee's devices", []binpack.Reason{binpack.ReasonInsufficientDevices, binpack.ReasonDeviceTopology, binpack.ReasonUnknown}, func(q query) bool {
		return len(q.pod.Spec.ResourceClaims) > 0 && slices.ContainsFunc(q.objects.Pods, func(other *corev1.Pod) bool {
			return q.outrankedBy(other) && len(other.Spec.ResourceClaims) > 0
		})
	}},
	{"resource claim named twice", []binpack.Reason{binpack.ReasonDeviceNotReady}, func(q query) bool {
		entries := q.pod.Spec.ResourceClaims
		return len(entries) == 2 && entries[0].ResourceClaimName != nil && reflect.DeepEqual(entries[0].ResourceClaimName, entries[1].ResourceClaimName)
	}},
	{"bound pod without devices", []binpack.Reason{binpack.ReasonUnknown, binpack.ReasonInsufficientDevices}, nodeHasPodWithoutDevices},
	{"driver not registered yet", []binpack.Reason{binpack.ReasonAttachLimit, binpack.ReasonDriverMissing}, func(q query) bool {
		return q.withDriverRegistered().isRejectedBy(names.NodeVolumeLimits)
	}},
}

// explain returns the name of the difference behind a disagreement, or "".
func explain(q query) string {
	for _, known := range differences {
		if slices.Contains(known.reasons, q.filterResult.Reason) && known.holds(q) {
			return known.name
		}
	}
	return ""
}

func (q query) isRejectedBy(plugin string) bool {
	config := kubescheduler.Config{Plugins: []kubescheduler.Plugin{{Name: plugin}}}
	scheduler, err := kubescheduler.New(context.Background(), q.objects, config)
	if err != nil {
		return false
	}
	defer scheduler.Close()
	if plugin != names.DynamicResources {
		q.pod = boundTo(q.pod, q.pod.Spec.NodeName)
		q.pod.Spec.ResourceClaims = nil
	}
	return findRejectingPlugin(scheduler.Fits(context.Background(), q.pod, q.node)) == plugin
}

func (q query) isAboutClaim() bool {
	return findClaim(q.objects.PersistentVolumeClaims, q.pod.Namespace, q.filterResult.Subject) != nil
}

// outrankedBy reports whether the other pod is a nominated pod that the query's pod must leave capacity for.
func (q query) outrankedBy(other *corev1.Pod) bool {
	return other.Spec.NodeName == "" && other.Status.NominatedNodeName == q.node && formatPodID(other) != formatPodID(q.pod) &&
		podhelpers.PodPriority(other) >= podhelpers.PodPriority(q.pod)
}

func (q query) withNominatedPodsBound() query {
	q.objects.Pods = slices.Clone(q.objects.Pods)
	for i, pod := range q.objects.Pods {
		if q.outrankedBy(pod) {
			q.objects.Pods[i] = boundTo(pod, q.node)
		}
	}
	return q
}

func (q query) withPlainClaims() query {
	plain := func(original *corev1.Pod) *corev1.Pod {
		pod := original.DeepCopy()
		for i, volume := range pod.Spec.Volumes {
			if volume.Ephemeral != nil {
				pod.Spec.Volumes[i].VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: findClaimName(pod, volume)}}
			}
		}
		return pod
	}
	q.pod, q.objects.Pods = plain(q.pod), slices.Clone(q.objects.Pods)
	for i, pod := range q.objects.Pods {
		q.objects.Pods[i] = plain(pod)
	}
	return q
}

func (q query) withoutUnclaimedVolumes() query {
	q.objects.PersistentVolumes = sliceutil.Filter(q.objects.PersistentVolumes, func(volume *corev1.PersistentVolume) bool {
		return slices.ContainsFunc(q.objects.PersistentVolumeClaims, func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Spec.VolumeName == volume.Name
		})
	})
	return q
}

// withDriverRegistered gives the node a CSINode. If the driver is not in it, it is added with the
// least limit of any node, or left out when none has one.
func (q query) withDriverRegistered() query {
	registered := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: q.node}}
	var others []*storagev1.CSINode
	var least *storagev1.CSINodeDriver
	for _, csiNode := range q.objects.CSINodes {
		if csiNode.Name == q.node {
			registered = csiNode.DeepCopy()
		} else {
			others = append(others, csiNode)
		}
		for _, driver := range csiNode.Spec.Drivers {
			if driver.Name != q.filterResult.Subject {
				continue
			}
			if csiNode.Name == q.node {
				return q
			}
			if driver.Allocatable != nil && driver.Allocatable.Count != nil && (least == nil || *driver.Allocatable.Count < *least.Allocatable.Count) {
				least = &driver
			}
		}
	}
	if least != nil && q.filterResult.Reason == binpack.ReasonAttachLimit {
		registered.Spec.Drivers = append(registered.Spec.Drivers, *least)
	}
	q.objects.CSINodes = append(others, registered) //nolint:gocritic // others is the new list
	return q
}

func usesUnboundClaimOfOtherNode(q query) bool {
	claim := findClaim(q.objects.PersistentVolumeClaims, q.pod.Namespace, q.filterResult.Subject)
	if claim == nil || claim.Spec.VolumeName != "" {
		return false
	}
	return slices.ContainsFunc(q.objects.Pods, func(other *corev1.Pod) bool {
		elsewhere := other.Spec.NodeName != q.node && findNode(q.objects.Nodes, other.Spec.NodeName) != nil && !finished(other)
		return elsewhere && cmp.Or(other.Namespace, "default") == cmp.Or(claim.Namespace, "default") &&
			slices.ContainsFunc(other.Spec.Volumes, func(volume corev1.Volume) bool { return findClaimName(other, volume) == claim.Name })
	})
}

// selectsMissingNamespace holds if one of the two pods' terms would need the labels of the other's
// namespace, and they were not supplied.
func selectsMissingNamespace(q query) bool {
	needsLabels := func(owner, target *corev1.Pod) bool {
		namespace := cmp.Or(target.Namespace, "default")
		return !slices.ContainsFunc(q.objects.Namespaces, func(n *corev1.Namespace) bool { return n.Name == namespace }) &&
			slices.ContainsFunc(listAffinityTerms(owner), func(term corev1.PodAffinityTerm) bool { return term.NamespaceSelector.Size() > 0 })
	}
	return needsLabels(q.pod, q.pod) || slices.ContainsFunc(q.objects.Pods, func(other *corev1.Pod) bool {
		return needsLabels(q.pod, other) || needsLabels(other, q.pod)
	})
}

// explainUnplacedPod names the difference that keeps a pod off a planned node, though it would fit that
// node once it existed. Binpack is stricter with a template, which may not show all that a node has.
func explainUnplacedPod(q query, packing *binpack.Packing, cause *binpack.Cause) string {
	if !slices.ContainsFunc(packing.NewNodes, func(node binpack.NewNode) bool { return node.Name == q.node }) {
		return ""
	}
	for _, refusal := range cause.Nodes {
		if refusal.Reason == binpack.ReasonVolumeTopology && q.withZoneElsewhere().withPlainClaims().isRejectedBy(names.VolumeZone) {
			return "template without a zone"
		}
		for _, driver := range q.objects.CSIDrivers {
			if refusal.Reason == binpack.ReasonUnknown && strings.Contains(refusal.Subject, driver.Name) && !q.hasLimit(driver.Name) {
				return "attach limit that no CSINode gives"
			}
		}
	}
	return ""
}

// withZoneElsewhere puts the node in a zone that no volume is in, unless it has a zone.
func (q query) withZoneElsewhere() query {
	node := findNode(q.objects.Nodes, q.node).DeepCopy()
	node.Labels[zoneKey] = cmp.Or(node.Labels[zoneKey], "elsewhere")
	q.objects.Nodes = append(withoutNode(q.objects.Nodes, q.node), node)
	return q
}

// hasLimit reports whether the node's CSINode lists the driver, or another's gives a limit for it.
func (q query) hasLimit(name string) bool {
	return slices.ContainsFunc(q.objects.CSINodes, func(csiNode *storagev1.CSINode) bool {
		return slices.ContainsFunc(csiNode.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool {
			limited := driver.Allocatable != nil && driver.Allocatable.Count != nil
			return driver.Name == name && (csiNode.Name == q.node || limited && slices.Contains(nodeNames, csiNode.Name))
		})
	})
}
