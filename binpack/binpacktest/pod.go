package binpacktest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ParseLabels parses text such as "app=web zone=a".
func ParseLabels(text string) map[string]string {
	parsed := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		switch key {
		case "zone":
			key = corev1.LabelTopologyZone
		case "hostname":
			key = corev1.LabelHostname
		}
		parsed[key] = value
	}
	return parsed
}

// ParseResources parses text such as "cpu=500m memory=2Gi". Of two values for one resource, the last counts.
func ParseResources(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return list
}

// PodOption modifies a pod that a builder creates. Options apply in order.
type PodOption = func(*corev1.Pod)

// NewContainer returns a container called "main" with the given requests.
func NewContainer(requests string) corev1.Container {
	return corev1.Container{Name: "main", Resources: corev1.ResourceRequirements{Requests: ParseResources(requests)}}
}

// NewPod returns a pending pod with one container.
func NewPod(name, requests string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{NewContainer(requests)}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// NewReplicas returns count pods called "<app>-0", "<app>-1" and so on, with the label app=<app>.
func NewReplicas(count int, app, requests string, options ...PodOption) []*corev1.Pod {
	options = slices.Concat([]PodOption{WithLabels("app=" + app)}, options)
	var pods []*corev1.Pod
	for i := range count {
		pods = append(pods, NewPod(app+"-"+strconv.Itoa(i), requests, options...))
	}
	return pods
}

// NewDaemonSet returns a DaemonSet whose template has the labels and spec of NewPod's result.
func NewDaemonSet(name, requests string, options ...PodOption) *appsv1.DaemonSet {
	pod := NewPod(name, requests, options...)
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DaemonSetSpec{Template: template}}
}

// BoundTo sets spec.nodeName.
func BoundTo(nodeName string) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeName = nodeName }
}

// NominatedTo sets status.nominatedNodeName.
func NominatedTo(nodeName string) PodOption {
	return func(pod *corev1.Pod) { pod.Status.NominatedNodeName = nodeName }
}

// OwnedByDaemonSet makes the DaemonSet called name the pod's controller.
func OwnedByDaemonSet(name string) PodOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, Controller: new(true)}}
	}
}

// WithLabels replaces the pod's labels.
func WithLabels(text string) PodOption {
	return func(pod *corev1.Pod) { pod.Labels = ParseLabels(text) }
}

// WithNodeSelector sets spec.nodeSelector to the labels in text.
func WithNodeSelector(text string) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = ParseLabels(text) }
}

// WithPriority sets spec.priority.
func WithPriority(priority int32) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.Priority = new(priority) }
}

// WithToleration adds a toleration for every taint with taintKey.
func WithToleration(taintKey string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: taintKey, Operator: corev1.TolerationOpExists})
	}
}

// WithHostPort adds a TCP host port to the first container. An empty hostIP means all addresses.
func WithHostPort(hostIP string, port int32) PodOption {
	return func(pod *corev1.Pod) {
		container := &pod.Spec.Containers[0]
		container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: port, HostPort: port, HostIP: hostIP})
	}
}

// WithVolumeClaim adds a volume for the PersistentVolumeClaim called claimName. See AddVolume.
func WithVolumeClaim(claimName string) PodOption {
	return func(pod *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claimName, VolumeSource: source})
	}
}

// NewAffinityTerm returns a term that selects the pods with the label app=<app>.
func NewAffinityTerm(app, topologyKey string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{TopologyKey: topologyKey, LabelSelector: newAppSelector(app)}
}

func newAppSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// WithPodAffinity sets the required pod affinity terms.
func WithPodAffinity(terms ...corev1.PodAffinityTerm) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
		pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
}

// WithPodAntiAffinity sets the required pod anti-affinity terms.
func WithPodAntiAffinity(terms ...corev1.PodAffinityTerm) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
}

// WithSpread adds a DoNotSchedule topology spread constraint that counts the pods with the pod's own app
// label. Each of modifiers can set further fields.
func WithSpread(topologyKey string, maxSkew int32, modifiers ...func(*corev1.TopologySpreadConstraint)) PodOption {
	return func(pod *corev1.Pod) {
		constraint := corev1.TopologySpreadConstraint{
			TopologyKey:       topologyKey,
			MaxSkew:           maxSkew,
			WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector:     newAppSelector(pod.Labels["app"]),
		}
		for _, modify := range modifiers {
			modify(&constraint)
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	}
}
