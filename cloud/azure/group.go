package azure

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// reading is the state of a resource and its VMs.
type reading struct {
	// capacity is the size that Azure has on record. It may count VMs that are being deleted.
	capacity int
	// limits are Azure's own, which narrow the group's bounds.
	limits   cloud.Bounds
	vms      []vm
	etag     string
	revision string
	frozen   string
	// busy says why a write must wait a few minutes. Freezing the group for that would call off its
	// other drains, and every replacement that had just made it grow.
	busy  string
	surge *cloud.Surge
	// failure is why the last operation failed.
	failure *cloud.Failure
}

// native is what a read hands to the write that follows it.
type native struct {
	resource resource
	reading
}

func nativeOf(group cloud.Group) (*native, error) {
	if read, ok := group.Native.(*native); ok {
		return read, nil
	}
	return nil, cloud.Errorf(cloud.Invalid, "group: %q was not read by this driver", group.ID)
}

func (r reading) idle() error {
	if r.busy != "" {
		return cloud.Errorf(cloud.Conflict, "it is busy: %s", r.busy)
	}
	return nil
}

// alive counts the VMs that are not being deleted.
func (r reading) alive() int {
	count := 0
	for _, vm := range r.vms {
		if vm.State != cloud.Deleting {
			count++
		}
	}
	return count
}

// target is right whether Azure lowers the capacity as a deletion starts or as it ends.
func (r reading) target() int {
	alive := r.alive()
	return max(alive, r.capacity-(len(r.vms)-alive))
}

// grown is the capacity that adds count VMs. A failed deletion can leave more VMs than
// capacity, and a capacity below the VMs would let Azure end some.
func (r reading) grown(count int) int { return max(r.capacity, r.alive()) + count }

// members returns the VMs of those instances that are not being deleted.
func (r reading) members(instances []cloud.Instance) []vm {
	named := adapter.IDs(instances)
	return sliceutil.Filter(r.vms, func(v vm) bool { return named[v.ID] && v.State != cloud.Deleting })
}

func (d *Driver) read(ctx context.Context, r resource, vms *vmLister) (cloud.Group, error) {
	read, err := r.read(ctx, vms)
	if err != nil {
		return cloud.Group{}, fmt.Errorf("instances of %q: %w", r.id(), portable(err))
	}
	d.deletions.mark(ctx, r.id(), read.vms)

	group := cloud.Group{
		ID:         r.id(),
		TargetSize: read.target(),
		Instances:  make([]cloud.Instance, len(read.vms)),
		Revision:   read.revision,
		Options:    cloud.UnderscoreTags.Options(r.tags()),
		Surge:      read.surge,
		Can:        cloud.Capabilities{Delete: true},
		Frozen:     read.frozen,
		Version:    read.etag,
		Native:     &native{r, read},
	}
	for i, vm := range read.vms {
		group.Instances[i] = vm.Instance
	}
	if read.failure != nil && group.Unfulfilled() > 0 {
		group.Failures = []cloud.Failure{*read.failure}
	}

	bounds, listed := d.bounds[strings.ToLower(group.ID)]
	if !listed {
		if bounds, err = adapter.ParseBounds(lowerKeys(r.tags()), "min", "max"); err != nil {
			bounds = cloud.Bounds{Min: group.TargetSize, Max: group.TargetSize}
			group.Frozen = cmp.Or(group.Frozen, "its tags: "+err.Error())
		}
	}
	within := func(size int) int { return min(max(size, read.limits.Min), read.limits.Max) }
	group.MinSize, group.MaxSize = within(bounds.Min), within(bounds.Max)
	return group, nil
}
