package cloud_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
)

// rig has group a, of 1 to 6 with a-1 to a-3 and one more awaited, and group b with b-4 and b-5.
type rig struct {
	*cloud.Provider
	sky    *memory.Cloud
	writes int
}

func newRig(t *testing.T, fault func(memory.Call) memory.Fault) *rig {
	sky, err := memory.New(func() time.Time { return time.Time{} }, memory.Config{
		LaunchDelay: time.Minute, DeleteDelay: time.Minute, Catalog: []memory.GroupSpec{{ID: "new", MaxSize: 1}},
	})
	require.NoError(t, err)
	require.NoError(t, sky.AddGroup(memory.GroupSpec{ID: "a", MinSize: 1, MaxSize: 6}, 3))
	require.NoError(t, sky.AddGroup(memory.GroupSpec{ID: "b", MaxSize: 6, Can: &cloud.Capabilities{Empty: true}}, 2))
	require.NoError(t, sky.Resize("a", 4))
	r := &rig{sky: sky}
	sky.Inject(func(call memory.Call) memory.Fault {
		if call.Op.Writes() {
			r.writes++
		}
		return fault(call)
	})
	r.Provider, err = cloud.NewProvider(sky)
	require.NoError(t, err)
	return r
}

func noFault(memory.Call) memory.Fault { return memory.Fault{} }

func (r *rig) sizes() (sizes []int) {
	for _, group := range r.sky.Snapshot() {
		sizes = append(sizes, group.TargetSize)
	}
	return sizes
}

func (r *rig) cancel(id string, count int) error {
	_, err := r.Cancel(context.Background(), id, count)
	return err
}

func TestWritesAreCheckedBeforeTheyAreSent(t *testing.T) {
	ctx := t.Context()
	update := func(r *rig, id string, change func(*memory.GroupSpec)) *rig {
		require.NoError(t, r.sky.Update(id, change))
		return r
	}
	frozen := func(r *rig) *rig { return update(r, "a", func(s *memory.GroupSpec) { s.Frozen = "rolling out" }) }
	minimum := func(r *rig, size int) *rig { return update(r, "a", func(s *memory.GroupSpec) { s.MinSize = size }) }
	for name, c := range map[string]struct {
		write func(*rig) error
		want  cloud.Code
	}{
		"grow from an old size":     {func(r *rig) error { return r.Grow(ctx, "a", 3, 5) }, cloud.Conflict},
		"grow downwards":            {func(r *rig) error { return r.Grow(ctx, "a", 4, 3) }, cloud.Invalid},
		"grow past the maximum":     {func(r *rig) error { return r.Grow(ctx, "a", 4, 7) }, cloud.Invalid},
		"grow a missing group":      {func(r *rig) error { return r.Grow(ctx, "c", 0, 1) }, cloud.NotFound},
		"grow a frozen group":       {func(r *rig) error { return frozen(r).Grow(ctx, "a", 4, 5) }, cloud.Conflict},
		"delete nothing":            {func(r *rig) error { return r.Delete(ctx, "a") }, ""},
		"delete what is gone":       {func(r *rig) error { return r.Delete(ctx, "a", "a-9") }, ""},
		"delete another's instance": {func(r *rig) error { return r.Delete(ctx, "a", "a-1", "b-4") }, cloud.Invalid},
		"delete below the minimum":  {func(r *rig) error { return minimum(r, 3).Delete(ctx, "a", "a-1", "a-2") }, cloud.Invalid},
		"delete in a frozen group":  {func(r *rig) error { return frozen(r).Delete(ctx, "a", "a-1") }, cloud.Conflict},
		"empty in part":             {func(r *rig) error { return r.Delete(ctx, "b", "b-4", "b-4") }, cloud.Unsupported},
		"empty with more to come": {func(r *rig) error {
			require.NoError(t, r.sky.Resize("b", 3))
			return r.Delete(ctx, "b", "b-4", "b-5")
		}, cloud.Conflict},
		"cancel nothing":           {func(r *rig) error { return r.cancel("a", 0) }, cloud.Invalid},
		"cancel at the minimum":    {func(r *rig) error { return minimum(r, 4).cancel("a", 1) }, ""},
		"cancel without the means": {func(r *rig) error { return r.cancel("b", 1) }, cloud.Unsupported},
		"cancel in a frozen group": {func(r *rig) error { return frozen(r).cancel("a", 1) }, cloud.Conflict},
		"create what exists":       {func(r *rig) error { return r.CreateGroup(ctx, cloud.Group{ID: "a"}) }, ""},
		"delete a user's group":    {func(r *rig) error { return r.DeleteGroup(ctx, "a") }, cloud.Unsupported},
		"delete a missing group":   {func(r *rig) error { return r.DeleteGroup(ctx, "c") }, ""},
	} {
		r := newRig(t, noFault)
		assert.Equal(t, c.want, cloud.CodeOf(c.write(r)), name)
		assert.Zero(t, r.writes, name)
	}
}

