package aws_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud/aws"
)

type resources = map[corev1.ResourceName]string

func texts(list corev1.ResourceList) resources {
	found := resources{}
	for name, quantity := range list {
		found[name] = quantity.String()
	}
	return found
}

// mix moves the group's launch template into a mixed instances policy.
func (g *group) mix(overrides ...types.LaunchTemplateOverrides) {
	g.MixedInstancesPolicy = &types.MixedInstancesPolicy{
		LaunchTemplate: &types.LaunchTemplate{LaunchTemplateSpecification: g.LaunchTemplate, Overrides: overrides},
	}
	g.LaunchTemplate = nil
}

func volume(device, size string) string {
	return "<item><deviceName>" + device + "</deviceName><ebs><volumeSize>" + size + "</volumeSize></ebs></item>"
}

func TestTemplateOfAManagedNodeGroup(t *testing.T) {
	s := newServer(t)
	g := s.add("workers", 0).tag(templateTag+"label/team", "tagged").tag(templateTag+"autoscaling-options/ScaleDownUnneededTime", "1m")
	g.AvailabilityZones = []string{"us-east-1-bos-1a"}
	s.manage(g, `"status":"ACTIVE","capacityType":"SPOT","diskSize":20,"labels":{"team":"web","tier":"front"},
		"taints":[{"key":"bare","effect":"NO_EXECUTE"}],"tags":{"`+templateTag+`resources/example.com/key":"3"}`)
	group := s.only(t)
	require.Empty(t, group.TemplateError)
	assert.Equal(t, resources{
		"cpu":               "1930m",
		"memory":            "6903Mi", // 92.5% of 8192, less 255 + 11 × 29 reserved and 100 for eviction
		"ephemeral-storage": "17Gi", "pods": "29", "example.com/key": "3",
	}, texts(group.Template.Status.Allocatable))
	assert.Equal(t, map[string]string{
		"team": "tagged", "tier": "front", "eks.amazonaws.com/nodegroup": "workers", "eks.amazonaws.com/capacityType": "SPOT",
		corev1.LabelInstanceTypeStable: "m5.large", corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux",
		corev1.LabelTopologyRegion: region, corev1.LabelTopologyZone: "us-east-1-bos-1a", "topology.ebs.csi.aws.com/zone": "us-east-1-bos-1a",
	}, group.Template.Labels)
	assert.Equal(t, []corev1.Taint{{Key: "bare", Effect: "NoExecute"}}, group.Template.Spec.Taints)
	assert.Equal(t, map[string]string{"scaledownunneededtime": "1m"}, group.Options)
}

