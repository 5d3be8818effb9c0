package memory_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
)

func TestZones_NewInstanceGoesToTheSmallestZone(t *testing.T) {
	f := newFixture(t, memory.GroupSpec{Template: &corev1.Node{}, Zones: []string{"b", "a"}})
	require.NoError(t, f.grow(2))
	f.advance(2)
	require.NoError(t, f.Preempt("g-2"))
	f.advance(2)
	var zones []string
	for _, node := range f.Nodes() {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	assert.Equal(t, []string{"b", "b", "a"}, zones)
	assert.Equal(t, []string{"b", "a"}, f.group().Zones)
	assert.ErrorContains(t, f.AddGroup(memory.GroupSpec{ID: "other", Zones: []string{"a"}}, 0), "Template: required")
}

func TestGeneration_ChangesWithInstances(t *testing.T) {
	var now time.Time
	provider, err := memory.New(func() time.Time { return now }, memory.Config{LaunchDelay: time.Minute, BootDelay: time.Minute, DeleteDelay: time.Minute})
	require.NoError(t, err)
	requireChange := func(expectedStates []cloud.State, action func() error) {
		t.Helper()
		generation := provider.Generation()
		require.NoError(t, action())
		require.NotEqual(t, generation, provider.Generation())
		var states []cloud.State
		for _, instance := range provider.Instances() {
			states = append(states, instance.State)
		}
		require.Equal(t, expectedStates, states)
	}
	waitMinute := func() error {
		now = now.Add(time.Minute)
		return nil
	}

	requireChange([]cloud.State{cloud.Running}, func() error { return provider.AddGroup(memory.GroupSpec{ID: "pool", MaxSize: 2}, 1) })
	assert.True(t, provider.Instances()[0].Initial)
	requireChange(nil, func() error { return provider.Preempt("pool-1") })
	requireChange([]cloud.State{cloud.Creating}, waitMinute)
	assert.Nil(t, provider.Node("pool-2"))
	requireChange([]cloud.State{cloud.Running}, waitMinute)
	assert.Equal(t, provider.Nodes()[0], provider.Node("pool-2"))
	requireChange([]cloud.State{cloud.Running}, func() error {
		return provider.Update("pool", func(spec *memory.GroupSpec) { spec.HourlyPrice = new(2.0) })
	})
	assert.InDelta(t, 2, provider.Instances()[0].HourlyPrice, 0)
	requireChange([]cloud.State{cloud.Deleting}, func() error { return provider.Resize("pool", 0) })
	requireChange(nil, waitMinute)

	assert.True(t, provider.Preempted("pool-1"))
	assert.False(t, provider.Preempted("pool-2"))
	generation := provider.Generation()
	require.NoError(t, waitMinute())
	assert.Equal(t, generation, provider.Generation())
}
