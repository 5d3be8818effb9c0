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

// fixture has one group, g, in which g-1 runs. Each delay is a minute.
type fixture struct {
	*memory.Cloud
	t   *testing.T
	now time.Time
}

func newFixture(t *testing.T, spec memory.GroupSpec) *fixture {
	r := &fixture{t: t, now: time.Unix(0, 0)}
	var err error
	r.Cloud, err = memory.New(func() time.Time { return r.now }, memory.Config{LaunchDelay: time.Minute, BootDelay: time.Minute, DeleteDelay: time.Minute})
	require.NoError(t, err)
	spec.ID, spec.MaxSize = "g", 5
	require.NoError(t, r.AddGroup(spec, 1))
	return r
}

func (r *fixture) group() cloud.Group   { return r.Snapshot()[0] }
func (r *fixture) grow(count int) error { return r.Grow(r.t.Context(), r.group(), count) }

// advance moves the clock by minutes, and describes the group.
func (r *fixture) advance(minutes int) (states []string) {
	r.now = r.now.Add(time.Duration(minutes) * time.Minute)
	group := r.group()
	for _, instance := range group.Instances {
		state := string(instance.State)
		if instance.Failure != nil {
			state = string(instance.Failure.Code)
		}
		states = append(states, instance.ID+" "+state)
	}
	for range group.Unfulfilled() {
		states = append(states, "awaited")
	}
	for _, failure := range group.Failures {
		states = append(states, string(failure.Code))
	}
	return states
}

func TestLifeOfAnInstance(t *testing.T) {
	r := newFixture(t, memory.GroupSpec{})
	require.NoError(t, r.grow(1))
	assert.Equal(t, []string{"g-1 Running", "awaited"}, r.advance(0))
	assert.Equal(t, []string{"g-1 Running", "g-2 Creating"}, r.advance(1))
	assert.Len(t, r.Nodes(), 1)
	assert.Equal(t, []string{"g-1 Running", "g-2 Running"}, r.advance(10))

	node := r.Nodes()[1]
	assert.True(t, r.group().Instances[1].Is(node))
	assert.Equal(t, "g-2", node.Labels[corev1.LabelHostname])
	assert.EqualValues(t, 120, node.CreationTimestamp.Unix(), "it booted when it was due, not when someone looked")

	require.NoError(t, r.Delete(t.Context(), r.group(), r.group().Instances[:1]))
	assert.Equal(t, []string{"g-1 Deleting", "g-2 Running"}, r.advance(0))
	assert.Len(t, r.Nodes(), 1)
	assert.Equal(t, []string{"g-2 Running"}, r.advance(1))
}

func TestStockOut(t *testing.T) {
	for failInstances, expected := range map[bool][2][]string{
		false: {{"g-1 Running", "g-2 Running", "awaited", "OutOfStock"}, {"g-1 Running", "g-2 Running", "g-3 Creating"}},
		true:  {{"g-1 Running", "g-2 Running", "g-3 OutOfStock"}, {"g-1 Running", "g-2 Running", "g-3 OutOfStock"}},
	} {
		r := newFixture(t, memory.GroupSpec{FailInstances: failInstances})
		require.NoError(t, r.SetStock("g", 1))
		require.NoError(t, r.grow(2))
		assert.Equal(t, expected[0], r.advance(10))
		require.NoError(t, r.SetStock("g", memory.Unlimited))
		assert.Equal(t, expected[1], r.advance(0))
	}
}

func TestTheWorldsControls(t *testing.T) {
	r := newFixture(t, memory.GroupSpec{Revision: "1"})
	r.SetQuota(3)
	assert.ErrorIs(t, r.grow(3), cloud.Quota)

	require.NoError(t, r.Preempt("g-1"))
	assert.Equal(t, []string{"awaited"}, r.advance(0))
	assert.Equal(t, []string{"g-2 Running"}, r.advance(2))

	require.NoError(t, r.Update("g", func(spec *memory.GroupSpec) { spec.Revision, spec.NeverRegister = "2", true }))
	require.NoError(t, r.grow(1))
	assert.Equal(t, []string{"g-2 Running", "g-3 Running"}, r.advance(2))
	assert.Len(t, r.Nodes(), 1)
	group := r.group()
	assert.Equal(t, []bool{true, false}, []bool{group.Drifted(group.Instances[0]), group.Drifted(group.Instances[1])})

	require.NoError(t, r.grow(1))
	require.NoError(t, r.Resize("g", 1))
	assert.Equal(t, []string{"g-2 Deleting", "g-3 Running"}, r.advance(0))
}

func TestFaults(t *testing.T) {
	r := newFixture(t, memory.GroupSpec{})
	inject := func(fault memory.Fault) { r.Inject(func(memory.Call) memory.Fault { return fault }) }

	inject(memory.Fault{Delay: time.Minute})
	require.Error(t, r.grow(1))
	require.Error(t, r.grow(2))
	assert.Equal(t, []string{"g-1 Running"}, r.advance(0))
	assert.Equal(t, []string{"g-1 Running", "g-2 Creating"}, r.advance(2), "the first lands, and the second no longer applies")

	inject(memory.Fault{Stale: true})
	sizes := func() []int {
		groups, err := r.Groups(t.Context())
		require.NoError(t, err)
		group, err := r.Group(t.Context(), "g")
		require.NoError(t, err)
		return []int{groups[0].TargetSize, group.TargetSize}
	}
	assert.Equal(t, []int{2, 2}, sizes())
	require.NoError(t, r.grow(1))
	assert.Equal(t, []int{2, 2}, sizes())
	r.Inject(nil)
	assert.Equal(t, []int{3, 3}, sizes())
}

func TestBadInput(t *testing.T) {
	r := newFixture(t, memory.GroupSpec{})
	_, noClock := memory.New(nil, memory.Config{})
	_, negative := memory.New(time.Now, memory.Config{BootDelay: -1})
	_, nameless := memory.New(time.Now, memory.Config{Catalog: []memory.GroupSpec{{}}})
	for text, err := range map[string]error{
		"now: required": noClock, "BootDelay": negative, "Catalog[0]": nameless,
		"exists":      r.AddGroup(memory.GroupSpec{ID: "g"}, 0),
		"size: -1":    r.AddGroup(memory.GroupSpec{ID: "h"}, -1),
		"size: -2":    r.Resize("g", -2),
		"no range":    r.Update("g", func(spec *memory.GroupSpec) { spec.MinSize = 9 }),
		"no group":    r.SetStock("h", 1),
		"no instance": r.Preempt("h-1"),
	} {
		assert.ErrorContains(t, err, text)
	}
	assert.Zero(t, r.group().MinSize)
}

func TestAdopt(t *testing.T) {
	before := newFixture(t, memory.GroupSpec{})
	require.NoError(t, before.grow(1))
	before.advance(2)
	node := before.Nodes()[1]

	r := newFixture(t, memory.GroupSpec{Revision: "new"})
	require.NoError(t, r.Adopt("g", "old", node))
	assert.Equal(t, node, r.Nodes()[1])
	assert.True(t, r.group().Drifted(r.group().Instances[1]))
	require.NoError(t, r.grow(1))
	assert.Equal(t, []string{"g-1 Running", "g-2 Running", "g-3 Running"}, r.advance(2))

	assert.ErrorIs(t, r.Adopt("g", "", node), cloud.Conflict)
	assert.ErrorIs(t, r.Adopt("h", "", node), cloud.NotFound)
	assert.ErrorIs(t, r.Adopt("g", "", nil), cloud.Invalid)
}
