package karpenter

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/peers/karpentercloud"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// A lifecycle launches, registers and terminates the instances of NodeClaims.
type lifecycle struct {
	cluster   *simulator.Cluster
	provider  *cloud.Provider
	offerings *karpentercloud.Provider
	client    *memoryClient

	launchCounts map[string]int      // by group
	unregistered map[string][]string // names of launched NodeClaims without a node, by group, oldest first
	groupIDs     map[string]string   // by NodeClaim name
	claimNames   map[string]string   // by instance ID
}

func newLifecycle(cluster *simulator.Cluster, provider *cloud.Provider, offerings *karpentercloud.Provider, client *memoryClient) *lifecycle {
	return &lifecycle{
		cluster:      cluster,
		provider:     provider,
		offerings:    offerings,
		client:       client,
		launchCounts: map[string]int{},
		unregistered: map[string][]string{},
		groupIDs:     map[string]string{},
		claimNames:   map[string]string{},
	}
}

// launchClaims requests an instance for each new NodeClaim.
func (l *lifecycle) launchClaims(ctx context.Context) error {
	for _, name := range sets.List(l.client.changedClaims) {
		claim, ok := l.client.claims[client.ObjectKey{Name: name}]
		if !ok || claim.Status.ProviderID != "" {
			continue
		}
		if err := l.launchClaim(ctx, claim); err != nil {
			return fmt.Errorf("launch NodeClaim %s: %w", name, err)
		}
	}
	return nil
}

func (l *lifecycle) launchClaim(ctx context.Context, claim *v1.NodeClaim) error {
	pool := l.client.pools[client.ObjectKey{Name: claim.Labels[v1.NodePoolLabelKey]}]
	instanceTypes, err := l.offerings.GetInstanceTypes(ctx, pool)
	if err != nil {
		return err
	}
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	instanceTypes = sliceutil.Filter(instanceTypes, func(instanceType *cloudprovider.InstanceType) bool {
		return requirements.Get(corev1.LabelInstanceTypeStable).Has(instanceType.Name)
	})
	group, err := l.offerings.SelectGroup(instanceTypes, requirements, l.launchCounts)
	if err != nil {
		return err
	}
	current, err := l.provider.Group(ctx, group.Name)
	if err != nil {
		return err
	}
	if err := l.provider.Grow(ctx, group.Name, current.TargetSize, current.TargetSize+1); err != nil {
		return err
	}
	l.launchCounts[group.Name]++
	l.unregistered[group.Name] = append(l.unregistered[group.Name], claim.Name)
	l.groupIDs[claim.Name] = group.Name
	return l.client.updateClaim(claim.Name, func(claim *v1.NodeClaim) {
		claim.Labels = labels.Merge(claim.Labels, group.Labels())
		// The instance has no ID yet, and Karpenter decides nothing while a NodeClaim lacks one.
		claim.Status.ProviderID = "simulator://" + claim.Name
		claim.Status.Capacity = group.Template.Status.Allocatable
		claim.Status.Allocatable = group.Template.Status.Allocatable
		claim.StatusConditions().SetTrue(v1.ConditionTypeLaunched)
	})
}

// registerNode returns the simulator's node with the name, provider ID and labels of its NodeClaim.
// A new node is assigned to its group's oldest NodeClaim without one.
func (l *lifecycle) registerNode(simulated *corev1.Node) (*corev1.Node, error) {
	if _, ok := l.claimNames[simulated.Name]; !ok {
		if err := l.initializeClaim(simulated.Name); err != nil {
			return nil, err
		}
	}
	claim := l.client.claims[client.ObjectKey{Name: l.claimNames[simulated.Name]}]
	node := simulated.DeepCopy()
	node.Name = claim.Name
	node.Spec.ProviderID = claim.Status.ProviderID
	node.Labels = labels.Merge(node.Labels, claim.Labels)
	node.Labels[v1.NodeRegisteredLabelKey] = "true"
	node.Labels[v1.NodeInitializedLabelKey] = "true"
	return node, nil
}

func (l *lifecycle) initializeClaim(instanceID string) error {
	instances := l.cluster.Cloud().Instances()
	index := slices.IndexFunc(instances, func(instance memory.InstanceStatus) bool { return instance.ID == instanceID })
	if index < 0 || len(l.unregistered[instances[index].Group]) == 0 {
		return fmt.Errorf("node %q was not launched for a NodeClaim", instanceID)
	}
	groupID := instances[index].Group
	name := l.unregistered[groupID][0]
	l.unregistered[groupID] = l.unregistered[groupID][1:]
	l.claimNames[instanceID] = name
	l.client.instanceIDs[name] = instanceID
	return l.client.updateClaim(name, func(claim *v1.NodeClaim) {
		claim.Status.NodeName = name
		// The simulator's nodes register Ready, and consolidateAfter is 0s.
		for _, condition := range []string{v1.ConditionTypeRegistered, v1.ConditionTypeInitialized, v1.ConditionTypeConsolidatable} {
			claim.StatusConditions().SetTrue(condition)
		}
	})
}

// removeClaim deletes the NodeClaim of a node that no longer exists.
func (l *lifecycle) removeClaim(name string) {
	delete(l.client.claims, client.ObjectKey{Name: name})
	l.client.changedClaims.Insert(name)
}

// terminateClaims drains the node of each deleted NodeClaim, and deletes the instance of each drained one.
func (l *lifecycle) terminateClaims(ctx context.Context) error {
	for _, claim := range slices.Collect(maps.Values(l.client.claims)) {
		if claim.DeletionTimestamp == nil || claim.StatusConditions().IsTrue(v1.ConditionTypeInstanceTerminating) {
			continue
		}
		drained, err := l.drainNode(ctx, claim.Name)
		if err != nil {
			return fmt.Errorf("drain node %s: %w", claim.Name, err)
		}
		if !drained {
			continue
		}
		if err := l.provider.Delete(ctx, l.groupIDs[claim.Name], l.client.instanceIDs[claim.Name]); err != nil {
			return err
		}
		markTerminating := func(claim *v1.NodeClaim) { claim.StatusConditions().SetTrue(v1.ConditionTypeInstanceTerminating) }
		if err := l.client.updateClaim(claim.Name, markTerminating); err != nil {
			return err
		}
	}
	return nil
}

// drainNode evicts the pods that their budgets allow, and reports whether no pod is left to wait for.
// DaemonSet pods end with the node.
func (l *lifecycle) drainNode(ctx context.Context, nodeName string) (bool, error) {
	drained := true
	for _, pod := range l.client.podsByNode[nodeName] {
		if podutils.IsOwnedByDaemonSet(pod) || !podutils.IsWaitingEviction(pod, l.client.clock) {
			continue
		}
		drained = false
		if !podutils.IsEvictable(pod, l.client.clock, karpentercloud.NopRecorder{}) {
			continue
		}
		err := l.cluster.Evict(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}})
		if err != nil && !apierrors.IsTooManyRequests(err) {
			return false, err
		}
	}
	return drained, nil
}
