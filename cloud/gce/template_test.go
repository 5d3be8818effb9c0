package gce_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
)

func texts(resources corev1.ResourceList) map[corev1.ResourceName]string {
	found := map[corev1.ResourceName]string{}
	for name, quantity := range resources {
		found[name] = quantity.String()
	}
	return found
}

func TestTemplateOfANodePool(t *testing.T) {
	s := newServer(t)
	m := s.add(zone, "gke", 0)
	m.InstanceTemplate = s.addTemplate("global", "a2-highgpu-2g", "ENABLE_NODE_LOGGING: true\r\nAUTOSCALER_ENV_VARS: "+
		"kube_reserved=cpu=130m,memory=10Gi,ephemeral-storage=41Gi;node_taints=nvidia.com/gpu=present:NoSchedule,bare=:NoExecute;"+
		"node_labels=team=ml,clusterautoscaler-nodetemplate-resources.example.com/key=3;extended_resources=example.com/fpga=1;"+
		"arch=amd64;evictionHard=memory.available=1Gi,nodefs.available=0%;autoscaling_options=scaleDownUnneededTime=1m;\r\n")
	s.properties(m).GuestAccelerators = []*compute.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-a100", AcceleratorCount: 2}}
	pool := s.addPool("pool", m)
	pool.MaxPodsConstraint = &container.MaxPodsConstraint{MaxPodsPerNode: 32}
	pool.UpgradeSettings = &container.UpgradeSettings{MaxSurge: 2}
	pool.Config = &container.NodeConfig{Accelerators: []*container.AcceleratorConfig{
		{GpuSharingConfig: &container.GPUSharingConfig{MaxSharedClientsPerGpu: 4}},
	}}

	group := s.only(t)
	require.Empty(t, group.TemplateError)
	assert.Equal(t, map[corev1.ResourceName]string{
		"cpu":               "23870m",
		"memory":            "159235Mi", // 174080 less 3481 and 100 for the kernel, 10240 reserved and 1024 for eviction
		"ephemeral-storage": "53760Mi",  // 98 GiB less 4.5 for the system and 41 reserved
		"pods":              "32", "nvidia.com/gpu": "8", "example.com/fpga": "1", "example.com/key": "3",
	}, texts(group.Template.Status.Allocatable))
	assert.Subset(t, group.Template.Labels, map[string]string{
		"team": "ml", corev1.LabelInstanceTypeStable: "a2-highgpu-2g", corev1.LabelArchStable: "amd64",
		corev1.LabelTopologyRegion: region, corev1.LabelTopologyZone: zone, "topology.gke.io/zone": zone,
	})
	assert.Equal(t, []corev1.Taint{
		{Key: "nvidia.com/gpu", Value: "present", Effect: "NoSchedule"}, {Key: "bare", Effect: "NoExecute"},
	}, group.Template.Spec.Taints)
	assert.Equal(t, map[string]string{"scaledownunneededtime": "1m"}, group.Options)
	assert.Equal(t, &cloud.Surge{MaxSurge: 2}, group.Surge)
}

// https://github.com/kubernetes/autoscaler/issues/7396
func TestAnUpgradeMayMakeTheTemplateRegional(t *testing.T) {
	s := newServer(t)
	m := s.add(zone, "node", 1)
	provider := s.provider()
	assert.Equal(t, "n2-standard-2", list(t, provider)[0].Template.Labels[corev1.LabelInstanceTypeStable])

	m.Versions = []*compute.InstanceGroupManagerVersion{{InstanceTemplate: s.addTemplate("regions/"+region, "t2a-standard-4", "")}}
	group := list(t, provider)[0]
	require.Empty(t, group.TemplateError)
	assert.Equal(t, "arm64", group.Template.Labels[corev1.LabelArchStable])
	assert.True(t, group.Drifted(group.Instances[0]))
}

func TestTemplateFollowsTheGroupsSettings(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*server, *mig)
		resource corev1.ResourceName
		want     string
	}{
		"the least of a flexibility policy": {func(_ *server, m *mig) {
			m.InstanceFlexibilityPolicy = &compute.InstanceGroupManagerInstanceFlexibilityPolicy{
				InstanceSelections: map[string]compute.InstanceGroupManagerInstanceFlexibilityPolicyInstanceSelection{
					"first": {MachineTypes: []string{"n2-highcpu-8"}}, "second": {MachineTypes: []string{"n2-highmem-4"}},
				},
			}
		}, "cpu", "4"},
		"one thread a core": {func(s *server, m *mig) {
			s.properties(m).AdvancedMachineFeatures = &compute.AdvancedMachineFeatures{ThreadsPerCore: 1}
		}, "cpu", "1"},
		"fewer visible cores": {func(s *server, m *mig) {
			s.properties(m).MachineType = "n2-highcpu-8"
			s.properties(m).AdvancedMachineFeatures = &compute.AdvancedMachineFeatures{VisibleCoreCount: 3}
		}, "cpu", "6"},
		"storage on two of three local SSDs": {func(s *server, m *mig) {
			m.InstanceTemplate = s.addTemplate("global", "n2-standard-2", "AUTOSCALER_ENV_VARS: ephemeral_storage_local_ssd_count=2")
			scratch := &compute.AttachedDisk{Type: "SCRATCH"}
			s.properties(m).Disks = append(s.properties(m).Disks, scratch, scratch, scratch)
		}, "ephemeral-storage", "744960Mi"},
		"metadata for all instances": {func(_ *server, m *mig) {
			m.AllInstancesConfig = &compute.InstanceGroupManagerAllInstancesConfig{Properties: &compute.InstancePropertiesPatch{
				Metadata: map[string]string{"kube-env": "AUTOSCALER_ENV_VARS: extended_resources=example.com/fpga=2"},
			}}
		}, "example.com/fpga", "2"},
	} {
		s := newServer(t)
		c.change(s, s.add(zone, "node", 0))
		group := s.only(t)
		require.Empty(t, group.TemplateError, name)
		assert.Equal(t, c.want, texts(group.Template.Status.Capacity)[c.resource], name)
	}
}

func TestARegionalTemplateIsInTheEmptiestZone(t *testing.T) {
	s := newServer(t)
	m := s.add(region, "node", 3)
	assert.Equal(t, "us-central1-b", s.only(t).Template.Labels[corev1.LabelTopologyZone])
	assert.Equal(t, []string{"us-central1-a", "us-central1-b"}, s.only(t).Zones)
	m.DistributionPolicy.TargetShape = "ANY"
	assert.Nil(t, s.only(t).Zones)
}

func TestABadTemplateSpoilsOnlyItself(t *testing.T) {
	for cause, url := range map[string]func(*server) string{
		"instance template: NotFound":    func(*server) string { return links + "global/instanceTemplates/gone" },
		"is not a resource's URL":        func(*server) string { return "" },
		`machine type "n9-absent"`:       func(s *server) string { return s.addTemplate("global", "n9-absent", "") },
		`kube-env: node_taints: Invalid`: func(s *server) string { return s.addTemplate("global", "n2-standard-2", "NODE_TAINTS: a=b") },
	} {
		s := newServer(t)
		s.add(zone, "node-a", 1).InstanceTemplate = url(s)
		s.add(zone, "node-b", 1)
		groups := list(t, s.provider())
		assert.Nil(t, groups[0].Template)
		assert.Contains(t, groups[0].TemplateError, cause)
		assert.Len(t, groups[0].Instances, 1)
		assert.NotNil(t, groups[1].Template)
	}
}
