package karpenter

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/karpenter/pkg/controllers/pod/deletioncost"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/autoscale/autoscale/internal/peers/karpentercloud"
)

// deletionCostInterval is the controller's unexported reconcileInterval.
const deletionCostInterval = time.Minute

// A deletionCostLoop runs the pod deletion cost controller.
type deletionCostLoop struct {
	clock     *tickClock
	client    *memoryClient
	offerings *karpentercloud.Provider
	state     *state.Cluster

	nextRunTime            time.Time
	lastConsolidationState time.Time
}

// reconcile creates a new queue and controller for each run, because the queue blocks once its
// private channel is full. So the loop keeps the controller's only state, lastConsolidationState.
func (l *deletionCostLoop) reconcile(ctx context.Context) error {
	now := l.clock.cluster.Now()
	if now.Before(l.nextRunTime) {
		return nil
	}
	l.nextRunTime = now.Add(deletionCostInterval)
	consolidationState := l.state.ConsolidationState()
	if consolidationState.Equal(l.lastConsolidationState) {
		return nil
	}
	queue := deletioncost.NewQueue(l.client)
	if _, err := deletioncost.NewController(l.clock, l.client, l.offerings, l.state, queue).Reconcile(ctx); err != nil {
		return fmt.Errorf("rank nodes for pod deletion costs: %w", err)
	}
	l.lastConsolidationState = consolidationState
	for _, pod := range l.client.pods {
		if !queue.Has(pod) {
			continue
		}
		if _, err := queue.Reconcile(ctx, pod); err != nil {
			return fmt.Errorf("set the deletion cost of pod %s: %w", pod.Name, err)
		}
	}
	return nil
}
