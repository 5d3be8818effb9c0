package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

const aksLabel = "kubernetes.azure.com/"

func (p *agentPool) blueprint(ctx context.Context) (blueprint, error) {
	if p.location.Load() == nil {
		cluster, err := p.clients.NewManagedClustersClient().Get(ctx, p.resourceGroup, p.cluster, nil)
		if err != nil {
			return blueprint{}, fmt.Errorf("read the cluster's location: %w", portable(err))
		}
		p.location.Store(new(value(cluster.Location)))
	}
	taints, err := cloud.ParseTaints(strings.Join(values(p.spec.NodeTaints), ","))
	if err != nil {
		return blueprint{}, fmt.Errorf("nodeTaints: %w", err)
	}
	labels := map[string]string{
		"agentpool":            p.name,
		aksLabel + "agentpool": p.name,
		aksLabel + "mode":      strings.ToLower(string(cmp.Or(value(p.spec.Mode), aks.AgentPoolModeUser))),
	}
	if p.spec.OSSKU != nil {
		labels[aksLabel+"os-sku"] = string(*p.spec.OSSKU)
	}
	if value(p.spec.ScaleSetPriority) == aks.ScaleSetPrioritySpot {
		spot := corev1.Taint{Key: aksLabel + "scalesetpriority", Value: "spot", Effect: corev1.TaintEffectNoSchedule}
		labels[spot.Key] = spot.Value
		if !slices.Contains(taints, spot) {
			taints = append(taints, spot)
		}
	}
	maps.Copy(labels, texts(p.spec.NodeLabels))

	plan := blueprint{zones: values(p.spec.AvailabilityZones), onAKS: true, settings: cloud.NodeSettings{
		Region:    *p.location.Load(),
		OS:        strings.ToLower(string(value(p.spec.OSType))),
		MaxPods:   int64(value(p.spec.MaxPods)),
		DiskBytes: int64(value(p.spec.OSDiskSizeGB)) * adapter.GiB,
		Labels:    labels,
		Taints:    taints,
	}}
	for _, size := range p.sizes() {
		plan.sizes = append(plan.sizes, value(size.Size))
	}
	return plan, nil
}

// aksReserved is what AKS keeps from pods since Kubernetes 1.29: kube-reserved and the eviction
// thresholds. See https://learn.microsoft.com/azure/aks/node-resource-reservations.
func aksReserved(machine cloud.InstanceType, settings cloud.NodeSettings) corev1.ResourceList {
	cores := func(from, to int64) int64 { return max(min(machine.CPUs, to)-from, 0) }
	millicores := 60*cores(0, 1) + 40*cores(1, 2) + 20*cores(2, 4) + 10*cores(4, machine.CPUs)

	memory := machine.MemoryBytes / 4
	if settings.MaxPods > 0 {
		memory = min(memory, (20*settings.MaxPods+50)*adapter.MiB)
	}
	memory += 100 * adapter.MiB
	if settings.OS == "windows" {
		memory += 2 * adapter.GiB
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:              *quantity.NewMilliQuantity(millicores, quantity.DecimalSI),
		corev1.ResourceMemory:           *quantity.NewQuantity(memory, quantity.BinarySI),
		corev1.ResourceEphemeralStorage: *quantity.NewQuantity(settings.DiskBytes/10, quantity.BinarySI),
	}
}