func TestAnUnknownOutcomeIsReadAndNeverRetried(t *testing.T) {
	ctx := t.Context()
	for name, c := range map[string]struct {
		write func(*rig) error
		sizes []int
	}{
		"grow":   {func(r *rig) error { return r.Grow(ctx, "a", 4, 6) }, []int{6, 2}},
		"delete": {func(r *rig) error { return r.Delete(ctx, "a", "a-2", "a-2") }, []int{3, 2}},
		"empty":  {func(r *rig) error { return r.Delete(ctx, "b", "b-4", "b-5") }, []int{4, 0}},
		"cancel": {func(r *rig) error { return r.cancel("a", 3) }, []int{3, 2}},
		"create": {func(r *rig) error { return r.CreateGroup(ctx, cloud.Group{ID: "new"}) }, []int{4, 2, 0}},
	} {
		for fault, want := range map[memory.Fault]cloud.Code{
			{}: "", {LoseReply: true}: "", {Repeat: true}: "",
			{Delay: time.Second}: cloud.OutcomeUnknown, {Err: io.EOF}: cloud.OutcomeUnknown, {Err: cloud.Quota}: cloud.Quota,
		} {
			r := newRig(t, func(call memory.Call) memory.Fault { return map[bool]memory.Fault{true: fault}[call.Op.Writes()] })
			assert.Equal(t, want, cloud.CodeOf(c.write(r)), "%s with %+v", name, fault)
			assert.Equal(t, 1, r.writes, "%s with %+v", name, fault)
			assert.Equal(t, map[bool][]int{true: c.sizes, false: {4, 2}}[want == ""], r.sizes(), "%s with %+v", name, fault)
		}
	}
}

func TestAFailedReadHasAKnownOutcome(t *testing.T) {
	for err, want := range map[error]cloud.Code{
		io.EOF: cloud.Other, cloud.OutcomeUnknown: cloud.Other, cloud.Wrap(cloud.OutcomeUnknown, io.EOF): cloud.Other, cloud.Denied: cloud.Denied,
	} {
		r := newRig(t, func(memory.Call) memory.Fault { return memory.Fault{Err: err} })
		_, listErr := r.Groups(t.Context())
		_, catalogErr := r.Catalog(t.Context())
		for _, got := range []error{listErr, catalogErr, r.Grow(t.Context(), "a", 4, 5)} {
			assert.Equal(t, want, cloud.CodeOf(got), "%v", got)
		}
		assert.Zero(t, r.writes)
	}
}

func TestCapabilitiesNeedTheirMethods(t *testing.T) {
	provider, err := cloud.NewProvider(struct{ cloud.Driver }{newRig(t, noFault).sky})
	require.NoError(t, err)
	group, err := provider.Group(t.Context(), "a")
	require.NoError(t, err)
	assert.Zero(t, group.Can)
	assert.ErrorIs(t, provider.Delete(t.Context(), "a", "a-1"), cloud.Unsupported)
	assert.ErrorIs(t, provider.CreateGroup(t.Context(), cloud.Group{ID: "new"}), cloud.Unsupported)

	_, err = cloud.NewProvider(nil)
	assert.ErrorIs(t, err, cloud.Invalid)
}

func TestAWriteWaitsOnlyForItsOwnGroup(t *testing.T) {
	var r *rig
	r = newRig(t, func(call memory.Call) memory.Fault {
		if call.Op == memory.OpGrow && call.Group == "a" {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			assert.ErrorIs(t, r.Delete(ctx, "a", "a-1"), context.DeadlineExceeded)
			assert.NoError(t, r.Grow(t.Context(), "b", 2, 3))
		}
		return memory.Fault{}
	})
	require.NoError(t, r.Grow(t.Context(), "a", 4, 5))
	assert.Equal(t, []int{5, 3}, r.sizes())
}

// BenchmarkProvider has ten instances in each group.
func BenchmarkProvider(b *testing.B) {
	template, err := cloud.NewTemplate(cloud.InstanceType{Name: "m", CPUs: 4, MemoryBytes: 16 << 30}, cloud.NodeSettings{})
	require.NoError(b, err)
	for _, groups := range []int{5, 500} {
		sky, err := memory.New(func() time.Time { return time.Time{} }, memory.Config{})
		require.NoError(b, err)
		for i := range groups {
			require.NoError(b, sky.AddGroup(memory.GroupSpec{ID: fmt.Sprint("g", i), MaxSize: 20, Template: template}, 10))
		}
		provider, err := cloud.NewProvider(sky)
		require.NoError(b, err)
		b.Run(fmt.Sprintf("groups=%d/Groups", groups), func(b *testing.B) {
			for b.Loop() {
				_, err := provider.Groups(b.Context())
				require.NoError(b, err)
			}
		})
		b.Run(fmt.Sprintf("groups=%d/GrowReadDelete", groups), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, provider.Grow(b.Context(), "g0", 10, 11))
				group, err := provider.Group(b.Context(), "g0")
				require.NoError(b, err)
				require.NoError(b, provider.Delete(b.Context(), "g0", group.Instances[0].ID))
			}
		})
	}
}
