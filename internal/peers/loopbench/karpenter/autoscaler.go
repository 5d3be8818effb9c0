package karpenter

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/metrics"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/state/cost"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/peers/karpentercloud"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// Config holds the settings that differ from Karpenter's defaults.
type Config struct {
	// Balanced sets the NodePools' consolidationPolicy to Balanced instead of WhenEmptyOrUnderutilized.
	Balanced bool
	// DeletionCosts enables the alpha feature gate PodDeletionCostManagement.
	DeletionCosts bool
}

// Autoscaler is Karpenter as a [simulator.Autoscaler].
type Autoscaler struct {
	options       *options.Options
	clock         *tickClock
	client        *memoryClient
	informer      *informer
	lifecycle     *lifecycle
	provisioner   *provisioning.Provisioner
	disruption    *disruptionLoop
	deletionCosts *deletionCostLoop // nil unless Config.DeletionCosts
}

// New returns Karpenter for a cluster that has its groups and no node yet. It adds the groups' labels
// to the process's v1.WellKnownLabels, as a cloud provider does, and its goroutines end with the process.
func New(ctx context.Context, cluster *simulator.Cluster, config Config) (*Autoscaler, error) {
	settings, err := karpentercloud.InitOperator()
	if err != nil {
		return nil, err
	}
	settings.FeatureGates.PodDeletionCostManagement = config.DeletionCosts
	ctx = settings.ToContext(ctx)

	offerings, err := newOfferings(cluster.Cloud().Snapshot(), config)
	if err != nil {
		return nil, err
	}
	provider, err := cloud.NewProvider(cluster.Cloud())
	if err != nil {
		return nil, err
	}
	a := &Autoscaler{options: settings, clock: &tickClock{cluster: cluster}}
	a.client = newMemoryClient(cluster, a.clock, offerings.Pools)
	clusterState := state.NewCluster(a.clock, a.client, offerings)
	clusterCost := cost.NewClusterCost(ctx, offerings, a.client)
	a.lifecycle = newLifecycle(cluster, provider, offerings, a.client)
	a.informer = &informer{client: a.client, lifecycle: a.lifecycle, state: clusterState, cost: clusterCost}
	cluster.Watch(a.informer.enqueue)
	a.provisioner = provisioning.NewProvisioner(a.client, karpentercloud.NopRecorder{}, offerings, clusterState, a.clock, nil, nil, nil)
	a.disruption = newDisruptionLoop(ctx, a.clock, a.informer, offerings, a.provisioner)
	if config.DeletionCosts {
		a.deletionCosts = &deletionCostLoop{clock: a.clock, client: a.client, offerings: offerings, state: clusterState}
	}
	return a, nil
}

// newOfferings builds the instance types, and NodePools with the defaults of their CRD.
func newOfferings(groups []cloud.Group, config Config) (*karpentercloud.Provider, error) {
	offered := make([]karpentercloud.Group, len(groups))
	for i, group := range groups {
		if group.Template == nil || group.HourlyPrice == nil {
			return nil, fmt.Errorf("group %q: Karpenter needs a template and an hourly price", group.ID)
		}
		offered[i] = karpentercloud.Group{Name: group.ID, Template: group.Template, HourlyPrice: *group.HourlyPrice}
		// A NodeClaim gets an arbitrary value for any other label.
		v1.WellKnownLabels.Insert(slices.Collect(maps.Keys(offered[i].Labels()))...)
	}
	offerings, err := karpentercloud.New(offered)
	if err != nil {
		return nil, err
	}
	policy := v1.ConsolidationPolicyWhenEmptyOrUnderutilized
	if config.Balanced {
		policy = v1.ConsolidationPolicyBalanced
	}
	for _, pool := range offerings.Pools {
		pool.Spec.Template.Spec.ExpireAfter = v1.MustParseNillableDuration("720h")
		pool.Spec.Disruption = v1.Disruption{
			ConsolidationPolicy: policy,
			ConsolidateAfter:    v1.MustParseNillableDuration("0s"),
			Budgets:             []v1.Budget{{Nodes: "10%"}},
		}
	}
	return offerings, nil
}

// Step implements [simulator.Autoscaler].
func (a *Autoscaler) Step(ctx context.Context) error {
	ctx = a.options.ToContext(ctx)
	a.clock.startTick()
	stages := []func(context.Context) error{a.provision}
	if a.deletionCosts != nil {
		stages = append(stages, a.deletionCosts.reconcile)
	}
	stages = append(stages, a.disruption.resume, a.disruption.executeCommands, a.lifecycle.terminateClaims)
	for _, stage := range stages {
		if err := a.informer.sync(ctx); err != nil {
			return err
		}
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return a.client.unsupportedCall
}

// provision is the provisioner's Reconcile, with the tick as its batch window. As in production, an
// unschedulable pod or a node with the disruption taint triggers it.
func (a *Autoscaler) provision(ctx context.Context) error {
	if !containsFunc(maps.Values(a.client.podsByNode[""]), podutils.IsProvisionable) &&
		!containsFunc(maps.Values(a.client.nodes), hasDisruptionTaint) {
		return nil
	}
	results, err := a.provisioner.Schedule(ctx)
	if err != nil {
		return fmt.Errorf("schedule pending pods: %w", err)
	}
	_, err = a.provisioner.CreateNodeClaims(ctx, results.NewNodeClaims, provisioning.WithReason(metrics.ProvisionedReason))
	return err
}

func hasDisruptionTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&v1.DisruptedNoScheduleTaint) })
}

func containsFunc[T any](values iter.Seq[T], matches func(T) bool) bool {
	for value := range values {
		if matches(value) {
			return true
		}
	}
	return false
}
