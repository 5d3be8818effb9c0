package vks

import (
	"context"
	"fmt"
	"maps"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

const (
	groupLabel = "vks.vngcloud.vn/nodegroup"

	// The kubelet's eviction thresholds.
	evictionMiB         = 100
	evictionDiskDivisor = 10
)

func (d *Driver) template(ctx context.Context, group nodeGroup) (*corev1.Node, error) {
	shape, err := d.flavors.Get(ctx, group.FlavorID, func() (flavor, error) { return d.flavor(ctx, group.FlavorID) })
	if err != nil {
		return nil, fmt.Errorf("flavor %q: %w", group.FlavorID, err)
	}
	labels := map[string]string{groupLabel: group.Name}
	maps.Copy(labels, group.Labels)
	disk := int64(group.DiskGiB) * adapter.GiB
	millicores, mebibytes := kubeReserved(shape)
	return cloud.NewTemplate(
		cloud.InstanceType{
			Name: shape.Name, CPUs: int64(shape.CPUs), GPUs: int64(shape.GPUs),
			MemoryBytes: d.overhead.Capacity(int64(shape.MemoryGiB) * adapter.GiB),
		},
		cloud.NodeSettings{
			MaxPods: d.maxPods, DiskBytes: disk, Labels: labels, Taints: group.Taints,
			Reserved: corev1.ResourceList{
				corev1.ResourceCPU:              *resource.NewMilliQuantity(millicores, resource.DecimalSI),
				corev1.ResourceMemory:           *resource.NewQuantity((mebibytes+evictionMiB)*adapter.MiB, resource.BinarySI),
				corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk/evictionDiskDivisor, resource.BinarySI),
			},
		})
}

func (d *Driver) flavor(ctx context.Context, id string) (flavor, error) {
	if !isID(id) {
		return flavor{}, cloud.Errorf(cloud.Invalid, "not an ID")
	}
	var reply struct {
		Flavors []flavor `json:"flavors"`
	}
	if err := d.client.get(ctx, d.flavorsURL+id, &reply); err != nil {
		return flavor{}, err
	}
	for _, found := range reply.Flavors {
		if found.ID == id {
			return found, nil
		}
	}
	return flavor{}, cloud.Errorf(cloud.NotFound, "vServer's reply does not have it")
}

// kubeReserved follows "Worker Node Reserved Resources" in VKS's manual.
func kubeReserved(shape flavor) (millicores, mebibytes int64) {
	const rest = math.MaxInt32
	return 100 + tiered(int64(shape.CPUs), 1000, []tier{{1, 600}, {2, 100}, {4, 50}, {rest, 25}}),
		200 + tiered(int64(shape.MemoryGiB), 1024, []tier{{4, 2500}, {8, 2000}, {16, 1000}, {128, 600}, {rest, 200}})
}

// tier is the rate, in hundredths of a percent, from the tier before it up to an amount.
type tier struct{ upTo, rate int64 }

// tiered returns the reserved share of amount, multiplied by unit and rounded up.
func tiered(amount, unit int64, tiers []tier) int64 {
	var sum, from int64
	for _, t := range tiers {
		sum += max(min(amount, t.upTo)-from, 0) * t.rate
		from = t.upTo
	}
	return (sum*unit + 9999) / 10000
}
