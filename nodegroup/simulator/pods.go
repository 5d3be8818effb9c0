package simulator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/simulator/internal/scheduler"
)

type pod struct {
	object *corev1.Pod
	class  *scheduler.Class
	// revision is nil for a pod of no workload.
	revision *revision
	// node is set from the scheduler's decision on, which may precede the binding.
	node               *node
	boundAt, startedAt time.Time
	// daemonNodeName is the node for which a DaemonSet created the pod.
	daemonNodeName    string
	budgets           []*budget
	isDaemon, removed bool
}

func (p *pod) isBound() bool       { return p.object.Spec.NodeName != "" }
func (p *pod) isTerminating() bool { return p.object.DeletionTimestamp != nil }
func (p *pod) isReady() bool       { return kubeobj.TrueCondition(p.object, corev1.PodReady) != nil }
func (p *pod) isHealthy() bool     { return p.isReady() && !p.isTerminating() }

func (p *pod) gracePeriod() time.Duration {
	return time.Duration(ptr.Deref(p.object.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
}

func objectKey(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: kubeobj.Namespace(&metav1.ObjectMeta{Namespace: namespace}), Name: name}
}

// Pod returns the pod with the given name, or nil. Here and elsewhere, an empty namespace means "default".
func (c *Cluster) Pod(namespace, name string) *corev1.Pod {
	if p := c.podByName[objectKey(namespace, name)]; p != nil {
		return p.object
	}
	return nil
}

// PendingPods returns the pods that have no node, oldest first.
func (c *Cluster) PendingPods() []*corev1.Pod { return listPodObjects(c.listPendingPods()) }

// CreatePod adds a copy of a pod that no workload manages. If it has a node name, it bypasses the scheduler.
func (c *Cluster) CreatePod(object *corev1.Pod) error {
	if object == nil || object.Name == "" {
		return errors.New("pod: required, with a name")
	}
	_, err := c.admitPod(object.DeepCopy(), nil)
	return err
}

// admitPod validates and stores a pod that a caller made.
func (c *Cluster) admitPod(object *corev1.Pod, owner *revision) (*pod, error) {
	object.Namespace = kubeobj.Namespace(&object.ObjectMeta)
	if c.Pod(object.Namespace, object.Name) != nil {
		return nil, apierrors.NewAlreadyExists(corev1.Resource("pods"), object.Name)
	}
	setDefaultRequests(&object.Spec)
	nodeName := object.Spec.NodeName
	target, err := c.findNode(nodeName)
	if nodeName != "" && err != nil {
		return nil, err
	}
	object.Spec.NodeName, object.DeletionTimestamp = "", nil
	class, err := c.scheduler.NewClass(new(*object))
	if err != nil {
		return nil, fmt.Errorf("pod %q: %w", object.Name, err)
	}
	p := &pod{object: object, class: class, revision: owner}
	c.addPod(p)
	if target != nil {
		c.bindPod(p, target, 0)
	}
	return p, nil
}

// setDefaultRequests makes each container request the resources that it only has a limit for, as the API server does.
func setDefaultRequests(spec *corev1.PodSpec) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for index := range containers {
			resources := &containers[index].Resources
			if len(resources.Limits) > 0 {
				requests := resources.Limits.DeepCopy()
				maps.Copy(requests, resources.Requests)
				resources.Requests = requests
			}
		}
	}
}

// UpdatePod applies edit to a deep copy of the pod and stores it. edit must not change the pod's
// identity, node or deletion timestamp.
func (c *Cluster) UpdatePod(namespace, name string, edit func(*corev1.Pod)) error {
	p, err := c.findPod(namespace, name)
	if err != nil {
		return err
	}
	old, object := p.object, p.object.DeepCopy()
	edit(object)
	sameIdentity := object.Namespace == old.Namespace && object.Name == old.Name && object.UID == old.UID
	if !sameIdentity || object.Spec.NodeName != old.Spec.NodeName || !object.DeletionTimestamp.Equal(old.DeletionTimestamp) {
		return fmt.Errorf("pod %q: namespace, name, uid, deletionTimestamp and nodeName are immutable", name)
	}
	if maps.Equal(object.Labels, old.Labels) && equality.Semantic.DeepEqual(&object.Spec, &old.Spec) {
		c.replacePod(p, object)
		return nil
	}
	class, err := c.scheduler.NewClass(object)
	if err != nil {
		return fmt.Errorf("pod %q: %w", name, err)
	}
	if p.node != nil {
		c.scheduler.RemovePod(p.class, p.node.usage, p.isTerminating())
		c.scheduler.AddPod(class, p.node.usage, p.isTerminating())
	}
	p.class = class
	c.detachBudgets(p)
	c.replacePod(p, object)
	c.attachBudgets(p)
	return nil
}

