package gce

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// Driver reaches the managed instance groups of one project and region. Use it through a
// [cloud.Provider]. It is safe for concurrent use.
type Driver struct {
	compute         *compute.Service
	gke             *container.Service
	project, region string
	config          Config

	// Neither can be edited.
	instanceTemplates adapter.Cache[link, *compute.InstanceProperties]
	machineTypes      adapter.Cache[link, *compute.MachineType]
}

var _ cloud.Deleter = (*Driver)(nil)

// New returns a driver for the groups of a project in a region, such as us-central1, and makes no
// call. The project is its ID, which nodes' provider IDs hold, and not its number. The GKE service
// may be nil if config has no Pools.
func New(computeService *compute.Service, gkeService *container.Service, project, region string, config Config) (*Driver, error) {
	switch {
	case computeService == nil:
		return nil, cloud.Errorf(cloud.Invalid, "computeService: required")
	case gkeService == nil && len(config.Pools) > 0:
		return nil, cloud.Errorf(cloud.Invalid, "gkeService: required with Config.Pools")
	}
	if err := config.validate(project, region); err != nil {
		return nil, err
	}
	config.Prefixes, config.Pools = maps.Clone(config.Prefixes), maps.Clone(config.Pools)
	return &Driver{compute: computeService, gke: gkeService, project: project, region: region, config: config}, nil
}

// mig is a managed instance group that the configuration selects.
type mig struct {
	link
	bounds  cloud.Bounds
	pool    *container.NodePool // nil if it was selected by prefix
	manager *compute.InstanceGroupManager
	members []*compute.ManagedInstance
}

// Groups implements [cloud.Driver].
func (d *Driver) Groups(ctx context.Context) ([]cloud.Group, error) {
	migs, err := d.discover(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := adapter.ReadGroups(ctx, migs, func(ctx context.Context, m mig) (cloud.Group, error) {
		var err error
		if m.members, err = d.listMembers(ctx, m.link); err != nil {
			return cloud.Group{}, err
		}
		group := d.group(m)
		group.Zones = m.balancedZones()
		if group.Template, group.Options, err = d.template(ctx, m); err != nil {
			group.TemplateError = err.Error()
		}
		return group, nil
	})
	if err != nil {
		return nil, err
	}
	d.instanceTemplates.Sweep()
	d.machineTypes.Sweep()
	return groups, nil
}

// Group implements [cloud.Driver]. It leaves out the template, and the options that come with it.
func (d *Driver) Group(ctx context.Context, id string) (cloud.Group, error) {
	pools, err := d.pools(ctx)
	if err != nil {
		return cloud.Group{}, err
	}
	m, ok := d.selected(d.linkOf(id), pools)
	if !ok {
		return cloud.Group{}, cloud.Errorf(cloud.NotFound, "it is in none of the configured pools and prefixes")
	}
	if m.manager, err = d.getManager(ctx, m.link); err != nil {
		return cloud.Group{}, err
	}
	if m.members, err = d.listMembers(ctx, m.link); err != nil {
		return cloud.Group{}, err
	}
	return d.group(m), nil
}

func (d *Driver) linkOf(id string) link {
	location, name, _ := strings.Cut(id, "/")
	return link{d.project, location, name}
}

func (d *Driver) selected(l link, pools map[string]*container.NodePool) (mig, bool) {
	if pool := pools[l.id()]; pool != nil {
		return mig{link: l, bounds: d.config.Pools[pool.Name], pool: pool}, true
	}
	bounds, ok := d.config.boundsByPrefix(l.name)
	return mig{link: l, bounds: bounds}, ok && (d.regional(l) || strings.HasPrefix(l.location, d.region+"-"))
}

// discover returns the selected groups without their members.
func (d *Driver) discover(ctx context.Context) ([]mig, error) {
	pools, err := d.pools(ctx)
	if err != nil {
		return nil, err
	}
	locations, err := d.locations(ctx, pools)
	if err != nil {
		return nil, err
	}
	// A list for each location, unlike the project-wide one, survives an outage in another region.
	managers, err := cloud.Gather(ctx, locations, d.listManagers)
	if err != nil {
		return nil, err
	}
	var migs []mig
	for i, location := range locations {
		for _, manager := range managers[i] {
			if m, ok := d.selected(link{d.project, location, manager.Name}, pools); ok {
				m.manager = manager
				migs = append(migs, m)
			}
		}
	}
	return migs, nil
}

// locations returns the zones, and the region, that may hold a selected group.
func (d *Driver) locations(ctx context.Context, pools map[string]*container.NodePool) ([]string, error) {
	var locations []string
	for id := range pools {
		locations = append(locations, d.linkOf(id).location)
	}
	if len(d.config.Prefixes) > 0 {
		region, err := d.compute.Regions.Get(d.project, d.region).Context(ctx).Do()
		if err != nil {
			return nil, portable(err)
		}
		locations = append(locations, d.region)
		for _, zone := range region.Zones {
			locations = append(locations, path.Base(zone))
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations), nil
}