func TestTemplates(t *testing.T) {
	from := func(data string) func(*server, *group) {
		return func(s *server, g *group) { g.LaunchTemplate = s.addTemplate(data) }
	}
	for name, c := range map[string]struct {
		change      func(*server, *group)
		config      aws.Config
		allocatable resources
		// labels has an empty value for each label that must be absent.
		labels map[string]string
	}{
		"NVIDIA": {change: from("<instanceType>g5.12xlarge</instanceType>"), allocatable: resources{"nvidia.com/gpu": "4", "cpu": "47810m", "pods": "110"}},
		"AMD":    {change: from("<instanceType>g4ad.4xlarge</instanceType>"), allocatable: resources{"amd.com/gpu": "1"}},
		"Neuron": {change: from("<instanceType>inf2.24xlarge</instanceType>"), allocatable: resources{"aws.amazon.com/neuron": "6"}},
		"threads turned off": {
			change:      from("<instanceType>c5.2xlarge</instanceType><cpuOptions><coreCount>4</coreCount><threadsPerCore>1</threadsPerCore></cpuOptions>"),
			allocatable: resources{"cpu": "3920m"},
		},
		"launch configuration": {
			change:      func(_ *server, g *group) { g.LaunchTemplate, g.LaunchConfigurationName = nil, new("old") },
			allocatable: resources{"cpu": "7910m", "ephemeral-storage": "44Gi"},
		},
		"the least of mixed types, less one that the region lacks": {
			change: func(_ *server, g *group) {
				g.mix(types.LaunchTemplateOverrides{InstanceType: new("c5.2xlarge")}, types.LaunchTemplateOverrides{InstanceType: new("r5.xlarge")},
					types.LaunchTemplateOverrides{InstanceType: new("x9.absent")})
			},
			allocatable: resources{"cpu": "3920m", "memory": "14162Mi"},
			labels:      map[string]string{corev1.LabelInstanceTypeStable: "", corev1.LabelArchStable: "amd64"},
		},
		"requirements in a policy": {
			change: func(s *server, g *group) {
				g.LaunchTemplate = s.addTemplate("<imageId>ami-x86_64</imageId><instanceType>m5.large</instanceType>")
				g.mix(types.LaunchTemplateOverrides{InstanceRequirements: &types.InstanceRequirements{
					VCpuCount: &types.VCpuCountRequest{Min: new(int32(5))}, MemoryMiB: &types.MemoryMiBRequest{Min: new(int32(20000))},
				}})
			},
			allocatable: resources{"cpu": "15890m", "pods": "29"},
		},
		"requirements in a launch template whose image is an alias": {
			change: from("<imageId>resolve:ssm:/ami-arm64</imageId><instanceRequirements>" +
				"<vCpuCount><min>1</min></vCpuCount><memoryMiB><min>1</min></memoryMiB></instanceRequirements>"),
			labels: map[string]string{corev1.LabelInstanceTypeStable: "m7g.xlarge", corev1.LabelArchStable: "arm64"},
		},
		"Bottlerocket's data volume": {
			change: func(s *server, g *group) {
				g.LaunchTemplate = s.addTemplate("<instanceType>g5.12xlarge</instanceType><blockDeviceMappingSet>" +
					volume("/dev/xvda", "4") + volume("/dev/xvdb", "100") + "</blockDeviceMappingSet>")
				s.manage(g, `"status":"DEGRADED","amiType":"BOTTLEROCKET_x86_64"`)
			},
			allocatable: resources{"ephemeral-storage": "89Gi", "pods": "250"},
		},
		"Windows": {
			change:      func(s *server, g *group) { s.manage(g, `"status":"ACTIVE","amiType":"WINDOWS_CORE_2022_x86_64"`) },
			allocatable: resources{"pods": "9"}, labels: map[string]string{corev1.LabelOSStable: "windows"},
		},
		"a resources tag is what pods can have": {
			change: func(_ *server, g *group) { g.tag(templateTag+"resources/memory", "7Gi") }, allocatable: resources{"memory": "7Gi"},
		},
		"configured": {
			change: func(*server, *group) {}, config: aws.Config{MaxPods: 110, MemoryOverhead: new(0.0)},
			allocatable: resources{"pods": "110", "memory": "6627Mi"},
		},
		"the emptiest zone": {
			change: func(_ *server, g *group) { g.AvailabilityZones = []string{zone, "us-east-1c", "us-east-1b"} },
			labels: map[string]string{corev1.LabelTopologyZone: "us-east-1b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			c.change(s, s.add("group", 1))
			group := list(t, s.providerWith(c.config))[0]
			require.Empty(t, group.TemplateError)
			for resource, want := range c.allocatable {
				assert.Equal(t, want, texts(group.Template.Status.Allocatable)[resource], resource)
			}
			for label, want := range c.labels {
				assert.Equal(t, want, group.Template.Labels[label], label)
			}
		})
	}
}

func TestEachLaunchTemplateOfAPolicyIsCurrent(t *testing.T) {
	s := newServer(t)
	g := s.add("group", 3)
	arm := s.addTemplate("")
	g.Instances[1].LaunchTemplate, g.Instances[2].LaunchTemplate = arm, s.addTemplate("")
	g.mix(types.LaunchTemplateOverrides{InstanceType: new("m5.large"), WeightedCapacity: new("1")},
		types.LaunchTemplateOverrides{InstanceType: new("m7g.xlarge"), LaunchTemplateSpecification: arm})
	group := s.only(t)
	assert.Empty(t, group.Frozen)
	assert.NotContains(t, group.Template.Labels, corev1.LabelArchStable)
	for i, want := range []bool{false, false, true} {
		assert.Equal(t, want, group.Drifted(group.Instances[i]), i)
	}
}

func TestOnlyAGroupInSeveralZonesListsThem(t *testing.T) {
	s := newServer(t)
	g := s.add("a", 0)
	assert.Nil(t, s.only(t).Zones)
	g.AvailabilityZones = []string{"us-east-1c", zone}
	assert.Equal(t, []string{zone, "us-east-1c"}, s.only(t).Zones)
}

func TestABadTemplateSpoilsOnlyItself(t *testing.T) {
	for cause, change := range map[string]func(*server, *group){
		"InvalidLaunchTemplateId.NotFound": func(_ *server, g *group) { g.LaunchTemplate.Version = new("7") },
		"no launch template":               func(_ *server, g *group) { g.LaunchTemplate = nil },
		"nor an instance type":             func(s *server, g *group) { g.LaunchTemplate = s.addTemplate("") },
		"x9.absent":                        func(_ *server, g *group) { g.mix(types.LaunchTemplateOverrides{InstanceType: new("x9.absent")}) },
		`taint "gpu"`:                      func(_ *server, g *group) { g.tag(templateTag+"taint/gpu", "true") },
		"SOMETIMES": func(s *server, g *group) {
			s.manage(g, `"status":"ACTIVE","taints":[{"key":"a","effect":"SOMETIMES"}]`)
		},
	} {
		s := newServer(t)
		change(s, s.add("a", 1))
		s.add("b", 1)
		groups := list(t, s.provider())
		assert.Nil(t, groups[0].Template, cause)
		assert.Contains(t, groups[0].TemplateError, cause)
		assert.NotNil(t, groups[1].Template, cause)
		assert.NoError(t, s.provider().Delete(t.Context(), "a", groups[0].Instances[0].ID), cause)
	}
}
