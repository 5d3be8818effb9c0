package nodegroup_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

// No value of a group's option fails the pass or prevents the scale-up.
func FuzzGroupOptions(f *testing.F) {
	f.Add("scaledownutilizationthreshold", "0.3")
	f.Add("scaledowngpuutilizationthreshold", "NaN")
	f.Add("scaledownunneededtime", "-1h")
	f.Add("scaledownunreadytime", "soon")
	f.Add("ignoredaemonsetsutilization", "true")
	f.Add("zeroormaxnodescaling", "1")
	f.Add("maxnodeprovisiontime", "2562047h")
	planner, err := nodegroup.New(nodegroup.Config{ScaleUp: nodegroup.ScaleUp{Rounds: new(0)}})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, name, value string) {
		observation := newObservation()
		observation.Groups[0].Options = map[string]string{name: value}
		plan, _, err := planner.Plan(t.Context(), observation, nodegroup.State{})
		require.NoError(t, err)
		require.Len(t, plan.Packing.Placements, 5)
	})
}

func TestNew_ErrorNamesInvalidField(t *testing.T) {
	for expected, config := range map[string]nodegroup.Config{
		"ScaleDown.Utilization": {ScaleDown: nodegroup.ScaleDown{Thresholds: nodegroup.Thresholds{Utilization: new(50.0)}}},
		"ScaleDown.MaxDrains":   {ScaleDown: nodegroup.ScaleDown{MaxDrains: -1}},
		"ScaleUp.MaxBackoff":    {ScaleUp: nodegroup.ScaleUp{MaxBackoff: time.Second}},
		"ScaleUp.Buffers[0]":    {ScaleUp: nodegroup.ScaleUp{Buffers: []nodegroup.Buffer{{}}}},
		"Disruption.Budget":     {Disruption: nodegroup.Disruption{Budget: new(math.NaN())}},
		"Limits.Max":            {Limits: nodegroup.Limits{Max: newResources(1), Min: newResources(2)}},
		`Groups["a"].Resource`:  {Groups: map[string]nodegroup.GroupConfig{"a": {ResourceSlices: []*resourcev1.ResourceSlice{nil}}}},
		`Groups["a"].Upgrade`:   {Groups: map[string]nodegroup.GroupConfig{"a": {Upgrade: &nodegroup.Upgrade{MaxSurge: new(0)}}}},
	} {
		_, err := nodegroup.New(config)
		assert.ErrorContains(t, err, "Config."+expected)
	}
}
