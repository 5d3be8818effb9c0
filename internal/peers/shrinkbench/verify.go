package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// A replay is a cluster in which a plan is being carried out.
//
// Building a scheduler for each drain would take minutes, so one serves until nodes join. It cannot
// drop or cordon a node, and so still has the drained ones, empty. Those can only add spread domains
// without pods, which makes the plugins stricter. The exceptions get a new scheduler: see seesEmptyNodes.
type replay struct {
	objects   binpack.Objects
	scheduler *kubescheduler.Scheduler // nil if there is none for these nodes
}

// verify carries a plan's shrinks out, one drain after another. Each drain must take all of its
// node's workloads, move none for a second time, and pass kube-scheduler's plugins on the cluster as
// it then stands. Each of its disruption budgets must allow an eviction after all those of the earlier
// drains, so only the last drain under a budget evicts in turns.
func verify(ctx context.Context, seen nodegroup.Observation, plan *nodegroup.Plan) (err error) {
	r := &replay{objects: seen.Objects}
	defer func() { err = errors.Join(err, r.closeScheduler()) }()
	r.objects.Nodes, r.objects.Pods = slices.Clone(r.objects.Nodes), slices.Clone(r.objects.Pods)
	evictionCounts := make([]int32, len(seen.Budgets))
	for _, shrink := range plan.Shrinks {
		for _, node := range shrink.NewNodes {
			r.objects.Nodes, r.objects.Pods = append(r.objects.Nodes, node.Node()), append(r.objects.Pods, node.DaemonPods()...)
			if err := r.closeScheduler(); err != nil {
				return err
			}
		}
		for _, departure := range shrink.Nodes {
			if err := r.drain(ctx, departure); err != nil {
				return fmt.Errorf("draining %s: %w", departure.Node, err)
			}
			if err := consumeBudgets(seen.Budgets, evictionCounts, departure); err != nil {
				return err
			}
		}
	}
	return nil
}

// consumeBudgets adds the evictions of departure to evictionCounts, which is parallel to budgets. It
// fails if the earlier evictions have exhausted a budget that departure needs.
func consumeBudgets(budgets []*policyv1.PodDisruptionBudget, evictionCounts []int32, departure nodegroup.NodeToRemove) error {
	for i, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			return err
		}
		isExhausted := evictionCounts[i] >= budget.Status.DisruptionsAllowed
		for _, move := range departure.Moves {
			if move.Pod.Namespace != budget.Namespace || !selector.Matches(labels.Set(move.Pod.Labels)) {
				continue
			}
			if isExhausted {
				return fmt.Errorf("budget %s is overdrawn: it allows no eviction when the drain of %s starts", budget.Name, departure.Node)
			}
			evictionCounts[i]++
		}
	}
	return nil
}

func (r *replay) closeScheduler() error {
	old := r.scheduler
	if r.scheduler = nil; old == nil {
		return nil
	}
	return old.Close()
}

// seesEmptyNodes reports whether the pod's spread could turn on a node that is cordoned or has gone.
func seesEmptyNodes(move binpack.Placement) bool {
	return slices.ContainsFunc(move.Pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && (c.TopologyKey == corev1.LabelHostname || c.MinDomains != nil || c.NodeTaintsPolicy != nil)
	})
}

func (r *replay) find(name string) int {
	return slices.IndexFunc(r.objects.Nodes, func(node *corev1.Node) bool { return node.Name == name })
}

func (r *replay) drain(ctx context.Context, departure nodegroup.NodeToRemove) (err error) {
	objects, at := &r.objects, r.find(departure.Node)
	if at < 0 {
		return errors.New("there is no such node")
	}
	cordoned := objects.Nodes[at].DeepCopy()
	cordoned.Spec.Unschedulable = true
	cordoned.Spec.Taints = append(cordoned.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	objects.Nodes[at] = cordoned
	if r.scheduler == nil || slices.ContainsFunc(departure.Moves, seesEmptyNodes) {
		if err := r.closeScheduler(); err != nil {
			return err
		}
		if r.scheduler, err = kubescheduler.New(ctx, *objects, kubescheduler.Config{}); err != nil {
			return err
		}
	}
	objects.Nodes = slices.Delete(objects.Nodes, at, at+1)
	if err := r.move(ctx, departure); err != nil {
		return err
	}
	objects.Pods = slices.DeleteFunc(objects.Pods, func(pod *corev1.Pod) bool {
		if pod.Spec.NodeName != departure.Node {
			return false
		}
		err = errors.Join(err, r.scheduler.Remove(pod))
		if !kubeobj.IsDaemonPod(pod) {
			err = errors.Join(err, fmt.Errorf("pod %s is left behind", pod.Name))
		}
		return true
	})
	return err
}

// move evicts all of the node's pods, and then places their successors in order.
func (r *replay) move(ctx context.Context, departure nodegroup.NodeToRemove) error {
	for _, move := range departure.Moves {
		if err := r.scheduler.Remove(move.Pod); err != nil {
			return err
		}
	}
	for _, move := range departure.Moves {
		// A pod that has moved is a copy, and so is not found again.
		i := slices.Index(r.objects.Pods, move.Pod)
		if i < 0 || move.Pod.Spec.NodeName != departure.Node {
			return fmt.Errorf("pod %s is not there, or has moved already", move.Pod.Name)
		}
		if r.find(move.Node) < 0 {
			return fmt.Errorf("pod %s goes to %s, which is unschedulable or not there", move.Pod.Name, move.Node)
		}
		successor := unbound(move.Pod)
		if err := r.scheduler.Place(ctx, successor, move.Node); err != nil {
			return err
		}
		successor.Spec.NodeName, r.objects.Pods[i] = move.Node, successor
	}
	return nil
}
