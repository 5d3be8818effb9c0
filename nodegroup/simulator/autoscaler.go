package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

// Autoscaler is what [Cluster.Run] calls once in each tick.
type Autoscaler interface {
	// Step runs one iteration. An error ends the run, so return none for a failure that a later step retries.
	Step(ctx context.Context) error
}

// AutoscalerFunc adapts a function to [Autoscaler].
type AutoscalerFunc func(ctx context.Context) error

// Step calls f.
func (f AutoscalerFunc) Step(ctx context.Context) error { return f(ctx) }

// NodeGroupAutoscaler is this library's planner and actuator, connected to a cluster and its cloud.
type NodeGroupAutoscaler struct {
	// OnStep, if not nil, receives what each [actuator.Actuator.Step] returns.
	OnStep func(actuator.Result, error)

	actuator *actuator.Actuator
	store    *actuator.MemoryStore
	observer *incrementalObserver
}

// NewNodeGroupAutoscaler returns this library's autoscaler for the cluster. It reads the time from
// [Cluster.AutoscalerNow].
func NewNodeGroupAutoscaler(cluster *Cluster, plannerConfig nodegroup.Config, actuatorConfig actuator.Config) (*NodeGroupAutoscaler, error) {
	if cluster == nil {
		return nil, errors.New("cluster is nil")
	}
	planner, err := nodegroup.New(plannerConfig)
	if err != nil {
		return nil, fmt.Errorf("plannerConfig: %w", err)
	}
	provider, err := cloud.NewProvider(cluster.cloud)
	if err != nil {
		return nil, err
	}
	a := &NodeGroupAutoscaler{store: &actuator.MemoryStore{}}
	a.actuator, err = actuator.New(planner, provider, cluster, a.store, cluster.AutoscalerNow, actuatorConfig)
	if err != nil {
		return nil, fmt.Errorf("actuatorConfig: %w", err)
	}
	snapshot, err := binpack.NewCluster(cluster.listStaticObjects(), plannerConfig.Cluster)
	if err != nil {
		return nil, fmt.Errorf("plannerConfig: %w", err)
	}
	a.observer = &incrementalObserver{cluster: cluster, snapshot: snapshot}
	cluster.Watch(a.observer.applyEvent)
	return a, nil
}

// Step implements [Autoscaler]. It returns an error only if observing the cluster or planning failed.
// Failed calls to the cloud and the API server are retried in later steps, and only OnStep sees them.
func (a *NodeGroupAutoscaler) Step(ctx context.Context) error {
	result, err := a.actuator.Step(ctx, a.observer)
	if a.OnStep != nil {
		a.OnStep(result, err)
	}
	if _, isCloudError := errors.AsType[*cloud.Error](err); isCloudError || result.Plan != nil {
		return nil
	}
	return err
}

// LoseState deletes the autoscaler's saved state, as if its ConfigMap had been deleted.
func (a *NodeGroupAutoscaler) LoseState() { *a.store = actuator.MemoryStore{} }

// incrementalObserver keeps a binpack.Cluster up to date, so that no plan has to build one.
type incrementalObserver struct {
	cluster           *Cluster
	snapshot          *binpack.Cluster
	daemonSetsChanged bool
	firstErr          error
}

func (o *incrementalObserver) applyEvent(event Event) {
	var err error
	switch object := cmp.Or(event.New, event.Old).(type) {
	case *corev1.Node:
		if event.New == nil {
			o.snapshot.RemoveNode(object.Name)
		} else {
			err = o.snapshot.AddNode(object)
		}
	case *corev1.Pod:
		if event.New == nil {
			o.snapshot.RemovePod(object)
		} else {
			err = o.snapshot.AddPod(object)
		}
	case *appsv1.DaemonSet:
		o.daemonSetsChanged = true
	}
	o.firstErr = cmp.Or(o.firstErr, err)
}

func (o *incrementalObserver) Observe(ctx context.Context) (nodegroup.Observation, error) {
	objects := o.cluster.listStaticObjects()
	if o.daemonSetsChanged {
		o.daemonSetsChanged = false
		o.firstErr = cmp.Or(o.firstErr, o.snapshot.Refresh(objects))
	}
	objects.Pods = o.cluster.PendingPods()
	budgets, err := o.cluster.Budgets(ctx, metav1.NamespaceAll)
	return nodegroup.Observation{Cluster: o.snapshot, Objects: objects, Budgets: budgets}, cmp.Or(o.firstErr, err)
}
