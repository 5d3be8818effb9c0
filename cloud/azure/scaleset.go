package azure

import (
	"context"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// maxScaleSetSize is Azure's limit, for scale sets and agent pools alike.
const maxScaleSetSize = 1000

type scaleSets struct {
	client        *armcompute.VirtualMachineScaleSetsClient
	resourceGroup string
}

func (s scaleSets) list(ctx context.Context) ([]resource, error) {
	return collect(ctx, s.client.NewListPager(s.resourceGroup, nil),
		func(page armcompute.VirtualMachineScaleSetsClientListResponse) []*armcompute.VirtualMachineScaleSet {
			return page.Value
		},
		func(model *armcompute.VirtualMachineScaleSet) resource { return scaleSet{s, model} })
}

func (s scaleSets) get(ctx context.Context, id string) (resource, error) {
	if !isName(id) {
		return nil, nil
	}
	reply, err := s.client.Get(ctx, s.resourceGroup, id, nil)
	return scaleSet{s, &reply.VirtualMachineScaleSet}, err
}

type scaleSet struct {
	scaleSets
	model *armcompute.VirtualMachineScaleSet
}

func (s scaleSet) id() string              { return value(s.model.Name) }
func (s scaleSet) tags() map[string]string { return texts(s.model.Tags) }

func (s scaleSet) read(ctx context.Context, vms *vmLister) (reading, error) {
	properties := value(s.model.Properties)
	read := reading{
		capacity: int(value(value(s.model.SKU).Capacity)),
		limits:   cloud.Bounds{Max: maxScaleSetSize},
		etag:     value(s.model.Etag),
		frozen:   s.frozen(),
	}
	if value(properties.Overprovision) && oneOf(value(properties.ProvisioningState), "Creating", "Updating") {
		read.busy = "Azure may be overprovisioning, and has yet to choose the VMs that stay"
	}
	var err error
	if value(properties.OrchestrationMode) == armcompute.OrchestrationModeFlexible {
		read.vms, err = vms.flexible(ctx, s.resourceGroup, value(s.model.ID))
		read.revision = s.revision(value(value(s.model.SKU).Name), value(value(properties.VirtualMachineProfile).StorageProfile).ImageReference)
		for i := range read.vms {
			built := value(read.vms[i].model.Properties)
			read.vms[i].Revision = s.revision(string(value(value(built.HardwareProfile).VMSize)), value(built.StorageProfile).ImageReference)
		}
	} else {
		read.vms, err = vms.uniform(ctx, s.resourceGroup, s.id())
		read.revision = latestModel
	}
	if err != nil || !oneOf(value(properties.ProvisioningState), "Failed") || read.target() == read.alive() {
		return read, err
	}
	view, err := s.client.GetInstanceView(ctx, s.resourceGroup, s.id(), nil)
	_, read.failure = parseStatuses(view.Statuses)
	return read, err
}

func (s scaleSet) frozen() string {
	properties := value(s.model.Properties)
	switch {
	case oneOf(value(properties.ProvisioningState), "Deleting"):
		return "the scale set is being deleted"
	case value(s.model.SKU).Capacity == nil || properties.VirtualMachineProfile == nil:
		return "the scale set has no VM profile to scale from"
	}
	return ""
}

// revision stands in for the model of a flexible scale set, which its VMs do not report.
func (s scaleSet) revision(size string, image *armcompute.ImageReference) string {
	if image == nil {
		return ""
	}
	if len(s.mixedSizes()) > 0 {
		size = "mix"
	}
	source := value(image.ID) + value(image.SharedGalleryImageID) + value(image.CommunityGalleryImageID)
	if source == "" {
		source = fmt.Sprintf("%s:%s:%s:%s", value(image.Publisher), value(image.Offer), value(image.SKU), value(image.Version))
	}
	return strings.ToLower(size + " " + source)
}

func (s scaleSet) mixedSizes() []string {
	var sizes []string
	for _, size := range values(value(value(s.model.Properties).SKUProfile).VMSizes) {
		sizes = append(sizes, value(size.Name))
	}
	return sizes
}

func (s scaleSet) blueprint(context.Context) (blueprint, error) {
	profile := value(value(s.model.Properties).VirtualMachineProfile)
	disk := value(value(profile.StorageProfile).OSDisk)
	plan := blueprint{
		sizes:    s.mixedSizes(),
		zones:    values(s.model.Zones),
		cpus:     int64(value(value(value(profile.HardwareProfile).VMSizeProperties).VCPUsAvailable)),
		settings: cloud.NodeSettings{Region: value(s.model.Location), DiskBytes: int64(value(disk.DiskSizeGB)) * adapter.GiB},
	}
	if len(plan.sizes) == 0 {
		plan.sizes = []string{value(value(s.model.SKU).Name)}
	}
	if value(disk.OSType) == armcompute.OperatingSystemTypesWindows || value(profile.OSProfile).WindowsConfiguration != nil {
		plan.settings.OS = "windows"
	}
	return plan, nil
}

// grow turns overprovisioning off. The spare VMs would join the cluster, take pods and be deleted
// without a drain.
func (s scaleSet) grow(ctx context.Context, read reading, count int) error {
	update := armcompute.VirtualMachineScaleSetUpdate{SKU: &armcompute.SKU{Capacity: new(int64(read.grown(count)))}}
	if value(value(s.model.Properties).Overprovision) {
		update.Properties = &armcompute.VirtualMachineScaleSetUpdateProperties{Overprovision: new(false)}
	}
	_, err := s.client.BeginUpdate(once(ctx), s.resourceGroup, s.id(), update,
		&armcompute.VirtualMachineScaleSetsClientBeginUpdateOptions{IfMatch: optional(read.etag)})
	return err
}

func (s scaleSet) delete(ctx context.Context, victims []vm, accepted func(operation, ...vm)) error {
	poller, err := s.client.BeginDeleteInstances(once(ctx), s.resourceGroup, s.id(),
		armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs{InstanceIDs: handles(victims)}, nil)
	if err == nil {
		accepted(follow(poller), victims...)
	}
	return err
}

func handles(vms []vm) []*string {
	all := make([]*string, len(vms))
	for i := range vms {
		all[i] = &vms[i].handle
	}
	return all
}
