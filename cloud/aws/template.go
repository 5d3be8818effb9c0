package aws

import (
	"cmp"
	"context"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// template returns what any instance that the group launches next is sure to offer.
func (d *Driver) template(ctx context.Context, a asg, choices []choice, pool *ekstypes.Nodegroup) (*corev1.Node, error) {
	settings := cloud.NodeSettings{
		// A Local Zone's name does not give the region.
		Region: d.autoscaling.Options().Region,
		Zone:   adapter.EmptiestZone(a.AvailabilityZones, countByZone(a.members())),
		Labels: map[string]string{},
	}
	if settings.Zone != "" {
		settings.Labels["topology.ebs.csi.aws.com/zone"] = settings.Zone
	}
	if pool != nil {
		if err := applyNodegroup(&settings, pool); err != nil {
			return nil, err
		}
	}
	settings, err := cloud.SlashTags.Apply(settings, a.tagsWith(pool))
	if err != nil {
		return nil, err
	}
	candidates, err := d.candidates(ctx, choices)
	if err != nil {
		return nil, err
	}
	templates := make([]*corev1.Node, len(candidates))
	for i, c := range candidates {
		if templates[i], err = d.templateOf(c, settings, pool); err != nil {
			return nil, err
		}
	}
	return adapter.Common(templates), nil
}

func (d *Driver) templateOf(c candidate, settings cloud.NodeSettings, pool *ekstypes.Nodegroup) (*corev1.Node, error) {
	shape := c.shape()
	shape.MemoryBytes = d.overhead.Capacity(shape.MemoryBytes)

	addressable := c.addressablePods(cmp.Or(settings.Labels[corev1.LabelOSStable], settings.OS) == "windows")
	limit := int64(110)
	if pool != nil && shape.CPUs > 30 {
		limit = 250
	}
	settings.MaxPods = cmp.Or(d.config.MaxPods, min(addressable, limit), limit)

	volumes := c.launch.volumeGiB
	disk := cmp.Or(volumes["/dev/xvda"], volumes["/dev/sda1"])
	if pool != nil && strings.HasPrefix(string(pool.AmiType), "BOTTLEROCKET") {
		disk = volumes["/dev/xvdb"] // Its first volume holds only the system.
	}
	settings.DiskBytes = cmp.Or(disk*adapter.GiB, settings.DiskBytes)

	// Some images reserve memory by the addresses, whatever the kubelet's limit.
	settings.Reserved = reserved(shape.CPUs, max(addressable, settings.MaxPods), settings.DiskBytes)
	for name := range settings.Resources {
		delete(settings.Reserved, name) // A resources tag says what pods can have.
	}
	return cloud.NewTemplate(shape, settings)
}

// reserved returns what the EKS images keep from pods: kube-reserved and the eviction thresholds.
func reserved(cpus, pods, diskBytes int64) corev1.ResourceList {
	// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
	millicores := 60 + 10*min(max(cpus-1, 0), 1) + 5*min(max(cpus-2, 0), 2) + 5*max(cpus-4, 0)/2
	return corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity((255+11*pods+100)*adapter.MiB, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(adapter.GiB+diskBytes/10, resource.BinarySI),
	}
}
