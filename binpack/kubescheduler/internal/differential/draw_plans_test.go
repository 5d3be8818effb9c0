package differential

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/binpack"
)

// order is the input of one Pack.
type order struct {
	Minor    int
	Objects  binpack.Objects
	Pending  []*corev1.Pod
	Offers   []binpack.Offer
	Limits   corev1.ResourceList
	MaxNodes *int
	Rounds   int
	Shuffle  uint64
}

func readGang(pod *corev1.Pod) string { return pod.Annotations["gang"] }

func (o order) config() binpack.Config {
	return binpack.Config{Limits: o.Limits, MaxNodes: o.MaxNodes, Gang: readGang, Rounds: o.Rounds}
}

func (d *generator) order() order {
	d.uses[requests] = d.uses[requests] || !d.oneIn(4)
	d.healthy = d.oneIn(2)
	if d.healthy {
		d.uses[cordons], d.uses[declaredFeatures] = false, false
		for _, t := range subset(d, spread, podAffinity, podAntiAffinity, spread, attachLimits, ports) {
			d.uses[t] = true
		}
	}
	o := order{Minor: d.minor, Rounds: pick(d, 0, 0, 1, 3), Shuffle: uint64(d.below(256))}
	if !d.oneIn(4) {
		d.cluster()
	}
	for _, pod := range d.objects.Pods {
		if pod.Spec.NodeName == "" && !d.oneIn(4) || d.oneIn(32) {
			o.Pending = append(o.Pending, pod)
		}
	}
	gangs, priorities := d.oneIn(4), d.oneIn(4)
	for range d.between(1, 5) {
		o.Pending = append(o.Pending, d.workload(gangs, priorities)...)
	}
	if d.oneIn(2) {
		d.objects.DaemonSets = some(d, 1, 2, d.daemonSet)
	}
	priced := !d.oneIn(4)
	o.Offers = some(d, pick(d, 2, 1, 2, 0), 5, func() binpack.Offer { return d.offer(priced) })
	if d.oneIn(8) {
		o.MaxNodes = new(len(d.objects.Nodes) + d.between(0, 3))
	}
	if d.oneIn(8) {
		name := pick(d, corev1.ResourceCPU, corev1.ResourceMemory, gpu)
		o.Limits = corev1.ResourceList{name: units(name, 16*(len(d.objects.Nodes)+d.between(0, 5)))}
	}
	o.Objects = d.rest()
	return o
}

// workload draws replicas, which share their claims or have their own as a StatefulSet's do.
func (d *generator) workload(gangs, priorities bool) []*corev1.Pod {
	first := d.candidate()
	if gangs && d.oneIn(2) {
		first.Annotations = map[string]string{"gang": pick(d, "one", "two")}
	}
	pods, ownClaims := []*corev1.Pod{first}, !d.oneIn(4)
	for range pick(d, 0, 1, 2, 2, 3, 5, 8, 15) {
		pod := first.DeepCopy()
		pod.Name = d.name(first.Name + "r")
		pod.UID = types.UID(pod.Name)
		d.ephemeralClaims(pod)
		for _, volume := range pod.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && ownClaims {
				source.ClaimName = d.claimLike(pod.Namespace, source.ClaimName)
			}
		}
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		if priorities && d.oneIn(2) {
			pod.Spec.Priority = new(pick[int32](d, 10, 20, -10))
		}
	}
	return pods
}

// claimLike adds a claim of the same class and size as another, and returns its name.
func (d *generator) claimLike(namespace, name string) string {
	model := findClaim(d.objects.PersistentVolumeClaims, namespace, name)
	if model == nil {
		return name
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: d.name("claim")}, Spec: model.Spec}
	if claim.Spec.VolumeName != "" {
		d.bind(claim)
	}
	d.objects.PersistentVolumeClaims = append(d.objects.PersistentVolumeClaims, claim)
	return claim.Name
}

// daemonPod is small, or it would seldom leave capacity for anything else.
func (d *generator) daemonPod() *corev1.Pod {
	pod := d.pod()
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return findClaimName(pod, volume) != "" })
	pod.Spec.InitContainers, pod.Spec.Resources, pod.Spec.Containers = nil, nil, pod.Spec.Containers[:1]
	return pod
}

func (d *generator) daemonSet() *appsv1.DaemonSet {
	pod := d.daemonPod()
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, CreationTimestamp: pod.CreationTimestamp}, Spec: pod.Spec,
		}},
	}
}

func (d *generator) offer(priced bool) binpack.Offer {
	offer := binpack.Offer{Name: d.name("offer"), Template: d.node(pick(d, nodeNames...))}
	offer.Template.Spec.Unschedulable = offer.Template.Spec.Unschedulable && d.oneIn(4)
	for _, list := range []corev1.ResourceList{offer.Template.Status.Capacity, offer.Template.Status.Allocatable} {
		if _, stated := list[corev1.ResourcePods]; list != nil && !stated {
			list[corev1.ResourcePods] = d.quantity("110")
		}
	}
	if priced {
		offer.Price = new(pick(d, 1, 2, 1.5, 0.7, 3.1, 1, 2.2, 0))
	}
	if d.oneIn(4) {
		offer.MaxNodes = new(pick(d, 1, 2, 3, 0))
	}
	if d.usesClaims() && d.oneIn(2) {
		offer.CSINode = d.csiNode("")
	}
	if d.oneIn(16) {
		offer.StaticPods = []*corev1.Pod{d.daemonPod()}
	}
	return offer
}

// drain is the input of one Relocate.
type drain struct {
	Minor   int
	Objects binpack.Objects
	Node    string
}

func (d *generator) drain() drain {
	d.healthy = true // its pods are running
	nodes := d.cluster()
	node := pick(d, nodes...)
	d.objects.Pods = append(d.objects.Pods, some(d, 1, 4, func() *corev1.Pod { return d.existingPod([]string{node}) })...)
	for _, pod := range d.objects.Pods {
		if d.oneIn(16) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "logs", Controller: new(true)}}
		} else if d.oneIn(32) {
			pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		}
	}
	return drain{Minor: d.minor, Objects: d.rest(), Node: node}
}

// scaling is the input of one Copies.
type scaling struct {
	Minor   int
	Objects binpack.Objects
	Pod     *corev1.Pod
	Limit   int
}

func (d *generator) scaling() scaling {
	d.healthy = d.oneIn(2)
	d.cluster()
	pod := d.candidate()
	if len(d.objects.Pods) > 0 && d.oneIn(4) {
		pod = pick(d, d.objects.Pods...)
	}
	// The reference search grows quickly with the nodes.
	limit := d.between(1, []int{8, 8, 6, 4, 3, 3}[len(d.objects.Nodes)])
	return scaling{Minor: d.minor, Objects: d.rest(), Pod: pod, Limit: limit}
}
