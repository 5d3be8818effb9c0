package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// candidate is an instance type that a group may launch, and what it would be launched from.
type candidate struct {
	ec2types.InstanceTypeInfo
	launch launch
}

// candidates leaves out the types that the region does not offer, as the group itself does.
func (d *Driver) candidates(ctx context.Context, choices []choice) ([]candidate, error) {
	var all []candidate
	var names []string
	launches := map[string]launch{}
	for _, c := range choices {
		name := aws.ToString(c.override.InstanceType)
		if name == "" && c.override.InstanceRequirements == nil {
			name = c.instanceType
		}
		if name != "" {
			names, launches[name] = append(names, name), c.launch
			continue
		}
		matching, err := d.matchingTypes(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("instance requirements: %w", err)
		}
		for _, info := range matching {
			all = append(all, candidate{info, c.launch})
		}
	}
	slices.Sort(names)
	named, err := d.instanceTypes.Get(ctx, strings.Join(names, ","), func() ([]ec2types.InstanceTypeInfo, error) {
		return d.describeTypes(ctx, names)
	})
	if err != nil {
		return nil, err
	}
	for _, info := range named {
		all = append(all, candidate{info, launches[string(info.InstanceType)]})
	}
	if len(all) == 0 {
		return nil, cloud.Errorf(cloud.Invalid, "the region offers none of its instance types %q, and none that meets its requirements", names)
	}
	return all, nil
}

func (d *Driver) describeTypes(ctx context.Context, names []string) ([]ec2types.InstanceTypeInfo, error) {
	var found []ec2types.InstanceTypeInfo
	for batch := range slices.Chunk(names, pageSize) {
		// As a filter, a type that the region lacks is passed over. As a parameter it fails the call.
		pages := ec2.NewDescribeInstanceTypesPaginator(d.ec2, &ec2.DescribeInstanceTypesInput{
			Filters: []ec2types.Filter{{Name: new("instance-type"), Values: batch}},
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, portable(err)
			}
			found = append(found, page.InstanceTypes...)
		}
	}
	return found, nil
}

// matchingTypes returns the instance types that meet a choice's requirements and can run its image.
func (d *Driver) matchingTypes(ctx context.Context, c choice) ([]ec2types.InstanceTypeInfo, error) {
	// The SDKs have three types for requirements, with the same field names.
	requirements, err := json.Marshal(c.requirements)
	if c.override.InstanceRequirements != nil {
		requirements, err = json.Marshal(c.override.InstanceRequirements)
	}
	input := &ec2.GetInstanceTypesFromInstanceRequirementsInput{}
	if err = cmp.Or(err, json.Unmarshal(requirements, &input.InstanceRequirements)); err != nil {
		return nil, err
	}
	if input.InstanceRequirements == nil {
		return nil, cloud.Errorf(cloud.Invalid, "%s has neither these nor an instance type", c.ref)
	}
	imageID := cmp.Or(aws.ToString(c.override.ImageId), c.image)
	return d.instanceTypes.Get(ctx, imageID+string(requirements), func() ([]ec2types.InstanceTypeInfo, error) {
		image, err := d.image(ctx, imageID, c.ref)
		if err != nil {
			return nil, err
		}
		input.ArchitectureTypes = []ec2types.ArchitectureType{ec2types.ArchitectureType(image.Architecture)}
		input.VirtualizationTypes = []ec2types.VirtualizationType{image.VirtualizationType}
		var names []string
		for pages := ec2.NewGetInstanceTypesFromInstanceRequirementsPaginator(d.ec2, input); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, portable(err)
			}
			for _, match := range page.InstanceTypes {
				names = append(names, aws.ToString(match.InstanceType))
			}
		}
		return d.describeTypes(ctx, names)
	})
}

func (d *Driver) image(ctx context.Context, id string, from launchRef) (ec2types.Image, error) {
	if strings.HasPrefix(id, "resolve:ssm:") {
		resolved, err := d.launchTemplate(ctx, from, true)
		if err != nil {
			return ec2types.Image{}, err
		}
		id = resolved.image
	}
	if id == "" {
		return ec2types.Image{}, cloud.Errorf(cloud.Invalid, "%s names no image", from)
	}
	output, err := d.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if err != nil {
		return ec2types.Image{}, portable(err)
	}
	if len(output.Images) == 0 {
		return ec2types.Image{}, cloud.Errorf(cloud.Invalid, "no image %q", id)
	}
	return output.Images[0], nil
}

// shape returns the candidate as advertised, before any overhead.
func (c candidate) shape() cloud.InstanceType {
	shape := cloud.InstanceType{Name: string(c.InstanceType)}
	if c.VCpuInfo != nil {
		shape.CPUs = cmp.Or(c.launch.cpus, int64(aws.ToInt32(c.VCpuInfo.DefaultVCpus)))
	}
	if c.MemoryInfo != nil {
		shape.MemoryBytes = aws.ToInt64(c.MemoryInfo.SizeInMiB) * adapter.MiB
	}
	if c.ProcessorInfo != nil && slices.Contains(c.ProcessorInfo.SupportedArchitectures, ec2types.ArchitectureTypeArm64) {
		shape.Arch = "arm64"
	}
	switch {
	case c.GpuInfo != nil:
		for _, gpu := range c.GpuInfo.Gpus {
			// A fraction of a GPU has no count, and shows as one logical device.
			count := int64(cmp.Or(aws.ToInt32(gpu.Count), aws.ToInt32(gpu.LogicalGpuCount)))
			switch strings.ToLower(aws.ToString(gpu.Manufacturer)) {
			case "nvidia":
				shape.GPUs += count
			case "amd":
				shape.GPUs, shape.GPUResource = shape.GPUs+count, "amd.com/gpu"
			}
		}
	case c.NeuronInfo != nil:
		shape.GPUResource = "aws.amazon.com/neuron"
		for _, device := range c.NeuronInfo.NeuronDevices {
			shape.GPUs += int64(aws.ToInt32(device.Count))
		}
	}
	return shape
}

// addressablePods returns how many pods the VPC network plugin has room for, or zero if not known.
// It uses the default network card. Each interface keeps one address, and two pods need none.
func (c candidate) addressablePods(windows bool) int64 {
	network := c.NetworkInfo
	if network == nil {
		return 0
	}
	addresses := int64(aws.ToInt32(network.Ipv4AddressesPerInterface)) - 1
	interfaces := aws.ToInt32(network.MaximumNetworkInterfaces)
	for _, card := range network.NetworkCards {
		if aws.ToInt32(card.NetworkCardIndex) == aws.ToInt32(network.DefaultNetworkCardIndex) {
			interfaces = cmp.Or(aws.ToInt32(card.MaximumNetworkInterfaces), interfaces)
		}
	}
	switch {
	case addresses <= 0 || interfaces <= 0:
		return 0
	case windows: // It uses one interface.
		return addresses
	}
	return int64(interfaces)*addresses + 2
}
