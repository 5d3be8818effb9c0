package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/cloud"
)

// Unlimited lifts a quota or a stock.
const Unlimited = -1

// Config holds a cloud's settings. In the zero value everything happens at once.
type Config struct {
	// LaunchDelay runs from an accepted resize to an instance with a name, or to a stock-out.
	LaunchDelay time.Duration
	// BootDelay runs from there until the instance runs and its node registers.
	BootDelay time.Duration
	// DeleteDelay is how long a deleted instance is still listed.
	DeleteDelay time.Duration
	// Catalog holds the groups that can be created.
	Catalog []GroupSpec
}

// GroupSpec describes a group.
type GroupSpec struct {
	ID               string
	MinSize, MaxSize int
	// Template is what the group's nodes are copied from.
	Template *corev1.Node
	// Zones make the group span several. A new instance gets the zone label of the one with the fewest
	// instances, and on a tie that of the first. They need a Template.
	Zones       []string
	HourlyPrice *float64
	// Revision is stamped on new instances, so changing it makes the others drift.
	Revision string
	Options  map[string]string
	Surge    *cloud.Surge
	// Can defaults to Delete and Cancel.
	Can    *cloud.Capabilities
	Frozen string
	// FailInstances makes a stock-out leave failed instances, as on GCE and Azure. Otherwise
	// the capacity stays unfulfilled and arrives when there is stock again, as on AWS.
	FailInstances bool
	// NeverRegister makes new instances run without a node.
	NeverRegister bool
}

// Cloud is an in-memory provider. It is safe for concurrent use.
type Cloud struct {
	now    func() time.Time
	config Config

	mu       sync.Mutex
	groups   map[string]*group
	ordered  []*group // by ID
	quota    int
	launched int // numbers the instances
	versions int // numbers the changes of size
	inject   func(Call) Fault
	delayed  []delayedWrite
	lastList []cloud.Group

	generation uint64          // counts the changes that Instances can show
	preempted  map[string]bool // by instance ID
}

// New returns a cloud with no groups that reads the time from now.
func New(now func() time.Time, config Config) (*Cloud, error) {
	switch {
	case now == nil:
		return nil, cloud.Errorf(cloud.Invalid, "now: required")
	case min(config.LaunchDelay, config.BootDelay, config.DeleteDelay) < 0:
		return nil, cloud.Errorf(cloud.Invalid, "LaunchDelay, BootDelay, DeleteDelay: must not be negative")
	}
	config.Catalog = slices.Clone(config.Catalog)
	for i, spec := range config.Catalog {
		if err := spec.validate(); err != nil {
			return nil, fmt.Errorf("config.Catalog[%d]: %w", i, err)
		}
	}
	return &Cloud{now: now, config: config, groups: map[string]*group{}, quota: Unlimited, preempted: map[string]bool{}}, nil
}

func (s GroupSpec) validate() error {
	switch {
	case s.ID == "":
		return cloud.Errorf(cloud.Invalid, "ID: required")
	case s.MinSize < 0 || s.MaxSize < s.MinSize:
		return cloud.Errorf(cloud.Invalid, "MinSize, MaxSize: %d to %d is no range", s.MinSize, s.MaxSize)
	case len(s.Zones) > 0 && s.Template == nil:
		return cloud.Errorf(cloud.Invalid, "Template: required with Zones")
	}
	return nil
}

// AddGroup adds a group in which size instances already run.
func (c *Cloud) AddGroup(spec GroupSpec, size int) error {
	now := c.lock()
	defer c.mu.Unlock()
	return c.addGroup(spec, size, now)
}

func (c *Cloud) addGroup(spec GroupSpec, size int, now time.Time) error {
	if err := spec.validate(); err != nil {
		return err
	}
	if size < 0 {
		return cloud.Errorf(cloud.Invalid, "size: %d is negative", size)
	}
	if c.groups[spec.ID] != nil {
		return cloud.Errorf(cloud.Conflict, "group %q exists", spec.ID)
	}
	spec.Template, spec.Zones = spec.Template.DeepCopy(), slices.Clone(spec.Zones)
	g := &group{spec: spec, stock: Unlimited}
	for range size {
		launched := c.launch(g, now)
		launched.State, launched.due, launched.initial = cloud.Running, now, true
	}
	at, _ := slices.BinarySearchFunc(c.ordered, spec.ID, func(other *group, id string) int { return cmp.Compare(other.spec.ID, id) })
	c.groups[spec.ID], c.ordered = g, slices.Insert(c.ordered, at, g)
	c.bumpVersion(g)
	return nil
}

