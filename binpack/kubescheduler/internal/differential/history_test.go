package differential

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// history is a cluster, and what then happens to it.
type history struct {
	Minor   int // of the Kubernetes version
	Objects binpack.Objects
	Steps   []step
}

type action string

const (
	ask        action = "Fits"
	addNode    action = "AddNode"
	removeNode action = "RemoveNode"
	addPod     action = "AddPod"
	removePod  action = "RemovePod"
	place      action = "Place"
	refresh    action = "Refresh"
	mark       action = "Mark"
	rollback   action = "Rollback"
	commit     action = "Commit"
)

type step struct {
	Action   action
	Pods     []*corev1.Pod
	Node     *corev1.Node
	NodeName string
	Objects  binpack.Objects
	Depth    int // how many newer marks a Rollback or Commit ends as well
}

// cluster draws nodes and pods. Call d.rest once all pods have been drawn.
func (d *generator) cluster() (nodes []string) {
	nodes = nodeNames[:pick(d, 1, 2, 2, 3, 3, 3, 4, 5)]
	for _, name := range nodes {
		d.objects.Nodes = append(d.objects.Nodes, d.node(name))
	}
	d.objects.Pods = some(d, 0, d.maxPodsPerNode*len(nodes)+1, func() *corev1.Pod { return d.existingPod(nodes) })
	return nodes
}

// rest draws the kinds that pods refer to, and returns all objects with every kind supplied.
func (d *generator) rest() binpack.Objects {
	o := &d.objects
	o.Namespaces, o.StorageClasses, o.CSIDrivers = d.namespaceObjects(), d.storageClasses(), d.csiDrivers()
	o.CSINodes, o.CSIStorageCapacities, o.VolumeAttachments = d.csiNodes(), d.capacities(), d.attachments()
	o.PersistentVolumeClaims, o.PersistentVolumes = binpack.Supplied(o.PersistentVolumeClaims), binpack.Supplied(o.PersistentVolumes)
	o.DaemonSets = binpack.Supplied(o.DaemonSets)
	return *o
}

func (d *generator) history() history {
	nodes := d.cluster()
	candidates := some(d, 2, 4, d.candidate)
	for _, pod := range d.objects.Pods {
		if pod.Spec.NodeName == "" {
			candidates = append(candidates, pod)
		}
	}
	if !d.oneIn(2) {
		return history{Minor: d.minor, Objects: d.rest(), Steps: []step{{Action: ask, Pods: candidates}}}
	}
	pods := append(some(d, 1, 3, d.pod), d.objects.Pods...)
	h := history{Minor: d.minor, Objects: d.rest()}
	for range d.between(1, 3) {
		// Asking about only some pods leaves others' counters to be built from a changed cluster.
		h.Steps = append(h.Steps, step{Action: ask, Pods: subset(d, candidates...)})
		h.Steps = append(h.Steps, some(d, 1, 6, func() step { return d.change(nodes, pods) })...)
	}
	h.Steps = append(h.Steps, step{Action: ask, Pods: candidates})
	return h
}

func (d *generator) change(nodes []string, pods []*corev1.Pod) step {
	s := step{Action: pick(d,
		addPod, addPod, addPod, removePod, removePod, place, addNode, addNode, removeNode, refresh, refresh, mark, mark, rollback, rollback, commit)}
	switch s.Action {
	case addPod:
		pod := pick(d, pods...).DeepCopy()
		d.assignNode(pod, nodes)
		if pod.CreationTimestamp.IsZero() && d.oneIn(4) {
			d.podLabels(pod)
		}
		s.Pods = []*corev1.Pod{pod}
	case removePod, place:
		s.Pods, s.NodeName = []*corev1.Pod{pick(d, pods...)}, pick(d, nodes...)
	case addNode:
		s.Node = d.node(pick(d, nodeNames[:min(len(nodes)+1, len(nodeNames))]...))
	case removeNode:
		s.NodeName = pick(d, nodes...)
	case refresh:
		s.Objects = d.newerObjects(nodes, pods)
	case rollback, commit:
		s.Depth = pick(d, 0, 0, 0, 1)
	}
	return s
}

