package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
)

// Verify replays a packing through the real plugins, over the objects that it was planned for.
//
// It adds all new nodes with their daemon pods, CSINodes and ResourceSlices, takes the pods that
// the packing moves off their old nodes, and then places the pods in the packing's order. The first
// rejection is returned, and wraps a *Refusal. A new node that gets no pod, and a pod that is placed
// twice, are errors too.
//
// For a packing from Relocate, pass the node as the drain leaves it: cordoned, and without the pods
// that fit no node.
func Verify(ctx context.Context, objects binpack.Objects, packing *binpack.Packing, config Config) (err error) {
	if err := validatePacking(packing); err != nil {
		return err
	}
	objects, err = withNewNodes(objects, packing)
	if err != nil {
		return err
	}
	var index podLabelIndex
	s, err := newScheduler(ctx, objects, config, &index)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	pods := make([]*corev1.Pod, len(packing.Placements))
	for i, placement := range packing.Placements {
		pods[i] = placement.Pod
		if entry, ok := s.pods[s.podID(placement.Pod)]; ok && !entry.nominated {
			if err := s.Remove(placement.Pod); err != nil {
				return err
			}
			pods[i], err = s.snapshot.stores.recreate(placement.Pod)
			if err != nil {
				return err
			}
		}
	}
	index.index(s.snapshot)
	for i, placement := range packing.Placements {
		placed, err := s.place(ctx, pods[i], placement.Node)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			refusal.Pod = placement.Pod
		}
		if err != nil {
			return fmt.Errorf("placements[%d]: %w", i, err)
		}
		index.add(placed)
	}
	return nil
}

func validatePacking(packing *binpack.Packing) error {
	if packing == nil {
		return errors.New("packing is nil")
	}
	used := map[string]bool{}
	for i, placement := range packing.Placements {
		if placement.Pod == nil {
			return fmt.Errorf("placements[%d].Pod is nil", i)
		}
		used[placement.Node] = true
	}
	for i, node := range packing.NewNodes {
		if !used[node.Name] {
			return fmt.Errorf("newNodes[%d]: no pod is placed on %s", i, node.Name)
		}
	}
	return nil
}

// withNewNodes returns the objects as they are once the packing's nodes have joined.
func withNewNodes(objects binpack.Objects, packing *binpack.Packing) (binpack.Objects, error) {
	objects.Nodes, objects.Pods, objects.CSINodes = slices.Clip(objects.Nodes), slices.Clip(objects.Pods), slices.Clip(objects.CSINodes)
	objects.ResourceSlices = slices.Clip(objects.ResourceSlices)
	for i, node := range packing.NewNodes {
		object := node.Node()
		if object == nil {
			return objects, fmt.Errorf("newNodes[%d]: not made by binpack.Pack", i)
		}
		objects.Nodes = append(objects.Nodes, object)
		objects.Pods = append(objects.Pods, node.DaemonPods()...)
		objects.ResourceSlices = append(objects.ResourceSlices, node.ResourceSlices()...)
		if csiNode := node.CSINode(); csiNode != nil {
			objects.CSINodes = append(objects.CSINodes, csiNode)
		}
	}
	return objects, nil
}
