package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// localSSDGiB is a local SSD's size where the instance template does not give it.
const localSSDGiB = 375

// template returns what any instance that the group creates next is sure to offer, and the group's
// options.
func (d *Driver) template(ctx context.Context, m mig) (*corev1.Node, map[string]string, error) {
	properties, err := d.instanceTemplate(ctx, m.templateURL())
	if err != nil {
		return nil, nil, fmt.Errorf("instance template: %w", err)
	}
	env, err := parseKubeEnv(m.kubeEnv(properties))
	if err != nil {
		return nil, nil, fmt.Errorf("kube-env: %w", err)
	}
	env.settings.Region, env.settings.Zone = d.region, d.nextZone(m)
	env.settings.Labels["topology.gke.io/zone"] = env.settings.Zone
	if m.pool != nil && m.pool.MaxPodsConstraint != nil {
		env.settings.MaxPods = m.pool.MaxPodsConstraint.MaxPodsPerNode
	}

	var templates []*corev1.Node
	for _, variant := range m.variants(properties) {
		machine, err := d.machineType(ctx, link{m.project, env.settings.Zone, path.Base(variant.MachineType)})
		if err != nil {
			return nil, env.options, fmt.Errorf("machine type %q: %w", variant.MachineType, err)
		}
		shape := shapeOf(machine, variant, env.arch)
		shape.GPUs *= clientsPerGPU(m.pool)
		template, err := cloud.NewTemplate(shape, env.settingsFor(shape, variant.Disks))
		if err != nil {
			return nil, env.options, err
		}
		templates = append(templates, template)
	}
	return adapter.Common(templates), env.options, nil
}

func (d *Driver) instanceTemplate(ctx context.Context, url string) (*compute.InstanceProperties, error) {
	l, err := parseLink(url)
	if err != nil {
		return nil, err
	}
	return d.instanceTemplates.Get(ctx, l, func() (*compute.InstanceProperties, error) {
		template, err := d.getInstanceTemplate(ctx, l)
		if err != nil {
			return nil, portable(err)
		}
		if template.Properties == nil {
			return nil, cloud.Errorf(cloud.Invalid, "%s has no properties", l.name)
		}
		return template.Properties, nil
	})
}

func (d *Driver) machineType(ctx context.Context, l link) (*compute.MachineType, error) {
	return d.machineTypes.Get(ctx, l, func() (*compute.MachineType, error) {
		machine, err := d.compute.MachineTypes.Get(l.project, l.location, l.name).Context(ctx).Do()
		return machine, portable(err)
	})
}

func (m mig) kubeEnv(properties *compute.InstanceProperties) string {
	const key = "kube-env"
	if all := m.manager.AllInstancesConfig; all != nil && all.Properties != nil && all.Properties.Metadata[key] != "" {
		return all.Properties.Metadata[key]
	}
	if properties.Metadata != nil {
		for _, item := range properties.Metadata.Items {
			if item.Key == key && item.Value != nil {
				return *item.Value
			}
		}
	}
	return ""
}

func (d *Driver) nextZone(m mig) string {
	if !d.regional(m.link) || m.manager.DistributionPolicy == nil {
		return m.location
	}
	counts := map[string]int{}
	for _, member := range m.members {
		if l, err := parseLink(member.Instance); err == nil && m.stateOf(member) != cloud.Deleting {
			counts[l.location]++
		}
	}
	return adapter.EmptiestZone(m.zones(), counts)
}

func (m mig) zones() (zones []string) {
	for _, zone := range m.manager.DistributionPolicy.Zones {
		zones = append(zones, path.Base(zone.Zone))
	}
	return zones
}

// balancedZones is nil for the target shapes that go by capacity alone.
func (m mig) balancedZones() []string {
	if policy := m.manager.DistributionPolicy; policy == nil || policy.TargetShape == "ANY" || policy.TargetShape == "ANY_SINGLE_ZONE" {
		return nil
	}
	return adapter.Spanned(m.zones())
}