func (d *generator) newerObjects(nodes []string, pods []*corev1.Pod) (newer binpack.Objects) {
	for _, draw := range subset(d,
		func() { newer.Namespaces = d.namespaceObjects() },
		func() { newer.StorageClasses = d.storageClasses() },
		func() { newer.CSIDrivers = d.csiDrivers() },
		func() { newer.CSINodes = d.csiNodes() },
		func() { newer.CSIStorageCapacities = d.capacities() },
		func() { newer.VolumeAttachments = d.attachments() },
		func() { newer.Pods = subset(d, pods...) },
		func() {
			for _, name := range subset(d, nodes...) {
				newer.Nodes = append(newer.Nodes, d.node(name))
			}
		},
		func() {
			for _, old := range d.objects.PersistentVolumeClaims {
				claim := d.claim(old.Namespace, old.Name)
				claim.OwnerReferences = old.OwnerReferences
				newer.PersistentVolumeClaims = append(newer.PersistentVolumeClaims, claim)
			}
			newer.PersistentVolumes = d.objects.PersistentVolumes
		},
	) {
		draw()
	}
	return newer
}

// replay applies changes both to a cluster and to plain lists of objects.
type replay struct {
	cluster *binpack.Cluster
	objects binpack.Objects // its slices are replaced, never changed
	marks   []binpack.Mark
	saved   []binpack.Objects
}

func (r *replay) apply(s step) error {
	switch s.Action {
	case addNode:
		r.objects.Nodes = append(withoutNode(r.objects.Nodes, s.Node.Name), s.Node)
		return r.cluster.AddNode(s.Node)
	case removeNode:
		r.objects.Nodes = withoutNode(r.objects.Nodes, s.NodeName)
		r.cluster.RemoveNode(s.NodeName)
	case addPod:
		r.objects.Pods = append(withoutPod(r.objects.Pods, s.Pods[0]), s.Pods[0])
		return r.cluster.AddPod(s.Pods[0])
	case removePod:
		r.objects.Pods = withoutPod(r.objects.Pods, s.Pods[0])
		r.cluster.RemovePod(s.Pods[0])
	case place:
		if findNode(r.objects.Nodes, s.NodeName) != nil && !finished(s.Pods[0]) {
			r.objects.Pods = append(withoutPod(r.objects.Pods, s.Pods[0]), boundTo(s.Pods[0], s.NodeName))
			return r.cluster.Place(s.Pods[0], s.NodeName)
		}
	case refresh:
		if len(r.marks) == 0 {
			overlay(&r.objects, s.Objects)
			return r.cluster.Refresh(s.Objects)
		}
	case mark:
		r.marks, r.saved = append(r.marks, r.cluster.Mark()), append(r.saved, r.objects)
	case rollback, commit:
		return r.endMark(s)
	default:
		return fmt.Errorf("%s is not a change", s.Action)
	}
	return nil
}

func (r *replay) endMark(s step) error {
	if len(r.marks) == 0 {
		return nil
	}
	at := max(0, len(r.marks)-1-s.Depth)
	ended, saved := r.marks[at], r.saved[at]
	r.marks, r.saved = r.marks[:at], r.saved[:at]
	if s.Action == commit {
		return r.cluster.Commit(ended)
	}
	r.objects = saved
	return r.cluster.Rollback(ended)
}

func overlay(objects *binpack.Objects, newer binpack.Objects) {
	all, supplied := reflect.ValueOf(objects).Elem(), reflect.ValueOf(newer)
	for i := range all.NumField() {
		if !supplied.Field(i).IsNil() {
			all.Field(i).Set(supplied.Field(i))
		}
	}
}

func formatPodID(pod *corev1.Pod) string { return cmp.Or(pod.Namespace, "default") + "/" + pod.Name }

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func boundTo(pod *corev1.Pod, node string) *corev1.Pod {
	bound := *pod
	bound.Spec.NodeName = node
	return &bound
}

func findNode(nodes []*corev1.Node, name string) *corev1.Node {
	if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

func withoutNode(nodes []*corev1.Node, name string) []*corev1.Node {
	return sliceutil.Filter(nodes, func(node *corev1.Node) bool { return node.Name != name })
}

func withoutPod(pods []*corev1.Pod, gone *corev1.Pod) []*corev1.Pod {
	return sliceutil.Filter(pods, func(pod *corev1.Pod) bool { return formatPodID(pod) != formatPodID(gone) })
}
