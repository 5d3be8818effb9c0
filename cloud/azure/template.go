package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
	"github.com/autoscale/autoscale/internal/saturate"
)

// diskZoneLabel is what the node affinity of an Azure disk's volume asks for.
const diskZoneLabel = "topology.disk.csi.azure.com/zone"

// blueprint is what a group says of its next node, before its VM sizes are looked up.
type blueprint struct {
	sizes, zones []string
	// cpus, if not zero, overrides the size's.
	cpus     int64
	settings cloud.NodeSettings
	onAKS    bool
}

func (d *Driver) addTemplates(ctx context.Context, groups []cloud.Group) {
	asked := map[string]error{}
	for i := range groups {
		var err error
		if groups[i].Template, groups[i].Zones, err = d.template(ctx, groups[i], asked); err != nil {
			groups[i].TemplateError = err.Error()
		}
	}
}

func (d *Driver) template(ctx context.Context, group cloud.Group, asked map[string]error) (_ *corev1.Node, zones []string, _ error) {
	native, err := nativeOf(group)
	if err != nil {
		return nil, nil, err
	}
	plan, err := native.resource.blueprint(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(plan.sizes) == 0 {
		return nil, nil, errors.New("the group has no VM size")
	}
	plan.settings.Region = strings.ToLower(strings.ReplaceAll(plan.settings.Region, " ", ""))
	if zone := adapter.EmptiestZone(plan.zones, countByZone(native.vms)); zone != "" {
		plan.settings.Zone = plan.settings.Region + "-" + zone
	}
	for _, zone := range plan.zones {
		zones = append(zones, plan.settings.Region+"-"+zone)
	}
	templates := make([]*corev1.Node, len(plan.sizes))
	for i, name := range plan.sizes {
		size, err := d.sizes.find(ctx, plan.settings.Region, name, asked)
		if err != nil {
			return nil, nil, err
		}
		if templates[i], err = plan.node(size, d.overhead, native.resource.tags()); err != nil {
			return nil, nil, err
		}
	}
	return adapter.Common(templates), adapter.Spanned(zones), nil
}

func (b blueprint) node(size cloud.InstanceType, overhead adapter.MemoryOverhead, tags map[string]string) (*corev1.Node, error) {
	size.CPUs = cmp.Or(b.cpus, size.CPUs)
	settings := b.settings
	settings.Labels = map[string]string{diskZoneLabel: settings.Zone}
	if b.onAKS {
		settings.Reserved = aksReserved(size, settings)
		if size.GPUs > 0 {
			settings.Labels[aksLabel+"accelerator"] = "nvidia"
		}
	}
	maps.Copy(settings.Labels, b.settings.Labels)
	settings, err := cloud.UnderscoreTags.Apply(settings, tags)
	if err != nil {
		return nil, err
	}
	size.MemoryBytes = overhead.Capacity(size.MemoryBytes)
	return cloud.NewTemplate(size, settings)
}

func countByZone(vms []vm) map[string]int {
	counts := map[string]int{}
	for _, v := range vms {
		if len(v.zones) > 0 && v.State != cloud.Deleting {
			counts[value(v.zones[0])]++
		}
	}
	return counts
}

// sizeCatalog keeps the VM sizes, which never change. Azure only lists a whole location's, in
// megabytes, so that list is read once, and again for each size that it did not have.
type sizeCatalog struct {
	client *armcompute.ResourceSKUsClient

	mu    sync.Mutex
	known map[sizeKey]*cloud.InstanceType // nil for a size that the location lacks
}

type sizeKey struct{ location, lowerName string }

// find looks a size up. asked holds the outcome for each location that this refresh has listed.
func (c *sizeCatalog) find(ctx context.Context, location, name string, asked map[string]error) (cloud.InstanceType, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := sizeKey{location, strings.ToLower(name)}
	if _, ok := c.known[key]; !ok {
		if _, ok := asked[location]; !ok {
			asked[location] = c.load(ctx, location)
		}
		if err := asked[location]; err != nil {
			return cloud.InstanceType{}, fmt.Errorf("list the VM sizes of %q: %w", location, portable(err))
		}
	}
	if size := c.known[key]; size != nil {
		return *size, nil
	}
	c.known[key] = nil
	return cloud.InstanceType{}, fmt.Errorf("location %q has no VM size %q", location, name)
}

func (c *sizeCatalog) load(ctx context.Context, location string) error {
	pager := c.client.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + location + "'")})
	sizes, err := collect(ctx, pager, func(page armcompute.ResourceSKUsClientListResponse) []*armcompute.ResourceSKU {
		return page.Value
	}, parseSize)
	if c.known == nil {
		c.known = map[sizeKey]*cloud.InstanceType{}
	}
	for _, size := range sizes {
		if size != nil {
			c.known[sizeKey{location, strings.ToLower(size.Name)}] = size
		}
	}
	return err
}

// parseSize returns nil for the SKU of anything but a VM. What it cannot read is zero.
func parseSize(sku *armcompute.ResourceSKU) *cloud.InstanceType {
	if !oneOf(value(sku.ResourceType), "virtualMachines") {
		return nil
	}
	has := map[string]string{}
	for _, capability := range values(sku.Capabilities) {
		has[value(capability.Name)] = value(capability.Value)
	}
	count := func(name string) int64 {
		if n, err := strconv.ParseUint(has[name], 10, 31); err == nil {
			return int64(n)
		}
		return 0
	}
	// A constrained size, such as Standard_E8-2s_v5, hides some of its vCPUs.
	size := &cloud.InstanceType{Name: value(sku.Name), CPUs: cmp.Or(count("vCPUsAvailable"), count("vCPUs")), GPUs: count("GPUs")}
	if memory, err := saturate.ParseQuantity(has["MemoryGB"] + "Gi"); err == nil {
		size.MemoryBytes = max(saturate.Value(memory), 0)
	}
	if oneOf(has["CpuArchitectureType"], "Arm64") {
		size.Arch = "arm64"
	}
	return size
}
