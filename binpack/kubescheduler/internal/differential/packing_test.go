package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// The checks in this file hold for the packings of both Pack and Relocate.

// checkAccounted requires that each pod is either placed or has a cause, once.
func checkAccounted(pods []*corev1.Pod, packing *binpack.Packing) error {
	var listed []*corev1.Pod
	onNode := map[string][]*corev1.Pod{}
	for _, placement := range packing.Placements {
		listed, onNode[placement.Node] = append(listed, placement.Pod), append(onNode[placement.Node], placement.Pod)
	}
	for _, unplaced := range packing.Unplaced {
		listed = append(listed, unplaced.Pod)
		if unplaced.Cause.OK() {
			return fmt.Errorf("pod %s has no cause", formatPodID(unplaced.Pod))
		}
	}
	for _, node := range packing.NewNodes {
		if !samePods(node.Pods, onNode[node.Name]) {
			return fmt.Errorf("the pods of %s are not those placed on it", node.Name)
		}
	}
	if !samePods(listed, pods) {
		return errors.New("not every pod is listed exactly once")
	}
	return nil
}

// samePods takes a second list without repeats.
func samePods(listed, expected []*corev1.Pod) bool {
	return len(listed) == len(expected) && !slices.ContainsFunc(expected, func(pod *corev1.Pod) bool { return !slices.Contains(listed, pod) })
}

// checkUnchanged requires that the cluster still shows the objects, and filters a pod by them.
func checkUnchanged(cluster *binpack.Cluster, objects binpack.Objects, probe *corev1.Pod) error {
	views := slices.Collect(cluster.Nodes())
	for _, view := range views {
		bound := sliceutil.Filter(objects.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == view.Name() && !finished(pod) })
		if view.Node() != findNode(objects.Nodes, view.Name()) || !samePods(slices.Collect(view.Pods()), bound) {
			return fmt.Errorf("node %s has changed", view.Name())
		}
	}
	if len(views) != len(objects.Nodes) {
		return errors.New("the cluster has lost a node")
	}
	r := replay{cluster: cluster, objects: objects}
	return r.runQuery(step{Pods: []*corev1.Pod{probe}}, caseCounts{})
}

// isSkipped reports whether a pod was not pending after all, or waits for its nominated node or a later round.
func isSkipped(unplaced binpack.Unplaced) bool {
	return slices.Contains([]binpack.Reason{binpack.ReasonBound, binpack.ReasonFinished, binpack.ReasonNominated, binpack.ReasonDeferred}, unplaced.Cause.Reason)
}

// checkUnplacedPods carries the packing out, in binpack and in the plugins, and requires that no node
// but a drained one has capacity for a pod that it left pending. It changes the cluster.
func checkUnplacedPods(cluster *binpack.Cluster, objects binpack.Objects, packing *binpack.Packing, drained string, counts caseCounts) error {
	ctx := context.Background()
	objects.Nodes, objects.Pods, objects.CSINodes = slices.Clone(objects.Nodes), slices.Clone(objects.Pods), slices.Clone(objects.CSINodes)
	for _, node := range packing.NewNodes {
		objects.Nodes, objects.Pods = append(objects.Nodes, node.Node()), append(objects.Pods, node.DaemonPods()...)
		objects.ResourceSlices = slices.Concat(objects.ResourceSlices, node.ResourceSlices())
		if csiNode := node.CSINode(); csiNode != nil {
			objects.CSINodes = append(objects.CSINodes, csiNode)
		}
	}
	scheduler, err := kubescheduler.New(ctx, objects, kubescheduler.Config{})
	if err != nil {
		return err
	}
	defer scheduler.Close()
	for _, placement := range packing.Placements {
		if err := scheduler.Place(ctx, placement.Pod, placement.Node); err != nil {
			return fmt.Errorf("Verify accepts what the plain plugins do not: %w", err)
		}
		objects.Pods = append(withoutPod(objects.Pods, placement.Pod), boundTo(placement.Pod, placement.Node))
	}
	if err := cluster.Apply(packing); err != nil {
		return err
	}
	for _, unplaced := range packing.Unplaced {
		if isSkipped(unplaced) || readGang(unplaced.Pod) != "" {
			continue
		}
		for _, node := range withoutNode(objects.Nodes, drained) {
			q := query{objects: objects, pod: unplaced.Pod, node: node.Name}
			q.filterResult, err = cluster.Fits(q.pod, q.node)
			if err != nil {
				return err
			}
			if err := compare(q, scheduler.Fits(ctx, q.pod, q.node), counts); err != nil {
				return fmt.Errorf("after Apply: %w", err)
			}
			if !q.filterResult.OK() || packing.SchedulerVerified { // spare room is no promise to pods that the tight plan left out
				continue
			}
			name := explainUnplacedPod(q, packing, unplaced.Cause)
			if name == "" {
				return fmt.Errorf("pod %s is left pending, though it fits node %s", formatPodID(q.pod), q.node)
			}
			counts["left pending: "+name]++
		}
	}
	return nil
}
