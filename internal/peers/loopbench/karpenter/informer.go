package karpenter

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/state/cost"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// An informer applies the simulator's events and the changed NodeClaims to the client's cache and to
// Karpenter's cluster state, as the controllers of its package state/informer do.
type informer struct {
	client    *memoryClient
	lifecycle *lifecycle
	state     *state.Cluster
	cost      *cost.ClusterCost
	events    []simulator.Event
	// changeCount is the number of changes applied so far.
	changeCount int
}

func (i *informer) enqueue(event simulator.Event) { i.events = append(i.events, event) }

// sync launches new NodeClaims and applies all changes since the last call.
func (i *informer) sync(ctx context.Context) error {
	if err := i.lifecycle.launchClaims(ctx); err != nil {
		return err
	}
	for _, event := range i.events {
		if err := i.applyEvent(ctx, event); err != nil {
			return err
		}
	}
	for _, name := range sets.List(i.client.changedClaims) {
		if err := i.applyClaim(ctx, name); err != nil {
			return err
		}
	}
	i.changeCount += len(i.events) + len(i.client.changedClaims)
	i.events = nil
	clear(i.client.changedClaims)
	return nil
}

func (i *informer) applyEvent(ctx context.Context, event simulator.Event) error {
	deleted := event.New == nil
	switch object := cmp.Or(event.New, event.Old).(type) {
	case *corev1.Node:
		return i.applyNode(ctx, object, deleted)
	case *corev1.Pod:
		return i.applyPod(ctx, object, deleted)
	case *appsv1.DaemonSet:
		storeOrDelete(i.client.daemonSets, object, deleted)
	case *policyv1.PodDisruptionBudget:
		storeOrDelete(i.client.budgets, object, deleted)
	}
	return nil
}

func storeOrDelete[T any, P interface {
	*T
	client.Object
}](objects objectSet[T], object P, deleted bool) {
	if deleted {
		delete(objects, client.ObjectKeyFromObject(object))
	} else {
		objects[client.ObjectKeyFromObject(object)] = object
	}
}

func (i *informer) applyNode(ctx context.Context, simulated *corev1.Node, deleted bool) error {
	node, err := i.lifecycle.registerNode(simulated)
	if err != nil {
		return err
	}
	storeOrDelete(i.client.nodes, node, deleted)
	if deleted {
		i.state.DeleteNode(node.Name)
		i.lifecycle.removeClaim(node.Name)
		return nil
	}
	return i.state.UpdateNode(ctx, node)
}

func (i *informer) applyPod(ctx context.Context, simulated *corev1.Pod, deleted bool) error {
	key := client.ObjectKeyFromObject(simulated)
	if deleted {
		i.client.removePod(key)
		i.state.DeletePod(key)
		return nil
	}
	pod := *simulated
	pod.Spec.NodeName = i.lifecycle.claimNames[simulated.Spec.NodeName]
	i.client.storePod(&pod)
	return i.state.UpdatePod(ctx, &pod)
}

func (i *informer) applyClaim(ctx context.Context, name string) error {
	key := client.ObjectKey{Name: name}
	claim, ok := i.client.claims[key]
	if !ok {
		i.state.DeleteNodeClaim(name)
		return i.cost.DeleteNodeClaim(ctx, key)
	}
	i.state.UpdateNodeClaim(claim.DeepCopy())
	// UpdateNodeClaim drops the pods' disruption costs, which the Balanced policy reads. In production
	// the node's next reconciliation restores them, within a minute.
	if node, ok := i.client.nodes[key]; ok {
		if err := i.state.UpdateNode(ctx, node); err != nil {
			return err
		}
	}
	return i.cost.UpdateNodeClaim(ctx, claim)
}
