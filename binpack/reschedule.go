package binpack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Relocate plans moving the pods of the node called nodeName to the cluster's other nodes. They all fit if
// the packing has no Unplaced. The cluster is unchanged.
//
// It simulates a drain: the node stays, cordoned, and so is still a domain of topology spread. These pods need
// no other node: DaemonSet pods, pods with the annotation cluster-autoscaler.kubernetes.io/daemonset-pod, mirror
// pods, and pods that are being deleted. Whether a pod may be evicted is for the caller to decide.
func (c *Cluster) Relocate(ctx context.Context, nodeName string) (*Packing, error) {
	if err := c.snapshot.Compact(); err != nil {
		return nil, err
	}
	node, err := c.snapshot.RequireNode(nodeName)
	if err != nil {
		return nil, err
	}
	state := placement.New(ctx, c.snapshot, placement.Options{ExcludedNode: node})
	return runPacking(ctx, state, Config{}, func() error {
		var evicted []*corev1.Pod
		for _, pod := range slices.Clone(node.Pods()) {
			if kubeobj.NeedsRescheduling(pod.Object()) {
				evicted = append(evicted, pod.Object())
				c.snapshot.Unbind(pod)
			}
		}
		if err := c.snapshot.Cordon(node); err != nil {
			return err
		}
		return state.ReadPods(evicted, true)
	})
}

// Repack is Pack for running pods: it plans where their replacements go once their nodes are cordoned. Those
// nodes, and the ones named in excludedNodes, take no pods. The cluster is unchanged.
func (c *Cluster) Repack(ctx context.Context, pods []*corev1.Pod, excludedNodes []string, offers []Offer, config Config) (*Packing, error) {
	if err := errors.Join(kubeobj.ValidateNoNil("pods", pods), config.validate(), c.snapshot.Compact()); err != nil {
		return nil, err
	}
	state := c.newState(ctx, config)
	if err := readOffers(state, offers); err != nil {
		return nil, err
	}
	packing, err := runPacking(ctx, state, config, func() error {
		for _, pod := range pods {
			if err := c.evictAndExcludeNode(pod); err != nil {
				return err
			}
		}
		for _, name := range excludedNodes {
			node, err := c.snapshot.RequireNode(name)
			if err != nil {
				return err
			}
			c.snapshot.ExcludeNode(node)
		}
		return state.ReadPods(pods, true)
	})
	if err != nil {
		return nil, err
	}
	packing.excludeEstimates(offers)
	return packing, nil
}

// evictAndExcludeNode unbinds pod, and cordons and excludes its node.
func (c *Cluster) evictAndExcludeNode(pod *corev1.Pod) error {
	id := c.snapshot.PodID(pod)
	podInfo := c.snapshot.FindPod(id)
	if podInfo == nil || podInfo.Node() == nil || podInfo.IsNominated() || !podInfo.Node().IsPresent() {
		return fmt.Errorf("pod %s is on no node of the cluster, or is listed twice", id)
	}
	node := podInfo.Node()
	c.snapshot.Unbind(podInfo)
	if err := c.snapshot.Cordon(node); err != nil {
		return err
	}
	c.snapshot.ExcludeNode(node)
	return nil
}
