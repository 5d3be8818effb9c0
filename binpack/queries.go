package binpack

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/internal/validation"
)

// Fits reports whether kube-scheduler's filters would accept pod on the node called nodeName, in the
// cluster's current state. The pod is treated as pending, so remove it first if it is bound in the cluster.
// Its own nomination does not count against it.
func (c *Cluster) Fits(pod *corev1.Pod, nodeName string) (FilterResult, error) {
	if pod == nil {
		return FilterResult{}, errNilPod
	}
	if err := c.snapshot.Compact(); err != nil {
		return FilterResult{}, err
	}
	node, err := c.snapshot.RequireNode(nodeName)
	if err != nil {
		return FilterResult{}, err
	}
	podInfo := c.snapshot.NewPodInfo(pod)
	constraints, err := c.snapshot.ReadPod(&podInfo, false)
	if err != nil {
		return FilterResult{}, err
	}
	if err := c.snapshot.RequireNamespaces(&constraints, &podInfo); err != nil {
		return FilterResult{}, err
	}
	return newFilterResult(c.snapshot.Filter(&constraints, &podInfo, node)), nil
}

// Copies counts how many more replicas of pod the cluster's nodes would accept, up to limit, which is itself
// capped at MaxPods. The pod may be running: its replicas do not inherit its node. They share its claims,
// but each has its own ephemeral volumes.
func (c *Cluster) Copies(ctx context.Context, pod *corev1.Pod, limit int) (copies int, err error) {
	if pod == nil {
		return 0, errNilPod
	}
	var check validation.Checker
	check.NonNegative(nil, "limit", limit)
	if err := cmp.Or(check.Err(), c.snapshot.Compact()); err != nil {
		return 0, err
	}
	err = c.snapshot.WithRollback(func() (err error) {
		copies, err = placement.CountReplicas(ctx, c.snapshot, pod, min(limit, MaxPods))
		return err
	})
	return copies, err
}

// Requests returns what kube-scheduler would count for pod if it were pending.
func (c *Cluster) Requests(pod *corev1.Pod) (Amounts, error) {
	if pod == nil {
		return Amounts{}, errNilPod
	}
	requests, err := c.snapshot.ComputeRequests(pod)
	if err != nil {
		return Amounts{}, err
	}
	return c.convertRequests(requests), nil
}
