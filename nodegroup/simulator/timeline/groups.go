package timeline

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const (
	familyLabel = "family"
	gpuResource = "nvidia.com/gpu"
	// generatedMaxSize is high enough never to limit a generated timeline.
	generatedMaxSize = 5000
	spotPriceFactor  = 0.35
	// A node reserves this much for its system, which makes small nodes less efficient.
	reservedMilliCPU, reservedMemoryMiB, reservedMemoryPercent = 100, 1024, 7
	// The hourly prices are near those of the large clouds.
	pricePerCPU, pricePerGiB, pricePerGPU = 0.035, 0.0035, 0.8
)

// family is a series of instance types with one ratio of memory to CPU.
type family struct {
	name      string
	gibPerCPU int64
}

func listFamilies() []family { return []family{{"compute", 2}, {"general", 4}, {"memory", 8}} }

func newZonalGroups() []memory.GroupSpec {
	var groups []memory.GroupSpec
	for _, f := range listFamilies() {
		for _, cpus := range []int64{4, 8, 16, 32} {
			for _, zone := range []string{"zone-a", "zone-b", "zone-c"} {
				groups = append(groups, newGroup(f, cpus, 0, zone))
			}
		}
	}
	return groups
}

func newJobGroups() []memory.GroupSpec {
	var groups []memory.GroupSpec
	for _, f := range listFamilies() {
		for _, cpus := range []int64{4, 8, 16, 32, 64} {
			groups = append(groups, newGroup(f, cpus, 0, "zone-a"))
		}
	}
	for _, size := range []struct{ cpus, gpus int64 }{{4, 1}, {8, 1}, {16, 1}, {48, 4}, {96, 4}, {192, 8}} {
		groups = append(groups, newGroup(family{"gpu", 4}, size.cpus, size.gpus, "zone-a"))
	}
	return groups
}

func newGroup(f family, cpus, gpus int64, zone string) memory.GroupSpec {
	instanceType, memoryGiB := fmt.Sprintf("%s-%d", f.name, cpus), cpus*f.gibPerCPU
	price := pricePerCPU*float64(cpus) + pricePerGiB*float64(memoryGiB) + pricePerGPU*float64(gpus)
	group := simulator.NewGroup(instanceType+"-"+zone, cpus, memoryGiB, price)
	group.MaxSize = generatedMaxSize

	node := group.Template
	node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelArchStable] = instanceType, "amd64"
	node.Labels[corev1.LabelTopologyZone], node.Labels[familyLabel] = zone, f.name
	allocatableMiB := memoryGiB*1024*(100-reservedMemoryPercent)/100 - reservedMemoryMiB
	node.Status.Allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(cpus*1000-reservedMilliCPU, resource.DecimalSI)
	node.Status.Allocatable[corev1.ResourceMemory] = *resource.NewQuantity(allocatableMiB<<20, resource.BinarySI)
	if gpus > 0 {
		quantity := *resource.NewQuantity(gpus, resource.DecimalSI)
		node.Status.Capacity[gpuResource], node.Status.Allocatable[gpuResource] = quantity, quantity
		node.Spec.Taints = []corev1.Taint{{Key: gpuResource, Effect: corev1.TaintEffectNoSchedule}}
	}
	return group
}

func newSpotGroups(onDemandGroups []memory.GroupSpec) []memory.GroupSpec {
	groups := make([]memory.GroupSpec, len(onDemandGroups))
	for index, group := range onDemandGroups {
		group.ID += "-spot"
		group.HourlyPrice = new(*group.HourlyPrice * spotPriceFactor)
		group.Template = group.Template.DeepCopy()
		group.Template.Labels[capacityTypeLabel] = spotCapacityType
		groups[index] = group
	}
	return groups
}
