package azure

import (
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

const templateTag = "k8s.io_cluster-autoscaler_node-template_"

func template(t *testing.T, provider *cloud.Provider) *corev1.Node {
	group := only(t, provider)
	require.Empty(t, group.TemplateError)
	return group.Template
}

func allocatable(node *corev1.Node, names ...corev1.ResourceName) string {
	return strings.Join(each(names, func(name corev1.ResourceName) string { return new(node.Status.Allocatable[name]).String() }), " ")
}

func TestSizes(t *testing.T) {
	_, g, provider := oneGroup(t, uniform)
	for size, want := range map[string]string{
		"standard_d4s_v5":      "4 16Gi 0 amd64",
		"Standard_D2ps_v5":     "2 8Gi 0 arm64",
		"Standard_E8-2s_v5":    "2 64Gi 0 amd64",
		"Standard_DS1_v2":      "1 3584Mi 0 amd64",
		"Standard_NC8as_T4_v3": "8 56Gi 1 amd64",
	} {
		g.size = size
		node := template(t, provider)
		assert.Equal(t, want, allocatable(node, "cpu", "memory", "nvidia.com/gpu")+" "+node.Labels[corev1.LabelArchStable], size)
	}
}

func TestScaleSetTemplate(t *testing.T) {
	s, g, _ := oneGroup(t, uniform)
	g.tags[templateTag+"label_example.com_cost~2centre"] = new("search")
	g.tags[templateTag+"taint_dedicated"] = new("batch:NoSchedule")
	g.tags[templateTag+"resources_pods"] = new("30")
	g.vms[0].zone, g.vms[1].zone, g.vms[2].zone = "1", "3", "1"
	g.editScaleSet = func(model *armcompute.VirtualMachineScaleSet) {
		model.Zones = []*string{new("1"), new("2"), new("3")}
		model.Properties.VirtualMachineProfile.OSProfile = &armcompute.VirtualMachineScaleSetOSProfile{WindowsConfiguration: &armcompute.WindowsConfiguration{}}
	}
	groups, err := s.provider(t, Config{}).Groups(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"westeurope-1", "westeurope-2", "westeurope-3"}, groups[0].Zones)
	node := groups[0].Template
	assert.Equal(t, map[string]string{
		corev1.LabelOSStable: "windows", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: "Standard_D4s_v5",
		corev1.LabelTopologyRegion: "westeurope", corev1.LabelTopologyZone: "westeurope-2", diskZoneLabel: "westeurope-2",
		"example.com/cost_centre": "search",
	}, node.Labels)
	assert.Equal(t, []corev1.Taint{{Key: "dedicated", Value: "batch", Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints)
	assert.Equal(t, "15155Mi 100Gi 30", allocatable(node, "memory", "ephemeral-storage", "pods"))
}

func TestAnInstanceMixPromisesWhatAllItsSizesHave(t *testing.T) {
	_, g, provider := oneGroup(t, flexible)
	g.editScaleSet = func(model *armcompute.VirtualMachineScaleSet) {
		model.SKU.Name = new("Mix")
		model.Properties.SKUProfile = &armcompute.SKUProfile{VMSizes: []*armcompute.SKUProfileVMSize{{Name: new("Standard_E8-2s_v5")}, {Name: new(g.size)}}}
	}
	group := only(t, provider)
	assert.Equal(t, "2 16Gi", allocatable(group.Template, "cpu", "memory"))
	assert.NotContains(t, group.Template.Labels, corev1.LabelInstanceTypeStable)
	assert.False(t, group.Drifted(group.Instances[0]))
}

func TestPoolTemplate(t *testing.T) {
	forKinds(t, []kind{scaleSetPool, vmPool}, func(t *testing.T, k kind) {
		s, g, provider := oneGroup(t, k)
		g.size = "Standard_NC8as_T4_v3"
		g.editPool = func(p *poolSpec) {
			p.ScaleSetPriority, p.AvailabilityZones = new(aks.ScaleSetPrioritySpot), []*string{new("3")}
			p.NodeLabels, p.NodeTaints = map[string]*string{"team": new("search")}, []*string{new("sku=gpu:NoSchedule")}
		}
		template(t, provider)
		node := template(t, provider)
		assert.Subset(t, node.Labels, map[string]string{
			"team": "search", "agentpool": "pool0", aksLabel + "agentpool": "pool0", aksLabel + "mode": "user",
			aksLabel + "accelerator": "nvidia", aksLabel + "scalesetpriority": "spot", corev1.LabelTopologyZone: "westeurope-3",
		})
		assert.Equal(t, []string{"sku=gpu:NoSchedule", aksLabel + "scalesetpriority=spot:NoSchedule"},
			each(node.Spec.Taints, func(taint corev1.Taint) string { return taint.ToString() }))
		assert.Equal(t, "7820m 56594Mi 90Gi 30", allocatable(node, "cpu", "memory", "ephemeral-storage", "pods"))
		assert.Equal(t, 1, s.calls["ManagedClustersClient.Get"])
	})
}

// The figures are those of AKS's page on reservations.
func TestAKSReserved(t *testing.T) {
	for cpus, want := range map[int64]int64{1: 60, 2: 100, 4: 140, 8: 180, 16: 260, 32: 420, 64: 740} {
		reserved := aksReserved(cloud.InstanceType{CPUs: cpus}, cloud.NodeSettings{})
		assert.Equal(t, want, reserved.Cpu().MilliValue())
	}
	for _, c := range [][3]int64{{8 * adapter.GiB, 30, 750 * adapter.MiB}, {4 * adapter.GiB, 70, 1124 * adapter.MiB}} {
		reserved := aksReserved(cloud.InstanceType{MemoryBytes: c[0]}, cloud.NodeSettings{MaxPods: c[1]})
		assert.Equal(t, c[2], reserved.Memory().Value())
	}
}

func TestSizesAreListedOnceAndABadTemplateStopsNothing(t *testing.T) {
	const listSizes = "ResourceSKUsClient.NewListPager"
	s, _, provider := oneGroup(t, uniform)
	s.add(0, 1, 0).size = "Standard_Unheard_Of"
	s.add(0, 1, 0).tags[templateTag+"taint_dedicated"] = new("batch")
	refresh := func() []string {
		groups, err := provider.Groups(t.Context())
		require.NoError(t, err)
		return each(groups, func(g cloud.Group) string { return g.TemplateError })
	}

	s.refuse = refuseCall(listSizes, http.StatusForbidden, "")
	assert.Contains(t, refresh()[2], "Denied")
	assert.Equal(t, 1, s.calls[listSizes])

	s.refuse = nil
	for range 2 {
		problems := refresh()
		assert.Empty(t, problems[0])
		assert.Contains(t, problems[1], "Standard_Unheard_Of")
		assert.Contains(t, problems[2], "dedicated")
	}
	assert.Equal(t, 2, s.calls[listSizes])
}

func FuzzNumbers(f *testing.F) {
	f.Add("4", "3.5")
	f.Add("-1", "1e999999999")
	f.Add("pool-9223372036854775807", "50%")
	f.Fuzz(func(t *testing.T, a, b string) {
		size := parseSize(sku("size", "vCPUs", a, "MemoryGB", b))
		assert.GreaterOrEqual(t, min(size.CPUs, size.MemoryBytes), int64(0))
		if bounds, err := adapter.ParseBounds(map[string]string{"min": a, "max": b}, "min", "max"); err == nil {
			require.NoError(t, bounds.Validate())
		}
		if limits := surge(aks.AgentPoolUpgradeSettings{MaxSurge: &b, MaxUnavailable: &a}, 10); limits != nil {
			assert.GreaterOrEqual(t, min(limits.MaxSurge, limits.MaxUnavailable), 0)
		}
		assert.GreaterOrEqual(t, nextNumber("pool-", []vm{{handle: "POOL-6"}, {handle: a}}), uint64(7))
	})
}
