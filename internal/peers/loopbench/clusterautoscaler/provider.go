package clusterautoscaler

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/cluster-autoscaler/pkg/cloudprovider"
	"sigs.k8s.io/cluster-autoscaler/pkg/config"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/framework"
	"sigs.k8s.io/cluster-autoscaler/pkg/utils/gpu"

	"github.com/autoscale/autoscale/cloud"
)

// gpuLabel is the label that Cluster Autoscaler's AWS provider uses. GPUs are also recognized by their resource.
const gpuLabel = "k8s.amazonaws.com/accelerator"

// A provider implements the methods of a cloud provider that the default configuration calls.
type provider struct {
	cloudprovider.CloudProvider
	cloud  *cloud.Provider
	groups []cloudprovider.NodeGroup
	// snapshot is replaced before each loop and after each write.
	snapshot atomic.Pointer[cloudSnapshot]
}

type cloudSnapshot struct {
	groups             map[string]cloud.Group
	groupsByProviderID map[string]cloudprovider.NodeGroup
}

func newProvider(ctx context.Context, driver cloud.Driver) (*provider, error) {
	cloudProvider, err := cloud.NewProvider(driver)
	if err != nil {
		return nil, err
	}
	groups, err := cloudProvider.Groups(ctx)
	if err != nil {
		return nil, err
	}
	p := &provider{cloud: cloudProvider}
	for _, group := range groups {
		p.groups = append(p.groups, &nodeGroup{provider: p, id: group.ID})
	}
	return p, p.Refresh(ctx)
}

func (p *provider) Refresh(ctx context.Context) error {
	groups, err := p.cloud.Groups(ctx)
	if err != nil {
		return err
	}
	snapshot := &cloudSnapshot{groups: map[string]cloud.Group{}, groupsByProviderID: map[string]cloudprovider.NodeGroup{}}
	for _, group := range groups {
		snapshot.groups[group.ID] = group
	}
	for _, group := range p.groups {
		for _, instance := range snapshot.groups[group.Id()].Instances {
			snapshot.groupsByProviderID[instance.ProviderID] = group
		}
	}
	p.snapshot.Store(snapshot)
	return nil
}

func (p *provider) Name() string { return "simulator" }

func (p *provider) NodeGroups(context.Context) []cloudprovider.NodeGroup { return p.groups }

func (p *provider) NodeGroupForNode(_ context.Context, node *corev1.Node) (cloudprovider.NodeGroup, error) {
	return p.snapshot.Load().groupsByProviderID[node.Spec.ProviderID], nil
}

func (p *provider) HasInstance(_ context.Context, node *corev1.Node) (bool, error) {
	_, ok := p.snapshot.Load().groupsByProviderID[node.Spec.ProviderID]
	return ok, nil
}

func (p *provider) GetResourceLimiter(context.Context) (*cloudprovider.ResourceLimiter, error) {
	return cloudprovider.NewResourceLimiter(nil, nil), nil
}

func (p *provider) GPULabel(context.Context) string { return gpuLabel }

func (p *provider) GetAvailableGPUTypes(context.Context) map[string]struct{} { return nil }

// GetNodeGpuConfig makes scale-down evaluate a GPU node by its GPU utilization.
func (p *provider) GetNodeGpuConfig(_ context.Context, node *corev1.Node) *cloudprovider.GpuConfig {
	if !gpu.NodeHasGpu(gpuLabel, node) {
		return nil
	}
	return &cloudprovider.GpuConfig{Label: gpuLabel, Type: node.Labels[gpuLabel], ExtendedResourceName: gpu.ResourceNvidiaGPU}
}

type nodeGroup struct {
	cloudprovider.NodeGroup
	provider *provider
	id       string
}

func (g *nodeGroup) cached() cloud.Group { return g.provider.snapshot.Load().groups[g.id] }

func (g *nodeGroup) Id() string                              { return g.id } //nolint:revive // the interface's spelling
func (g *nodeGroup) Debug(context.Context) string            { return g.id }
func (g *nodeGroup) Exist(context.Context) bool              { return true }
func (g *nodeGroup) Autoprovisioned(context.Context) bool    { return false }
func (g *nodeGroup) MinSize(context.Context) int             { return g.cached().MinSize }
func (g *nodeGroup) MaxSize(context.Context) int             { return g.cached().MaxSize }
func (g *nodeGroup) TargetSize(context.Context) (int, error) { return g.cached().TargetSize, nil }

func (g *nodeGroup) GetOptions(context.Context, config.NodeGroupAutoscalingOptions) (*config.NodeGroupAutoscalingOptions, error) {
	return nil, cloudprovider.ErrNotImplemented
}

func (g *nodeGroup) TemplateNodeInfo(context.Context) (*framework.NodeInfo, error) {
	node := g.cached().Template.DeepCopy()
	node.Name = "template-" + g.id
	node.Status.Conditions = cloudprovider.BuildReadyConditions()
	info := framework.NewNodeInfo(node, nil)
	info.SetCSINode(&storagev1.CSINode{})
	return info, nil
}

func (g *nodeGroup) Nodes(context.Context) ([]cloudprovider.Instance, error) {
	var instances []cloudprovider.Instance
	for _, instance := range g.cached().Instances {
		status := &cloudprovider.InstanceStatus{}
		switch instance.State {
		case cloud.Creating:
			status.State = cloudprovider.InstanceCreating
		case cloud.Running:
			status.State = cloudprovider.InstanceRunning
		case cloud.Deleting:
			status.State = cloudprovider.InstanceDeleting
		}
		instances = append(instances, cloudprovider.Instance{Id: instance.ProviderID, Status: status})
	}
	return instances, nil
}

func (g *nodeGroup) IncreaseSize(ctx context.Context, delta int) error {
	current, err := g.provider.cloud.Group(ctx, g.id)
	if err != nil {
		return err
	}
	if err := g.provider.cloud.Grow(ctx, g.id, current.TargetSize, current.TargetSize+delta); err != nil {
		return err
	}
	return g.provider.Refresh(ctx)
}

func (g *nodeGroup) DeleteNodes(ctx context.Context, nodes []*corev1.Node) error {
	instanceIDs := make([]string, len(nodes))
	for i, node := range nodes {
		instanceIDs[i] = node.Name // the simulator names a node after its instance
	}
	if err := g.provider.cloud.Delete(ctx, g.id, instanceIDs...); err != nil {
		return err
	}
	return g.provider.Refresh(ctx)
}