// Update changes a group's description, such as its bounds, template or revision. The instances
// that exist keep what they were built from. change must not call the cloud.
func (c *Cloud) Update(id string, change func(*GroupSpec)) error {
	return c.withGroup(id, func(g *group, _ time.Time) error {
		spec := g.spec
		spec.Template, spec.Zones, spec.Options = spec.Template.DeepCopy(), slices.Clone(spec.Zones), maps.Clone(spec.Options)
		change(&spec)
		spec.ID = id
		if err := spec.validate(); err != nil {
			return err
		}
		g.spec = spec
		c.generation++
		return nil
	})
}

// SetQuota limits the sum of all target sizes. Growth past it is refused at once with [cloud.Quota].
func (c *Cloud) SetQuota(instances int) {
	c.lock()
	defer c.mu.Unlock()
	c.quota = instances
}

// SetStock says how many more instances can be launched in a group. Growth past it is accepted,
// and fails after the launch delay with [cloud.OutOfStock].
func (c *Cloud) SetStock(id string, instances int) error {
	return c.withGroup(id, func(g *group, now time.Time) error {
		g.stock = instances
		for i, due := range g.requests {
			if due.Before(now) {
				g.requests[i] = now
			}
		}
		return nil
	})
}

// Preempt ends an instance without notice. Its group keeps its size and orders another.
func (c *Cloud) Preempt(instanceID string) error {
	now := c.lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		if i := slices.IndexFunc(g.instances, func(i *instance) bool { return i.ID == instanceID }); i >= 0 {
			if g.instances[i].State != cloud.Deleting {
				c.requestInstances(g, 1, now)
			}
			g.instances = slices.Delete(g.instances, i, i+1)
			c.preempted[instanceID] = true
			c.generation++
			return nil
		}
	}
	return cloud.Errorf(cloud.NotFound, "no instance %q", instanceID)
}

// Resize sets a group's target size as another client would. Shrinking withdraws unfulfilled
// capacity, and then ends the oldest instances, whatever runs on them.
func (c *Cloud) Resize(id string, size int) error {
	return c.withGroup(id, func(g *group, now time.Time) error {
		if size < 0 {
			return cloud.Errorf(cloud.Invalid, "size: %d is negative", size)
		}
		c.resize(g, size, now)
		return nil
	})
}

// Snapshot returns the groups as they are, ordered by ID, whatever faults are injected.
func (c *Cloud) Snapshot() []cloud.Group {
	c.lock()
	defer c.mu.Unlock()
	return cloneGroups(c.list())
}

// Nodes returns a Ready node for each running instance, ordered by name. A node has the name of
// its instance.
func (c *Cloud) Nodes() []*corev1.Node {
	c.lock()
	defer c.mu.Unlock()
	var nodes []*corev1.Node
	for _, g := range c.groups {
		for _, i := range g.instances {
			if i.State == cloud.Running && i.registers {
				nodes = append(nodes, i.node())
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func (i *instance) node() *corev1.Node {
	node := cmp.Or(i.template.DeepCopy(), &corev1.Node{})
	node.Name, node.UID, node.CreationTimestamp = i.ID, types.UID(i.ID), metav1.NewTime(i.due)
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, i.ID)
	node.Spec.ProviderID = i.ProviderID
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: node.CreationTimestamp},
	}
	return node
}

// lock takes the mutex, catches up with the clock and returns the time.
func (c *Cloud) lock() time.Time {
	now := c.now()
	c.mu.Lock()
	for len(c.delayed) > 0 && !c.delayed[0].due.After(now) {
		write := c.delayed[0]
		c.delayed = c.delayed[1:]
		c.advance(write.due)
		_ = write.apply(write.due) // the caller has already timed out
	}
	c.advance(now)
	return now
}

func (c *Cloud) withGroup(id string, do func(*group, time.Time) error) error {
	now := c.lock()
	defer c.mu.Unlock()
	g, err := c.find(id)
	if err != nil {
		return err
	}
	return do(g, now)
}

func (c *Cloud) find(id string) (*group, error) {
	if g := c.groups[id]; g != nil {
		return g, nil
	}
	return nil, cloud.Errorf(cloud.NotFound, "no group %q", id)
}

// list shares the groups' templates, so clone what leaves the cloud.
func (c *Cloud) list() []cloud.Group {
	groups := make([]cloud.Group, len(c.ordered))
	for i, g := range c.ordered {
		groups[i] = g.view()
	}
	return groups
}

func cloneGroups(groups []cloud.Group) []cloud.Group {
	copies := make([]cloud.Group, len(groups))
	for i := range groups {
		copies[i] = groups[i].Clone()
	}
	return copies
}