// DeletePod deletes a pod without consulting a budget. A nil gracePeriod means the pod's own, and
// zero removes the pod at once.
func (c *Cluster) DeletePod(namespace, name string, gracePeriod *time.Duration) error {
	p, err := c.findPod(namespace, name)
	if err != nil {
		return err
	}
	c.deletePod(p, ptr.Deref(gracePeriod, p.gracePeriod()))
	return nil
}

func (c *Cluster) findPod(namespace, name string) (*pod, error) {
	if p := c.podByName[objectKey(namespace, name)]; p != nil {
		return p, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
}

func (c *Cluster) listPods() []*pod {
	if len(c.pods) > len(c.podByName) {
		c.pods = slices.DeleteFunc(c.pods, func(p *pod) bool { return p.removed })
	}
	return c.pods
}

func (c *Cluster) listPendingPods() []*pod {
	c.pendingPods = slices.DeleteFunc(c.pendingPods, func(p *pod) bool { return p.removed || p.isBound() })
	return c.pendingPods
}

func listPodObjects(pods []*pod) []*corev1.Pod {
	objects := make([]*corev1.Pod, len(pods))
	for index, p := range pods {
		objects[index] = p.object
	}
	return objects
}

// addPod stores a new pending pod.
func (c *Cluster) addPod(p *pod) {
	p.object.UID, p.object.CreationTimestamp = c.newUID(), metav1.NewTime(c.now)
	p.object.Status = corev1.PodStatus{Phase: corev1.PodPending}
	p.isDaemon = kubeobj.IsDaemonPod(p.object)
	if len(c.pods) > 2*len(c.podByName) {
		c.listPods() // frees the removed pods if nobody lists
	}
	c.pods, c.pendingPods = append(c.pods, p), append(c.pendingPods, p)
	c.podByName[objectKey(p.object.Namespace, p.object.Name)] = p
	if p.revision != nil {
		p.revision.workload.pods = append(p.revision.workload.pods, p)
	}
	c.attachBudgets(p)
	c.queuePodOwners(p)
	c.publish(Event{New: p.object})
}

func (c *Cluster) replacePod(p *pod, object *corev1.Pod) {
	old := p.object
	p.object = object
	c.queuePodOwners(p)
	c.publish(Event{Old: old, New: object})
}

// removePod removes the pod's object at once.
func (c *Cluster) removePod(p *pod) {
	if !p.isBound() {
		c.meter.recordWait(p, c.now)
	}
	c.unassignPod(p)
	c.queuePodOwners(p)
	c.detachBudgets(p)
	if p.revision != nil {
		p.revision.workload.pods = deleteItem(p.revision.workload.pods, p)
	}
	p.removed = true
	delete(c.podByName, objectKey(p.object.Namespace, p.object.Name))
	c.publish(Event{Old: p.object})
}

// queuePodOwners queues the workload and the budgets whose state depends on the pod.
func (c *Cluster) queuePodOwners(p *pod) {
	if p.revision != nil {
		c.queueWorkload(p.revision.workload)
	}
	for _, b := range p.budgets {
		c.budgetQueue.add(b)
	}
}

func deleteItem[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

// withCondition returns a shallow copy of the pod in which condition replaces the one of its type.
func withCondition(object *corev1.Pod, condition corev1.PodCondition, now time.Time) *corev1.Pod {
	condition.LastTransitionTime = metav1.NewTime(now)
	conditions := append(make([]corev1.PodCondition, 0, len(object.Status.Conditions)+1), condition)
	for _, other := range object.Status.Conditions {
		if other.Type != condition.Type {
			conditions = append(conditions, other)
		}
	}
	object = new(*object)
	object.Status.Conditions = conditions
	return object
}