// variants returns the properties once for each machine type of the group's flexibility policy, or
// as they are.
func (m mig) variants(properties *compute.InstanceProperties) []*compute.InstanceProperties {
	var variants []*compute.InstanceProperties
	if policy := m.manager.InstanceFlexibilityPolicy; policy != nil {
		for _, name := range slices.Sorted(maps.Keys(policy.InstanceSelections)) {
			selection := policy.InstanceSelections[name]
			for _, machineType := range selection.MachineTypes {
				variant := *properties
				variant.MachineType, variant.Disks = machineType, slices.Concat(selection.Disks, properties.Disks)
				variants = append(variants, &variant)
			}
		}
	}
	if len(variants) == 0 {
		return []*compute.InstanceProperties{properties}
	}
	return variants
}

func shapeOf(machine *compute.MachineType, properties *compute.InstanceProperties, arch string) cloud.InstanceType {
	// The kernel keeps some memory from the kubelet. This estimate of it errs on the high side.
	memoryMiB := machine.MemoryMb - machine.MemoryMb/50 - 100
	shape := cloud.InstanceType{
		Name: machine.Name, CPUs: machine.GuestCpus, MemoryBytes: memoryMiB * adapter.MiB,
		Arch: cmp.Or(map[string]string{"ARM64": "arm64", "X86_64": "amd64"}[machine.Architecture], arch),
	}
	if features := properties.AdvancedMachineFeatures; features != nil {
		threads := int64(2)
		if shape.Arch == "arm64" {
			threads = 1
		}
		if features.VisibleCoreCount > 0 || features.ThreadsPerCore > 0 {
			cores := cmp.Or(features.VisibleCoreCount, max(shape.CPUs/threads, 1))
			shape.CPUs = min(shape.CPUs, cores*cmp.Or(features.ThreadsPerCore, threads))
		}
	}
	// A template may repeat the GPUs that its machine type comes with.
	var attached, builtIn int64
	for _, accelerator := range properties.GuestAccelerators {
		if strings.HasPrefix(path.Base(accelerator.AcceleratorType), "nvidia-") {
			attached += accelerator.AcceleratorCount
		}
	}
	for _, accelerator := range machine.Accelerators {
		if strings.HasPrefix(accelerator.GuestAcceleratorType, "nvidia-") {
			builtIn += accelerator.GuestAcceleratorCount
		}
	}
	shape.GPUs = max(attached, builtIn)
	return shape
}

// settingsFor adds what depends on the machine: its storage, and the eviction thresholds.
func (env kubeEnv) settingsFor(shape cloud.InstanceType, disks []*compute.AttachedDisk) cloud.NodeSettings {
	settings := env.settings
	settings.DiskBytes = env.storageBytes(disks)
	settings.Reserved = settings.Reserved.DeepCopy()
	for name, capacity := range map[corev1.ResourceName]int64{
		corev1.ResourceMemory: shape.MemoryBytes, corev1.ResourceEphemeralStorage: settings.DiskBytes,
	} {
		reserved := settings.Reserved[name]
		reserved.Add(*resource.NewQuantity(env.eviction[name].of(capacity), resource.BinarySI))
		settings.Reserved[name] = reserved
	}
	return settings
}

// storageBytes estimates, on the low side, what the file system and the system's partitions leave.
func (env kubeEnv) storageBytes(disks []*compute.AttachedDisk) int64 {
	var bootGiB, scratchGiB, scratchDisks int64
	for _, disk := range disks {
		size := disk.DiskSizeGb
		if disk.InitializeParams != nil {
			size = cmp.Or(disk.InitializeParams.DiskSizeGb, size)
		}
		if disk.Boot {
			bootGiB = cmp.Or(bootGiB, size)
		} else if disk.Type == "SCRATCH" && scratchDisks < env.localSSDs {
			scratchGiB, scratchDisks = scratchGiB+cmp.Or(size, localSSDGiB), scratchDisks+1
		}
	}
	switch {
	case env.localSSDs > 0:
		return scratchGiB * adapter.GiB * 97 / 100
	case env.bootDiskBlocked:
		return 0
	}
	return max(bootGiB*adapter.GiB*98/100-4608*adapter.MiB, 0)
}
