// Package drain simulates draining a node: it reschedules the node's pods onto a list of destination nodes.
//
// Unlike a packing, a successful drain stays in the snapshot, so that consecutive drains add up. A scale-down
// search runs thousands of them, so each pod takes the best of a small sample of nodes, with no solver.
package drain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// maxAttempts bounds the pod orders that are tried for one node.
const maxAttempts = 4

// Move is the rescheduling of Pod onto the node called Node.
type Move struct {
	Pod  *corev1.Pod
	Node string
}

// Failure names a Pod that no destination accepts.
type Failure struct {
	Pod       *corev1.Pod
	Diagnosis *snapshot.Diagnosis
}

// evictedPod is a pod that needs another node.
type evictedPod struct {
	snapshot.Constraints // of replacement
	original             *snapshot.PodInfo
	replacement          snapshot.PodInfo
	size                 cpuAndMemory       // its requests, normalized
	hint                 *snapshot.NodeInfo // the node to try first, or nil
}

// Drain cordons the node called nodeName, and moves pods from it to the destinations. hints, which may be nil,
// names a node to try first for a pod. The moves are in an order that the filters accept. On a failure or an
// error, the snapshot is unchanged.
func (d *Destinations) Drain(nodeName string, pods []*corev1.Pod, hints map[*corev1.Pod]string) (moves []Move, failure *Failure, err error) {
	source, err := d.snapshot.RequireNode(nodeName)
	if err != nil {
		return nil, nil, err
	}
	evicted, err := d.readPods(source, pods, hints)
	if err != nil {
		return nil, nil, err
	}
	transaction, succeeded := d.snapshot.Begin(), false
	defer func() { // deferred, so that a custom filter's panic also rolls back
		if succeeded {
			err = d.snapshot.Commit(transaction)
		} else {
			err = errors.Join(err, d.snapshot.Rollback(transaction))
		}
	}()
	for _, pod := range evicted {
		d.snapshot.Unbind(pod.original)
	}
	if err := d.snapshot.Cordon(source); err != nil {
		return nil, nil, err
	}
	moves, failure = d.rescheduleWithRetries(source, evicted)
	succeeded = failure == nil
	return moves, failure, nil
}

// readPods parses the replacements of pods, which must be bound to source, and returns them largest first.
func (d *Destinations) readPods(source *snapshot.NodeInfo, pods []*corev1.Pod, hints map[*corev1.Pod]string) ([]*evictedPod, error) {
	if err := kubeobj.ValidateNoNil("pods", pods); err != nil {
		return nil, err
	}
	slab, evicted := make([]evictedPod, len(pods)), make([]*evictedPod, len(pods))
	for i, object := range pods {
		pod := &slab[i]
		evicted[i] = pod
		pod.replacement = d.snapshot.NewPodInfo(object)
		pod.original = d.snapshot.FindPod(pod.replacement.ID())
		if pod.original == nil || pod.original.Node() != source || pod.original.IsNominated() || slices.Contains(pods[:i], object) {
			return nil, fmt.Errorf("pod %s is not on node %s, or is listed twice", pod.replacement.ID(), source.Name())
		}
		constraints, err := d.snapshot.ReadPod(&pod.replacement, true)
		if err != nil {
			return nil, err
		}
		pod.Constraints = constraints
		pod.size = d.normalize(pod.Requests().Get(resources.CPU), pod.Requests().Get(resources.Memory))
		pod.hint, _ = d.snapshot.FindNode(hints[object])
	}
	for _, pod := range evicted {
		if err := d.snapshot.RequireNamespaces(&pod.Constraints, &pod.replacement); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(evicted, func(a, b *evictedPod) int {
		return cmp.Or(cmp.Compare(b.size.sum(), a.size.sum()), a.original.ID().Compare(b.original.ID()))
	})
	return evicted, nil
}

// rescheduleWithRetries binds all of pods or none. After a failed attempt, the pod that failed goes first, and
// every pod takes the tightest fit.
func (d *Destinations) rescheduleWithRetries(source *snapshot.NodeInfo, pods []*evictedPod) ([]Move, *Failure) {
	savepoint, usedCountBefore := d.snapshot.Savepoint(), len(d.usedFallback)
	strategy := balanceResources
	for attempt := 1; ; attempt++ {
		moves, failed := d.reschedule(pods, strategy)
		if failed == nil {
			if newlyUsed := d.usedFallback[usedCountBefore:]; len(newlyUsed) > 0 {
				d.unusedFallback = slices.DeleteFunc(d.unusedFallback, func(node *snapshot.NodeInfo) bool { return slices.Contains(newlyUsed, node) })
			}
			return moves, nil
		}
		d.usedFallback = d.usedFallback[:usedCountBefore]
		retryIsUseless := len(moves) == 0 || failed == pods[0] && attempt > 1
		if retryIsUseless || attempt == maxAttempts {
			failure := &Failure{failed.replacement.Object(), d.diagnose(failed, source)}
			d.snapshot.RollbackTo(savepoint)
			return nil, failure
		}
		d.snapshot.RollbackTo(savepoint)
		copy(pods[1:], pods[:slices.Index(pods, failed)])
		pods[0] = failed
		strategy = tightestFit
	}
}

// reschedule binds pods in order, until one has no destination. It returns that pod, or nil.
func (d *Destinations) reschedule(pods []*evictedPod, strategy fitStrategy) (moves []Move, failed *evictedPod) {
	moves = make([]Move, 0, len(pods))
	for len(pods) > 0 {
		var retries []*evictedPod
		for _, pod := range pods {
			switch node := d.findDestination(pod, strategy); {
			case node != nil:
				d.snapshot.BindReplacement(pod.original, &pod.replacement, node)
				moves = append(moves, Move{pod.replacement.Object(), node.Name()})
			case pod.DependsOnOtherPods():
				retries = append(retries, pod)
			default:
				return moves, pod
			}
		}
		if len(retries) == len(pods) {
			return moves, retries[0]
		}
		pods = retries
	}
	return moves, nil
}
