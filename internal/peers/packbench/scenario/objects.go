package scenario

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
)

const (
	gpuResource = "nvidia.com/gpu"
	familyLabel = "family"
)

var (
	zones   = []string{"zone-a", "zone-b", "zone-c"}
	daemons = []struct {
		name string
		request
	}{{"cni", request{milliCPU: 50, mib: 128}}, {"logs", request{milliCPU: 100, mib: 256}}}
)

func (r request) list() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(r.milliCPU), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(r.mib)<<20, resource.BinarySI),
	}
	if r.gpus > 0 {
		list[gpuResource] = count(r.gpus)
	}
	return list
}

func (r request) podSpec() corev1.PodSpec {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app:1", Resources: corev1.ResourceRequirements{Requests: r.list()}}}}
	if r.gpus > 0 {
		spec.Containers[0].Resources.Limits = corev1.ResourceList{gpuResource: count(r.gpus)}
		spec.Tolerations = []corev1.Toleration{{Key: gpuResource, Operator: corev1.TolerationOpExists}}
	}
	return spec
}

// room is what the DaemonSets leave on an empty node.
func (t instanceType) room() request {
	room := t.allocatable
	for _, daemon := range daemons {
		room = room.minus(daemon.request)
	}
	return room
}

func (t instanceType) group(zone string) groupfile.Group {
	name := t.name + "-" + zone
	room := t.allocatable.list()
	room[corev1.ResourcePods] = count(t.maxPods)
	template := &corev1.Node{Status: corev1.NodeStatus{Capacity: room, Allocatable: room}}
	template.Labels = map[string]string{
		"pool": name, familyLabel: t.family, corev1.LabelOSStable: "linux", corev1.LabelArchStable: t.arch,
		corev1.LabelInstanceTypeStable: t.name, corev1.LabelTopologyZone: zone,
	}
	if t.allocatable.gpus > 0 {
		template.Spec.Taints = []corev1.Taint{{Key: gpuResource, Effect: corev1.TaintEffectNoSchedule}}
	}
	return groupfile.Group{Name: name, MaxSize: new(100_000), HourlyPrice: &t.price, NodeSelector: map[string]string{"pool": name}, Template: template}
}

func newNode(name string, group groupfile.Group) *corev1.Node {
	node := group.Template.DeepCopy()
	node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
	node.Name, node.UID, node.Labels[corev1.LabelHostname] = name, types.UID(name), name
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node
}

func appMeta(app, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault, UID: types.UID(name), Labels: map[string]string{"app": app}}
}

func appSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// newPod is pending if node is empty.
func newPod(ownerKind, app string, index int, spec corev1.PodSpec, node string) *corev1.Pod {
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: appMeta(app, fmt.Sprint(app, "-", index)), Spec: spec}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Name: app, UID: types.UID(app), Controller: new(true)}}
	pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if node == "" {
		pod.Status.Phase = corev1.PodPending
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	}
	return pod
}

// halfMayGo is a disruption budget for an app's running pods.
func halfMayGo(app string, pods int) *policyv1.PodDisruptionBudget {
	all, spare := int32(pods), int32(pods+1)/2
	return &policyv1.PodDisruptionBudget{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"},
		ObjectMeta: appMeta(app, app),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: appSelector(app), MaxUnavailable: new(intstr.FromInt32(spare))},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: spare, CurrentHealthy: all, DesiredHealthy: all - spare, ExpectedPods: all},
	}
}

func daemonSets() []*appsv1.DaemonSet {
	var sets []*appsv1.DaemonSet
	for _, daemon := range daemons {
		template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": daemon.name}}, Spec: daemon.podSpec()}
		template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		sets = append(sets, &appsv1.DaemonSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
			ObjectMeta: appMeta(daemon.name, daemon.name),
			Spec:       appsv1.DaemonSetSpec{Selector: appSelector(daemon.name), Template: template},
		})
	}
	return sets
}
