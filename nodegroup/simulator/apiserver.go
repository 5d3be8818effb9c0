package simulator

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

var (
	_ actuator.Cluster  = (*Cluster)(nil)
	_ actuator.Observer = (*Cluster)(nil)
)

// Objects returns all nodes, pods and DaemonSets, oldest first, and an empty list of each storage kind.
func (c *Cluster) Objects() binpack.Objects {
	objects := c.listStaticObjects()
	objects.Nodes, objects.Pods = c.listNodeObjects(), listPodObjects(c.listPods())
	return objects
}

// listStaticObjects is Objects without nodes and pods.
func (c *Cluster) listStaticObjects() binpack.Objects {
	daemonSets := make([]*appsv1.DaemonSet, len(c.daemonSets))
	for index, w := range c.daemonSets {
		daemonSets[index] = w.object.(*appsv1.DaemonSet)
	}
	return binpack.Objects{
		DaemonSets:             daemonSets,
		PersistentVolumes:      []*corev1.PersistentVolume{},
		PersistentVolumeClaims: []*corev1.PersistentVolumeClaim{},
		StorageClasses:         []*storagev1.StorageClass{},
		CSINodes:               []*storagev1.CSINode{},
		CSIDrivers:             []*storagev1.CSIDriver{},
		CSIStorageCapacities:   []*storagev1.CSIStorageCapacity{},
		VolumeAttachments:      []*storagev1.VolumeAttachment{},
	}
}

func (c *Cluster) listNodeObjects() []*corev1.Node {
	objects := make([]*corev1.Node, len(c.nodes))
	for index, n := range c.nodes {
		objects[index] = n.object
	}
	return objects
}

// Observe implements [actuator.Observer].
func (c *Cluster) Observe(ctx context.Context) (nodegroup.Observation, error) {
	budgets, err := c.Budgets(ctx, metav1.NamespaceAll)
	return nodegroup.Observation{Objects: c.Objects(), Budgets: budgets}, err
}

// Node implements [actuator.Cluster].
func (c *Cluster) Node(_ context.Context, name string) (*corev1.Node, error) {
	n, err := c.findNode(name)
	if err != nil {
		return nil, err
	}
	return n.object, nil
}

// Nodes implements [actuator.Cluster].
func (c *Cluster) Nodes(context.Context) ([]*corev1.Node, error) { return c.listNodeObjects(), nil }

// Pods implements [actuator.Cluster].
func (c *Cluster) Pods(_ context.Context, nodeName string) ([]*corev1.Pod, error) {
	n := c.nodeByName[nodeName]
	if n == nil {
		return nil, nil
	}
	return listPodObjects(sliceutil.Filter(n.pods, (*pod).isBound)), nil
}

// Budgets implements [actuator.Cluster]. An empty namespace means all of them.
func (c *Cluster) Budgets(_ context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	c.syncBudgets()
	objects := make([]*policyv1.PodDisruptionBudget, 0, len(c.budgets))
	for _, b := range c.budgets {
		if namespace == metav1.NamespaceAll || namespace == b.object.Namespace {
			objects = append(objects, b.object)
		}
	}
	return objects, nil
}

// PatchNode implements [actuator.Cluster]. It writes the labels, annotations and spec of after.
func (c *Cluster) PatchNode(_ context.Context, before, after *corev1.Node) error {
	if before == nil || after == nil {
		return apierrors.NewBadRequest("before and after are required")
	}
	n, err := c.findNode(before.Name)
	if err != nil {
		return err
	}
	if before.ResourceVersion != n.object.ResourceVersion {
		return apierrors.NewConflict(corev1.Resource("nodes"), before.Name, errors.New("the resource version is outdated"))
	}
	object, after := new(*n.object), after.DeepCopy()
	object.Labels, object.Annotations, object.Spec = after.Labels, after.Annotations, after.Spec
	if n.cordonedByUpdate && !object.Spec.Unschedulable {
		n.cordonedByUpdate = false
		c.recordViolation(CordonRemoved, object.Name, nil)
	}
	c.replaceNode(n, object)
	return nil
}

// Evict implements [actuator.Cluster]. It honors the pod's budget, and the UID precondition, grace
// period and dry run of the eviction's options.
func (c *Cluster) Evict(_ context.Context, eviction *policyv1.Eviction) error {
	if eviction == nil {
		return apierrors.NewBadRequest("eviction is required")
	}
	p, err := c.findPod(eviction.Namespace, eviction.Name)
	if err != nil {
		return err
	}
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	if options.Preconditions != nil && ptr.Deref(options.Preconditions.UID, p.object.UID) != p.object.UID {
		return apierrors.NewConflict(corev1.Resource("pods"), eviction.Name, errors.New("the UID differs from the precondition"))
	}
	c.syncBudgets()
	if err := checkBudgets(p); err != nil || len(options.DryRun) > 0 {
		return err
	}
	gracePeriod := p.gracePeriod()
	if options.GracePeriodSeconds != nil {
		gracePeriod = time.Duration(*options.GracePeriodSeconds) * time.Second
	}
	if !p.isTerminating() {
		c.recordEviction(p, gracePeriod)
		condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI"}
		c.replacePod(p, withCondition(p.object, condition, c.now))
	}
	c.deletePod(p, gracePeriod)
	c.syncBudgets()
	return nil
}

// checkBudgets returns the error with which the eviction API rejects the pod, or nil. It shares no
// code with the planner's prediction of that answer, so that a simulation tests the prediction.
func checkBudgets(p *pod) error {
	if len(p.budgets) == 0 || p.isTerminating() || p.object.Status.Phase != corev1.PodRunning {
		return nil
	}
	if len(p.budgets) > 1 {
		return apierrors.NewInternalError(errors.New("more than one PodDisruptionBudget selects the pod"))
	}
	spec, status := p.budgets[0].object.Spec, p.budgets[0].object.Status
	alwaysAllow := ptr.Deref(spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) == policyv1.AlwaysAllow
	budgetIsHealthy := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	if status.DisruptionsAllowed > 0 || !p.isReady() && (alwaysAllow || budgetIsHealthy) {
		return nil
	}
	return apierrors.NewTooManyRequests("the eviction would violate the pod's disruption budget", 0)
}
