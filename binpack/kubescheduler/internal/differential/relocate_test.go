package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

func TestRelocationsAreSound(t *testing.T) {
	checkAll(t, 500, (*generator).drain, checkDrain)
}

func checkDrain(d drain, counts caseCounts) error {
	cluster, err := newCluster(d.Objects, d.Minor)
	if err != nil {
		return err
	}
	packing, err := cluster.Relocate(context.Background(), d.Node)
	if err != nil {
		return err
	}
	counts["packings"]++
	counts["placements"] += len(packing.Placements)
	counts["unplaced pods"] += len(packing.Unplaced)
	evicted := sliceutil.Filter(d.Objects.Pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == d.Node && !finished(pod) && pod.DeletionTimestamp == nil && len(pod.OwnerReferences)+len(pod.Annotations) == 0
	})
	if err := errors.Join(checkAccounted(evicted, packing), checkUnchanged(cluster, d.Objects, newReplacement(d.Objects.Pods[0]))); err != nil {
		return err
	}
	if slices.ContainsFunc(packing.Placements, func(p binpack.Placement) bool { return p.Node == d.Node }) {
		return errors.New("a pod goes back to its node")
	}

	objects, node := d.Objects, findNode(d.Objects.Nodes, d.Node).DeepCopy()
	node.Spec.Unschedulable = true
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	objects.Nodes = append(withoutNode(objects.Nodes, d.Node), node)
	for _, unplaced := range packing.Unplaced {
		objects.Pods = withoutPod(objects.Pods, unplaced.Pod)
	}
	if err := kubescheduler.Verify(context.Background(), objects, packing, kubescheduler.Config{}); err != nil {
		return fmt.Errorf("Verify: %w", err)
	}
	return checkRelocation(objects, d, packing, counts)
}

// checkRelocation puts the pods' replacements in their place, and then checks the packing like any other.
func checkRelocation(objects binpack.Objects, d drain, packing *binpack.Packing, counts caseCounts) error {
	replaced := &binpack.Packing{}
	for _, placement := range packing.Placements {
		objects = withNewClaims(objects, placement.Pod)
		objects.Pods = withoutPod(objects.Pods, placement.Pod)
		replaced.Placements = append(replaced.Placements, binpack.Placement{Pod: newReplacement(placement.Pod), Node: placement.Node})
	}
	for _, unplaced := range packing.Unplaced {
		objects = withNewClaims(objects, unplaced.Pod)
		replaced.Unplaced = append(replaced.Unplaced, binpack.Unplaced{Pod: newReplacement(unplaced.Pod), Cause: unplaced.Cause})
	}
	cluster, err := newCluster(objects, d.Minor)
	if err != nil {
		return err
	}
	return checkUnplacedPods(cluster, objects, replaced, d.Node, counts)
}

func newReplacement(pod *corev1.Pod) *corev1.Pod {
	replacement := boundTo(pod, "")
	replacement.DeletionTimestamp, replacement.Status = nil, corev1.PodStatus{}
	return replacement
}

// withNewClaims gives a pod's ephemeral volumes claims from their templates, in place of any others.
func withNewClaims(objects binpack.Objects, pod *corev1.Pod) binpack.Objects {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{Spec: volume.Ephemeral.VolumeClaimTemplate.Spec}
		claim.Namespace, claim.Name, claim.OwnerReferences = pod.Namespace, findClaimName(pod, volume), ownedBy(pod)
		old := findClaim(objects.PersistentVolumeClaims, claim.Namespace, claim.Name)
		others := sliceutil.Filter(objects.PersistentVolumeClaims, func(c *corev1.PersistentVolumeClaim) bool { return c != old })
		objects.PersistentVolumeClaims = slices.Insert(others, 0, claim)
	}
	return objects
}
