// Package karpentercloud presents node groups to Karpenter as a user would configure them: one
// NodePool for each set of taints, and each instance type once, with an offering in each zone.
package karpentercloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/awslabs/operatorpkg/object"
	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/test/v1alpha1"
)

// A Group is the node group behind one offering.
type Group struct {
	Name        string
	Template    *corev1.Node
	HourlyPrice float64
}

// Labels returns the labels of the group's nodes as Karpenter sees them. Every group is on-demand.
func (g Group) Labels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, g.Template.Labels)
	// A label that only names the group would split the instance type by zone.
	maps.DeleteFunc(labels, func(key, value string) bool { return value == g.Name && !v1.WellKnownLabels.Has(key) })
	labels[v1.CapacityTypeLabelKey] = v1.CapacityTypeOnDemand
	return labels
}

// Provider implements the methods of a Karpenter cloud provider that scheduling and consolidation call.
type Provider struct {
	cloudprovider.CloudProvider
	// Pools are ready, and have no disruption settings.
	Pools  []*v1.NodePool
	types  map[string][]*cloudprovider.InstanceType // by NodePool name
	groups map[*cloudprovider.Offering]Group
}

// New returns a provider with one offering for each group.
func New(groups []Group) (*Provider, error) {
	p := &Provider{types: map[string][]*cloudprovider.InstanceType{}, groups: map[*cloudprovider.Offering]Group{}}
	for _, group := range groups {
		labels := group.Labels()
		name, zone := labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyZone]
		if name == "" || zone == "" {
			return nil, fmt.Errorf("group %q: Karpenter needs the instance-type and zone labels", group.Name)
		}
		pool := p.ensurePool(group.Template.Spec.Taints)
		allowCustomLabels(pool, labels)
		instanceType := p.ensureInstanceType(pool, name, labels, group.Template.Status.Allocatable)
		instanceType.Requirements[corev1.LabelTopologyZone].Insert(zone)
		offering := &cloudprovider.Offering{
			Requirements: scheduling.NewLabelRequirements(map[string]string{corev1.LabelTopologyZone: zone, v1.CapacityTypeLabelKey: v1.CapacityTypeOnDemand}),
			Price:        group.HourlyPrice,
			Available:    true,
			Compatible:   true,
		}
		instanceType.Offerings = append(instanceType.Offerings, offering)
		p.groups[offering] = group
	}
	return p, nil
}

// GetInstanceTypes implements [cloudprovider.CloudProvider].
func (p *Provider) GetInstanceTypes(_ context.Context, pool *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	return p.types[pool.Name], nil
}

// GetSupportedNodeClasses implements [cloudprovider.CloudProvider].
func (p *Provider) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&v1alpha1.TestNodeClass{}}
}

// SelectGroup returns the group of the cheapest offering of instanceTypes that meets requirements.
// Among equal prices, which differ in their zone, it takes the group with the lowest launchCounts entry.
func (p *Provider) SelectGroup(instanceTypes []*cloudprovider.InstanceType, requirements scheduling.Requirements, launchCounts map[string]int) (Group, error) {
	var allowed []Group
	for _, instanceType := range instanceTypes {
		for _, offering := range instanceType.Offerings.Compatible(requirements) {
			allowed = append(allowed, p.groups[offering])
		}
	}
	if len(allowed) == 0 {
		return Group{}, fmt.Errorf("no offering meets the NodeClaim's requirements: %s", requirements)
	}
	return slices.MinFunc(allowed, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.HourlyPrice, b.HourlyPrice), launchCounts[a.Name]-launchCounts[b.Name])
	}), nil
}

func (p *Provider) ensurePool(taints []corev1.Taint) *v1.NodePool {
	for _, pool := range p.Pools {
		if reflect.DeepEqual(pool.Spec.Template.Spec.Taints, taints) {
			return pool
		}
	}
	// Pools are tried in order of weight, and a pod that tolerates a taint should not prefer it.
	pool := &v1.NodePool{Spec: v1.NodePoolSpec{Weight: new(int32(max(1, 100-len(taints))))}}
	pool.Name = fmt.Sprint("pool-", len(p.Pools))
	class := object.GVK(&v1alpha1.TestNodeClass{})
	pool.Spec.Template.Spec.NodeClassRef = &v1.NodeClassReference{Group: class.Group, Kind: class.Kind, Name: "default"}
	pool.Spec.Template.Spec.Taints = taints
	for _, condition := range []string{v1.ConditionTypeValidationSucceeded, v1.ConditionTypeNodeClassReady} {
		pool.StatusConditions().SetTrue(condition)
	}
	p.Pools = append(p.Pools, pool)
	return pool
}

// allowCustomLabels lets pods select on the labels that are not in v1.WellKnownLabels.
func allowCustomLabels(pool *v1.NodePool, labels map[string]string) {
	requirements := &pool.Spec.Template.Spec.Requirements
	for key := range labels {
		listed := slices.ContainsFunc(*requirements, func(r v1.NodeSelectorRequirementWithMinValues) bool { return r.Key == key })
		if !listed && !v1.WellKnownLabels.Has(key) {
			*requirements = append(*requirements, v1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpExists})
		}
	}
}

func (p *Provider) ensureInstanceType(pool *v1.NodePool, name string, labels map[string]string, allocatable corev1.ResourceList) *cloudprovider.InstanceType {
	for _, instanceType := range p.types[pool.Name] {
		if instanceType.Name == name {
			return instanceType
		}
	}
	instanceType := &cloudprovider.InstanceType{
		Name:         name,
		Requirements: scheduling.NewLabelRequirements(labels),
		Capacity:     allocatable,
		Overhead:     &cloudprovider.InstanceTypeOverhead{},
	}
	p.types[pool.Name] = append(p.types[pool.Name], instanceType)
	return instanceType
}
