package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// newZonalLoop returns a loop with the equal groups a, b and c, each with size nodes in the zone of its name.
func newZonalLoop(t *testing.T, config nodegroup.Config, size int) *closedLoop {
	loop := newClosedLoop(t, config)
	for _, zone := range []string{"a", "b", "c"} {
		loop.addGroup(zone, 0.2, size, func(spec *memory.GroupSpec) { spec.Template.Labels[zoneLabel] = zone })
	}
	return loop
}

func TestLoop_SuccessiveScaleUpsAlternateZones(t *testing.T) {
	for name, choose := range listBuiltInExpanders(t) {
		loop := newZonalLoop(t, nodegroup.Config{ScaleUp: nodegroup.ScaleUp{Expander: choose}}, 0)
		// Each scale-up starts while the previous node is still upcoming.
		for replicas := 1; replicas <= 6; replicas++ {
			loop.deploy("web", replicas, "")
			loop.run(time.Minute)
		}
		loop.run(5 * time.Minute)
		assert.Equal(t, []int{2, 2, 2}, []int{loop.getTargetSize("a"), loop.getTargetSize("b"), loop.getTargetSize("c")}, name)
	}
}

func TestLoop_ScaleDownKeepsSoftSpread(t *testing.T) {
	for enforcePreferences, expectedZoneCount := range map[bool]int{false: 2, true: 3} {
		loop := newZonalLoop(t, nodegroup.Config{EnforcePreferences: enforcePreferences}, 1)
		template := simulator.NewPodTemplate(500, 256)
		template.Labels = map[string]string{"app": "web"}
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: zoneLabel, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: newAppSelector("web")},
		}
		require.NoError(t, loop.SetWorkload(simulator.Workload{Name: "web", Replicas: 3, Template: template}))
		assert.Zero(t, loop.run(2*time.Hour))

		nodeNames := map[string]bool{}
		for _, pod := range loop.WorkloadPods("web") {
			nodeNames[pod.Spec.NodeName] = true
		}
		assert.Len(t, nodeNames, expectedZoneCount)
		assert.Len(t, loop.Objects().Nodes, expectedZoneCount)
	}
}
