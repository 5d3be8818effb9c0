package memory

import (
	"context"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Groups implements [cloud.Driver].
func (c *Cloud) Groups(ctx context.Context) ([]cloud.Group, error) {
	var groups []cloud.Group
	err := c.serve(ctx, Call{Op: OpGroups}, func(_ time.Time, stale bool) error {
		if !stale || c.lastList == nil {
			c.lastList = c.list()
		}
		groups = cloneGroups(c.lastList)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

// Group implements [cloud.Driver].
func (c *Cloud) Group(ctx context.Context, id string) (cloud.Group, error) {
	var read *cloud.Group
	err := c.serve(ctx, Call{Op: OpGroup, Group: id}, func(_ time.Time, stale bool) error {
		g, err := c.find(id)
		if err != nil {
			return err
		}
		if !stale || g.lastRead == nil {
			g.lastRead = new(g.view())
		}
		read = g.lastRead
		return nil
	})
	if err != nil {
		return cloud.Group{}, err
	}
	return read.Clone(), nil
}

// Grow implements [cloud.Driver].
func (c *Cloud) Grow(ctx context.Context, read cloud.Group, count int) error {
	return c.write(ctx, Call{Op: OpGrow, Group: read.ID, Count: count}, func(g *group, now time.Time) error {
		total := count
		for i := 0; c.quota >= 0 && i < len(c.ordered); i++ {
			total += c.ordered[i].size()
		}
		switch {
		case g.version != read.Version:
			return newConflictError(g)
		case count <= 0 || g.size()+count > g.spec.MaxSize:
			return newBoundsError(g, g.size()+count)
		case c.quota >= 0 && total > c.quota:
			return cloud.Errorf(cloud.Quota, "%d instances are over the quota of %d", total, c.quota)
		}
		c.resize(g, g.size()+count, now)
		return nil
	})
}

// Delete implements [cloud.Deleter].
func (c *Cloud) Delete(ctx context.Context, read cloud.Group, instances []cloud.Instance) error {
	requestedIDs := map[string]bool{}
	for _, i := range instances {
		requestedIDs[i.ID] = true
	}
	return c.write(ctx, Call{Op: OpDelete, Group: read.ID, Instances: instances}, func(g *group, now time.Time) error {
		targets := sliceutil.Filter(g.instances, func(i *instance) bool {
			return requestedIDs[i.ID] && i.State != cloud.Deleting
		})
		if left := g.size() - len(targets); len(targets) > 0 && left < g.spec.MinSize {
			return newBoundsError(g, left)
		}
		for _, target := range targets {
			c.terminate(target, now)
			c.bumpVersion(g)
		}
		return nil
	})
}

// Empty implements [cloud.Emptier].
func (c *Cloud) Empty(ctx context.Context, read cloud.Group) error {
	return c.write(ctx, Call{Op: OpEmpty, Group: read.ID}, func(g *group, now time.Time) error {
		if g.version != read.Version {
			return newConflictError(g)
		}
		c.resize(g, 0, now)
		return nil
	})
}

// Cancel implements [cloud.Canceler].
func (c *Cloud) Cancel(ctx context.Context, read cloud.Group, count int) error {
	return c.write(ctx, Call{Op: OpCancel, Group: read.ID, Count: count}, func(g *group, now time.Time) error {
		if g.version != read.Version || count <= 0 || count > len(g.requests) {
			return newConflictError(g)
		}
		c.resize(g, g.size()-count, now)
		return nil
	})
}

// Catalog implements [cloud.Provisioner]. It leaves out the entries that have been created.
func (c *Cloud) Catalog(ctx context.Context) ([]cloud.Group, error) {
	var entries []cloud.Group
	err := c.serve(ctx, Call{Op: OpCatalog}, func(time.Time, bool) error {
		for _, spec := range c.config.Catalog {
			if c.groups[spec.ID] == nil {
				entries = append(entries, (&group{spec: spec}).view().Clone())
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// CreateGroup implements [cloud.Provisioner].
func (c *Cloud) CreateGroup(ctx context.Context, entry cloud.Group) error {
	return c.serve(ctx, Call{Op: OpCreateGroup, Group: entry.ID}, func(now time.Time, _ bool) error {
		i := slices.IndexFunc(c.config.Catalog, func(spec GroupSpec) bool { return spec.ID == entry.ID })
		if i < 0 {
			return cloud.Errorf(cloud.Invalid, "%q is not in the catalogue", entry.ID)
		}
		spec := c.config.Catalog[i]
		spec.Can = new(spec.capabilities())
		spec.Can.DeleteGroup = true
		return c.addGroup(spec, 0, now)
	})
}

// DeleteGroup implements [cloud.Provisioner].
func (c *Cloud) DeleteGroup(ctx context.Context, read cloud.Group) error {
	return c.write(ctx, Call{Op: OpDeleteGroup, Group: read.ID}, func(g *group, _ time.Time) error {
		if g.version != read.Version {
			return newConflictError(g)
		}
		delete(c.groups, read.ID)
		c.generation++
		c.ordered = slices.DeleteFunc(c.ordered, func(other *group) bool { return other == g })
		return nil
	})
}

func (c *Cloud) write(ctx context.Context, call Call, do func(*group, time.Time) error) error {
	return c.serve(ctx, call, func(now time.Time, _ bool) error {
		g, err := c.find(call.Group)
		if err != nil {
			return err
		}
		return do(g, now)
	})
}

func newConflictError(g *group) error {
	return cloud.Errorf(cloud.Conflict, "group %q has changed since it was read", g.spec.ID)
}

func newBoundsError(g *group, size int) error {
	return cloud.Errorf(cloud.Invalid, "size %d is outside %d to %d", size, g.spec.MinSize, g.spec.MaxSize)
}
